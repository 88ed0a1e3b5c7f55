"""One column over several nights at once. Each night's rows stand together, in order of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.results.summaries import QUANTILES, ColumnSummary
from shiftwatch.sources.limits import FEWEST_SHOWN

NUMBER_BINS = 30  # fine enough to follow the outputs; every three make one of PSI's deciles
MOST_LEVELS = 250  # rarer levels share a bin
PSI_LEVELS = 30  # as in the report's PSI
KEPT_LEVELS, KEPT_NUMBERS = 12, 5  # of the commonest values: enough to know a column by, and to see a new spike
MOST_DECIMALS = 5  # single precision holds no more beside a few whole digits
MOST_ROWS = 0.75  # of the numbers are exact to the column's `decimals`; the rest may be imputed
LONGEST_NAME = 60


@dataclass(frozen=True)
class Bins:
    """Cut on validation alone."""

    edges: Floats  # of numbers: where each bin but the first starts
    levels: Sequence[str]  # commonest first; one more than get a bin, where there are more


@dataclass(frozen=True)
class CodedColumn:
    values: np.ndarray  # the distinct ones, sorted
    ranks: Ints  # each row's place among them, and one more for null

    @staticmethod
    def of(column: pl.Series) -> "CodedColumn":
        if column.dtype == pl.String:
            distinct = column.drop_nulls().unique().sort()
            ranks = column.cast(pl.Enum(distinct)).to_physical().fill_null(len(distinct)).to_numpy().astype(np.intp)
            return CodedColumn(distinct.to_numpy(), ranks)
        values, ranks = np.unique(column.to_numpy() + 0.0, return_inverse=True)  # NaN sorts last
        return CodedColumn(values[~np.isnan(values)], ranks)

    def cut(self) -> Bins:
        counts = np.bincount(self.ranks, minlength=len(self.values) + 1)[:-1]
        if not self.numeric:
            return Bins(np.zeros(0), self.values[np.argsort(-counts, kind="stable")[: MOST_LEVELS + 1]].tolist())
        bins = (np.cumsum(counts) - counts) * NUMBER_BINS // max(1, counts.sum())
        return Bins(self.values[np.searchsorted(bins, np.arange(1, bins.max(initial=0) + 1))], ())

    def binned(self, bins: Bins, *, coarse: bool) -> Ints:
        """Each row's bin. Nulls have the one after validation's own. New levels join rare ones, or have the next."""
        if self.numeric:
            step = 3 if coarse else 1
            places = np.searchsorted(bins.edges, self.values, "right") // step
            return np.append(places, len(bins.edges) // step + 1)[self.ranks]
        most, count = PSI_LEVELS if coarse else MOST_LEVELS, len(bins.levels)
        known = {level: min(place, most) for place, level in enumerate(bins.levels)}
        new = most if count > most else count + 1
        return np.array([*(known.get(level, new) for level in self.values), min(count, most + 1)])[self.ranks]

    @property
    def numeric(self) -> bool:
        return self.values.dtype != object


def summarise_column(column: CodedColumn, night: Ints, timed: Bools, bins: Bins, pooled: Ints) -> list[ColumnSummary]:
    """`timed` says for each night whether its rows have an order. `pooled` counts validation in the coarse bins."""
    size, nights = len(column.values) + 1, len(timed)
    cells, counts = np.unique(night * size + column.ranks, return_counts=True)
    edges = np.searchsorted(cells, np.arange(nights + 1) * size)
    rows = np.bincount(night, minlength=nights)
    psi = _excess_psi(column.binned(bins, coarse=True), night, pooled, rows)
    decimals = _decimals(column.values) if column.numeric else None
    starts, found = np.cumsum(rows) - rows, []
    for at in range(nights):
        places, weights = cells[edges[at] : edges[at + 1]] - at * size, counts[edges[at] : edges[at + 1]]
        places, weights = places[places < size - 1], weights[places < size - 1]
        present, in_order = int(weights.sum()), column.ranks[starts[at] : starts[at] + rows[at]]
        nulls = round(1 - present / int(rows[at]), 4)
        if present < FEWEST_SHOWN:
            found.append(ColumnSummary(nulls, psi[at]))
            continue
        top = np.argsort(-weights, kind="stable")[: KEPT_NUMBERS if column.numeric else KEPT_LEVELS]
        common = {
            _name(column.values[place]): round(count / present, 4)
            for place, count in zip(places[top].tolist(), weights[top].tolist(), strict=True)
            if count >= FEWEST_SHOWN
        }
        quantiles: tuple[float, ...] = ()
        needed = None
        if decimals is not None:
            at_quantiles = places[np.searchsorted(np.cumsum(weights), np.multiply(QUANTILES, present))]
            quantiles = tuple(float(f"{value:.5g}") for value in column.values[at_quantiles].clip(-1e300, 1e300))
            needed = int(np.searchsorted(np.cumsum(np.bincount(decimals[places], weights)), MOST_ROWS * present))
        runs = (_runs(marked) if timed[at] else None for marked in (in_order == size - 1, in_order == places[top[0]]))
        found.append(ColumnSummary(nulls, psi[at], common, quantiles, needed, None, None, *runs))
    return found


def _name(value: float | str) -> str:
    return value[:LONGEST_NAME] if isinstance(value, str) else f"{value:.6g}"


def _decimals(values: Floats) -> Ints:
    """How many decimals each value needs, at single precision.

    >>> _decimals(np.array([1200, 0.5, 39.92, 39.92 * 2.54, 1 / 3])).tolist()
    [0, 1, 2, 4, 5]
    """
    tamed = values.clip(-1e15, 1e15)
    exact = [np.abs(tamed.round(places) - tamed) <= 2e-7 * np.abs(tamed) for places in range(MOST_DECIMALS)]
    return np.asarray(np.argmax([*exact, np.ones(len(values), dtype=bool)], axis=0))


def _runs(marked: Bools) -> float | None:
    """The correlation between neighbouring rows."""
    count, pairs = np.count_nonzero(marked), len(marked) - 1
    if min(count, len(marked) - count) < FEWEST_SHOWN:
        return None
    share = count / len(marked)
    return round(float(1 - np.count_nonzero(marked[1:] != marked[:-1]) / pairs / (2 * share * (1 - share))), 3)


def _excess_psi(bins: Ints, night: Ints, counts: Ints, rows: Ints) -> list[float]:
    size = max(int(bins.max()) + 1, len(counts))
    pooled = np.pad(counts, (0, size - len(counts))) + 0.5
    table = np.bincount(night * size + bins, minlength=len(rows) * size).reshape(-1, size) + 0.5
    p, q = pooled / pooled.sum(), table / table.sum(axis=1, keepdims=True)
    noise = (np.count_nonzero(pooled > 1) - 1) / rows
    found: list[float] = np.maximum(0, ((q - p) * np.log(q / p)).sum(axis=1) - noise).round(4).tolist()
    return found
