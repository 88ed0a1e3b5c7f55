"""Rows of one source, detached from any database, in chunks that can be read one at a time."""

import csv
import hashlib
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl
from polars.exceptions import PanicException, PolarsError

from shiftwatch.arrays import Bools
from shiftwatch.errors import DataError, SourceError, StoreError
from shiftwatch.sources.cells import PENDING, as_key, as_text
from shiftwatch.sources.fingerprints import digest_rows, polars_digest
from shiftwatch.sources.names import Names, in_order
from shiftwatch.sources.quoting import quote_name

CHUNK_ROWS = 122_880  # a row group, as DuckDB writes them
CHUNK_CELLS = 8_000_000  # 64 MB of numbers
LIST_CELLS = 512  # the width assumed of a list that has not been read
FINGERPRINT_DIGITS, DIGITS_OF_0_1_0 = 20, 16  # the length tells which way a stored one was computed
TEMPORARY_FULL = "Cannot write rows to the temporary folder. Free some space, or set TMPDIR."
_READ_ERRORS = (OSError, EOFError, ValueError, zlib.error, csv.Error, PolarsError, PanicException)


class Chunk(Protocol):
    """Rows that one worker can read without the others."""

    @property
    def rows(self) -> int: ...

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Its rows in order, in frames that are each small enough to hold."""


@dataclass(frozen=True)
class FrameChunk:
    frame: pl.DataFrame

    @property
    def rows(self) -> int:
        return self.frame.height

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield _columns(self.frame, columns)


@dataclass(frozen=True)
class _LabelledChunk:
    chunk: Chunk
    labels: pl.Series

    @property
    def rows(self) -> int:
        return self.chunk.rows

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        others, at = [name for name in columns if name != self.labels.name], 0
        for piece in self.chunk.pieces(others) if others else [self.labels.to_frame()]:
            yield _columns(piece.with_columns(self.labels.slice(at, piece.height)), columns)
            at += piece.height


def _columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Unlike `select`, this takes the name * for itself."""
    return pl.DataFrame([frame.get_column(name) for name in names])


class Spool:
    """A private temporary folder, removed with the last table that reads from it."""

    ROWS = re.compile(r"shiftwatch-\w+.(tmp_)?rows\.parquet")  # finds `rows` in a message

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="shiftwatch-"))
        self.rows = self.folder / "rows.parquet"
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


class Derived(NamedTuple):
    """A column that is a part of a nested one."""

    source: str
    field: str | None  # None for a tag, or a place in a list
    sql: str
    untyped: bool


@dataclass
class Table:
    description: str
    types: dict[str, pl.DataType]
    chunks: tuple[Chunk, ...]
    untyped: bool = False  # from a text file or a sheet, where text may stand for any type
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the types of columns that were not extracted
    notes: tuple[str, ...] = ()  # what was skipped in reading it
    derived: Mapping[str, Derived] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()  # columns of numbers that pandas or Arrow marked as categories
    spools: tuple[Spool, ...] = ()
    digest: int | None = None  # of all rows, once a pass has computed it

    def __post_init__(self) -> None:
        for name in self.types:
            if name.startswith("^") and name.endswith("$"):  # polars takes such a name for a pattern, in every call
                raise DataError(f"A column of {self.description} is named {name!r}. Rename it without the ^ and $.")

    @staticmethod
    def of(frame: pl.DataFrame, description: str) -> "Table":
        lists = [column for column in frame.head(100) if isinstance(column.dtype, pl.List | pl.Array)]
        cells = frame.width + sum(column.explode().len() // max(1, column.len()) for column in lists)
        chunks = tuple(FrameChunk(piece) for piece in frame.iter_slices(rows_at_once(cells)))
        return Table(description, dict(frame.schema), chunks)

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def cells(self) -> int:
        """An estimate, where there are lists."""
        return self.rows * sum(LIST_CELLS if dtype.is_nested() else 1 for dtype in self.types.values())

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.types)

    @property
    def flat_columns(self) -> list[str]:
        return [name for name, dtype in self.types.items() if not dtype.is_nested()]

    def names(self, role: str) -> Names:
        return Names(self.columns, f"{role} ({self.description})")

    def sql(self, name: str) -> str:
        """A column, in terms of the source's own."""
        return self.derived[name].sql if name in self.derived else quote_name(name)

    def is_untyped(self, name: str) -> bool:
        return self.derived[name].untyped if name in self.derived else self.untyped

    def starts(self) -> list[int]:
        """The row number at which each chunk starts."""
        return [0, *accumulate(chunk.rows for chunk in self.chunks)][:-1]

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        return (piece for chunk in self.chunks if columns for piece in chunk.pieces(columns))

    def read(self, columns: Sequence[str], every: int = 1) -> pl.DataFrame:
        return self._stack(columns, [piece.gather_every(every) for piece in self.pieces(columns)])

    def head(self, rows: int, columns: Sequence[str] | None = None) -> pl.DataFrame:
        names = self.columns if columns is None else columns
        pieces, taken = self.pieces(names), []
        while rows > 0 and (piece := next(pieces, None)) is not None:
            taken.append(piece.head(rows))
            rows -= piece.height
        return self._stack(names, taken)

    def in_memory(self) -> "Table":
        """The same table, read once and for all if it is small."""
        nested = sum(dtype.is_nested() for dtype in self.types.values())
        if len(self.chunks) != 1 or self.rows > 2 * rows_at_once(len(self.types) + LIST_CELLS * nested):
            return self
        return replace(self, chunks=(FrameChunk(self.read(self.columns)),), spools=())

    def fingerprint(self, like: str | None = None) -> str:
        """A hash of the content, whatever the order of rows and columns. To compare with a stored one, pass it."""
        if like is not None and len(like) == DIGITS_OF_0_1_0:
            digest, digits = sum(map(polars_digest, self.pieces(self.columns))), DIGITS_OF_0_1_0
        else:
            if self.digest is None:
                self.digest = sum(map(digest_rows, self.pieces(self.columns)))
            digest, digits = self.digest, FINGERPRINT_DIGITS
        content = repr((in_order(self.columns), self.rows, digest % 2**64))
        return hashlib.sha256(content.encode()).hexdigest()[:digits]

    def select_rows(self, mask: Bools, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The original columns of some rows. From a text file, columns of plain numbers come as numbers."""
        pieces, at, columns = [], 0, columns or self.columns
        for piece in self.pieces(columns) if mask.any() else ():
            pieces.append(piece.filter(mask[at : at + piece.height]))
            at += piece.height
        frame = self._stack(columns, pieces)
        return pl.DataFrame([_plain_numbers(column) for column in frame]) if self.untyped else frame

    def with_labels(self, labels: "Table", id: str, label: str) -> "Table":
        """Join late labels by id. They replace labels that the batch holds already."""
        ours, theirs = self.names("production"), labels.names("the labels")
        key, present = ours.require(id, "id"), ours.find(label)
        late = labels.read([theirs.require(id, "id"), theirs.require(label, "label")])
        late = narrowed(late, ids := self.read([key]).to_series())
        found = _look_up(as_key(ids), as_key(late.to_series(0)), late.to_series(1), labels.description).alias(
            present or label
        )
        if present is not None:
            found = _overlay(found, self.read([present]).to_series())
        return self.with_column(found)

    def with_column(self, new: pl.Series) -> "Table":
        chunks = [_LabelledChunk(c, new.slice(at, c.rows)) for c, at in zip(self.chunks, self.starts(), strict=True)]
        return replace(self, types=self.types | {new.name: new.dtype}, chunks=tuple(chunks), digest=None)

    def _stack(self, columns: Sequence[str], pieces: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(pieces) if pieces else pl.DataFrame(schema={name: self.types[name] for name in columns})


def rows_at_once(cells_a_row: int) -> int:
    rows = CHUNK_ROWS
    while rows > 1000 and rows * cells_a_row > CHUNK_CELLS:
        rows //= 2
    return rows


@contextmanager
def reading(what: object, fix: str = "Check that it is whole and of the type that its name says.") -> Iterator[None]:
    """Turn a reader's failure into one line."""
    try:
        yield
    except _READ_ERRORS as error:
        cause = re.split(r"\n|`", str(getattr(error, "strerror", None) or error).strip())[0]  # backticks quote rows
        raise SourceError(f"Cannot read {what}: {cause.rstrip('.: ')[:200]}. {fix}") from None


@contextmanager
def spooling() -> Iterator[None]:
    """A full disk is no fault of the source."""
    try:
        yield
    except (OSError, PolarsError) as error:
        if re.search("No space left|quota exceeded|File too large", str(error)):
            raise StoreError(TEMPORARY_FULL) from None
        raise


def narrowed(labels: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """Whole numbers are matched before they become text, which saves converting a job's every earlier label."""
    own = labels.to_series(0)
    if not (own.dtype.is_integer() and ids.dtype.is_integer()):
        return labels
    return labels.filter(own.is_in(ids.cast(own.dtype, strict=False).implode()))


def _look_up(ids: pl.Series, keys: pl.Series, labels: pl.Series, description: str) -> pl.Series:
    wanted = pl.DataFrame({"id": ids})
    late = pl.DataFrame({"id": keys, "label": labels, "text": as_key(labels)}).drop_nulls()
    late = late.join(wanted, on="id", how="semi").unique(["id", "text"], maintain_order=True)
    late = late.filter(~(pl.col("id").is_duplicated() & pl.col("text").str.to_lowercase().is_in(PENDING)))
    if conflicts := late.filter(pl.col("id").is_duplicated())["id"].n_unique():
        raise DataError(
            f"The labels ({description}) disagree with themselves on {conflicts:,} of the batch's ids. Keep one label "
            "an id, as with SELECT DISTINCT ON (id) ... ORDER BY id, labelled_at DESC."
        )
    return wanted.join(late, on="id", how="left", maintain_order="left")["label"]


def _overlay(late: pl.Series, early: pl.Series) -> pl.Series:
    if late.null_count() == late.len():
        return early
    if early.null_count() == early.len():
        return late
    if late.dtype != early.dtype:
        late, early = as_text(late), as_text(early)
    return late.zip_with(late.is_not_null(), early)


def _plain_numbers(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or column.str.contains(r"^0\d|^\d{19}").any():
        return column
    casts = (column.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((cast for cast in casts if cast.null_count() == column.null_count()), column)
