"""Finds the column that says when each row was scored, where one plainly does."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.dates import STRAY_SHARE, DateColumn, holds_dates
from shiftwatch.dataset.columns.identifiers import are_timestamps, words_of
from shiftwatch.dataset.columns.numbers import NumberColumn
from shiftwatch.dataset.columns.pairing import Preview
from shiftwatch.errors import DataError
from shiftwatch.settings import AuditSettings

# The usual names of a scoring time, likeliest first.
_USUAL_NAMES = (
    re.compile(r"(.*_)?(scor|predict|infer|served|serving).*"),
    re.compile(r"(event|logged|request|batch).*|ts|time_?(stamp)?|date_?(time)?|day|dt"),
)
_OTHER_EVENTS = re.compile(r"(.*_)?(label|outcome|birth|born|dob).*")  # and labels have no say in the schema
TAIL = 0.05  # of the rows at each end of a span may be stragglers
SHORT_BATCH = 0.5  # of validation's span. A date that describes the customer spreads as widely on both sides


class TimeColumn(NamedTuple):
    name: str
    validation: DateColumn | NumberColumn
    production: DateColumn | NumberColumn | None  # None where production does not say
    is_date: bool  # else the values only order the rows


class _Candidate(NamedTuple):
    column: TimeColumn
    days: Floats  # of validation's preview
    moves_on: bool  # the batch lies apart from validation, or in a short part of it


def named_time(name: str, sides: tuple[Preview, Preview], settings: AuditSettings) -> TimeColumn:
    """Each side is read in its own way. Production may lack the column."""
    name = sides[0].names.require(name, "time")
    found = [(side, source) for side in sides if (source := side.names.find(name)) is not None]
    readers = [time_reader(side, source, settings) for side, source in found]
    is_date = all(isinstance(reader, DateColumn) for reader in readers) and _has_days(_values(sides[0], readers[0]))
    return TimeColumn(name, readers[0], readers[1] if len(readers) > 1 else None, is_date)


def time_reader(side: Preview, name: str, settings: AuditSettings) -> DateColumn | NumberColumn:
    column = side.frame.get_column(name)
    if not holds_dates(column):
        numbers = side.numbers(name).read(column)
        if numbers.words <= STRAY_SHARE * column.len() and not are_timestamps(name, numbers.values):
            return side.numbers(name)
    return side.dates(name, settings)


def find_time(
    names: Iterable[str], partners: Mapping[str, str], sides: tuple[Preview, Preview], settings: AuditSettings
) -> TimeColumn | None:
    """A column of dates that the batch shows to be the scoring time, or else one that is named like it."""
    found = [each for name in names if (each := _candidate(name, partners.get(name), sides, settings))]
    moving = [each for each in found if each.moves_on]
    dated = [each for each in moving if np.nanmax(each.days) > np.nanmin(each.days)] or moving  # not a time of loading
    unseen = [each for each in found if each.column.production is None]  # as after SELECT * EXCLUDE (scored_at)
    for group in (_best_named(dated) or dated, _best_named(found), unseen):
        if group and all(_same_event(each, group[0]) for each in group):
            spellings = [each for each in (*group, *moving) if _same_event(each, group[0])]
            return max(spellings, key=lambda each: len(np.unique(each.days))).column
    return None


def _candidate(
    name: str, partner: str | None, sides: tuple[Preview, Preview], settings: AuditSettings
) -> _Candidate | None:
    if _OTHER_EVENTS.fullmatch(words_of(name)) or not (ours := _dates(sides[0], name, settings)):
        return None
    if partner is None or not (theirs := _dates(sides[1], partner, settings)):
        return _Candidate(TimeColumn(name, ours[0], None, True), ours[1], False)
    (start, end), (first, last) = (np.nanquantile(days, [TAIL, 1 - TAIL]) for _, days in (ours, theirs))
    moves_on = first >= end or last <= start or last - first < SHORT_BATCH * (end - start)
    return _Candidate(TimeColumn(name, ours[0], theirs[0], True), ours[1], bool(moves_on))


def _dates(side: Preview, name: str, settings: AuditSettings) -> tuple[DateColumn, Floats] | None:
    """None unless nearly every row has a date that reads one way."""
    column = side.frame.get_column(name)
    try:
        if not holds_dates(column) and not are_timestamps(name, NumberColumn(name).read(column.head(100)).values):
            return None
        reader = side.dates(name, settings)
    except DataError:
        return None
    days = _values(side, reader)
    return (reader, days) if np.isnan(days).mean() <= STRAY_SHARE and _has_days(days) else None


def _values(side: Preview, reader: DateColumn | NumberColumn) -> Floats:
    return reader.read(side.frame.get_column(reader.source)).values


def _has_days(days: Floats) -> bool:
    """Times of day alone are fractions of the first day, give or take a zone's offset."""
    return bool((np.abs(days) > 2).any())


def _best_named(candidates: list[_Candidate]) -> list[_Candidate]:
    groups = ([each for each in candidates if usual.fullmatch(words_of(each.column.name))] for usual in _USUAL_NAMES)
    return next(filter(None, groups), [])


def _same_event(one: _Candidate, other: _Candidate) -> bool:
    """As a timestamp and its date are: within a day of each other."""
    return bool(np.mean(np.abs(one.days - other.days) > 1) <= STRAY_SHARE)
