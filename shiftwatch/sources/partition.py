"""Splitting a table by the values of a column, without copying it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from shiftwatch.sources.cells import as_text
from shiftwatch.sources.files.listing import Listing
from shiftwatch.sources.names import Names
from shiftwatch.sources.table import Chunk, Table

Spelling = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class _Matching:
    """The rows of a chunk that have one value in a column."""

    chunk: Chunk
    column: str
    value: str | None
    rows: int
    spell: Spelling

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        extra = [] if self.column in columns else [self.column]
        for piece in self.chunk.pieces([*columns, *extra]):
            wanted = self.spell(piece.get_column(self.column)).eq_missing(self.value)
            if wanted.any():
                yield piece.filter(wanted).drop(extra)


class Partition:
    def __init__(self, table: Table, column: str, most: int, spell: Spelling = as_text) -> None:
        """Stops once it has seen more than `most` values."""
        self._table, column = table, table.names("production").require(column, "batch_column")
        self.chunks: dict[str | None, list[Chunk]] = defaultdict(list)
        for chunk in table.chunks:
            values = spell(pl.concat(chunk.pieces([column])).to_series())
            for value, rows in values.alias("value").value_counts().rows():
                self.chunks[value].append(chunk if rows == chunk.rows else _Matching(chunk, column, value, rows, spell))
            if len(self.chunks) > most:
                break

    @property
    def values(self) -> list[str | None]:
        return list(self.chunks)

    def batch(self, value: str) -> Table:
        return replace(self._table, chunks=tuple(self.chunks.get(value, ())), digest=None)


class FilePartition:
    """Files that each hold one value of the column, so that a batch is read without opening any other."""

    def __init__(self, listing: Listing, column: str) -> None:
        self._listing, self._of_files = listing, as_text(listing.partitions.get_column(column))
        self.values: list[str | None] = self._of_files.unique().to_list()

    def batch(self, value: str) -> Table:
        chosen = self._places(value)
        return self._listing.read(chosen) if chosen else Table(self._listing.source, {}, ())

    def stamp(self, value: str) -> str:
        return self._listing.stamp(self._places(value))

    def _places(self, value: str) -> list[int]:
        return (self._of_files == value).arg_true().to_list()


def partition_files(listing: Listing, column: str, most: int) -> Partition | FilePartition:
    found = Names(listing.partitions.columns, f"production ({listing.source})").find(column)
    return FilePartition(listing, found) if found else Partition(listing.read(), column, most)
