"""Copies the result of a DuckDB query into Parquet that polars reads exactly."""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from shiftwatch.errors import ShiftwatchError, SourceError, one_line
from shiftwatch.sources.files.parquet import spooled
from shiftwatch.sources.quoting import quote_name, quote_text
from shiftwatch.sources.table import LIST_CELLS, Spool, Table, rows_at_once

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MISSING_EXTENSION = re.compile(r'Extension "([^"]*[/\\])?(?P<name>\w+)\.duckdb_extension" not found')
_WIDE = ("HUGEINT", "UHUGEINT")  # as sums and hashed ids are; Parquet would round them
_AS_TEXT = ("UUID", "BIT", "BIGNUM", "JSON", *_WIDE)
_UNREADABLE = re.compile(r"(UNION|TUPLE|GEOMETRY)\b|(MAP|STRUCT|VARIANT).*\]$|.*(INTERVAL|\])\[\d*\]$")
_AS_JSON = re.compile(
    rf"MAP|VARIANT|.*\bSTRUCT(?!\(.[^)])|STRUCT.* ({'|'.join(_AS_TEXT)}|INTERVAL|MAP|UNION|TUPLE|VARIANT|GEOMETRY)\b"
)
DECIMAL_DIGITS = 38  # the most that Parquet's readers agree on


class Failures(list[ShiftwatchError]):
    """The errors of our own readers while DuckDB calls them, which it would retell as tracebacks."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except ShiftwatchError as error:
            self.append(error)
            raise


def connect(spill: Path) -> "DuckDBPyConnection":
    """A database in memory that downloads nothing, and spills only into the given folder."""
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    return duckdb.connect(config=config | {"temp_directory": str(spill)}).execute("SET enable_progress_bar = false")


def copy_out(connection: "DuckDBPyConnection", select: str, params: Mapping[str, object], path: Path) -> dict[str, str]:
    """Returns the type of each column."""
    types = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {select}", params).fetchall()}
    options = f"FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE {_group_rows(types)}, DICTIONARY_SIZE_LIMIT 2000"
    connection.execute(
        f"COPY (SELECT {_portable(types)} FROM ({select})) TO {quote_text(str(path))} ({options})", params
    )
    return types


def extracted(spool: Spool, description: str, types: dict[str, str]) -> Table:
    wide = [name for name, kind in types.items() if kind in _WIDE]
    numbers = [name for name in wide if _largest(spool.rows, pl.col(name).str.len_bytes()) <= DECIMAL_DIGITS]
    table = spooled(spool, description, dict.fromkeys(numbers, pl.Decimal(DECIMAL_DIGITS, 0)))
    table.unreadable = {name: kind.partition("(")[0] for name, kind in types.items() if _UNREADABLE.match(kind)}
    return table


def extract_relation(relation: Any, role: str) -> Table:
    import duckdb

    spool = Spool()
    try:
        relation = relation.project("*")
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        relation.project(_portable(types)).write_parquet(
            str(spool.rows), compression="lz4", row_group_size=_group_rows(types)
        )
    except duckdb.Error as error:
        raise SourceError(f"The {role} relation failed: {cause_of(error)} Check its query and connection.") from None
    return extracted(spool, "a DuckDB relation", types)


def copy_parquet(source: Path, target: Path) -> None:
    import duckdb

    select = f"FROM read_parquet({quote_text(glob.escape(str(source)))}, hive_partitioning = false)"
    try:
        with connect(target.parent) as connection:
            copy_out(connection, select, {}, target)
    except duckdb.Error as error:
        raise OSError(cause_of(error)) from None


def copy_json(source: Path, target: Path, shown: Path) -> None:
    """JSON Lines, or an array of objects. Numbers stay numbers; a key of mixed types becomes text."""
    import duckdb

    scan = f"read_json({quote_text(str(source))}, records = true, hive_partitioning = false, "
    guess = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"
    try:
        with connect(target.parent) as connection:
            found = connection.execute(f"DESCRIBE FROM {scan}{guess})").fetchall()
            kinds = {
                row[0]: row[1] if re.match(r"U?BIGINT|DOUBLE|BOOLEAN|STRUCT|MAP", row[1]) else "VARCHAR"
                for row in found
            }

            def copy() -> None:
                columns = ", ".join(f"{quote_text(name)}: {quote_text(kind)}" for name, kind in kinds.items())
                copy_out(connection, f"FROM {scan}columns = {{{columns}}})", {}, target)

            copy()
            doubles = [name for name, kind in kinds.items() if kind == "DOUBLE"]
            if rounded := [name for name in doubles if 2**63 <= _largest(target, pl.col(name).abs()) <= 2**128]:
                kinds |= dict.fromkeys(rounded, "VARCHAR")  # they may be long ids
                copy()
    except duckdb.Error as error:
        cause = cause_of(error).replace(str(source), str(shown)).partition(" Try ")[0]
        raise SourceError(f"Cannot read {shown}: {cause} Each line must be one whole JSON object.") from None


def cause_of(error: Exception) -> str:
    text = re.split(r"\n\s*LINE \d", str(error))[0]
    if missing := MISSING_EXTENSION.search(text):  # its long path would push DuckDB's hint off the line
        text = f'Extension "{missing["name"]}.duckdb_extension" not found{text[missing.end() :]}'
        text += ' PostgreSQL needs none: set database = "postgresql://HOST/NAME".' * ("postgres" in missing["name"])
    cause = one_line(text).rstrip(".!")
    return cause if cause.endswith("?") else cause + "."


def _portable(types: dict[str, str]) -> str:
    def portable(name: str, kind: str) -> str:
        if _UNREADABLE.match(kind):
            return "NULL::BOOLEAN"
        if _AS_JSON.match(kind):
            return f"{name}::JSON::VARCHAR"
        return f"epoch({name})" if kind == "INTERVAL" else f"{name}::VARCHAR" if kind in _AS_TEXT else name

    return ", ".join(f"{portable(quote_name(name), kind)} AS {quote_name(name)}" for name, kind in types.items())


def _largest(path: Path, values: pl.Expr) -> float:
    return float(pl.scan_parquet(path, glob=False).select(values.max()).collect().item() or 0)


def _group_rows(types: dict[str, str]) -> int:
    return rows_at_once(sum(LIST_CELLS if kind.endswith("]") else 1 for kind in types.values()))
