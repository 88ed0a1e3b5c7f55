"""Where a query names data files, a view reads them as an audit of them would, and only those that it can use."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from shiftwatch.sources.duck.export import Failures
from shiftwatch.sources.duck.filters import Filters, bounds_of, columns_of, constant_text, scans
from shiftwatch.sources.duck.queries import Node, Query, nodes, table_named, written, written_expression
from shiftwatch.sources.files.formats import format_of
from shiftwatch.sources.files.listing import Folder, Listing, is_s3, list_files
from shiftwatch.sources.lexing import parameters_in
from shiftwatch.sources.quoting import quote_name, quote_text
from shiftwatch.sources.table import Spool, Table, reading, spooling
from shiftwatch.sources.warehouse import Params

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from shiftwatch.sources.files.s3 import S3

_CLEAN_CSV = (
    "header = true, delim = ',', quote = '\"', escape = '\"', sample_size = -1, hive_partitioning = false, "
    "dateformat = '%Y-%m-%d', auto_type_candidates = ['BIGINT', 'DOUBLE', 'DATE', 'TIMESTAMP', 'TIMESTAMPTZ']"
)
_USUAL_OPTIONS = {"(hive_partitioning = true)", "(hive_partitioning = 1)", "(union_by_name = true)"}
_CLOCK = re.compile(r'(?i)\b(now|today|age|ago)"?\(|current_|localtime|transaction_timestamp')
_PLACE = '"place in the listing"'


class Bound(NamedTuple):
    select: str
    text_files: list[Table]
    narrowed: bool  # files were left out that may have other columns


class _Index(NamedTuple):
    """A table with a row for each file, which holds some columns' value, or a bound on it, in that file."""

    table: str
    types: dict[str, str]

    def covers(self, test: Node) -> bool:
        return bool(columns := columns_of(test)) and columns <= set(map(str.lower, self.types))


class _Files(NamedTuple):
    listing: Listing
    partitions: _Index
    bounds: dict[bool, _Index]  # the greatest values, and the least


class Views:
    def __init__(self, connection: "DuckDBPyConnection", base: Path, scratch: Spool) -> None:
        self.connection, self._base, self._scratch = connection, base, scratch
        self.failures = Failures()
        self._s3: S3 | None = None
        self._files: dict[str, _Files] = {}
        self._views: dict[tuple[str, tuple[int, ...]], str] = {}
        self._text: dict[str, Table] = {}  # by view
        self._numbers = count()

    @property
    def has_text(self) -> bool:
        return bool(self._text)

    def bind(self, query: Query, params: Params, role: str, narrow: bool = True) -> Bound:
        tree, views, narrowed = json.loads(query.tree), [], False
        for table, filters, path in self._scans(query, tree):
            files = self._listed(path, role)
            chosen = self._choose(files, filters if narrow else [], params)
            narrowed |= isinstance(files.listing, Folder) and len(chosen) < len(files.listing.files)
            if (view := self._views.get((path, chosen))) is None:
                view = self._views[path, chosen] = self._create(files, chosen)
            views.append(view)
            alias = table["alias"] or table.get("table_name") or table["function"]["function_name"]
            kept = {key: table.get(key) for key in ("sample", "column_name_alias", "at_clause")}
            table.clear()
            table |= table_named(view, alias) | kept
        text_files = [self._text[view] for view in dict.fromkeys(views) if view in self._text]
        return Bound(written(tree) if views else query.select, text_files, narrowed)

    def stamp(self, query: Query, params: Params, role: str) -> str | None:
        """Of the files that `bind` would choose. None where the rows also depend on other files, or on the clock."""
        tree = json.loads(query.tree)
        found = list(self._scans(query, tree))
        others = len(found) < len(scans(tree)) or any(table.get("schema_name") for table in nodes(tree, "table_name"))
        if others or _CLOCK.search(query.select):
            return None
        stamp = query.select + repr(params)
        for _, filters, path in found:
            files = self._listed(path, role)
            stamp += files.listing.stamp(self._choose(files, filters, params))
        return stamp

    def select_partitions(self, query: Query) -> str | None:
        """Where partitions alone decide which rows are in each batch: a SELECT of those that are in any."""
        found = list(self._scans(query, json.loads(query.tree)))
        if len(found) != 1:
            return None
        [(_, filters, path)] = found
        index = self._listed(path, "production").partitions
        tests = [written_expression(test) for test in filters if test and index.covers(test)]
        others = [test for test in tests if not parameters_in(test)]
        if len(others) + 1 == len(tests) == len(filters):
            return f"FROM {index.table} WHERE {' AND '.join(others) or 'true'}"
        return None

    def _scans(self, query: Query, tree: Node) -> Iterator[tuple[Node, Filters, str]]:
        if self._s3 is None and any(scheme in query.select.lower() for scheme in ("s3://", "s3a://")):
            self._serve_s3()
        for table, filters in scans(tree):
            if path := self._path_of(table):
                yield table, filters, path

    def _serve_s3(self) -> None:
        """A job that has set up DuckDB's own S3 client goes on using it."""
        if not self._ask("FROM duckdb_extensions() WHERE extension_name = 'httpfs' AND loaded"):
            from shiftwatch.sources.duck.s3_filesystem import S3Files
            from shiftwatch.sources.files.s3 import S3

            self._s3 = S3()
            self.connection.register_filesystem(S3Files(self._s3, self.failures))

    def _path_of(self, table: Node) -> str | None:
        if "function" in table:
            function, arguments = table["function"].get("function_name"), table["function"].get("arguments")
            if function not in ("delta_scan", "read_parquet", "parquet_scan") or not arguments:
                return None
            if table["with_ordinality"] == "WITH_ORDINALITY":
                return None
            first, *options = (argument["expression"] for argument in arguments)
            name = constant_text(first) or ""
            if function != "delta_scan" and not is_s3(name):
                return None
            if not _USUAL_OPTIONS.issuperset(written_expression(option).lower() for option in options):
                return None
        else:
            name = table["table_name"]
            if not ("://" in name or format_of(name) or "*" in name or (self._base / name).exists()):
                return None
            if self._ask("FROM information_schema.tables WHERE lower(table_name) = lower(?)", [name]):
                return None
        return name if "://" not in name or (is_s3(name) and self._s3) else None

    def _listed(self, path: str, role: str) -> _Files:
        if path not in self._files:
            listing = list_files(path, role, self._base, self._s3)
            if isinstance(listing, Folder):
                self._files[path] = _Files(listing, self._index_folders(listing), {})
            else:
                bounds = {True: self._index(listing.greatest), False: self._index(listing.least)}
                self._files[path] = _Files(listing, self._index(listing.partitions), bounds)
        return self._files[path]

    def _index(self, values: pl.DataFrame) -> _Index:
        if not values.width:
            return _Index("", {})
        values.write_parquet(path := self._scratch.folder / f"{next(self._numbers)}.parquet")
        return self._indexed(
            f"read_parquet({quote_text(str(path))}, hive_partitioning = false)", "file_row_number", values.columns
        )

    def _index_folders(self, folder: Folder) -> _Index:
        """DuckDB types the values in folders' names by rules of its own, and `read_blob` asks it without reading."""
        import duckdb

        with suppress(duckdb.BinderException):  # it finds none where the folders differ in their keys
            if folder.partitions.width:
                urls = _urls(folder, range(len(folder.files)))
                return self._indexed(f"read_blob({urls})", "file_index", folder.partitions.columns)
        return _Index("", {})

    def _indexed(self, scan: str, place: str, columns: list[str]) -> _Index:
        table, names = f'"files {next(self._numbers)}"', ", ".join(map(quote_name, columns))
        self._ask(f"CREATE TEMP TABLE {table} AS SELECT {place} AS {_PLACE}, {names} FROM {scan}")
        return _Index(table, {row[0]: row[1] for row in self._ask(f"DESCRIBE {table}")[1:]})

    def _choose(self, files: _Files, filters: Filters, params: Params) -> tuple[int, ...]:
        chosen = set(range(len(files.listing.files)))
        for test in filter(None, filters):
            chosen -= self._failing(files.partitions, test, "IS NOT TRUE", params)
            for greatest, bound in bounds_of(test) if files.bounds else ():
                chosen -= self._failing(files.bounds[greatest], bound, "IS FALSE", params)
        if not chosen and isinstance(files.listing, Folder):  # the query needs the columns of some file
            return (len(files.listing.files) - 1,)
        return tuple(sorted(chosen))

    def _failing(self, index: _Index, test: Node, fails: str, params: Params) -> set[int]:
        import duckdb

        if index.covers(test):
            select = f"SELECT {_PLACE} FROM {index.table} WHERE ({written_expression(test)}) {fails}"
            with suppress(duckdb.Error):  # then it rules nothing out, and the query will say what is wrong
                return {row[0] for row in self._ask(select, {name: params[name] for name in parameters_in(select)})}
        return set()

    def _create(self, files: _Files, chosen: Sequence[int]) -> str:
        listing, view = files.listing, f"files {next(self._numbers)}"
        if not isinstance(listing, Folder):
            from shiftwatch.sources.duck.delta_stream import DeltaStream

            self.connection.register(view, DeltaStream(listing, chosen, self.failures))
            return view
        if listing.kind in ("parquet", "json"):
            options = "union_by_name = true" + _types_option("hive_types", files.partitions.types)
            scan = f"read_{listing.kind}({_urls(listing, chosen)}, {options})"
        else:
            self._text[view] = listing.read(chosen)
            scan = self._scan_text(self._text[view], files.partitions.types)
        self._ask(f"CREATE TEMP VIEW {quote_name(view)} AS FROM {scan}")
        return view

    def _scan_text(self, table: Table, types: dict[str, str]) -> str:
        copy = self._scratch.folder / f"{next(self._numbers)}.csv"
        long_ids: set[str] = set()  # DuckDB would round them
        with reading(table.description), spooling(), copy.open("wb") as file:
            table.head(0).write_csv(file)
            for piece in table.pieces(table.columns):
                piece.write_csv(file, include_header=False)
                long_ids.update(column.name for column in piece if _passes_64_bits(column))
        option = _types_option("types", types | dict.fromkeys(long_ids, "VARCHAR"))
        return f"read_csv({quote_text(str(copy))}, {_CLEAN_CSV}{option})"

    def _ask(self, sql: str, params: object = None) -> list[Any]:
        return self.connection.execute(sql, params).fetchall()


def _urls(folder: Folder, chosen: Sequence[int]) -> str:
    """DuckDB takes each for a pattern, so that `a[1].parquet` would read `a1.parquet`."""
    urls = (glob.escape(folder.storage.url(folder.files[place])) for place in chosen)
    return f"[{', '.join(map(quote_text, urls))}]"


def _types_option(option: str, types: dict[str, str]) -> str:
    pairs = ", ".join(f"{quote_text(name)}: {quote_text(kind)}" for name, kind in types.items())
    return f", {option} = {{{pairs}}}" if types else ""


def _passes_64_bits(column: pl.Series) -> bool:
    text = column.cast(pl.String)
    return text.filter(text.str.contains(r"^-?\d{19,}$")).cast(pl.Int64, strict=False).has_nulls()
