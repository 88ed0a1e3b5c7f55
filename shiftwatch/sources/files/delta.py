"""The current version of a Delta table. Its log says which files count, and what each can hold."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import unquote

import polars as pl

from shiftwatch.errors import NoFilesError, SourceError, missing_extra, one_line
from shiftwatch.sources.cells import as_text
from shiftwatch.sources.files.parquet import parquet_table, spooled_frames
from shiftwatch.sources.quoting import quote_name, quote_text
from shiftwatch.sources.table import Table, rows_at_once

if TYPE_CHECKING:
    from shiftwatch.sources.files.listing import Storage

# With any other feature, a data file is more than plain Parquet, and only Delta's own engine can read it.
_PLAIN_FEATURES = {"timestampNtz", "deletionVectors", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}
_COLOURED_ARROW = re.compile(r"\s*\x1b\[31m.\x1b\[0m\s*")  # the library puts one before each cause
STATISTICS_STEP = timedelta(milliseconds=1)  # the log cuts a file's greatest timestamp down to this


class Delta:
    def __init__(self, storage: "Storage", source: str, root: PurePath, within: Mapping[str, str | None]) -> None:
        """`within` holds the values in a path that goes on into a partition's folder."""
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise SourceError(missing_extra(f"The Delta table {source}", "delta")) from None

        self.storage, self.source, self._root = storage, source, root
        with self._reading():
            self._table = DeltaTable(url := storage.url(root), storage_options=_options(url))
            self.types = dict(pl.Schema(self._table.schema().to_arrow()))
            about, features = self._table.metadata(), self._table.protocol().reader_features
            log = pl.DataFrame(self._table.get_add_actions(flatten=True))

        def logged(name: str, dtype: pl.DataType) -> pl.Series:
            return log.get_column(name, default=pl.Series([None] * log.height)).cast(dtype)

        deleted = "deletion_vector.cardinality"
        log = log.filter(logged("num_records", pl.Int64()).ne_missing(logged(deleted, pl.Int64()).fill_null(0)))
        for name, value in within.items():
            if name not in about.partition_columns:
                raise SourceError(f"The Delta table {storage.shown(root)} is not partitioned by {name!r}. Check it.")
            log = log.filter(as_text(logged(f"partition.{name}", self.types[name])).eq_missing(value))
        if within and log.is_empty():
            raise NoFilesError(f"The Delta table has no partition {source!r}. Check the path.")
        if not log.is_empty():  # the log's own order changes at each checkpoint
            log = log.sort(*(f"partition.{name}" for name in about.partition_columns), "modification_time", "path")

        self.files = [root / unquote(path) for path in logged("path", pl.String())]
        self._added = log.select(pl.selectors.matches(r"^(path|modification_time|deletion_vector\..*)$"))
        self.partitions = pl.DataFrame({n: logged(f"partition.{n}", self.types[n]) for n in about.partition_columns})
        renamed = about.configuration.get("delta.columnMapping.mode", "none") != "none"
        self._needs_engine = (
            (logged(deleted, pl.Int64()).fill_null(0) > 0)
            | logged("path", pl.String()).str.contains(r"^(\w+:)?/")  # a clone points into another table
            | (renamed or not _PLAIN_FEATURES.issuperset(features or ()))
        )
        ordered = [n for n, dtype in self.types.items() if dtype in (pl.Date, pl.Datetime) or dtype.is_integer()]
        bounded = [name for name in ordered if name not in about.partition_columns and not renamed]
        # Like `partitions`, a row for each file. A null is a bound that is not known.
        self.least = pl.DataFrame({name: logged(f"min.{name}", self.types[name]) for name in bounded})
        self.greatest = pl.DataFrame({name: _rounded_up(logged(f"max.{name}", self.types[name])) for name in bounded})

    def stamp(self, chosen: Iterable[int]) -> str:
        return repr((self.types, [self._added.row(place) for place in chosen]))

    def read(self, chosen: Sequence[int] | None = None) -> Table:
        """At least the rows of the chosen places in `files`, and none of any other partition."""
        chosen = range(len(self.files)) if chosen is None else chosen
        if not chosen:
            return Table(self.source, self.types, ())
        if not self.are_plain(chosen):
            return spooled_frames(self._scanned(chosen), self.source)
        paths, spools = self.storage.fetch([self.files[place] for place in chosen])
        values = [self.partitions.row(place, named=True) if self.partitions.width else {} for place in chosen]
        table = parquet_table(dict(zip(paths, values, strict=True)), self.source, self.types)
        table = replace(table, types=self.types, spools=spools)
        return table.in_memory() if spools else table

    def are_plain(self, chosen: Sequence[int]) -> bool:
        """Whether each of them can be read by itself."""
        return not self._needs_engine.gather(list(chosen)).any()

    def _scanned(self, chosen: Sequence[int]) -> Iterator[pl.DataFrame]:
        tests = []
        for column in self.partitions:
            name, values = quote_name(column.name), column.gather(list(chosen)).cast(pl.String).unique()
            listed = ", ".join(map(quote_text, values.drop_nulls())) or "NULL"
            tests.append(f"({name} IN ({listed})" + f" OR {name} IS NULL" * values.has_nulls() + ")")
        settings = {"target_partitions": 1, "batch_size": rows_at_once(len(self.types))}  # one keeps the rows in order
        yield pl.DataFrame(schema=self.types)
        with self._reading():
            yield from map(
                pl.DataFrame,
                self._table.scan(
                    predicate=" AND ".join(tests) or None,
                    session_config={f"datafusion.execution.{key}": value for key, value in settings.items()},
                ),
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (the library raises plain Exceptions too)
            text = re.split(r"<\?xml|<Error>", str(error))[0]  # S3's answer can quote the request's keys
            cause = one_line(_COLOURED_ARROW.sub(": ", text)).rstrip(".: ")
            fix = "Check that its log and its files are whole, and can be read."
            raise SourceError(f"Cannot read the Delta table {self.storage.shown(self._root)}: {cause}. {fix}") from None


def _rounded_up(greatest: pl.Series) -> pl.Series:
    return greatest + STATISTICS_STEP if greatest.dtype == pl.Datetime else greatest


def _options(url: str) -> dict[str, str]:
    """Sends the library, which reads the log, to the server that the files come from."""
    if not url.startswith("s3://"):
        return {}
    from shiftwatch.sources.files.s3 import CONNECT_SECONDS, endpoint

    options = {"connect_timeout": f"{CONNECT_SECONDS}s", "max_retries": "3"}
    if address := endpoint():
        options |= {"AWS_ENDPOINT_URL": address, "AWS_ALLOW_HTTP": str(address.startswith("http://")).lower()}
    return options
