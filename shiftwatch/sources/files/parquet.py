"""Parquet files as a table, cut along their row groups."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from shiftwatch.sources.names import fold
from shiftwatch.sources.table import LIST_CELLS, Spool, Table, reading, rows_at_once, spooling

MOST_STREAMED_ROWS = 2**20  # of one row group, in one worker's part
LONG_GROUP = 2.2  # times the rows read at once; a shorter group is only a page or two a column
Values = Mapping[str, object]  # of the columns that are the same throughout a file, and not stored in it


@dataclass(frozen=True)
class _Slice:
    """Rows of one file. With `group`, the offset is within that row group, which is too large to read at once."""

    path: Path
    offset: int
    rows: int
    stamp: tuple[int, int]  # size and time of change, when the rows were counted
    stored: dict[str, pl.DataType]
    partition: Values
    group: int | None = None

    def pieces(self, types: dict[str, pl.DataType], size: int) -> Iterator[pl.DataFrame]:
        present = {index: name for index, name in enumerate(self.stored) if name in types}
        with reading(self.path):
            if _stamp(self.path) != self.stamp:
                raise OSError("it changed during the audit")
            if not present:
                yield self._completed(pl.DataFrame(), self.rows, types)
            elif self.group is None:
                columns = [pl.nth(index).alias(name) for index, name in present.items()]
                frame = _scan(self.path).slice(self.offset, self.rows).select(columns).collect()
                unpacks = self.rows > 2 * size and any(dtype.is_nested() for dtype in types.values())
                yield from self._completed(frame, self.rows, types).iter_slices(size if unpacks else self.rows)
            else:
                yield from (self._completed(frame, frame.height, types) for frame in self._streamed(present, size))

    def _streamed(self, present: dict[int, str], size: int) -> Iterator[pl.DataFrame]:
        """Polars loads a whole row group to read any part of it. Arrow goes a page at a time."""
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
            own = file.schema_arrow.names
            names, at = {own[index]: name for index, name in present.items()}, 0
            for batch in file.iter_batches(size, [self.group], list(names), use_threads=False):
                start, end = max(0, self.offset - at), min(batch.num_rows, self.offset + self.rows - at)
                if start < end:
                    yield pl.DataFrame(batch.select(list(names)).slice(start, end - start)).rename(names)
                at += batch.num_rows
                if at >= self.offset + self.rows:
                    return

    def _completed(self, frame: pl.DataFrame, rows: int, types: dict[str, pl.DataType]) -> pl.DataFrame:
        def column(name: str) -> pl.Series:
            if name in self.stored:
                return frame.get_column(name)
            return pl.Series(name, [self.partition.get(name)]).new_from_index(0, rows)

        def cast(values: pl.Series, dtype: pl.DataType) -> pl.Series:
            # Only a cast that is not strict matches fields by name, as a struct that has gained one needs.
            return values if values.dtype == dtype else values.cast(dtype, strict=not dtype.is_nested())

        return pl.DataFrame([cast(column(name), dtype) for name, dtype in types.items()])


@dataclass(frozen=True)
class ParquetChunk:
    """Part of a large file, or several small ones."""

    slices: tuple[_Slice, ...]
    types: dict[str, pl.DataType]
    size: int

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.slices)

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        types = {name: self.types[name] for name in columns}
        frames = (frame for piece in self.slices for frame in piece.pieces(types, self.size))
        return frames if len(self.slices) == 1 else iter([pl.concat(frames)])


def parquet_table(
    partitions: Mapping[Path, Values],
    description: str,
    casts: Mapping[str, pl.DataType] | None = None,
    partition_types: Mapping[str, pl.DataType] | None = None,
) -> Table:
    """Files, each with the values in its folders' names. A column that a file lacks is null there."""
    files = _spelt_alike([_whole(path, partition) for path, partition in partitions.items()])
    with reading(description, "Give its files the same column types."):
        schemas = {tuple(file.stored.items()): pl.DataFrame(schema=file.stored) for file in files}
        types = dict(pl.concat(schemas.values(), how="diagonal_relaxed").schema) | dict(casts or {})
    types |= {name: dtype for name, dtype in (partition_types or {}).items() if name not in types}
    filled = [file for file in files if file.rows]
    with reading(description):
        nested = bool(filled) and any(dtype.is_nested() for dtype in types.values())
        size = rows_at_once(_cells_a_row(filled[0].path) if nested else len(types))
        slices = [piece for file in filled for piece in _cut(file, size, nested)]
    return Table(description, types, tuple(ParquetChunk(tuple(group), types, size) for group in _packed(slices, size)))


def spooled(spool: Spool, description: str, casts: Mapping[str, pl.DataType] | None = None) -> Table:
    return replace(parquet_table({spool.rows: {}}, description, casts), spools=(spool,)).in_memory()


def spooled_frames(frames: Iterable[pl.DataFrame], description: str) -> Table:
    """There must be at least one. Each column takes a type that holds the values of all of them."""
    spool, files = Spool(), dict[Path, Values]()
    for number, frame in enumerate(frames):
        with spooling(), (path := spool.folder / f"{number}.parquet").open("wb") as file:
            frame.write_parquet(file, compression="lz4", statistics=False)
        files[path] = {}
    return replace(parquet_table(files, description), spools=(spool,)).in_memory()


class ParquetFacts(NamedTuple):
    polars_reads_it: bool
    categorical: list[str]


def inspect_parquet(path: Path) -> ParquetFacts:
    """Polars panics on an INTERVAL and on a zone that is a fixed offset such as +05:30, and takes JSON for bytes."""
    with reading(path):
        metadata = _metadata(path)
    if metadata is None:
        return ParquetFacts(True, [])
    schema = metadata.schema.to_arrow_schema()
    odd = any(column.converted_type in ("INTERVAL", "JSON") for column in metadata.schema)
    offset = any(mark in str(kind) for kind in schema.types for mark in ("tz=+", "tz=-"))
    noted = (schema.pandas_metadata or {}).get("columns", ())
    return ParquetFacts(not (odd or offset), [c["field_name"] for c in noted if c["pandas_type"] == "categorical"])


def _spelt_alike(files: list[_Slice]) -> list[_Slice]:
    """Later files take the first one's spelling of each column's name."""

    def respelt(file: _Slice) -> _Slice:
        spellings = {fold(name): name for name in files[0].stored if name not in file.stored}
        names = [name if name in files[0].stored else spellings.pop(fold(name), name) for name in file.stored]
        return replace(file, stored=dict(zip(names, file.stored.values(), strict=True)))

    return [respelt(file) for file in files]


def _cut(file: _Slice, size: int, nested: bool) -> list[_Slice]:
    if file.rows <= size:
        return [file]
    metadata, offset = _metadata(file.path), 0
    if metadata is None:
        return [replace(file, offset=at, rows=min(size, file.rows - at)) for at in range(0, file.rows, size)]
    slices: list[_Slice] = []
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        if rows > LONG_GROUP * (size if nested else rows_at_once(1)):
            starts = range(0, rows, MOST_STREAMED_ROWS)
            slices += [replace(file, offset=at, rows=min(starts.step, rows - at), group=group) for at in starts]
        elif slices and slices[-1].group is None and slices[-1].rows + rows <= size:
            slices[-1] = replace(slices[-1], rows=slices[-1].rows + rows)
        elif rows:
            slices.append(replace(file, offset=offset, rows=rows))
        offset += rows
    return slices


def _packed(slices: list[_Slice], size: int) -> list[list[_Slice]]:
    groups: list[list[_Slice]] = []
    room = 0
    for piece in slices:
        if piece.rows > room:
            groups.append([])
            room = size
        groups[-1].append(piece)
        room -= piece.rows
    return groups


def _cells_a_row(path: Path) -> int:
    if (metadata := _metadata(path)) is None:
        return LIST_CELLS
    first = metadata.row_group(0)
    return int(sum(first.column(index).num_values for index in range(first.num_columns)) // max(1, first.num_rows))


def _metadata(path: Path) -> Any:
    """None for a file that Arrow cannot open, since polars wrote integers of 128 bits in it."""
    from pyarrow.parquet import read_metadata

    with suppress(NotImplementedError):
        return read_metadata(path)
    return None


def _whole(path: Path, partition: Values) -> _Slice:
    with reading(path):
        stamp, scan = _stamp(path), _scan(path)
        rows = scan.select(pl.len()).collect().item()
        return _Slice(path.absolute(), 0, rows, stamp, dict(scan.collect_schema()), partition)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
