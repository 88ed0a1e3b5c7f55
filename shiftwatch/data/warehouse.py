"""Read-only access to a DuckDB database, or to files through DuckDB's SQL."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from shiftwatch.data.files import PARQUET, SUFFIXES, read_files, suffix_of
from shiftwatch.data.parquet import from_spool
from shiftwatch.data.schema import quote_name, quote_text
from shiftwatch.data.table import CHUNK_CELLS, CHUNK_ROWS, Spool, Table, reading
from shiftwatch.errors import SourceError, suggest
from shiftwatch.settings import AuditSettings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_PARAMS: Mapping[str, object] = MappingProxyType({})
_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "enable_external_file_cache": False}
_LOCKED = re.compile("Could not set lock|file handle conflict|being used by another process|already open")
_STATEMENT = re.compile(
    r"\s*(\(|--|/\*|(select|with|from|values|table|pivot|unpivot)\b[\s(*\"])|.*(;|\s\S+\s)", re.I | re.S
)
_SIDE_EFFECTS = re.compile(
    r"((force_)?checkpoint|(en|dis)able_\w+|truncate_duckdb_logs|\w+_execute|query|json_execute_\w+)"
)
_SECRET = re.compile(
    r"(?i)(://)[^/\s']*@|((?:password|pwd|secret|token|key|sig|signature)=)[^\s&';]+|(://[^\s'?]*\?)[^\s']*"
)
_AS_TEXT = ("UUID", "BIT", "BIGNUM", "HUGEINT", "UHUGEINT")
_UNREADABLE = re.compile(r"(MAP|UNION|STRUCT|TUPLE|VARIANT|GEOMETRY)\b|.*(INTERVAL|\])\[\d*\]$")


class Warehouse:
    """Holds the database only inside `with`. Tables that it extracts outlive it."""

    def __init__(
        self,
        database: Path | None,
        *,
        setup: Sequence[str] = (),
        base: Path | None = None,
        wait: float = 60,
        timezone: str = "UTC",
        settings: AuditSettings | None = None,
    ) -> None:
        self._base = base or Path()
        self._database = None if database is None else self._base / database
        self._setup, self._wait, self._timezone = setup, wait, timezone
        self._settings = settings or AuditSettings()
        self._connection: DuckDBPyConnection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def extract(self, source: str, role: str, params: Mapping[str, object] = NO_PARAMS) -> Table:
        """The rows of a table, a SELECT, a .sql file, or data files."""
        if self._is_files(source):
            return read_files(source, role, self._settings, self._base)
        spool = Spool()
        path = spool.folder / "rows.parquet"
        with self._running(self.resolve(source), role, params) as (connection, select, bound):
            types = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {select}", bound).fetchall()}
            options = f"FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE {_group_rows(types)}"
            copy = f"COPY (SELECT {_portable(types)} FROM ({select})) TO {quote_text(str(path))} ({options})"
            connection.execute(copy, bound)
        values = ", ".join(f"${name} = {value}" for name, value in sorted(bound.items()))
        return _extracted(spool, path, _one_line(source) + (f" with {values}" if values else ""), types)

    def fetch(self, select: str, params: Mapping[str, object] = NO_PARAMS) -> pl.DataFrame:
        """A small result."""
        table = self.extract(select, "source", params)
        return table.read(table.columns)

    def resolve(self, source: str) -> str:
        """The SELECT that a source stands for, ready to be put in brackets."""
        if self._is_files(source):
            path = self._base / source
            files = path / "**" / "*.parquet" if path.is_dir() else path
            options = ", union_by_name = true" if suffix_of(files) in PARQUET else ""
            reader = "read_parquet" if options else "read_json" if "json" in suffix_of(files) else "read_csv"
            return f"SELECT * FROM {reader}({quote_text(str(files))}{options or ', sample_size = -1'})"
        if source.lower().endswith(".sql") and not _STATEMENT.match(source):
            from shiftwatch.data.text import read_text

            with reading(self._base / source, "Check the path."):
                return _single_select(read_text(self._base / source))
        if _STATEMENT.match(source):
            return _single_select(source)
        parts = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', source.strip())
        return "SELECT * FROM " + ".".join(quote_name(plain or quoted.replace('""', '"')) for quoted, plain in parts)

    def _is_files(self, source: str) -> bool:
        if re.match(r"(?i)\s*(select|with|from)\s", source) or "\n" in source or source.lower().endswith(".sql"):
            return False
        return suffix_of(Path(source)) in SUFFIXES or (
            not _STATEMENT.match(source) and ("/" in source or (self._database is None and not self._setup))
        )

    @contextmanager
    def _running(
        self, select: str, role: str, params: Mapping[str, object]
    ) -> Iterator[tuple["DuckDBPyConnection", str, dict[str, object]]]:
        import duckdb

        connection = self._connection = self._connection or self._connect()
        try:
            used = duckdb.extract_statements(select, connection=connection)[0].named_parameters
            for name in used - set(params):
                raise SourceError(f"The {role} query uses ${name}, which has no value here. {suggest(name, params)}")
            connection.execute("BEGIN TRANSACTION READ ONLY")
            try:
                yield connection, select, {name: params[name] for name in used}
            finally:
                connection.execute("ROLLBACK")
        except duckdb.Error as error:
            raise SourceError(f"The {role} query failed: {_cause(error)} Correct it: {_one_line(select)}") from None

    def _connect(self) -> "DuckDBPyConnection":
        import duckdb

        self._spill = Spool()  # or DuckDB would spill beside the user's database
        connection = duckdb.connect(config=_CONFIG | {"temp_directory": str(self._spill.folder)})
        try:
            connection.execute(f"SET file_search_path = {quote_text(str(self._base.absolute()))}")
            connection.execute("SET enable_progress_bar = false")
            connection.execute(f"SET TimeZone = {quote_text(self._timezone)}")
            if self._database is not None:
                self._attach(connection, self._database)
            self._set_up(connection)
        except duckdb.Error as error:
            connection.close()
            raise SourceError(f"Cannot open {self._database or 'DuckDB'}: {_cause(error)} Check the source.") from None
        except BaseException:
            connection.close()
            raise
        return connection

    def _attach(self, connection: "DuckDBPyConnection", database: Path) -> None:
        import duckdb

        if not database.is_file():
            raise SourceError(f"The database {str(database)!r} does not exist. Check the path.")
        deadline, pause = time.monotonic() + self._wait, 0.05
        while True:
            try:
                connection.execute(f"ATTACH {quote_text(str(database.absolute()))} (READ_ONLY)")
                break
            except duckdb.Error as error:
                if not _LOCKED.search(str(error)):
                    raise
            if (left := deadline - time.monotonic()) <= 0:
                raise SourceError(
                    f"The database {str(database)!r} is locked by a writer, still after {self._wait:g} s. "
                    "Close that connection, or run when it has finished."
                )
            time.sleep(min(pause, left))
            pause = min(2 * pause, 2)
        [(name,)] = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        connection.execute(f"USE {quote_name(name)}")

    def _set_up(self, connection: "DuckDBPyConnection") -> None:
        import duckdb

        for number, statement in enumerate(self._setup, start=1):
            try:
                connection.execute(statement)
            except duckdb.Error as error:  # set-up holds credentials, which DuckDB's message may quote
                cause = re.sub(r"""(["']).*\1""", "...", _cause(error))
                raise SourceError(f"Set-up statement {number} failed: {cause} Correct it.") from None
        connection.execute("SET lock_configuration = true")


def extract_relation(relation: Any, role: str) -> Table:
    import duckdb

    spool = Spool()
    path = spool.folder / "rows.parquet"
    try:
        relation = relation.project("*")
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        relation.project(_portable(types)).write_parquet(
            str(path), compression="lz4", row_group_size=_group_rows(types)
        )
    except duckdb.Error as error:
        raise SourceError(f"The {role} relation failed: {_cause(error)} Check its query and connection.") from None
    return _extracted(spool, path, "a DuckDB relation", types)


def _single_select(text: str) -> str:
    import duckdb

    try:
        statements = duckdb.extract_statements(text)
    except duckdb.Error as error:
        raise SourceError(f"The query is not valid SQL: {_cause(error)} Correct it: {_one_line(text)}") from None
    encoded = text.encode()
    starts = [start for start, _ in duckdb.tokenize(text)]
    tokens = [encoded[start:end].decode() for start, end in zip(starts, [*starts[1:], None], strict=True)]
    calls = [
        re.sub(r"\W.*", "", name.lstrip('"').lower(), flags=re.S)
        for name, after in zip(tokens, tokens[1:], strict=False)
        if after.startswith("(")
    ]
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT] or any(
        map(_SIDE_EFFECTS.fullmatch, calls)
    ):
        raise SourceError(f"A source must be a single SELECT that changes nothing. Correct it: {_one_line(text)}")
    select = "".join(token for token in tokens if not token.startswith(";")).strip()
    return select + "\n" if "--" in select.rpartition("\n")[2] else select


def _portable(types: dict[str, str]) -> str:
    """A select list that gives only types which Parquet and polars both keep exactly."""

    def portable(name: str, kind: str) -> str:
        if _UNREADABLE.match(kind):
            return "NULL::BOOLEAN"
        if kind in ("HUGEINT", "UHUGEINT"):
            return f"TRY_CAST({name} AS DECIMAL(38, 0))"
        return f"epoch({name})" if kind == "INTERVAL" else f"{name}::VARCHAR" if kind in _AS_TEXT else name

    return ", ".join(f"{portable(quote_name(name), kind)} AS {quote_name(name)}" for name, kind in types.items())


def _group_rows(types: dict[str, str]) -> int:
    cells = sum(512 if kind.endswith("]") else 1 for kind in types.values())
    return CHUNK_ROWS // 2 ** min(5, (CHUNK_ROWS * cells // CHUNK_CELLS).bit_length())


def _extracted(spool: Spool, path: Path, description: str, types: dict[str, str]) -> Table:
    table = from_spool(spool, [path], description)
    table.unreadable = {name: kind.partition("(")[0] for name, kind in types.items() if _UNREADABLE.match(kind)}
    return table


def _cause(error: Exception) -> str:
    return _one_line(re.split(r"\n\s*LINE \d", str(error))[0]).rstrip(".!") + ("" if str(error).endswith("?") else ".")


def _one_line(text: str) -> str:
    line = mask_secrets(" ".join(text.split()))
    return line if len(line) <= 300 else line[:297] + "..."


def mask_secrets(source: str) -> str:
    """
    >>> mask_secrets("FROM scan('postgres://ann:hunter2@db/x', 'password=hunter2')")
    "FROM scan('postgres://...db/x', 'password=...')"
    """
    return _SECRET.sub(lambda found: (found[1] or found[2] or found[3]) + "...", source)
