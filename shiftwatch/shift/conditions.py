"""Short rules over features, as words, as SQL and as a mask."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np
import polars as pl
from msgspec import Struct

from shiftwatch.arrays import Bools, Floats
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.schema import Feature
from shiftwatch.shift.encoding import HUGE, Encoder, Levels, numbers, sorted_numbers
from shiftwatch.sources.quoting import quote_text
from shiftwatch.stats.bins import MISSING
from shiftwatch.stats.boxes import Box

ROUNDING_SHARE = 0.005  # of a range's rows may be given up for a bound that is short to read
LEVELS_IN_WORDS = 5  # so that a description fits a line; the SQL lists all


class Between(Struct, frozen=True, tag=True):
    """Strictly between the bounds. An infinite bound is no bound."""

    feature: Feature
    low: float = -math.inf
    high: float = math.inf

    def mask(self, column: pl.Series) -> Bools:
        values = numbers(column)
        inside: Bools = ~np.isnan(values)
        if self.low > -math.inf:
            inside &= values > self.low
        return inside & (values < self.high) if self.high < math.inf else inside

    def write(self, name: str, most: int | None = None) -> str:
        if self.feature.integral and self.high - self.low == 2:
            return f"{name} = {_number(self.low + 1)}"
        bounds = ((">", self.low), ("<", self.high))
        tests = [f"{name} {sign} {_number(bound)}" for sign, bound in bounds if math.isfinite(bound)]
        return " AND ".join(tests) or f"{name} IS NOT NULL"


class Among(Struct, frozen=True, tag=True):
    """One of the levels, where None is missing; or, if `negated`, present and none of them."""

    feature: Feature
    levels: tuple[str | None, ...]
    negated: bool = False

    def mask(self, column: pl.Series) -> Bools:
        named = [level for level in self.levels if level is not None]
        nulls: Bools = column.is_null().to_numpy()
        inside: Bools = column.is_in(named).fill_null(False).to_numpy() if named else np.zeros(len(column), dtype=bool)
        return ~inside & ~nulls if self.negated else inside | (nulls & (None in self.levels))

    def write(self, name: str, most: int | None = None) -> str:
        named = [quote_text(level) for level in self.levels if level is not None]
        listed = ", ".join(named if most is None or len(named) <= most else [*named[:most], "..."])
        if len(named) == 1:
            test = f"{name} {'<>' if self.negated else '='} {listed}"
        else:
            test = f"{name} {'NOT IN' if self.negated else 'IN'} ({listed})"
        if None not in self.levels:
            return test
        return f"({test} OR {name} IS NULL)" if named else f"{name} IS NULL"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Between | Among, ...]

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(condition.feature.name for condition in self.conditions)

    @property
    def description(self) -> str:
        return " AND ".join(c.write(c.feature.name, LEVELS_IN_WORDS) for c in self.conditions)

    @property
    def sql(self) -> str:
        return " AND ".join(c.write(c.feature.sql) for c in self.conditions)

    def mask(self, columns: Columns) -> Bools:
        masks = [columns.each(c.feature.name, c.mask) for c in self.conditions]
        return np.asarray(np.all([np.ones(len(columns), dtype=bool), *masks], axis=0))


def between(feature: Feature, low: float, high: float, column: pl.Series) -> Between:
    """The range, with its bounds moved in to round numbers."""
    if feature.integral:
        return Between(feature, float(np.floor(low)), float(np.ceil(high)))
    values = sorted_numbers(column)
    inside = values[(values > low) & (values < high)]
    return Between(feature, _round_up(float(low), inside), -_round_up(-float(high), -inside[::-1]))


def rule_of(box: Box, encoder: Encoder, columns: Columns) -> Rule:
    conditions: list[Between | Among] = []
    for at, allowed in box:
        feature, column, codes = encoder.features[at], encoder.columns[at], np.flatnonzero(allowed)
        if isinstance(column, Levels):
            conditions.append(Among(feature, tuple([None, *column.levels][code] for code in codes)))
        elif allowed[MISSING]:
            conditions.append(Among(feature, (None,)))
        else:
            cuts = [-math.inf, *column.cuts.tolist(), math.inf]
            conditions.append(between(feature, cuts[codes[0] - 1], cuts[codes[-1]], columns[feature.name]))
    return Rule(tuple(conditions))


def round_between(low: float, high: float) -> float:
    """A short number strictly between two others.

    >>> round_between(1.2341, 1.2519), round_between(3.0, 4.0)
    (1.24, 3.3)
    """
    return _shortest(low + (high - low) / 4, high)


def _round_up(bound: float, above: Floats) -> float:
    return _shortest(bound, above[int(ROUNDING_SHARE * len(above))]) if len(above) else bound


def _shortest(bound: float, limit: float) -> float:
    """The number of fewest digits from `bound` up to, and not including, `limit`."""
    if abs(bound) >= HUGE / 4:
        return bound
    if bound <= 0 < limit:
        return 0.0
    for digits in range(2, 17):
        if (rounded := float(Context(digits, ROUND_CEILING).create_decimal(str(bound)))) < limit:
            return rounded
    return bound


def _number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
