"""Counts of one column's values, on a scale that validation fixes. Those of several chunks add up."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.rows import Rows
from shiftwatch.sources import limits
from shiftwatch.sources.cells import CodedText

DECILES = 10
SIGNAL = "outputs"  # the name of the one column that stands for them
ROUNDING = 0.005  # of the central span: a value this near validation's range is inside it
UNSEEN_KEPT = 2_000  # levels; keeps memory flat where every value is new


@dataclass(frozen=True)
class Counts:
    bins: Ints  # numbers: each interval, then -inf, +inf, null. Levels: each of validation's, then unseen, null.
    below: int = 0
    above: int = 0
    least: float = np.inf
    most: float = -np.inf
    unseen: Counter[str] = field(default_factory=Counter)  # the commonest
    sums: Floats | None = None  # where rows have weights: those in each bin, and their squares

    @property
    def effective(self) -> Floats:
        """The weight in each bin, scaled to sum to the effective number of rows."""
        if self.sums is None:
            return self.bins.astype(float)
        return np.asarray(self.sums[0] * self.sums[0].sum() / (self.sums[1].sum() or 1))

    def share(self, place: int) -> float:
        return float(self.effective[place] / self.effective.sum())

    @property
    def rows(self) -> int:
        return int(self.bins.sum())

    @property
    def nulls(self) -> int:
        return int(self.bins[-1])

    def __add__(self, other: "Counts") -> "Counts":
        unseen = self.unseen + other.unseen
        return Counts(
            self.bins + other.bins,
            self.below + other.below,
            self.above + other.above,
            min(self.least, other.least),
            max(self.most, other.most),
            Counter(commonest(unseen, UNSEEN_KEPT)) if len(unseen) > UNSEEN_KEPT else unseen,
            None if self.sums is None or other.sums is None else self.sums + other.sums,
        )


def commonest(counts: Counter[str], most: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most])


@dataclass(frozen=True)
class Cut:
    """A boundary between two neighbouring validation values. It lies midway, so rounding moves no row across it."""

    at: float
    anchor: float  # the value that names it
    inclusive: bool  # the anchor is on the lower side


@dataclass(frozen=True)
class NumberScale:
    cuts: tuple[Cut, ...]
    low: float
    high: float
    integral: bool

    @staticmethod
    def of(column: pl.Series, bins: int, weights: Floats | None = None) -> "NumberScale":
        values = column.to_numpy()
        ordered = np.sort(values)  # with NaN last
        finite = slice(np.searchsorted(ordered, -np.inf, "right"), np.searchsorted(ordered, np.inf))
        ordered, weights = ordered[finite], None if weights is None else weights[np.argsort(values)[finite]]
        if not len(ordered):
            return NumberScale((), -np.inf, np.inf, False)
        least, most, trim = float(ordered[0]), float(ordered[-1]), len(ordered) // 100
        span = float(ordered[-1 - trim] - ordered[trim]) or most - least
        slack = ROUNDING * span or max(1e-6 * abs(most), 1e-30)
        cuts = (
            _quantile_cuts(ordered, weights, bins)
            if span
            else (Cut(least - slack, least, False), Cut(most + slack, most, True))
        )
        return NumberScale(cuts, least - slack, most + slack, are_whole(ordered))

    def count(self, column: pl.Series) -> Counts:
        values = column.to_numpy()
        least, most = (
            (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))) if column.count() else (np.inf, -np.inf)
        )
        under = np.count_nonzero(values == -np.inf) if least == -np.inf else 0
        over = np.count_nonzero(values == np.inf) if most == np.inf else 0
        running: list[Any] = [under, *(np.count_nonzero(values <= cut.at) for cut in self.cuts), column.count() - over]
        below = np.count_nonzero(values < self.low) if least < self.low else 0
        above = np.count_nonzero(values > self.high) if most > self.high else 0
        return Counts(
            np.array([*np.diff(np.array(running)), under, over, column.null_count()]),
            int(below),
            int(above),
            least,
            most,
        )

    def place(self, column: pl.Series) -> Ints:
        """Each row's bin."""
        values = column.to_numpy()
        bins = np.zeros(len(values), dtype=np.uint8)
        for cut in self.cuts:
            bins += values > cut.at
        for offset, special in enumerate((values == -np.inf, values == np.inf, np.isnan(values)), start=1):
            bins[special] = len(self.cuts) + offset
        return bins


def are_whole(values: Floats) -> bool:
    """NaN counts as whole. A first look settles most columns."""
    return not any((part > np.floor(part)).any() for part in (values[:: 1 + len(values) // 100], values))


def _quantile_cuts(ordered: Floats, weights: Floats | None, most: int) -> tuple[Cut, ...]:
    count = len(ordered)
    below = np.arange(count + 1.0)  # the weight below each place, in rows
    if weights is not None:
        below[1:] = np.cumsum(weights / (weights.mean() or 1)).round(6)
    bins = int(np.clip(count // limits.FEWEST_SHOWN, 2, most))
    cuts: dict[int, Cut] = {}
    for value in np.unique(ordered[np.searchsorted(below[1:-1], np.arange(1, bins) * count // bins)]).tolist():
        first, end = int(np.searchsorted(ordered, value, "left")), int(np.searchsorted(ordered, value, "right"))
        if first and end - first >= 2 and below[end] - below[first] >= count / bins:  # so common, it is a bin
            cuts.setdefault(first, Cut((float(ordered[first - 1]) + value) / 2, value, False))
        if end < count:
            cuts[end] = Cut((value + float(ordered[end])) / 2, value, True)
    return tuple(cuts[place] for place in sorted(cuts))


@dataclass(frozen=True)
class LevelScale:
    levels: pl.Series  # validation's, sorted

    def count(self, tally: pl.DataFrame) -> Counts:
        places = self.place(tally["level"])
        bins = np.bincount(places, tally["rows"].to_numpy(), self.levels.len() + 2).astype(int)
        if not bins[-2]:
            return Counts(bins)
        unseen = tally.filter(places == self.levels.len()).group_by("level").sum()
        unseen = unseen.top_k(UNSEEN_KEPT, by=["rows", "level"], reverse=[False, True])
        return Counts(bins, unseen=Counter(dict(unseen.iter_rows())))

    def place(self, column: pl.Series) -> Ints:
        known = self.levels.len()
        places = self.levels.search_sorted(column).to_numpy().astype(np.intp)
        found = self.levels.gather(places, null_on_oob=True).eq(column).fill_null(False).to_numpy()
        return np.where(found, places, known + column.is_null().to_numpy())


Scale = NumberScale | LevelScale


def scale_of(columns: Columns, name: str, bins: int = DECILES, weights: Floats | None = None) -> Scale:
    if columns.is_text(name):
        return LevelScale(columns.level_counts(name)["level"].unique().drop_nulls().sort())
    return NumberScale.of(columns[name], bins, weights)


def count_on(scale: Scale, columns: Columns, name: str, weights: Floats | None) -> Counts:
    counts = scale.count(columns.level_counts(name)) if isinstance(scale, LevelScale) else scale.count(columns[name])
    if weights is None:
        return counts
    places = columns.each(name, scale.place)
    return replace(counts, sums=np.array([np.bincount(places, weights**power, len(counts.bins)) for power in (1, 2)]))


def given_weights(rows: Rows, among: Bools | slice = slice(None)) -> Floats | None:
    return rows.weights[among] if rows.weighted else None


@dataclass(frozen=True)
class Profile:
    scale: Scale
    validation: Counts
    production: Counts


def signal(rows: Rows, classes: tuple[str, ...]) -> Columns | None:
    """One column that stands for the outputs of the usable rows: the score, the top score, or the prediction."""
    if rows.outputs is None:
        return None
    values = rows.outputs.strength[rows.usable]
    named = bool(classes) and rows.outputs.scores is None
    return Columns(
        {SIGNAL: CodedText(pl.Series(classes), values.astype(np.intp)) if named else pl.Series(values)}, len(values)
    )
