"""Lets DuckDB read a Delta table through our own reader, since its extension would have to be downloaded."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from shiftwatch.sources.duck.export import Failures
from shiftwatch.sources.files.delta import Delta

FILES_AT_ONCE = 8  # downloaded side by side, and held on disk


class DeltaStream:
    """A stream that starts afresh for each query, and fetches files only as the query reaches them."""

    def __init__(self, delta: Delta, chosen: Sequence[int], failures: Failures) -> None:
        self._delta, self._chosen, self._failures = delta, chosen, failures
        self._schema = pl.DataFrame(schema=delta.types).to_arrow().schema

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[Any]:
        step = FILES_AT_ONCE if self._delta.are_plain(self._chosen) else len(self._chosen)
        with self._failures.noting():
            for at in range(0, len(self._chosen), step):
                table = self._delta.read(self._chosen[at : at + step])
                for piece in table.pieces(table.columns):
                    yield from piece.to_arrow().cast(self._schema).to_batches()
