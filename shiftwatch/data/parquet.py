"""Parquet files as a table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from shiftwatch.data.names import fold
from shiftwatch.data.table import Chunk, Spool, Table, chunk_rows, reading

# Without this, polars panics on any file that has an INTERVAL column.
os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")


@dataclass(frozen=True)
class _Slice:
    path: Path
    offset: int
    rows: int
    stamp: tuple[int, int]  # size and time of change, when the rows were counted
    stored: dict[str, pl.DataType]
    partition: dict[str, str | None]

    def read(self, types: dict[str, pl.DataType], most: int) -> pl.DataFrame:
        rows = min(self.rows, most)
        with reading(self.path):
            if _stamp(self.path) != self.stamp:
                raise OSError("it changed during the audit")
            present = [pl.nth(index).alias(name) for index, name in enumerate(self.stored) if name in types]
            frame = _scan(self.path).slice(self.offset, rows).select(present).collect()
            columns = [
                frame.get_column(name)
                if name in self.stored
                else pl.Series(name, [self.partition.get(name)]).new_from_index(0, rows)
                for name in types
            ]
            return pl.DataFrame([c if c.dtype == types[c.name] else c.cast(types[c.name]) for c in columns])


@dataclass(frozen=True)
class ParquetChunk:
    """Part of a large file, or several small ones."""

    slices: tuple[_Slice, ...]
    types: dict[str, pl.DataType]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.slices)

    def read(self, columns: Sequence[str], most: int | None = None) -> pl.DataFrame:
        types, left = {name: self.types[name] for name in columns}, self.rows if most is None else most
        pieces = []
        for piece in self.slices:
            if left > 0 and types:
                pieces.append(piece.read(types, left))
            left -= piece.rows
        return pl.concat(pieces) if pieces else pl.DataFrame(schema=types)


def parquet_table(paths: Sequence[Path], description: str, partitions: Sequence[dict[str, str | None]] = ()) -> Table:
    """Files may differ in their columns and types. A column that a file lacks is null there."""
    files = [_whole(path, partitions[index] if partitions else {}) for index, path in enumerate(paths)]
    files = _spelt_alike(files)
    with reading(description, "Give its files the same column types."):
        schemas = {tuple(file.stored.items()): pl.DataFrame(schema=file.stored) for file in files}
        types = dict(pl.concat(schemas.values(), how="diagonal_relaxed").schema)
    for name in dict.fromkeys(name for file in files for name in file.partition if name not in types):
        values = pl.Series([file.partition.get(name) for file in files], dtype=pl.String)
        types[name] = pl.Int64() if values.str.contains(r"^(0|-?[1-9]\d{0,17})$").all() else pl.String()
    filled = [file for file in files if file.rows]
    nested = filled and any(dtype.is_nested() for dtype in types.values())
    size = chunk_rows(filled[0].read(types, 100) if nested else pl.DataFrame(schema=types))
    return Table(description, types, tuple(_chunks(filled, types, size)))


def spooled(frame: pl.LazyFrame, description: str) -> Table:
    """Run a query once, into a temporary file."""
    spool = Spool()
    path = spool.folder / "rows.parquet"
    frame.sink_parquet(path, compression="lz4", statistics=False, row_group_size=chunk_rows(frame.clear().collect()))
    return from_spool(spool, [path], description)


def from_spool(spool: Spool, paths: Sequence[Path], description: str) -> Table:
    table = parquet_table(paths, description)
    table.spools = (spool,)
    return table.in_memory()


def partition_of(path: Path, root: Path) -> dict[str, str | None]:
    """The values in folder names such as region=EU, below `root`."""
    pairs = (folder.split("=", 1) for folder in path.relative_to(root).parent.parts if "=" in folder)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def _spelt_alike(files: list[_Slice]) -> list[_Slice]:
    """Later files take the first one's spelling of each column's name."""

    def respelt(file: _Slice) -> _Slice:
        spellings = {fold(name): name for name in files[0].stored if name not in file.stored}
        names = [name if name in files[0].stored else spellings.pop(fold(name), name) for name in file.stored]
        return replace(file, stored=dict(zip(names, file.stored.values(), strict=True)))

    return [respelt(file) for file in files]


def _chunks(files: list[_Slice], types: dict[str, pl.DataType], size: int) -> list[Chunk]:
    groups: list[list[_Slice]] = []
    room = 0
    for file in files:
        for offset in range(0, file.rows, size):
            rows = min(size, file.rows - offset)
            if rows > room:
                groups.append([])
                room = size
            groups[-1].append(_Slice(file.path, offset, rows, file.stamp, file.stored, file.partition))
            room -= rows
    return [ParquetChunk(tuple(group), types) for group in groups]


def _whole(path: Path, partition: dict[str, str | None]) -> _Slice:
    with reading(path):
        stamp, scan = _stamp(path), _scan(path)
        return _Slice(
            path.absolute(), 0, scan.select(pl.len()).collect().item(), stamp, dict(scan.collect_schema()), partition
        )


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
