"""Cutting production into batches: by the clock in the job's zone, or by the values of a column."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, cast
from zoneinfo import ZoneInfo

from shiftwatch.errors import EmptyBatchError, SettingsError
from shiftwatch.nightly.job import Period
from shiftwatch.results.history import natural_order

HOUR, INSTANT = timedelta(hours=1), timedelta(microseconds=1)
MOST_BATCHES = 100_000  # eleven years of hours
AFTER = "\0"  # added to an order, it sorts after that batch and before every later one


class Batch(NamedTuple):
    """Times are in UTC: Python compares two times of one zone by the wall clock, which repeats itself in autumn."""

    name: str
    order: str  # sorts as the batches do
    start: datetime | None = None
    end: datetime | None = None  # the first instant of the next batch


class Clock:
    """Each batch ends at the instant that the next starts, so no row is in two batches or in none."""

    def __init__(self, period: Period, zone: ZoneInfo) -> None:
        self.period, self.zone = period, zone

    def last_full(self, now: datetime) -> Batch:
        return next(self.before(self._at(now, self.period)))

    def end_of(self, moment: datetime) -> datetime:
        """The end of the batch that holds `moment`."""
        return cast(datetime, self._at(moment, self.period).end)

    def before(self, batch: Batch) -> Iterator[Batch]:
        """Newest first."""
        while batch.start is not None:
            batch = self._at(batch.start - INSTANT, self.period)
            yield batch

    def named(self, name: str) -> list[Batch]:
        return self.between(name, name)

    def between(self, first: str, last: str) -> list[Batch]:
        """Every batch that touches the span from `first` to `last`, both included."""
        moment, end = self._span(first).start, self._span(last).end
        batches: list[Batch] = []
        while moment and end and moment < end:
            batches.append(self._at(moment, self.period))
            moment = batches[-1].end
            if len(batches) > MOST_BATCHES:
                raise SettingsError(f"{first} to {last} is over {MOST_BATCHES:,} batches. Choose a shorter span.")
        if not batches:
            raise SettingsError(f"{first} comes after {last}. Swap --from and --to.")
        return batches

    def _span(self, name: str) -> Batch:
        """The hour, day, week or month that a name stands for, whatever the job's period."""
        period: Period = "hour" if re.search(r"\d[T ]\d", name) else "week" if "W" in name else "day"
        text = name
        if re.fullmatch(r"\d{4}-\d\d", name):
            period, text = "month", f"{name}-01"
        try:
            moment = datetime.fromisoformat(text)
            return self._at(moment if moment.tzinfo else moment.replace(tzinfo=self.zone), period)
        except (ValueError, OverflowError):
            fix = "Write a day as 2026-03-01, an hour as 2026-03-01T14, a week as 2026-W09 or a month as 2026-03."
            raise SettingsError(f"Cannot read {name!r} as a date. {fix}") from None

    def _at(self, moment: datetime, period: Period) -> Batch:
        moment = moment.astimezone(UTC)
        day = moment.astimezone(self.zone).date()
        if period == "month":
            day = day.replace(day=1)
            name, following = f"{day:%Y-%m}", (day + timedelta(days=31)).replace(day=1)
        elif period == "week":
            day -= timedelta(days=day.weekday())
            name, following = f"{day:%G-W%V}", day + timedelta(days=7)
        else:
            name, following = day.isoformat(), day + timedelta(days=1)
        start, end = self._midnight(day), self._midnight(following)
        if period == "hour":
            start += (moment - start) // HOUR * HOUR
            end, local = min(start + HOUR, end), start.astimezone(self.zone)
            name = f"{local:%Y-%m-%dT%H}" if not (local.fold or local.minute) else f"{local:%Y-%m-%dT%H%M%z}"
        return Batch(name, start.isoformat(), start, end)

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)


class Column:
    """Batches named by a column's values, in the order that people read them: run-9 comes before run-10."""

    def __init__(self, column: str, values: Iterable[str]) -> None:
        self.column = column
        self.batches = sorted(map(named_batch, values), key=lambda batch: (batch.order, batch.name))

    def last_full(self, now: datetime) -> Batch:
        if not self.batches:
            raise EmptyBatchError(f"No production row has a value in {self.column!r}. Check source.production.")
        return self.batches[-1]

    def before(self, batch: Batch) -> Iterator[Batch]:
        return (earlier for earlier in reversed(self.batches) if earlier.order < batch.order)

    def named(self, name: str) -> list[Batch]:
        return [named_batch(name)]

    def between(self, first: str, last: str) -> list[Batch]:
        low, high = named_batch(first).order, named_batch(last).order
        # A value that goes on past a space, as a timestamp does past its day, is within `last`.
        within = [b for b in self.batches if low <= b.order and (b.order <= high or b.order.startswith(f"{high} "))]
        if not within:
            span = f"Its values run from {self.batches[0].name} to {self.batches[-1].name}." if self.batches else ""
            raise SettingsError(f"No value of {self.column!r} lies from {first} to {last}. {span or 'It has none.'}")
        return within


def named_batch(value: str) -> Batch:
    return Batch(value, natural_order(value))
