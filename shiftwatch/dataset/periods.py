"""Cuts validation into periods as long as the batch, so that a batch can be judged among its like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.dates import PER_DAY, DateColumn
from shiftwatch.dataset.columns.numbers import is_text
from shiftwatch.dataset.columns.pairing import Column, Preview
from shiftwatch.dataset.columns.plan import Plan
from shiftwatch.dataset.rows import Rows
from shiftwatch.zones import rules_of

Length = Literal["hour", "day", "week", "month"]
HOURS: dict[Length, int] = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24}
FEWEST_PERIOD_ROWS = 20  # a smaller period shows nothing but noise
FEWEST_PERIODS = 4  # a month of weeks; fewer do not show how periods differ
MOST_PERIODS = 60  # the latest; older ones say little about tonight
STRAY_TIMES = 0.01  # of a batch's rows, at each end, may be stamped outside it
_WITH_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d*)\s*$"
_HOUR_MS = 3_600_000
_FIRST_MONDAY = 4 * 24  # hours into 1970


class Calendar(NamedTuple):
    """How a job cuts its batches. Without a length, the batch's own span gives one."""

    length: Length | None = None
    zone: str | None = None


LIKE_THE_BATCH = Calendar()


@dataclass(frozen=True)
class Periods:
    length: Length
    of_row: Ints  # for each validation row in input order, its period, from 0 in time order; -1 for none
    steps: Ints  # for each period, how many lengths it starts after 1970
    batch_step: int  # the same for the batch

    @cached_property
    def ample(self) -> Ints:
        """The periods that have enough rows to be measured."""
        return np.flatnonzero(np.bincount(self.of_row + 1)[1:] >= FEWEST_PERIOD_ROWS)

    @property
    def comparable(self) -> bool:
        """Whether there are enough of those to show how periods differ."""
        return len(self.ample) >= FEWEST_PERIODS

    @property
    def latest(self) -> Ints:
        return self.ample[-MOST_PERIODS:]

    def folds(self, rows: Rows, count: int) -> Ints:
        """Whole periods, dealt by the golden ratio, so that no fold gets all of one weekday, hour or month."""
        by_period = ((self.steps - self.steps[0]) * (np.sqrt(5) - 1) / 2 % 1 * count).astype(np.intp)
        return np.append(by_period, 0)[self.of_row[rows.positions]]


def find_periods(plan: Plan, validation: Rows, batch: Rows, calendar: Calendar) -> Periods | None:
    """None without a time column, or where it holds no dates."""
    zone = (
        calendar.zone or _zone_of(plan.sides[1], plan.production.time) or _zone_of(plan.sides[0], plan.validation.time)
    )
    hours = _wall_clock(plan.sides[0], plan.validation.time, validation, zone)
    if hours is None:
        return None
    if (tonight := _wall_clock(plan.sides[1], plan.production.time, batch, zone)) is None:
        # An undated batch is taken to follow validation, and to be as long as periods of its size.
        length, origin = calendar.length or _length_by_size(hours, plan.sides[1].table.rows), 0.0
        step = _number(np.nanmax(hours, keepdims=True), length) + 1
    else:
        first, middle, last = np.nanquantile(tonight, [STRAY_TIMES, 0.5, 1 - STRAY_TIMES], method="nearest")
        length = calendar.length or _length_of(last - first, dates_only=not np.any(tonight % 24 > 0))
        origin = 0.0 if calendar.length else _origin(first, last, length)
        step = _number(np.array([middle - origin]), length)
    dated = ~np.isnan(hours)
    numbers, of_dated = np.unique(_number(hours[dated] - origin, length), return_inverse=True)
    of_row = np.full(len(hours), -1)
    of_row[dated] = of_dated
    return Periods(length, of_row, numbers, int(step[0]))


def _zone_of(side: Preview, column: Column | None) -> str | None:
    return getattr(side.frame.get_column(column.source).dtype, "time_zone", None) if column else None


def _wall_clock(side: Preview, column: Column | None, rows: Rows, zone: str | None) -> Floats | None:
    """Hours since 1970 on the zone's clocks. Times that name no zone are local already."""
    if not isinstance(column, DateColumn) or not (rows.keys["time"].abs() >= 1).any():  # times of day alone
        return None
    raw, milliseconds = (
        side.frame.get_column(column.source),
        (rows.keys["time"] * (24 * _HOUR_MS)).round().cast(pl.Int64, strict=False),
    )
    offsets = is_text(raw.dtype) and raw.drop_nulls().head(1).cast(pl.String).str.contains(_WITH_OFFSET).any()
    if zone and (offsets or column.numbering in PER_DAY or _zone_of(side, column)):
        rules = rules_of(zone)
        in_force = np.searchsorted(rules.changes, milliseconds.to_numpy() / 1000, side="right")
        milliseconds += 1000 * pl.Series(np.take(rules.offsets, in_force))
    return np.asarray(milliseconds.to_numpy() / _HOUR_MS)


def _length_by_size(hours: Floats, rows: int) -> Length:
    def mismatch(length: Length) -> float:
        sizes = np.unique(_number(hours[~np.isnan(hours)], length), return_counts=True)[1]
        return float(abs(np.log(np.median(sizes) / rows)))

    return min(reversed(HOURS), key=mismatch)


def _length_of(span: float, dates_only: bool) -> Length:
    """The shortest length that is over half of the span."""
    fitting = (length for length, hours in HOURS.items() if span < 2 * hours and (hours >= 24 or not dates_only))
    return next(fitting, "month")


def _origin(first: float, last: float, length: Length) -> float:
    """How many hours late periods start, where a batch runs from six to six, or from Sunday to Saturday."""
    if length == "month" or last - first >= HOURS[length] or np.ptp(_number(np.array([first, last]), length)) == 0:
        return 0.0
    grain = {"hour": 0.25, "day": 1, "week": 24}[length]
    return float((first // grain * grain - _FIRST_MONDAY) % HOURS[length])


def _number(hours: Floats, length: Length) -> Ints:
    if length == "month":
        return np.floor(hours).astype(np.int64).astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    return ((hours - _FIRST_MONDAY) // HOURS[length]).astype(np.int64)
