"""Cells of any type as text, so that a value is the same however it was stored."""

import polars as pl

MISSING = frozenset(
    {"", "null", "NULL", "Null", "(null)", "nan", "NaN", "NAN", "N/A", "n/a", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
)
ZERO_FRACTION = r"^(-?\d+)[.,]0+$"


def as_text(column: pl.Series) -> pl.Series:
    """Any flat column as text, with 1.0 as '1' and NaN as null."""
    if column.dtype == pl.String:
        return column
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_nested():
        return pl.Series(column.name, [None] * column.len(), pl.String)
    if column.dtype == pl.Duration:
        return as_text(column.dt.total_microseconds() / 1e6)
    if column.dtype.is_float():
        return (column.fill_nan(None) + 0.0).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return column.cast(pl.String)


def as_key(column: pl.Series) -> pl.Series:
    """An id or a group as text that is equal whether it was stored as 7, 7.0 or '7'."""
    text = as_text(column)
    if column.dtype != pl.String:
        return text
    text = text.str.strip_chars().str.replace(ZERO_FRACTION, "${1}")
    return text.set(text.is_in(list(MISSING)).fill_null(False), None)
