"""Read-only access to a DuckDB database, or to files through DuckDB's SQL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from shiftwatch.errors import SourceError, StoreError, one_line
from shiftwatch.sources.duck.export import MISSING_EXTENSION, cause_of, connect, copy_out, extracted
from shiftwatch.sources.duck.queries import only_compared, parse_query
from shiftwatch.sources.duck.views import Views
from shiftwatch.sources.quoting import quote_name, quote_text
from shiftwatch.sources.table import TEMPORARY_FULL, Spool, Table
from shiftwatch.sources.warehouse import Access, Params, Warehouse
from shiftwatch.zones import zone_named

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY = "600MB"  # DuckDB would fill whatever it is given with pages that it reads only once
_LOCKED = re.compile("Could not set lock|file handle conflict|being used by another process|already open")
_ATTACH = re.compile(  # of a file; a server's address has a colon or an equals sign, or a TYPE
    r"(?is)^(?P<start>(?:\s|--[^\n]*\n|/\*.*?\*/)*attach\s[a-z\s]*)'(?P<kind>duckdb:|sqlite:)?(?P<path>(?:[^':=]|'')+)'"
    r"(?!.*\btype\s+'?(?!duckdb|sqlite)\w)"
)


class DuckDB(Warehouse):
    def __init__(self, database: Path | None, access: Access) -> None:
        super().__init__(access)
        self._database = None if database is None else access.base / database
        self.has_tables = database is not None or bool(access.setup)
        self._views: Views | None = None

    def close(self) -> None:
        if self._views is not None:
            self._views.connection.close()
        self._views = None

    def batch_values(self, select: str, column: str, most: int) -> list[str | None]:
        with self._querying("production", one_line(select)) as views:
            rows = views.select_partitions(parse_query(self.select_batch(select, column))) or select
        return self.fetch(f"SELECT DISTINCT {_text(column)} FROM ({rows}) LIMIT {most}").to_series().to_list()

    def select_batch(self, select: str, column: str) -> str:
        return f"SELECT * FROM ({select}) WHERE {_text(column)} = $batch"

    def hash_of(self, value: str) -> str:
        return f"hash({value})"

    def catalog(self) -> pl.DataFrame:
        return self.fetch(
            "SELECT nullif(schema_name, 'main'), table_name, column_name, data_type FROM duckdb_columns()"
            " WHERE database_name = current_database() AND NOT internal ORDER BY schema_name, table_name, column_index"
        )

    def _select(self, text: str) -> str:
        return parse_query(text).select

    def _select_table(self, name: str, folded: str) -> str:
        return self._select(f"FROM {name}")

    def _run(self, select: str, params: Params, role: str, shown: str) -> Table:
        import duckdb

        spool, query = Spool(), parse_query(select)
        with self._querying(role, shown) as views:
            bound = views.bind(query, params, role)
            try:
                types = self._copy(views, bound.select, params, spool.rows)
            except duckdb.BinderException:
                if not bound.narrowed:
                    raise
                bound = views.bind(query, params, role, narrow=False)  # it may name a column that only others have
                types = self._copy(views, bound.select, params, spool.rows)
        table = extracted(spool, shown, types)
        table.untyped = bool(bound.text_files)
        table.notes = tuple(note for files in bound.text_files for note in files.notes)
        return table

    def _stamp_query(self, source: str, role: str, params: Params) -> str | None:
        with self._querying(role, one_line(source)) as views:
            return views.stamp(parse_query(self.resolve(source)), params, role)

    def _copy(self, views: Views, select: str, params: Params, path: Path) -> dict[str, str]:
        """Bounds go by the clock, with no zone, unless the clock shows that time twice.

        To compare a plain TIMESTAMP column with an instant, DuckDB converts every row of the table and skips none.
        """
        import duckdb

        zone, names = zone_named(self.access.timezone), only_compared(parse_query(select)) if params else ()
        local = {
            name: at.astimezone(zone) for name in names if isinstance(at := params.get(name), datetime) and at.tzinfo
        }
        clock = {name: at.replace(tzinfo=None) for name, at in local.items()}
        if any(at.replace(fold=0).utcoffset() != at.replace(fold=1).utcoffset() for at in local.values()):
            with suppress(duckdb.BinderException):  # a TIMESTAMP_NS can be compared with the clock alone
                return _copy_read_only(views.connection, select, params, path)
        return _copy_read_only(views.connection, select, {**params, **clock}, path)

    @contextmanager
    def _querying(self, role: str, shown: str) -> Iterator[Views]:
        import duckdb

        if self._views is None:
            scratch = Spool()
            self._views = Views(self._connect(scratch.folder), self.access.base, scratch)
        self._views.failures.clear()
        try:
            yield self._views
        except duckdb.Error as error:
            if self._views.failures:
                raise self._views.failures.pop() from None
            if isinstance(error, duckdb.IOException) and Spool.ROWS.search(str(error)):
                raise StoreError(TEMPORARY_FULL) from None
            cause = cause_of(error)
            if self._views.has_text and re.search("(BIGINT|DOUBLE) and (type )?(DATE|TIMESTAMP)", cause):
                cause += " A spreadsheet's day number is TIMESTAMP '1899-12-30' + to_seconds(day * 86400)."
            raise SourceError(f"The {role} query failed: {cause} Correct it: {shown}") from None

    def _connect(self, scratch: Path) -> "DuckDBPyConnection":
        import duckdb

        connection = connect(scratch)
        try:
            connection.execute(f"SET file_search_path = {quote_text(str(self.access.base.absolute()))}")
            connection.execute(f"SET TimeZone = {quote_text(self.access.timezone)}")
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
        import duckdb

        if not database.is_file():
            raise SourceError(f"The database {str(database)!r} does not exist. Check the path.")
        statement = f"ATTACH {quote_text(str(database.absolute()))} (READ_ONLY)"
        try:
            connection.execute(statement)
        except duckdb.Error:
            self._wait_for(connection, database, statement)
        [(name,)] = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        connection.execute(f"USE {quote_name(name)}")

    def _wait_for(self, connection: "DuckDBPyConnection", database: Path, statement: str) -> None:
        import tenacity  # which takes longer than a small query

        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: bool(_LOCKED.search(str(error)))),
            wait=tenacity.wait_exponential(multiplier=0.05, max=2),
            stop=tenacity.stop_after_delay(self.access.wait),
        )
        try:
            patiently(connection.execute, statement)
        except tenacity.RetryError:
            raise SourceError(
                f"The database {str(database)!r} is locked by a writer, still after {self.access.wait:g} s. "
                "Close that connection, or run when it has finished."
            ) from None

    def _from_job_folder(self, attach: re.Match[str]) -> str:
        """DuckDB has no setting for the folder that ATTACH starts from."""
        path = self.access.base / Path(attach["path"].replace("''", "'")).expanduser()
        if not path.exists():
            raise SourceError("A set-up statement attaches a file that does not exist. Give it from the job's folder.")
        return attach["start"] + quote_text((attach["kind"] or "") + str(path.absolute()))

    def _set_up(self, connection: "DuckDBPyConnection") -> None:
        import duckdb

        for number, statement in enumerate(self.access.setup, start=1):
            try:
                for each in connection.extract_statements(statement):
                    connection.execute(_ATTACH.sub(self._from_job_folder, each.query))
            except duckdb.Error as error:  # set-up holds credentials, which DuckDB's message may quote
                cause = cause_of(error)
                if not MISSING_EXTENSION.search(cause):
                    cause = re.sub(r"""(["']).*\1""", "...", cause)
                raise SourceError(f"Set-up statement {number} failed: {cause} Correct it.") from None
        connection.execute("SET allowed_configs = ['memory_limit']; SET lock_configuration = true")


def _text(column: str) -> str:
    return f"CAST({quote_name(column)} AS VARCHAR)"


def _copy_read_only(connection: "DuckDBPyConnection", select: str, params: Params, path: Path) -> dict[str, str]:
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
