"""Cells of any type as text, so that a value is the same however it was stored."""

import polars as pl

MISSING = frozenset(
    {"", "null", "NULL", "Null", "(null)", "nan", "NaN", "NAN", "N/A", "n/a", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
)
MAYBE_MISSING = frozenset({"NA", "None"})  # or North America, and no garage
BLANKS = sorted({word.lower() for word in MISSING | MAYBE_MISSING} | {"-", "--", "\u2013", "\u2014", "?", ".", "n.a."})
PENDING = (  # what people write for a label that has not come yet
    *BLANKS,
    *("pending", "unknown", "unlabelled", "unlabeled", "unresolved", "undetermined", "tbd", "tba", "awaiting"),
    *("in progress", "in_progress", "in review", "in_review", "under review", "under_review", "not yet"),
)
_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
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
    if (uuids := text.str.contains(_UUID)).any():  # as `as_text` writes the bytes of one
        text = text.str.replace_all("-", "", literal=True).str.to_lowercase().zip_with(uuids, text)
    return text.set(text.is_in(list(MISSING)).fill_null(False), None)
