"""Typed columns, and a choice of their rows. An audit sorts and filters its rows many times, and copies no column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from shiftwatch.arrays import Ints
from shiftwatch.sources.cells import CodedText

Stored = pl.Series | CodedText  # numbers, or levels


class Columns:
    """A column is Float64 or String. It is null where missing, and never NaN; infinities are kept."""

    def __init__(self, stored: Mapping[str, Stored], stored_rows: int, chosen: Ints | None = None) -> None:
        """Without `chosen`, it holds every stored row, in order."""
        self.stored, self.stored_rows, self.chosen = stored, stored_rows, chosen

    def __len__(self) -> int:
        return self.stored_rows if self.chosen is None else len(self.chosen)

    def __getitem__(self, name: str) -> pl.Series:
        return _series(name, _rows(self.stored[name], self._index))

    def __iter__(self) -> Iterator[pl.Series]:
        return (self[name] for name in self.stored)

    @property
    def names(self) -> list[str]:
        return list(self.stored)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(list(self))

    def is_text(self, name: str) -> bool:
        return isinstance(self.stored[name], CodedText)

    def take(self, rows: Ints) -> "Columns":
        return Columns(self.stored, self.stored_rows, rows if self.chosen is None else self.chosen[rows])

    def only(self, names: Iterable[str]) -> "Columns":
        return Columns({name: self.stored[name] for name in names}, self.stored_rows, self.chosen)

    @cached_property
    def storage_order(self) -> Ints:
        """The order in which the rows are quickest to read."""
        return np.arange(len(self)) if self.chosen is None else np.argsort(self.chosen)

    @cached_property
    def _index(self) -> Ints | slice:
        return slice(0, self.stored_rows) if self.chosen is None else _as_slice(self.chosen)

    @cached_property
    def _ascending(self) -> Ints | slice:
        return self._index if self.chosen is None else _as_slice(np.sort(self.chosen))

    def unordered(self, name: str) -> pl.Series:
        """The column's values in any order, which is quicker."""
        return _series(name, _rows(self.stored[name], self._ascending))

    def level_counts(self, name: str) -> pl.DataFrame:
        """Columns `level` and `rows`, in any order. A level may be null, and may be listed more than once."""
        text = _rows(self.stored[name], self._ascending)
        assert isinstance(text, CodedText)
        counts = np.bincount(text.codes, minlength=len(text.values))
        return pl.DataFrame({"level": text.values, "rows": counts}).filter(counts > 0)

    def each(self, name: str, function: Callable[[pl.Series], np.ndarray]) -> np.ndarray:
        """`function(self[name])`, for a function that looks at one value at a time."""
        column = self.stored[name]
        if isinstance(column, CodedText) and len(column.values) <= len(self):
            found = function(column.values).take(column.codes[self._index])
        elif isinstance(column, CodedText) or 2 * len(self) <= self.stored_rows:
            found = function(self[name])
        else:  # a chunk fits the processor's cache, and the results are often narrower than the values
            found = np.concatenate([function(chunk) for chunk in column.get_chunks()])
            found = found[self._index]
        return np.asarray(found)

    def cache_key(self) -> object:
        """The same for the same rows, however they are stored."""
        ascending, hashes = self.take(self.storage_order), np.zeros(len(self), dtype=np.uint64)
        for name in self.stored:
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes += ascending.each(name, value_hashes)
        in_order = np.empty_like(hashes)
        in_order[self.storage_order] = hashes
        return self.names, in_order

    def copied(self) -> "Columns":
        """The same rows, holding no others in memory."""
        rows = np.arange(self.stored_rows)[self._index]  # a slice would share the memory
        stored = {name: _rows(column, rows) for name, column in self.stored.items()}
        return Columns({n: c.copied() if isinstance(c, CodedText) else c for n, c in stored.items()}, len(self))

    @staticmethod
    def concat(pieces: Sequence["Columns"]) -> "Columns":
        first, rows = pieces[0], sum(map(len, pieces))
        chosen = [piece.chosen for piece in pieces if piece.chosen is not None]
        if len(chosen) == len(pieces) and all(_same_storage(first, piece) for piece in pieces):
            return Columns(first.stored, first.stored_rows, np.concatenate(chosen))
        return Columns(
            {name: _joined([_rows(p.stored[name], p._index) for p in pieces]) for name in first.stored}, rows
        )


def value_hashes(column: pl.Series) -> np.ndarray:
    return column.hash().to_numpy()


def _as_slice(rows: Ints) -> Ints | slice:
    return slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def _same_storage(first: Columns, second: Columns) -> bool:
    return first.stored_rows == second.stored_rows and all(c is second.stored[n] for n, c in first.stored.items())


def _rows(column: Stored, rows: Ints | slice) -> Stored:
    if isinstance(column, CodedText):
        return replace(column, codes=column.codes[rows])
    return column.slice(rows.start, rows.stop - rows.start) if isinstance(rows, slice) else column.gather(rows)


def _series(name: str, column: Stored) -> pl.Series:
    return (column.values.gather(column.codes) if isinstance(column, CodedText) else column).alias(name)


def _joined(pieces: Sequence[Stored]) -> Stored:
    if texts := [piece for piece in pieces if isinstance(piece, CodedText)]:
        return CodedText.concat(texts)
    return pl.concat([piece for piece in pieces if isinstance(piece, pl.Series)])
