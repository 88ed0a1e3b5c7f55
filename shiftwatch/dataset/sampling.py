"""Seeded samples drawn in one pass: each row gets a random ticket, and those with the lowest are kept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.dependence import chance_of_equal_rows, contents
from shiftwatch.dataset.label_weights import LabelWeightCounts, drawn
from shiftwatch.dataset.rows import Rows
from shiftwatch.stats.sampling import distinct_count, scramble

RARE_CLASS_ROWS = 2_000  # of each predicted class: its precision is then known to about a point
FEWEST_CLASS_ROWS = 100  # however many classes share the sample
MOST_COPIES = 10  # equal rows share a ticket up to here; more would make the sample lumpy


@dataclass(frozen=True)
class Lottery:
    """Tickets come from a row's content, so its place does not matter, unless equal rows are common."""

    seed: int
    by_content: bool

    @staticmethod
    def like(validation: Rows, rows: int, seed: int) -> "Lottery":
        distinct = distinct_count(contents(validation)) == len(validation)
        rich = chance_of_equal_rows(validation.features) * rows < 0.01  # hardly a row equals another by chance
        return Lottery(seed, distinct and rich and len(validation) ** 2 > rows)

    def tickets(self, rows: Rows) -> Floats:
        """Uniform on 0-1."""
        keys = rows.positions.astype(np.uint64)
        if self.by_content:
            content = contents(rows)
            distinct, counts = np.unique(content, return_counts=True)
            keys = np.where(np.isin(content, distinct[counts > MOST_COPIES]), keys, content)
        return scramble(keys, 10 + self.seed) / 2.0**64


@dataclass(frozen=True)
class Rates:
    """The highest ticket that each sample may need."""

    uniform: float = 1.0
    labelled: float = 0.0
    by_class: Floats | None = None
    returned: float = 0.0  # of the rows that were picked for labelling and have labels
    waiting: float = 0.0  # of those that have none

    @staticmethod
    def of(size: int, rows: int, labelled: int, predicted: Ints, picks: LabelWeightCounts) -> "Rates":
        ample = size + 10 * np.sqrt(MOST_COPIES * size)  # ten deviations, so that the sample is never short
        quota = min(RARE_CLASS_ROWS, max(FEWEST_CLASS_ROWS, size // max(1, len(predicted))))
        by_class = quota / np.maximum(predicted, 1) if len(predicted) else None
        returned = ample / picks.drawn_returned if picks.matter else 0.0
        waiting = returned if picks.marks_picks else 0.0
        return Rates(ample / rows, ample / labelled if 0 < labelled < rows else 0.0, by_class, returned, waiting)

    def wanted(self, rows: Rows, tickets: Floats) -> Bools:
        labelled = (tickets <= self.labelled) & ~np.isnan(rows.labels)
        return (tickets <= self.uniform) | labelled | self.rare(rows, tickets) | self.picked(rows, tickets)

    def picked(self, rows: Rows, tickets: Floats) -> Bools:
        if not self.returned:
            return np.zeros(len(rows), dtype=bool)
        return drawn(rows) & (tickets < np.where(np.isnan(rows.labels), self.waiting, self.returned))

    def rare(self, rows: Rows, tickets: Floats) -> Bools:
        if self.by_class is None or rows.outputs is None:
            return np.zeros(len(rows), dtype=bool)
        rates: Floats = self.by_class[rows.outputs.predicted.astype(int)]
        return rows.usable & (tickets <= rates)


class Samples(NamedTuple):
    uniform: Rows
    rare: Rows  # further rows of rarely predicted classes
    labelled: Rows | None
    picked: Rows  # for labelling


def draw(candidates: Rows, tickets: Floats, rates: Rates, size: int) -> Samples:
    order = np.argsort(tickets, kind="stable")
    uniform = order[tickets[order] <= rates.uniform][:size]
    others = order[len(uniform) :]
    rare = others[rates.rare(candidates, tickets)[others]]
    labelled = order[(tickets[order] <= rates.labelled) & ~np.isnan(candidates.labels[order])][:size]
    picked = candidates[rates.picked(candidates, tickets)]
    return Samples(candidates[uniform], candidates[rare], candidates[labelled] if rates.labelled else None, picked)
