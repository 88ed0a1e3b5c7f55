"""Deciding on types and then typing read the same rows in turn, so the first keeps them for the second."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from shiftwatch.sources.table import CHUNK_ROWS, Chunk, FrameChunk, Table

MOST_CELLS = 64_000_000  # half a gigabyte of numbers
MOST_ROWS = 3 * CHUNK_ROWS  # a longer chunk is read in pieces, to save memory


class _KeptChunk:
    """Gives up each column when it is read, and reads it from the source after that."""

    def __init__(self, chunk: Chunk, frame: pl.DataFrame) -> None:
        self.chunk, self.rows, self.kept = chunk, chunk.rows, frame.to_dict()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"kept": {}}  # a worker reads its own

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        found = {name: column for name in columns if (column := self.kept.pop(name, None)) is not None}
        others, at = [name for name in columns if name not in found], 0
        for piece in self.chunk.pieces(others) if others else [pl.DataFrame(height=self.rows)]:
            yield pl.DataFrame([found[n].slice(at, piece.height) if n in found else piece[n] for n in columns])
            at += piece.height


def read_ahead(table: Table, columns: Sequence[str], rows: int) -> tuple[Table, Table]:
    """Two tables that share one reading of the first rows: one to read these columns from now, and the whole."""
    now, later = list(table.chunks), list(table.chunks)
    for at, (chunk, start) in enumerate(zip(table.chunks, table.starts(), strict=True)):
        if start >= rows or (start + chunk.rows) * len(columns) > MOST_CELLS:
            break
        if columns and chunk.rows <= MOST_ROWS and not isinstance(chunk, FrameChunk):
            frame = pl.concat(chunk.pieces(columns))
            now[at], later[at] = FrameChunk(frame), _KeptChunk(chunk, frame)
    return replace(table, chunks=tuple(now)), replace(table, chunks=tuple(later))
