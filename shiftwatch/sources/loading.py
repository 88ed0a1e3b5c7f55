"""Turns whatever the user gave into a table."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources.duck.export import extract_relation
from shiftwatch.sources.files.listing import list_files
from shiftwatch.sources.files.parquet import spooled
from shiftwatch.sources.postgres.url import is_url
from shiftwatch.sources.table import Spool, Table, reading, rows_at_once
from shiftwatch.sources.warehouse import Access, Warehouse


def open_warehouse(database: str | Path | None, **access: Any) -> Warehouse:
    """`database` is a PostgreSQL URL, a DuckDB file, or None for queries over files. The keywords are `Access`'s."""
    if is_url(database):
        from shiftwatch.sources.postgres.database import Postgres

        return Postgres(str(database), Access(**access))
    if re.search(r"(^|\s)(host|dbname|password)\s*=", str(database)):  # as a file's name, it would be quoted
        raise SourceError("The database is a list of libpq keywords. Write it as postgresql://HOST/NAME.")
    from shiftwatch.sources.duck.database import DuckDB

    return DuckDB(None if database is None else Path(database).expanduser(), Access(**access))


def load(source: object, role: str) -> Table:
    """`source` is a polars, pandas or Arrow frame, a DuckDB relation, a path, a glob, a folder or a Table."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return list_files(os.fspath(source), role).read()
    library, kind = type(source).__module__.partition(".")[0], type(source).__name__
    if kind == "DuckDBPyRelation":
        return extract_relation(source, role)
    with reading(f"the {role} frame", "Check that it can be computed, and that its columns have distinct names."):
        if isinstance(source, pl.LazyFrame):
            spool, size = Spool(), rows_at_once(source.collect_schema().len())
            source.sink_parquet(spool.rows, compression="lz4", statistics=False, row_group_size=size)
            return spooled(spool, "a polars query")
        if isinstance(source, pl.DataFrame):
            return _from_columns(list(source), "a polars frame")
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            return _from_pandas(source)
        if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
            return _from_arrow(source, f"a {library} table")
    raise SourceError(
        f"The {role} source is a {kind}. Give a polars, pandas or Arrow frame, a DuckDB relation, or a file's path."
    )


def _from_arrow(source: Any, description: str) -> Table:
    import pyarrow as pa

    rows = pa.table(source)
    for at, field in enumerate(rows.schema):
        if (getattr(field.type, "tz", None) or "").startswith(("+", "-")):  # polars knows named zones only
            rows = rows.set_column(at, field.name, rows.column(at).cast(pa.timestamp(field.type.unit, "UTC")))
    categorical = frozenset(field.name for field in rows.schema if pa.types.is_dictionary(field.type))
    return replace(_from_columns(list(pl.DataFrame(rows)), description), categorical=categorical)


def _from_pandas(frame: Any) -> Table:
    """Column by column, so that one of mixed types spoils no other. A named index is a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    pairs = [*((name, frame.index.get_level_values(name).to_series()) for name in named), *frame.items()]
    table = _from_columns([_from_series(column).alias(str(name)) for name, column in pairs], "a pandas frame")
    return replace(table, categorical=frozenset(str(name) for name, column in pairs if column.dtype.name == "category"))


def _from_series(column: Any) -> pl.Series:
    try:
        if column.dtype.name.startswith(("period", "interval")) or column.dtype.name == "category":
            column = column.astype(object)
        if getattr(column.dtype, "tz", None):  # polars knows named zones only
            column = column if "/" in str(column.dtype.tz) else column.dt.tz_convert("UTC")
        return pl.Series(pl.from_pandas(column.rename("")))
    except (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError):
        return pl.Series(column.to_numpy(dtype=object, na_value=None), dtype=pl.Object)


def _from_columns(columns: list[pl.Series], description: str) -> Table:
    return Table.of(pl.DataFrame([_plain(column) for column in columns]), description)


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Object:
        return pl.Series(column.name, [None if value is None else _written(value) for value in column], pl.String)
    return column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column


def _written(value: object) -> str:
    return json.dumps(value, default=str, skipkeys=True) if isinstance(value, dict | list) else str(value)
