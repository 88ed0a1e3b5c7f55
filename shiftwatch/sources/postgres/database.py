"""Queries on a PostgreSQL server, through ADBC, in one read-only transaction."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from typing import Any

import polars as pl

from shiftwatch.errors import SourceError, missing_extra, one_line
from shiftwatch.sources.files.parquet import spooled_frames
from shiftwatch.sources.lexing import replace_parameters, tokens
from shiftwatch.sources.names import Names
from shiftwatch.sources.postgres.types import NUMERIC, as_number, portable
from shiftwatch.sources.postgres.url import Url
from shiftwatch.sources.quoting import quote_name
from shiftwatch.sources.table import Table, rows_at_once
from shiftwatch.sources.warehouse import Access, Params, Warehouse

try:
    from adbc_driver_manager import Error
    from adbc_driver_postgresql import dbapi
except ImportError:
    raise SourceError(missing_extra("A PostgreSQL database", "postgres")) from None

FIRST_ROWS, FETCH_BYTES = 1000, 2**25  # the first rows show how many fit in each later fetch
LONGEST_TIMEOUT = 2**31 - 1  # milliseconds
SETTINGS = {
    "client_encoding": "UTF8",
    "DateStyle": "ISO",  # batches are named by their values' text
    "cursor_tuple_fraction": "1",  # plan for reading every row
    "synchronize_seqscans": "off",  # the same rows in the same order each time, so that an audit repeats
}
_FIXES = {  # by SQLSTATE
    "25006": "A source must change nothing.",
    "42501": "Grant the user SELECT on it.",
    "42P18": "Give $batch a type there, as in $batch::text.",
    "55P03": "Run when the writer has finished, or raise source.wait_seconds.",
    "57014": "Narrow the query or index its filter, or raise time_limit_minutes or the server's statement_timeout.",
}


class Postgres(Warehouse):
    def __init__(self, url: str, access: Access) -> None:
        super().__init__(access)
        self._url = Url.parse(url)
        self._open = ExitStack()
        self._cursor: Any = None

    def close(self) -> None:
        self._cursor = None
        with suppress(Error):  # the connection may be lost already
            self._open.close()

    def batch_values(self, select: str, column: str, most: int) -> list[str | None]:
        distinct = f"SELECT DISTINCT {self._column(select, column)} AS value FROM ({select}) AS t LIMIT {most}"
        return self.fetch(f"SELECT value::text FROM ({distinct}) AS t").to_series().to_list()

    def select_batch(self, select: str, column: str) -> str:
        # The column is not cast to text, so that its index and the table's partitions serve.
        return f"SELECT * FROM ({select}) AS t WHERE {self._column(select, column)} = $batch"

    def hash_of(self, value: str) -> str:
        return f"hashtextextended({value}::text, 0)"

    def catalog(self) -> pl.DataFrame:
        return self.fetch(
            "SELECT CASE WHEN NOT pg_table_is_visible(t.oid) THEN nspname END, relname, attname,"
            " upper(format_type(CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, NULL))"  # d is a domain
            " FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid JOIN pg_class AS t ON t.oid = attrelid"
            " JOIN pg_namespace AS s ON s.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f')"
            " AND NOT relispartition AND nspname !~ '^pg_|^information_schema$' AND attnum > 0 AND NOT attisdropped"
            " AND has_schema_privilege(s.oid, 'USAGE') AND has_column_privilege(t.oid, attnum, 'SELECT')"
            " ORDER BY nspname, relname, attnum"
        )

    def _select(self, text: str) -> str:
        if (select := _one_statement(text, r"\(|(select|with|values|table)\b")) is None:
            raise SourceError(f"A source must be a single SELECT that changes nothing. Correct it: {one_line(text)}")
        return select

    def _select_table(self, name: str, folded: str) -> str:
        """An exact spelling wins."""
        if name != folded and self.fetch("SELECT to_regclass($name) IS NULL", {"name": name}).item():
            name = folded
        return f"SELECT * FROM {name}"

    def _run(self, select: str, params: Params, role: str, shown: str) -> Table:
        with self._failing_as(f"The {role} query", f"Correct it: {shown}"):
            select, values = self._bound(select, params)
            types = self._types(select, values, role)
            columns = ", ".join(f"{portable(quote_name(n), kind)} AS {quote_name(n)}" for n, kind in types.items())
            # With a parameter bound, the driver would hold the whole result. A cursor gives it in pieces.
            self._ask(f"DECLARE shiftwatch NO SCROLL CURSOR FOR SELECT {columns} FROM ({select}) AS t", values)
            table = spooled_frames(self._fetched(types), shown)
            self._ask("CLOSE shiftwatch")
        return table

    def _fetched(self, types: dict[str, str]) -> Iterator[pl.DataFrame]:
        """Each fetch arrives whole or fails, so only the server can say that the rows have ended."""
        wanted = FIRST_ROWS
        while True:
            rows = self._ask(f"FETCH {wanted} FROM shiftwatch")
            yield pl.DataFrame([as_number(c) if types[c.name] in NUMERIC else c for c in pl.DataFrame(rows)])
            if rows.num_rows < wanted:
                return
            wanted = min(rows_at_once(len(types)), 1 + FETCH_BYTES * wanted // rows.nbytes)

    def _bound(self, select: str, params: Params) -> tuple[str, list[str]]:
        """Values go as text, and the server casts them: to bind an instant, the driver changes the session's zone."""
        numbers = {name: number for number, name in enumerate(params, start=1)}
        types = [_type_of(value) for value in params.values()]
        if "unknown" in types:  # `$batch` takes the type of what it is compared with, as a literal does
            numbered = replace_parameters(select, lambda name: f"${numbers[name]}")
            self._ask(f"PREPARE shiftwatch ({', '.join(types)}) AS SELECT FROM ({numbered}) AS t")
            found = "SELECT unnest(parameter_types) AS t FROM pg_prepared_statements WHERE name = 'shiftwatch'"
            types = self._ask(f"SELECT format_type(t, -1) FROM ({found}) AS found").column(0).to_pylist()
            self._ask("DEALLOCATE shiftwatch")
        cast = replace_parameters(select, lambda name: f"CAST(${numbers[name]} AS {types[numbers[name] - 1]})")
        return cast, list(map(str, params.values()))

    def _types(self, select: str, values: Sequence[str], role: str) -> dict[str, str]:
        names = self._names(select, values)
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise SourceError(f"The {role} query gives two columns named {repeated[0]!r}. Leave one out, or rename it.")
        # COALESCE turns a domain into the type beneath it.
        types = ", ".join(f"pg_typeof(COALESCE(t.{quote_name(name)}, NULL))::text" for name in names)
        no_rows = f"(SELECT * FROM ({select}) AS t LIMIT 0) AS t"
        found = self._ask(f"SELECT unnest(ARRAY[{types}]) FROM (SELECT) AS one LEFT JOIN {no_rows} ON true", values)
        return dict(zip(names, found.column(0).to_pylist(), strict=True))

    def _names(self, select: str, values: Sequence[str] = ()) -> list[str]:
        return list(self._ask(f"SELECT * FROM ({select}) AS t LIMIT 0", values).column_names)

    def _column(self, select: str, column: str) -> str:
        with self._failing_as("The production query", f"Correct it: {one_line(select)}"):
            return quote_name(Names(self._names(select), "production").require(column, "batch_column"))

    def _ask(self, sql: str, values: Sequence[str] = ()) -> Any:
        if self._cursor is None:
            self._connect()
        return self._cursor.execute(sql, values or None).fetch_arrow_table()

    def _connect(self) -> None:
        try:
            connection = self._open.enter_context(dbapi.connect(self._url.private, autocommit=True))
        except Error as error:
            cause = _cause(error)
            if "URI" in cause:  # it would quote a piece of a password that holds an ampersand
                cause = re.sub(r':? ".*"', "", cause)
            fix = "Check the URL, and the password in it, in PGPASSWORD or in ~/.pgpass."
            fix += " In a URL, write a % as %25." * ("%" in self._url.password)
            raise SourceError(f"Cannot connect to PostgreSQL at {self._url.address}: {cause} {fix}") from None
        self._cursor = self._open.enter_context(connection.cursor())
        self._cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": False})
        # One snapshot serves every query. Once the first has run, the server lets nothing make it writable.
        self._ask("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for name, value in (SETTINGS | {"TimeZone": self.access.timezone}).items():
            self._ask("SELECT set_config($1, $2, true)", [name, value])
        for name, seconds in (("statement_timeout", self.access.time_limit), ("lock_timeout", self.access.wait)):
            limit = str(max(1, round(min(1000 * seconds, LONGEST_TIMEOUT))))
            self._ask("SELECT set_config($1, $2, true) WHERE current_setting($1) = '0'", [name, limit])  # else its own
        for number, text in enumerate(self.access.setup, start=1):
            if (statement := _one_statement(text, r"set\s")) is None:
                raise SourceError(
                    f"Set-up statement {number} is not one SET, which is all that PostgreSQL takes there."
                )
            with self._failing_as(f"Set-up statement {number}", "Correct it."):
                self._ask(statement)

    @contextmanager
    def _failing_as(self, what: str, fix: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()  # its transaction is of no more use
            if not isinstance(error, Error):
                raise
            state = error.sqlstate or ""
            if state.startswith(("08", "57P")) or (not state and isinstance(error, dbapi.OperationalError)):
                lost = f"{what} lost its connection to PostgreSQL at {self._url.address}"
                raise SourceError(f"{lost}: {_cause(error)} Check the server, and run it again.") from None
            raise SourceError(f"{what} failed: {_cause(error)} {_FIXES.get(state, fix)}") from None


def _one_statement(text: str, start: str) -> str | None:
    pieces = [piece for piece, _ in tokens(text)]
    while pieces and (pieces[-1].isspace() or pieces[-1] == ";"):
        pieces.pop()
    statement = "".join(pieces).strip()
    return statement if ";" not in pieces and re.match(start, statement, re.IGNORECASE) else None


def _type_of(value: object) -> str:
    return "timestamptz" if isinstance(value, datetime) else "date" if isinstance(value, date) else "unknown"


def _cause(error: Error) -> str:
    """The server's own words and hint, without the driver's copy of the query."""
    details = {os.fsdecode(key): value.decode(errors="replace") for key, value in error.details}
    said = [details[key] for key in ("PG_DIAG_MESSAGE_PRIMARY", "PG_DIAG_MESSAGE_HINT") if key in details]
    text = re.sub(r"(?s)^\w+: (\[libpq\] )?(Failed to connect: |Failed to execute query '.*': )?", "", str(error))
    cause = one_line(". ".join(said) or text).rstrip(".")
    return cause if cause.endswith("?") else cause + "."
