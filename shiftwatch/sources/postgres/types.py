"""Asks PostgreSQL for each column in a type that reads as the same rows in Parquet would."""

import polars as pl

from shiftwatch.sources.duck.export import DECIMAL_DIGITS

_TIMES = {"date", "timestamp with time zone", "timestamp without time zone"}
_PLAIN = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "character varying", "bytea"}
NUMERIC = {"numeric", "money"}


def portable(column: str, kind: str) -> str:
    """SQL for a column, given the name of its type."""
    if kind.removesuffix("[]") in _PLAIN or kind == "time without time zone":
        return column
    if kind in _TIMES:
        return f"CASE WHEN isfinite({column}) THEN {column} END"
    if kind in NUMERIC:
        return f"{column}::numeric::text"
    if kind == "interval":
        return f"extract(epoch FROM {column})::float8"
    if kind.endswith("[]"):
        return f"{column}::{'float8' if kind == 'numeric[]' else 'text'}[]"
    if kind in ("uuid", "json", "jsonb", "character"):
        return f"{column}::text"
    return f"to_jsonb({column}) #>> '{{}}'"  # a composite's fields as JSON; an enum, or anything else, as its text


def as_number(text: pl.Series) -> pl.Series:
    """Whole numbers may be ids, so they are never rounded."""
    if text.str.contains(r"[^-\d.]|\.0*[1-9]").any():
        return text.cast(pl.Float64)
    text = text.str.replace(r"\.0+$", "")
    casts = (text.cast(dtype, strict=False) for dtype in (pl.Int64(), pl.Decimal(DECIMAL_DIGITS, 0)))
    return next((cast for cast in casts if cast.null_count() == text.null_count()), text)
