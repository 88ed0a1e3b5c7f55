"""Exact counts and observed metrics over every production row, one part at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.reading import Mapper, Part
from shiftwatch.dataset.rows import Rows, judgeable, outputs_of
from shiftwatch.estimation.arrival import Arrival
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.shift.encoding import unit_keys
from shiftwatch.shift.overlap import UnknownRegions
from shiftwatch.stats.bootstrap import BUCKETS
from shiftwatch.stats.sampling import buckets_of


@dataclass(frozen=True)
class BatchTotals:
    unknown_bits: tuple[np.ndarray, ...]  # for each part, its unknown rows as packed bits
    by_rule: Ints
    mass: Floats  # the weight of all rows, of the unknown ones, of those in no rule, and of each rule's
    labelled_known: int
    labelled_unknown: int
    known: Tally | None  # the labelled rows outside unknown territory
    unknown: Tally | None

    def __add__(self, other: "BatchTotals") -> "BatchTotals":
        return BatchTotals(
            self.unknown_bits + other.unknown_bits,
            self.by_rule + other.by_rule,
            self.mass + other.mass,
            self.labelled_known + other.labelled_known,
            self.labelled_unknown + other.labelled_unknown,
            add(self.known, other.known),
            add(self.unknown, other.unknown),
        )


def add(first: Tally | None, second: Tally | None) -> Tally | None:
    return first + second if first and second else first or second


@dataclass(frozen=True)
class RowCounter:
    unknown_regions: UnknownRegions
    scorer: Scorer | None
    classes: int
    seed: int
    arrival: Arrival | None

    def count(self, rows: Rows, by_rule: Sequence[Bools], unknown: Bools, start: int = 0) -> BatchTotals:
        labelled = judgeable(rows) if self.scorer else np.zeros(len(rows), dtype=bool)

        def tally(members: Bools) -> Tally | None:
            if not self.scorer or not members.any():
                return None
            chosen = slice(None) if members.all() else members
            labels = LabelMass.of(rows.labels[chosen], self.classes)
            if rows.weighted or self.arrival:
                factors = self.arrival.factors(rows.labels[chosen]) if self.arrival else 1
                labels = labels.scaled(rows.weights[chosen] * factors)
            buckets = buckets_of(unit_keys(rows, 1, self.seed, start)[chosen])
            return self.scorer.tally(outputs_of(rows)[chosen], labels, buckets, BUCKETS)

        diffuse = unknown & ~np.any([np.zeros(len(rows), dtype=bool), *by_rule], axis=0)
        return BatchTotals(
            (np.packbits(unknown),),
            np.array([mask.sum() for mask in by_rule], dtype=int),
            np.array([rows.weights.sum(), *(rows.weights[mask].sum() for mask in (unknown, diffuse, *by_rule))]),
            int((labelled & ~unknown).sum()),
            int((labelled & unknown).sum()),
            tally(labelled & ~unknown),
            tally(labelled & unknown),
        )

    def count_part(self, part: Part) -> BatchTotals:
        rows = part.read(self.unknown_regions.features)
        return self.count(rows, *self.unknown_regions.masks(rows), part.start)


def count_parts(
    counter: RowCounter, parts: Sequence[Part], mapper: Mapper, progress: Callable[[float], None]
) -> tuple[BatchTotals, Bools]:
    """The totals, and each row's place in unknown territory."""

    def merge(total: BatchTotals, next_part: BatchTotals) -> BatchTotals:
        progress(len(total.unknown_bits) / len(parts))
        return total + next_part

    totals: BatchTotals = reduce(merge, mapper(counter.count_part, parts))
    unknown = np.zeros(sum(part.rows for part in parts), dtype=bool)
    for part, bits in zip(parts, totals.unknown_bits, strict=True):
        if bits.any():
            unknown[part.start : part.start + part.rows] = np.unpackbits(bits, count=part.rows)
    return totals, unknown
