"""What every database has in common: a source is a table, a SELECT, a .sql file, or data files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from shiftwatch.errors import NoFilesError, SourceError, one_line, suggest
from shiftwatch.sources.files.decoding import read_text
from shiftwatch.sources.files.formats import format_of
from shiftwatch.sources.files.listing import Listing, is_s3, list_files
from shiftwatch.sources.lexing import parameters_in
from shiftwatch.sources.quoting import quote_name
from shiftwatch.sources.table import Table, reading

if TYPE_CHECKING:
    from shiftwatch.sources.files.s3 import S3

Params = Mapping[str, object]
NO_PARAMS: Params = MappingProxyType({})
_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|table|pivot|unpivot)[\s(*\"'])|.*\n", re.I)
_OTHER_STATEMENT = re.compile(r"\s*(insert|update|delete|drop|create|alter|copy|attach|truncate|call|set)\s|.*;", re.I)
_IN_PATH = re.compile(r"\$(date|batch|start|end)(?![^\W_])")


class Access(NamedTuple):
    setup: Sequence[str] = ()
    base: Path = Path()  # where relative paths start
    wait: float = 60  # seconds, for a writer's lock
    time_limit: float = 7200  # seconds, for a statement on a server, which would outlive a run that was ended
    timezone: str = "UTC"


class Warehouse(ABC):
    """Holds the database from its first query to the end of `with`. Tables that it extracts outlive it."""

    has_tables = True
    stays_open = False  # after a `with` that has gone well

    def __init__(self, access: Access) -> None:
        self.access = access

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error or not self.stays_open:
            self.close()

    def extract(self, source: str, role: str, params: Params = NO_PARAMS) -> Table:
        if self.is_files(source):
            return self.files(source, role, params).read()
        select = self.resolve(source)
        used = parameters_in(select)
        if unknown := [name for name in used if name not in params]:
            raise SourceError(f"The {role} query uses ${unknown[0]}, which has no value. {suggest(unknown[0], params)}")
        table = self._run(select, {name: params[name] for name in used}, role, one_line(source))
        values = ", ".join(f"${name} = {params[name]}" for name in used)
        table.description = one_line(source) + (f" with {values}" if values else "")
        return table

    def fetch(self, select: str, params: Params = NO_PARAMS) -> pl.DataFrame:
        """A small result."""
        table = self.extract(select, "source", params)
        return table.read(table.columns)

    def stamp(self, source: str, role: str, params: Params) -> str | None:
        """Text that changes whenever a source's rows do, from a listing of its files. None unless it is files alone."""
        try:
            if not self.is_files(source):
                return None if self.has_tables else self._stamp_query(source, role, params)
            listing = self.files(source, role, params)
            return source + listing.stamp(range(len(listing.files)))
        except NoFilesError:
            return "no files"

    def _stamp_query(self, source: str, role: str, params: Params) -> str | None:
        return None

    def files(self, source: str, role: str, params: Params = NO_PARAMS) -> Listing:
        path = self.path_of(source, role, params)
        return list_files(path, role, self.access.base, self._s3 if is_s3(path) else None)

    @cached_property
    def _s3(self) -> "S3":
        """One client finds its credentials, and looks at each folder above the batches, only once."""
        from shiftwatch.sources.files.s3 import S3

        return S3()

    def path_of(self, source: str, role: str, params: Params) -> str:
        """In a path, `$date` and `$batch` stand for their values."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in ("date", "batch") or found[1] not in params:
                fix = "A job's path takes $batch, and also $date unless batch_column is set."
                raise SourceError(f"The {role} path uses {found[0]}, which has no value there. {fix}")
            return str(params[found[1]])

        return _IN_PATH.sub(value, source)

    def is_files(self, source: str) -> bool:
        if _QUERY.match(source) or source.lower().endswith(".sql"):
            return False
        if _OTHER_STATEMENT.match(source):
            return format_of(source) is not None
        return format_of(source) is not None or "/" in source or not self.has_tables

    def varies(self, source: str) -> bool:
        """Whether a source has parameters. It opens no database."""
        if self.is_files(source):
            return bool(_IN_PATH.search(source))
        return bool(parameters_in(self._text(source) or ""))

    def resolve(self, source: str) -> str:
        """The SELECT that a table, a query or a .sql file stands for, ready to be put in brackets."""
        if (text := self._text(source)) is not None:
            return self._select(text)
        parts = re.findall(r'("(?:[^"]|"")+")|([^.]+)', source.strip())
        name = ".".join(quoted or quote_name(plain) for quoted, plain in parts)
        return self._select_table(name, ".".join(quoted or quote_name(plain.lower()) for quoted, plain in parts))

    def _text(self, source: str) -> str | None:
        if _QUERY.match(source) or _OTHER_STATEMENT.match(source):
            return source
        if not source.lower().endswith(".sql"):
            return None
        with reading(self.access.base / source, "Check the path."):
            return read_text(self.access.base / source)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def batch_values(self, select: str, column: str, most: int) -> list[str | None]:
        """Up to `most` distinct values of a column, as text."""

    @abstractmethod
    def select_batch(self, select: str, column: str) -> str:
        """The SELECT of the rows whose column is `$batch`."""

    @abstractmethod
    def hash_of(self, value: str) -> str:
        """SQL for 64 bits that depend on a value or on a whole row."""

    @abstractmethod
    def catalog(self) -> pl.DataFrame:
        """Of each column: its schema, or null where its table needs none; its table, its name and its type."""

    @abstractmethod
    def _select(self, text: str) -> str:
        """Refuses anything but one SELECT."""

    @abstractmethod
    def _select_table(self, name: str, folded: str) -> str:
        """`folded` is in lower case wherever the user wrote no quotes."""

    @abstractmethod
    def _run(self, select: str, params: Params, role: str, shown: str) -> Table: ...
