"""Recognises dates and times, and reads them as numbers where their value matters."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.numbers import NumberColumn, Numbers, is_text
from shiftwatch.dataset.columns.rewrites import TRIM, Rewrite, rewritten, rewritten_sql
from shiftwatch.errors import DataError
from shiftwatch.sources.cells import MAYBE_MISSING, MISSING, as_text
from shiftwatch.sources.quoting import quote_text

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
PER_DAY = {"s": _DAY_SECONDS, "ms": _DAY_SECONDS * 10**3, "us": _DAY_SECONDS * 10**6, "ns": _DAY_SECONDS * 10**9}
_EPOCH_DAYS = (1e9 / _DAY_SECONDS, 2.2e9 / _DAY_SECONDS)  # 2001 to 2039
_SERIAL_DAYS = (36_526, 55_000)  # 2000 to 2050, as a spreadsheet counts
_FIRST_SERIAL, _LAST_SERIAL = 3_654, 73_051  # 1910 to 2100
_SERIAL_1970 = 25_569
_ISO = "%Y-%m-%d"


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


def numbering_of(values: Floats) -> str | None:
    """How these numbers could be dates: a unit of time since 1970, "yyyymmdd", or a spreadsheet's "serial" days."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    for unit, per_day in PER_DAY.items():
        if _EPOCH_DAYS[0] <= low / per_day <= high / per_day <= _EPOCH_DAYS[1]:
            return unit
    if 19_700_101 <= low <= high <= 21_001_231:
        return None if np.isnan(_numbered_days(values, "yyyymmdd")).any() else "yyyymmdd"
    return "serial" if _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1] else None


def _numbered_days(values: Floats, numbering: str) -> Floats:
    if numbering == "yyyymmdd":
        return _days(as_text(pl.Series(values)).str.to_date("%Y%m%d", strict=False))
    return values - _SERIAL_1970 if numbering == "serial" else values / PER_DAY[numbering]


@dataclass(frozen=True)
class DateColumn:
    """Reads days since 1970, in UTC. A time with no date is a fraction of a day."""

    source: str
    layout: str = _ISO
    whole: bool = False  # the layout is the user's, and covers the whole text
    numbering: str | None = None  # where the dates are numbers

    def read(self, column: pl.Series) -> Numbers:
        if column.dtype == pl.Time:
            return Numbers(column.to_physical().to_numpy() / (1e9 * _DAY_SECONDS))
        if is_moment(column.dtype):
            return Numbers(_days(column))
        if self.numbering:
            numbers = NumberColumn(self.source, "," if _has_commas(column) else ".").read(column)
            return Numbers(_numbered_days(numbers.values, self.numbering), numbers.words)
        text = _present(column)
        days = _days(text.str.to_datetime(self.layout, strict=False)) if self.whole else self._parse(text)
        return Numbers(days, int(np.isnan(days).sum()) - text.null_count(), True)

    def _parse(self, text: pl.Series) -> Floats:
        if self.layout == _ISO and text.head(1).str.contains(r"^\d{4}-").any():
            with suppress(pl.exceptions.PolarsError):  # one uniform spelling is read many times faster
                return _days(text.str.to_datetime(time_zone="UTC"))
        parts = text.str.extract_groups(_STAMP).struct.unnest()
        day = pl.Series(_days(rewritten(parts["day"], _HYPHENS).str.to_date(self.layout, strict=False)))
        return parts.with_columns(start=day).select(pl.sql_expr(_instant("start", ""))).to_series().to_numpy()

    def sql(self, value: str, dtype: pl.DataType) -> str:
        if is_moment(dtype):
            return f"(epoch({value}) / {_DAY_SECONDS})"

        if self.numbering == "yyyymmdd":
            return f"(epoch(try_strptime(TRY_CAST({value} AS BIGINT)::VARCHAR, '%Y%m%d')) / {_DAY_SECONDS})"
        if self.numbering:
            number = f"TRY_CAST(replace({value}::VARCHAR, ',', '.') AS DOUBLE)"
            return (
                f"({number} / {PER_DAY[self.numbering]})"
                if self.numbering in PER_DAY
                else f"({number} - {_SERIAL_1970})"
            )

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
    if days.is_empty():
        if text.is_empty() or holds_dates(text):
            return DateColumn(column.name)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        if np.isnan(numbers).mean() <= STRAY_SHARE:  # where a date is known to stand, any day of a spreadsheet will do
            serial = np.nanmin(numbers) >= _FIRST_SERIAL and np.nanmax(numbers) <= _LAST_SERIAL
            if numbering := "serial" if serial else numbering_of(numbers):
                return DateColumn(column.name, numbering=numbering)
            raise DataError(f"{column.name!r} of {role} holds numbers that are no dates. Save it as dates.")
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


def _has_commas(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains(",", literal=True).any()


def _days(moments: pl.Series) -> Floats:
    """Divided by numpy: polars multiplies by the reciprocal, which can put midnight in the day before."""
    return np.asarray(moments.dt.epoch("ms").cast(pl.Float64).to_numpy() / PER_DAY["ms"])
