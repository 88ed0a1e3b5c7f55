"""Cuts validation into periods as long as the batch, so that a batch can be judged among its like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.dates import DateColumn
from shiftwatch.dataset.columns.numbers import is_text
from shiftwatch.dataset.columns.plan import Plan
from shiftwatch.dataset.rows import Rows

Length = Literal["hour", "day", "week", "month"]
HOURS: dict[Length, int] = {"hour": 1, "day": 24, "week": 7 * 24, "month": 31 * 24}
FEWEST_PERIOD_ROWS = 20  # a smaller period shows nothing but noise
FEWEST_PERIODS = 7  # a week of days; fewer do not show how periods differ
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
    steps: Ints  # for each period, how many lengths it starts after the batch's; negative for earlier ones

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


def find_periods(plan: Plan, validation: Rows, batch: Rows, calendar: Calendar) -> Periods | None:
    """None without a time column, or where it holds no dates."""
    columns, zone, clocks = (plan.validation.time, plan.production.time), calendar.zone, []
    for side, column, rows in list(zip(plan.sides, columns, (validation, batch), strict=True))[::-1]:
        if not isinstance(column, DateColumn) or not (rows.keys["time"].abs() >= 1).any():  # times of day alone
            return None
        raw = side.frame.get_column(column.source)
        zone = zone or getattr(raw.dtype, "time_zone", None)
        clocks.append(_wall_clock(rows.keys["time"], zone if _names_instants(raw) else None))
    tonight, hours = clocks
    first, middle, last = np.nanquantile(tonight, [STRAY_TIMES, 0.5, 1 - STRAY_TIMES], method="nearest")
    length = calendar.length or _length_of(last - first, dates_only=not np.any(tonight % 24 > 0))
    origin = 0.0 if calendar.length else _origin(first, last, length)
    dated = ~np.isnan(hours)
    numbers, of_dated = np.unique(_number(hours[dated] - origin, length), return_inverse=True)
    of_row = np.full(len(hours), -1)
    of_row[dated] = of_dated
    return Periods(length, of_row, numbers - _number(np.array([middle - origin]), length))


def _names_instants(column: pl.Series) -> bool:
    """Times without a zone are local already."""
    if is_text(column.dtype):
        return bool(column.drop_nulls().head(1).cast(pl.String).str.contains(_WITH_OFFSET).any())
    return getattr(column.dtype, "time_zone", None) is not None


def _wall_clock(days: pl.Series, zone: str | None) -> Floats:
    """Hours since 1970 on the zone's clocks."""
    milliseconds = (days * (24 * _HOUR_MS)).round().cast(pl.Int64)
    if zone:
        local = milliseconds.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
        milliseconds = local.dt.replace_time_zone(None).dt.epoch("ms")
    return np.asarray(milliseconds.to_numpy() / _HOUR_MS)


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
