"""Typed rows as the arrays that the models take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.view import Columns, value_hashes
from shiftwatch.dataset.dependence import contents, float32_bits
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.schema import Feature
from shiftwatch.stats.bins import MISSING, Codes, bin_numbers, cut_points
from shiftwatch.stats.parallel import over_columns
from shiftwatch.stats.sampling import Keys, scramble
from shiftwatch.stats.support import Span, empty_spans

MOST_LEVELS = 120  # with the missing and pooled codes, fits LightGBM's 127 bins
FEWEST_LEVEL_ROWS = 20  # a rarer level is pooled; a choice, equal to the smallest leaf of a tree
HUGE = 1e300  # stands in for infinity, which has no midpoint


class Numbers(Struct, frozen=True, tag=True):
    cuts: Floats
    unknown: Sequence[Span] = ()  # where production has rows and validation next to none

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def encode(self, column: pl.Series) -> NDArray[np.uint8]:
        return bin_numbers(numbers(column), self.cuts)


class Levels(Struct, frozen=True, tag=True):
    """Codes 1, 2, ... are the levels; the last code pools the rest."""

    levels: Sequence[str]

    @property
    def size(self) -> int:
        return len(self.levels) + 2

    def encode(self, column: pl.Series) -> NDArray[np.uint8]:
        known = column.cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.UInt8) + 1
        codes = known.fill_null(self.size - 1).to_numpy()
        return np.where(column.is_null().to_numpy(), np.uint8(MISSING), codes) if column.has_nulls() else codes

    @staticmethod
    def commonest(name: str, *sides: Columns) -> "Levels":
        counts = level_counts(name, *sides).filter(pl.col("rows") >= FEWEST_LEVEL_ROWS)
        return Levels(counts["level"].head(MOST_LEVELS).to_list())


@dataclass(frozen=True)
class Encoder:
    features: Sequence[Feature]
    columns: Sequence[Numbers | Levels]

    def encode(self, *sides: Rows) -> Codes:
        values = np.empty((len(self.features), sum(map(len, sides))), dtype=np.uint8)

        def fill(at: int) -> None:
            name, encode = self.features[at].name, self.columns[at].encode
            np.concatenate([rows.features.each(name, encode) for rows in sides], out=values[at])

        over_columns(fill, range(len(self.features)), values.shape[1])
        return Codes(values, [c.size for c in self.columns], [isinstance(c, Numbers) for c in self.columns])


def fit_encoder(features: Sequence[Feature], validation: Columns, production: Columns) -> Encoder:
    """Cuts and levels come from both sides at once. From one side alone, they would fit it better by luck."""

    def fit(feature: Feature) -> Numbers | Levels:
        sides = validation, production
        if feature.kind == "categorical":
            return Levels.commonest(feature.name, *sides)
        own, other = (sorted_numbers(side.unordered(feature.name)) for side in sides)
        unknown = empty_spans(own, other, len(validation), len(production), len(features))
        vacated = empty_spans(other, own, len(production), len(validation), len(features))
        return Numbers(cut_points(own, other, [*unknown, *vacated]), unknown)

    return Encoder(features, over_columns(fit, features, len(validation) + len(production)))


def numbers(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).to_numpy()


def sorted_numbers(column: pl.Series) -> Floats:
    values = np.concatenate([np.zeros(0), *map(numbers, column.drop_nulls().get_chunks())])
    values.sort()
    return values.clip(-HUGE, HUGE) if len(values) and max(-values[0], values[-1]) > HUGE else values


def level_counts(name: str, *sides: Columns) -> pl.DataFrame:
    """Columns `level` and `rows`, commonest first, and without null."""
    counts = pl.concat([side.level_counts(name) for side in sides]).lazy().drop_nulls()
    return counts.group_by("level").sum().sort("rows", "level", descending=[True, False]).collect()


@dataclass(frozen=True)
class Matrix:
    """Features as plain floats, by levels from labelled rows alone, so that a model on them serves any batch."""

    features: Sequence[Feature]
    levels: dict[int, Levels]

    @staticmethod
    def fit(features: Sequence[Feature], rows: Rows) -> "Matrix":
        categorical = [(at, feature) for at, feature in enumerate(features) if feature.kind == "categorical"]
        return Matrix(features, {at: Levels.commonest(feature.name, rows.features) for at, feature in categorical})

    def of(self, rows: Rows) -> Floats:
        return self.of_columns(rows.features, {})

    def of_columns(self, columns: Columns, given: Mapping[int, Floats]) -> Floats:
        x = np.empty((len(self.features), len(columns)), dtype=np.float32)
        for at in range(len(x)):
            x[at] = given[at] if at in given else self.column(columns, at)
        return x.T

    def column(self, columns: Columns, at: int) -> Floats:
        return columns.each(self.features[at].name, self.levels[at].encode if at in self.levels else numbers)


def canonical_order(rows: Rows) -> Ints:
    """An order that depends on the rows' values alone, since a query may return them in any order.

    Labels come last, where they only swap rows that are otherwise alike.
    """
    leading = contents(rows) if rows.outputs is None else rows.outputs.strength
    order = np.argsort(leading)
    equal = np.diff(leading[order]) == 0
    places = np.flatnonzero(np.append(equal, False) | np.append(False, equal)) if len(rows) else order
    tied = rows[order[places]]
    keys = [leading[order[places]], *([] if tied.outputs is None else [tied.outputs.predicted, tied.usable])]
    keys += [contents(tied), *(tied.segments.each(name, value_hashes) for name in tied.segments.names)]
    keys += [outputs.strength for outputs, _ in tied.challengers.values()]
    keys += [*([] if tied.units is None else [tied.units]), tied.weights]
    keys += [*([tied.keys["time"].to_numpy()] if "time" in tied.keys else []), tied.labels, tied.label_weights]
    table = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
    order[places] = order[places][table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy()]
    return order


def unit_keys(rows: Rows, side: int, seed: int, part: int = 0) -> Keys:
    """Random keys, equal for dependent rows.

    An independent row's key comes from its own values, so that one more row leaves the others in their folds.
    """
    if rows.units is not None:
        return scramble(rows.units, seed)
    values = contents(rows, with_outputs=False) if rows.outputs is None else float32_bits(rows.outputs.strength)
    return scramble(scramble(values, 2 * part + side) + _earlier_equals(values), seed)


def _earlier_equals(values: Ints) -> Keys:
    """For each value, how many before it have the same low 32 bits.

    >>> _earlier_equals(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    places, half = np.arange(len(values), dtype=np.uint64), np.uint64(32)
    ordered = np.sort(values.astype(np.uint64) << half | places)  # several times faster than a stable argsort
    is_first = np.append(True, np.diff(ordered >> half) != 0)[: len(values)]
    counts = np.empty_like(places)
    counts[ordered << half >> half] = places - np.maximum.accumulate(places * is_first)
    return counts
