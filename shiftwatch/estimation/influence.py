"""How much each row's label could move a metric."""

from collections.abc import Iterator

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.estimation.estimators import Side
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.metrics.sums import ratio, row_sums

STEP = 1e-3  # of the batch's mass: about what one picked row stands for
LIKELIEST = 3  # classes of a row are told apart, and the rest count as one
CELLS = 2_000_000  # bounds the memory of the sums of single rows


class Influence:
    """The change in a scorer's one metric when a row is added to the batch, as the outcome model sees the batch."""

    def __init__(self, scorer: Scorer, batch: Side) -> None:
        self.scorer, self.name = scorer, scorer.definitions[0].name
        self.sums = scorer.tally(batch.outputs, batch.soft.scaled(batch.weights), 0 * batch.buckets, 1).bucketed

    def spread(self, rows: Side) -> Floats:
        """Its standard deviation over each row's possible labels, for a row of weight 1. 0 where undefined."""
        step = max(1, CELLS // self.sums.size)
        pieces = [self._spread(rows[at : at + step]) for at in range(0, len(rows.labels), step)]
        return np.asarray(np.nan_to_num(np.concatenate([np.zeros(0), *pieces]), posinf=0))

    def _spread(self, rows: Side) -> Floats:
        count, before = len(rows.labels), self.scorer.replicates(self.sums)[self.name]
        mean, square = np.zeros(count), np.zeros(count)
        for chance, label in _possible(rows.soft):
            added = self.scorer.tally(rows.outputs, label, np.arange(count), count).bucketed
            change = (self.scorer.replicates(self.sums + STEP * added)[self.name] - before) / STEP
            change = np.where(chance > 0, change, 0)
            mean, square = mean + chance * change, square + chance * change**2
        return np.sqrt(np.maximum(0, square - mean**2))


def _possible(soft: LabelMass) -> Iterator[tuple[Floats, LabelMass]]:
    """Each label that a row may have, with its chance."""
    if soft.values is not None:
        yield from ((chance, LabelMass.of(value, 0)) for chance, value in zip(soft.mass.T, soft.values.T, strict=True))
        return
    rest, classes = soft.mass.copy(), soft.mass.shape[1] - 1
    for _ in range(min(LIKELIEST, classes - 1)):
        likeliest = LabelMass.of(rest.argmax(axis=1).astype(float), classes)
        yield rest.max(axis=1), likeliest
        rest *= 1 - likeliest.mass
    yield row_sums(rest), LabelMass(ratio(rest, row_sums(rest)[:, None], otherwise=0.0))
