"""Labels on rows that were picked with known chances, and the weights that make them stand for the whole batch."""

from dataclasses import dataclass, replace

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.label_weights import LabelWeightCounts, drawn
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows, judgeable, subset
from shiftwatch.estimation.arrival import Arrival, find_arrival
from shiftwatch.estimation.estimators import Picking, Side
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.metrics.sums import ratio, row_cells, row_dots
from shiftwatch.shift.comparison import in_order
from shiftwatch.stats.sampling import effective_size

CELL_LABELS, MOST_CELLS = 25, 12  # fewer labels in a cell would bias its ratio, and more cells gain nothing
FEWEST_PICKS = 20  # labels; fewer have no interval worth reading
KINDS, SELDOM = 4, 0.1  # a quarter of the picks whose labels come back a tenth as often is not in the sample
OUTNUMBERED = 5  # times: beside so many other labels, those of an unfinished pick skew little
LOPSIDED = "The picked rows of some scores or predictions have next to no labels yet. Label the rest of the pick."


@dataclass(frozen=True)
class Picks:
    counts: LabelWeightCounts
    rows: Rows  # those that were drawn and have labels
    arrival: Arrival | None  # where those of one outcome came back sooner
    too_few: str | None = None  # why they cannot speak for the batch yet

    def weigh(self, rows: Rows, counts: Floats, kept: Bools, model: OutcomeModel) -> tuple[Rows, Side]:
        """A sample of the batch and the picks that are `kept`, each weighted by what its label stands for.

        `counts` says how many of the batch's rows each of the sample's stands for. Within each cell of like rows the
        weights are scaled to the cell's size, so labels that have not come back are made up for by those that have.
        """
        beyond = self.rows[kept & ~np.isin(self.rows.positions, rows.positions)]
        rows, counts = Rows.concat([rows, beyond]), np.append(counts, np.zeros(len(beyond)))
        side, given, labelled = model.side(rows, counts), rows.label_weights, judgeable(rows)
        picked = np.isin(rows.positions, self.rows.positions)
        weights = np.where(picked, given, counts * (labelled & (given == 1))) * rows.weights
        if self.arrival:
            weights[picked] *= self.arrival.factors(rows.labels[picked])
        alone = side.weights * self.counts.standing_alone * (labelled & np.isnan(given))
        cells = _cells(side, np.where(picked & (given > 1), given, 0))
        if weights[given == 1].any() and weights[picked].any():  # rows that were certain speak only for each other
            cells = np.where(given == 1, cells.max() + 1, cells)
        sizes, found = (np.bincount(cells, each).astype(float) for each in (side.weights - alone, weights))
        weights = weights * ratio(sizes, found, otherwise=0.0)[cells] + alone
        whole = float(rows.weights @ counts) or 1.0
        rows = replace(rows, labels=np.where(weights > 0, rows.labels, np.nan))
        chance = np.minimum(1, ratio(side.own / whole, weights, otherwise=1.0))
        picking = Picking(side.weights, cells, chance, 1 / np.maximum(counts, 1))
        side = replace(side, labels=rows.labels, weights=weights, own=weights * whole, picking=picking)
        return rows.reweighted(ratio(side.own, rows.weights, otherwise=0.0)), side


def find_picks(dataset: Dataset, model: OutcomeModel) -> Picks | None:
    """None where the batch's labels hardly depend on any picking."""
    if not (counts := dataset.label_weights).matter:
        return None
    rows = in_order(subset(dataset.picked, drawn(dataset.picked)))
    arrival, too_few = None, None
    if counts.returned < FEWEST_PICKS:
        too_few = f"Labels have come for {counts.returned} of the picked rows, and it takes {FEWEST_PICKS}."
    elif counts.marks_picks and counts.drawn_returned < counts.drawn:
        arrival = find_arrival(rows, model)
        too_few = LOPSIDED if _lopsided(model.side(rows)) else None
    if too_few and counts.others >= OUTNUMBERED * counts.returned:
        return None
    return Picks(counts, subset(rows, judgeable(rows)), arrival, too_few)


def _lopsided(picked: Side) -> bool:
    """Whether some kind of row has next to no label back, so that unlike rows would have to stand in for it."""
    back = ~np.isnan(picked.labels[np.argsort(_keys(picked), kind="stable")])
    return any(part.sum() < SELDOM * back.mean() * len(part) - 1 for part in np.array_split(back, KINDS))


def _keys(side: Side) -> Floats:
    """Near for rows whose labels the outcome model expects to be alike."""
    soft, predicted = side.soft, side.outputs.predicted
    if soft.values is not None:
        return row_dots(soft.mass, np.abs(soft.values - predicted[:, None]))
    binary = soft.mass.shape[1] == 3
    return np.asarray(soft.mass[:, 1] + 2 * predicted) if binary else row_cells(soft.mass, predicted)


def _cells(side: Side, weights: Floats) -> Ints:
    """Runs of like rows, each with about as many picks."""
    keys = _keys(side)
    marks = np.sort(keys[weights > 0])
    count = int(np.clip(effective_size(weights) // CELL_LABELS, 1, MOST_CELLS))
    cuts = np.unique(marks[np.arange(1, count) * len(marks) // count])
    return np.searchsorted(cuts[cuts > marks.min(initial=np.inf)], keys, "right")
