"""Read-only access to a DuckDB database, or to files through DuckDB's SQL."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import polars as pl

from shiftwatch.errors import SourceError, StoreError, one_line, suggest
from shiftwatch.sources.files.decoding import read_text
from shiftwatch.sources.files.reading import find_files, format_in, format_of, read_files
from shiftwatch.sources.quoting import quote_name, quote_text
from shiftwatch.sources.sql.duckdb_export import cause_of, connect, copy_out, extracted
from shiftwatch.sources.sql.queries import Query, parse_query
from shiftwatch.sources.table import Spool, Table, reading

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NO_PARAMS: Mapping[str, object] = MappingProxyType({})
MEMORY = "600MB"  # DuckDB would fill whatever it is given with pages that it reads only once
_LOCKED = re.compile("Could not set lock|file handle conflict|being used by another process|already open")
_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|table|pivot|unpivot)[\s(*\"'])|.*\n", re.I)
_OTHER_STATEMENT = re.compile(r"\s*(insert|update|delete|drop|create|alter|copy|attach|truncate|call|set)\s|.*;", re.I)
_ATTACH = re.compile(  # of a file; a server's address has a colon or an equals sign, or a TYPE
    r"(?is)^(?P<start>(?:\s|--[^\n]*\n|/\*.*?\*/)*attach\s[a-z\s]*)'(?P<kind>duckdb:|sqlite:)?(?P<path>(?:[^':=]|'')+)'"
    r"(?!.*\btype\s+'?(?!duckdb|sqlite)\w)"
)
_CLEAN_CSV = (
    "header = true, delim = ',', quote = '\"', escape = '\"', sample_size = -1, hive_partitioning = false, "
    "dateformat = '%Y-%m-%d', auto_type_candidates = ['BIGINT', 'DOUBLE', 'DATE', 'TIMESTAMP', 'TIMESTAMPTZ']"
)


class Warehouse:
    """Holds the database from its first query to the end of `with`. Tables that it extracts outlive it."""

    def __init__(
        self,
        database: Path | None,
        *,
        setup: Sequence[str] = (),
        base: Path | None = None,
        wait: float = 60,
        timezone: str = "UTC",
    ) -> None:
        self._base = base or Path()
        self._database = None if database is None else self._base / database
        self._setup, self._wait, self._timezone = setup, wait, timezone
        self._connection: DuckDBPyConnection | None = None
        self._text_files: dict[str, Table] = {}

    def __enter__(self) -> Self:
        self._scratch = Spool()
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._text_files = None, {}
        del self._scratch

    def extract(self, source: str, role: str, params: Mapping[str, object] = NO_PARAMS) -> Table:
        """The rows of a table, a SELECT, a .sql file, or data files."""
        if self.is_files(source):
            return read_files(source, role, self._base)
        import duckdb

        select, tables, used = self._query(source)
        if unknown := [name for name in used if name not in params]:
            raise SourceError(f"The {role} query uses ${unknown[0]}, which has no value. {suggest(unknown[0], params)}")
        connection = self._connection = self._connection or self._connect()
        spool = Spool()
        try:
            for name in sorted(tables):
                self._bind_files(connection, name, role)
            types = _copy_read_only(connection, select, {name: params[name] for name in used}, spool.rows)
        except duckdb.Error as error:
            if isinstance(error, duckdb.IOException) and spool.folder.name in str(error):
                raise StoreError("Cannot write rows to the temporary folder. Free some space, or set TMPDIR.") from None
            cause = cause_of(error)
            if self._text_files and re.search("(BIGINT|DOUBLE) and (type )?(DATE|TIMESTAMP)", cause):
                cause += " A spreadsheet's day number is TIMESTAMP '1899-12-30' + to_seconds(day * 86400)."
            raise SourceError(f"The {role} query failed: {cause} Correct it: {one_line(source)}") from None
        values = ", ".join(f"${name} = {params[name]}" for name in used)
        table = extracted(spool, one_line(source) + (f" with {values}" if values else ""), types)
        read = [files for name, files in self._text_files.items() if name in tables]
        table.untyped = bool(read)
        table.notes = tuple(note for files in read for note in files.notes)
        return table

    def fetch(self, select: str, params: Mapping[str, object] = NO_PARAMS) -> pl.DataFrame:
        """A small result."""
        table = self.extract(select, "source", params)
        return table.read(table.columns)

    def resolve(self, source: str) -> str:
        """The SELECT that a source stands for, ready to be put in brackets."""
        return f"SELECT * FROM {quote_text(source)}" if self.is_files(source) else self._query(source).select

    def _query(self, source: str) -> Query:
        if _QUERY.match(source) or _OTHER_STATEMENT.match(source):
            return parse_query(source)
        if source.lower().endswith(".sql"):
            with reading(self._base / source, "Check the path."):
                return parse_query(read_text(self._base / source))
        parts = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', source.strip())
        return parse_query("FROM " + ".".join(quote_name(plain or name.replace('""', '"')) for name, plain in parts))

    def is_files(self, source: str) -> bool:
        if _QUERY.match(source) or source.lower().endswith(".sql"):
            return False
        if _OTHER_STATEMENT.match(source):
            return format_of(source) is not None
        return format_of(source) is not None or "/" in source or (self._database is None and not self._setup)

    def _bind_files(self, connection: "DuckDBPyConnection", name: str, role: str) -> None:
        """Where a name stands for data files, a view of that name reads them as an audit of them would."""
        if "://" in name or not (format_of(name) or "*" in name or (self._base / name).exists()):
            return
        if connection.execute("FROM information_schema.tables WHERE lower(table_name) = lower(?)", [name]).fetchall():
            return
        found = find_files(name.partition("#")[0], role, self._base)[1]
        if paths := [quote_text(str(path.absolute())) for path in found if format_in(path) == "parquet"]:
            scan = f"read_parquet([{', '.join(paths)}], union_by_name = true)"
        elif (table := read_files(name, role, self._base)).untyped:
            copy = self._scratch.folder / f"{len(self._text_files)}.csv"
            long_ids: set[str] = set()  # DuckDB would round them
            with reading(name), copy.open("wb") as file:
                table.head(0).write_csv(file)
                for piece in table.pieces(table.columns):
                    piece.write_csv(file, include_header=False)
                    long_ids.update(column.name for column in piece if _passes_64_bits(column))
            as_text = [f"{quote_text(each)}: 'VARCHAR'" for each in long_ids]
            types = f", types = {{{', '.join(as_text)}}}" * bool(long_ids)
            scan, self._text_files[name] = f"read_csv({quote_text(str(copy))}, {_CLEAN_CSV}{types})", table
        else:
            return
        connection.execute(f"CREATE TEMP VIEW {quote_name(name)} AS FROM {scan}")

    def _connect(self) -> "DuckDBPyConnection":
        import duckdb

        connection = connect(self._scratch.folder)
        try:
            connection.execute(f"SET file_search_path = {quote_text(str(self._base.absolute()))}")
            connection.execute(f"SET TimeZone = {quote_text(self._timezone)}")
            connection.execute(f"SET memory_limit = '{MEMORY}'")
            if self._database is not None:
                self._attach(connection, self._database)
            self._set_up(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, duckdb.Error):
                raise SourceError(f"Cannot open {self._database or 'DuckDB'}: {cause_of(error)} Check it.") from None
            raise
        return connection

    def _attach(self, connection: "DuckDBPyConnection", database: Path) -> None:
        import tenacity

        if not database.is_file():
            raise SourceError(f"The database {str(database)!r} does not exist. Check the path.")
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: bool(_LOCKED.search(str(error)))),
            wait=tenacity.wait_exponential(multiplier=0.05, max=2),
            stop=tenacity.stop_after_delay(self._wait),
        )
        try:
            patiently(connection.execute, f"ATTACH {quote_text(str(database.absolute()))} (READ_ONLY)")
        except tenacity.RetryError:
            raise SourceError(
                f"The database {str(database)!r} is locked by a writer, still after {self._wait:g} s. "
                "Close that connection, or run when it has finished."
            ) from None
        [(name,)] = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        connection.execute(f"USE {quote_name(name)}")

    def _from_job_folder(self, attach: re.Match[str]) -> str:
        """DuckDB has no setting for the folder that ATTACH starts from."""
        path = self._base / Path(attach["path"].replace("''", "'")).expanduser()
        if not path.exists():
            raise SourceError("A set-up statement attaches a file that does not exist. Give it from the job's folder.")
        return attach["start"] + quote_text((attach["kind"] or "") + str(path.absolute()))

    def _set_up(self, connection: "DuckDBPyConnection") -> None:
        import duckdb

        for number, statement in enumerate(self._setup, start=1):
            try:
                for each in connection.extract_statements(statement):
                    connection.execute(_ATTACH.sub(self._from_job_folder, each.query))
            except duckdb.Error as error:  # set-up holds credentials, which DuckDB's message may quote
                cause = re.sub(r"""(["']).*\1""", "...", cause_of(error))
                raise SourceError(f"Set-up statement {number} failed: {cause} Correct it.") from None
        connection.execute("SET allowed_configs = ['memory_limit']; SET lock_configuration = true")


def _passes_64_bits(column: pl.Series) -> bool:
    text = column.cast(pl.String)
    return text.filter(text.str.contains(r"^-?\d{19,}$")).cast(pl.Int64, strict=False).has_nulls()


def _copy_read_only(
    connection: "DuckDBPyConnection", select: str, params: Mapping[str, object], path: Path
) -> dict[str, str]:
    import duckdb

    def attempt() -> dict[str, str]:
        connection.execute("BEGIN TRANSACTION READ ONLY")
        try:
            return copy_out(connection, select, params, path)
        finally:
            connection.execute("ROLLBACK")

    try:
        return attempt()
    except duckdb.OutOfMemoryException:  # a query that cannot spill gets what it needs
        connection.execute("RESET memory_limit")
        return attempt()
