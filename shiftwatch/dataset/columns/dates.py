"""Recognises dates and times, and reads them as numbers where their value matters."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.dataset.columns.levels import MAYBE_MISSING
from shiftwatch.dataset.columns.numbers import Numbers, is_text
from shiftwatch.dataset.columns.rewrites import TRIM, Rewrite, rewritten, rewritten_sql
from shiftwatch.errors import DataError
from shiftwatch.sources.cells import MISSING, as_text
from shiftwatch.sources.quoting import quote_name, quote_text

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?"
    r"(?:z|utc|gmt|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_STAMP = rf"(?i)^(?P<day>{_DAY})?(?:(?:^|t|,? +){_CLOCK})?$"
_LAYOUTS = (  # of days whose separators were all made hyphens
    (r"^\d{4}-", ("%Y-%m-%d",)),
    (r"^\d+-\d+-\d{4}$", ("%d-%m-%Y", "%m-%d-%Y")),
    (r"^\d+-\d+-\d\d$", ("%d-%m-%y", "%m-%d-%y", "%y-%m-%d")),
    (r"^\d+-\D+-\d{4}$", ("%d-%B-%Y",)),
    (r"^\d+-\D+-\d\d$", ("%d-%B-%y",)),
    (r"^\D", ("%B-%d-%Y",)),
)
_HYPHENS = [Rewrite("[/., ]+", "-")]
_DAY_SECONDS = 86_400
STRAY_SHARE = 0.1  # of a column of dates may be something else


def is_moment(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime, pl.Time)


def _present(column: pl.Series) -> pl.Series:
    text = as_text(column).str.strip_chars()
    return text.set(text.is_in(list(MISSING | MAYBE_MISSING)).fill_null(False), None)


def holds_dates(column: pl.Series) -> bool:
    if not is_text(column.dtype):
        return is_moment(column.dtype)
    text = _present(column.drop_nulls().head(200)).drop_nulls()
    return text.str.contains(_STAMP).sum() > (1 - STRAY_SHARE) * text.len()


@dataclass(frozen=True)
class DateColumn:
    """Reads days since 1970, in UTC. A time with no date is a fraction of a day."""

    source: str
    layout: str = "%Y-%m-%d"
    whole: bool = False  # the layout is the user's, and covers the whole text

    def read(self, column: pl.Series) -> Numbers:
        if column.dtype == pl.Time:
            return Numbers(column.to_physical().to_numpy() / (1e9 * _DAY_SECONDS))
        if is_moment(column.dtype):
            return Numbers(_days(column).to_numpy())
        text = _present(column)
        days = _days(text.str.to_datetime(self.layout, strict=False)) if self.whole else self._parse(text)
        return Numbers(days.to_numpy(), days.null_count() - text.null_count(), True)

    def _parse(self, text: pl.Series) -> pl.Series:
        parts = text.str.extract_groups(_STAMP).struct.unnest()
        day = _days(rewritten(parts["day"], _HYPHENS).str.to_date(self.layout, strict=False))
        return parts.with_columns(start=day).select(pl.sql_expr(_instant("start", ""))).to_series()

    def sql(self, dtype: pl.DataType) -> str:
        value = quote_name(self.source)
        if is_moment(dtype):
            return f"(epoch({value}) / {_DAY_SECONDS})"

        def days(text: str) -> str:  # DuckDB's %B takes a month's full name only
            layouts = dict.fromkeys(map(quote_text, (self.layout, self.layout.replace("%B", "%b"))))
            return f"(epoch(try_strptime({text}, [{', '.join(layouts)}])) / {_DAY_SECONDS})"

        text = rewritten_sql(value, [TRIM])
        if self.whole:
            return f"coalesce({days(text)}, epoch(TRY_CAST({value} AS TIMESTAMP)) / {_DAY_SECONDS})"
        parts = f"regexp_extract({text}, {quote_text(_STAMP)}, {list(re.compile(_STAMP).groupindex)})"
        return f"list_transform([{parts}], lambda p: {_instant(days(rewritten_sql('p.day', _HYPHENS)), 'p.')})[1]"


def _instant(start: str, prefix: str) -> str:
    """Days since 1970 from the day's start and the groups of _STAMP, in SQL that polars and DuckDB both run."""
    hour, minute, second, hours, minutes = (
        f'coalesce(TRY_CAST({prefix}"{name}" AS DOUBLE), 0)'
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    hour = f"CASE lower({prefix}half) WHEN 'am' THEN {hour} % 12 WHEN 'pm' THEN {hour} % 12 + 12 ELSE {hour} END"
    offset = f"({hours} * 60 + {minutes}) * CASE WHEN {prefix}sign = '-' THEN -1 ELSE 1 END"
    start = f"""CASE WHEN coalesce({prefix}"day", '') = '' AND {prefix}"hour" <> '' THEN 0 ELSE {start} END"""
    return f"{start} + (({hour} * 60 + {minute} - {offset}) * 60 + {second}) / {_DAY_SECONDS}"


def date_column(column: pl.Series, layout: str | None, role: str) -> DateColumn:
    """The one way to read a column of dates. Where there are two, the user must choose."""
    if is_moment(column.dtype):
        return DateColumn(column.name)
    text = _present(column).drop_nulls().unique(maintain_order=True)
    days = rewritten(text.str.extract(_STAMP, 1).drop_nulls(), _HYPHENS).unique(maintain_order=True)
    if layout:
        for reader in (
            DateColumn(column.name, layout, True),
            DateColumn(column.name, rewritten(pl.Series([layout]), _HYPHENS)[0]),
        ):
            if _fits(reader, text):
                return reader
    if days.is_empty() and (text.is_empty() or holds_dates(text)):
        return DateColumn(column.name)
    layouts = [layout for shape, group in _LAYOUTS if days.str.contains(shape).any() for layout in group]
    readings = {layout: days.str.to_date(layout, strict=False) for layout in layouts}
    fewest = min((dates.null_count() for dates in readings.values()), default=0)
    best = [layout for layout, dates in readings.items() if dates.null_count() == fewest < STRAY_SHARE * days.len()]
    if best and all(readings[layout].equals(readings[best[0]]) for layout in best):
        return DateColumn(column.name, best[0])
    cause = f"such as {text[0]!r} read two ways" if best else "are in no one format that is known"
    raise DataError(f"In {column.name!r} of {role}, dates {cause}. Set date_format, such as %d-%m-%Y or %m/%d/%Y.")


def _fits(reader: DateColumn, text: pl.Series) -> bool:
    try:
        return bool(np.count_nonzero(np.isnan(reader.read(text).values)) <= STRAY_SHARE * text.len())
    except pl.exceptions.PolarsError:
        return False


def _days(moments: pl.Series) -> pl.Series:
    if moments.dtype == pl.Date:
        return moments.to_physical().cast(pl.Float64)
    return moments.dt.epoch("ms") / (1000 * _DAY_SECONDS)
