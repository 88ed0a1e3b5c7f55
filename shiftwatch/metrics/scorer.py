"""Rows to sums, and sums to metrics. Every estimate, segment and replicate goes this way."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import prod

import numpy as np

from shiftwatch.arrays import Floats, Ints
from shiftwatch.metrics.definition import NO_ROWS, Definition
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.sums import Chunk, Need

EXACT, BUCKETED = 0, 1


@dataclass(frozen=True)
class Tally:
    """Sums over all rows, and over each bucket of them. Both are linear in mass, and start with the mass itself."""

    exact: Floats
    bucketed: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.exact + other.exact, self.bucketed + other.bucketed)


class Scorer:
    """Score grids come from `reference`: ranking metrics are exact on its rows, and near-exact on others."""

    def __init__(self, definitions: Sequence[Definition], classes: int, reference: Sequence[Outputs]) -> None:
        self.definitions = tuple(definitions)
        needs = dict.fromkeys(need for definition in definitions for need in definition.needs)
        self._summers = {need: need.prepare(classes, reference) for need in needs}

    def only(self, names: Sequence[str]) -> "Scorer":
        """A scorer for those of `names` that this one has. Their tallies do not mix."""
        narrow = copy(self)
        narrow.definitions = tuple(definition for definition in self.definitions if definition.name in names)
        narrow._summers = {need: self._summers[need] for each in narrow.definitions for need in each.needs}
        return narrow

    def tally(self, outputs: Outputs, labels: LabelMass, buckets: Ints, count: int) -> Tally:
        chunk = Chunk(outputs, labels, buckets.astype(np.intp, copy=False), count)
        blocks = [(chunk.bucket_mass.sum(keepdims=True), chunk.bucket_mass)]
        blocks += [summer.add_up(chunk) for summer in self._summers.values()]
        return Tally(
            np.concatenate([exact.ravel() for exact, _ in blocks]),
            np.concatenate([bucketed.reshape(count, -1) for _, bucketed in blocks], axis=1),
        )

    def values(self, exact: Floats) -> dict[str, float]:
        """NaN where undefined. Signed mass can leave a metric's range, so values are clipped to it."""
        blocks = self.blocks(exact[None], EXACT)
        return {d.name: float(np.clip(_evaluate(d, blocks, 1)[0], *d.bounds)) for d in self.definitions}

    def replicates(self, sums: Floats) -> dict[str, Floats]:
        """One value for each row of bucketed sums.

        They may pass a bound by the range's own width: clipping at the bound would narrow an interval beside it.
        """
        blocks = self.blocks(sums, BUCKETED)
        found = {}
        for definition in self.definitions:
            low, high = definition.bounds
            found[definition.name] = np.clip(_evaluate(definition, blocks, len(sums)), 2 * low - high, 2 * high - low)
        return found

    def reason(self, name: str, exact: Floats) -> str | None:
        """Why the metric is undefined on these sums; None where it is defined."""
        definition = self._named(name)
        if definition.unavailable or not exact[0] > 0:
            return definition.unavailable or NO_ROWS
        undefined = np.isnan(_evaluate(definition, self.blocks(exact[None], EXACT), 1)[0])
        return definition.undefined_when if undefined else None

    def row_losses(self, name: str, outputs: Outputs, labels: LabelMass) -> Floats:
        """Linear in mass, and higher is worse. A row whose loss is undefined gets 0."""
        losses = self._named(name).row_loss(outputs, labels)
        return np.where(np.isfinite(losses), losses, 0.0)

    def _named(self, name: str) -> Definition:
        return {definition.name: definition for definition in self.definitions}[name]

    def blocks(self, sums: Floats, detail: int) -> dict[Need, Floats]:
        """Each need's part of each row of EXACT or BUCKETED sums."""
        blocks, start = {}, 1
        for need, summer in self._summers.items():
            shape = summer.shapes[detail]
            blocks[need] = sums[:, start : start + prod(shape)].reshape(len(sums), *shape)
            start += prod(shape)
        return blocks


def _evaluate(definition: Definition, blocks: dict[Need, Floats], count: int) -> Floats:
    if definition.unavailable:
        return np.full(count, np.nan)
    return definition.formula(*(blocks[need] for need in definition.needs))
