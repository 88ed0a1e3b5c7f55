"""Reads local files of one format as one table."""

import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources.duck.export import copy_json, copy_parquet
from shiftwatch.sources.files.decoding import open_text
from shiftwatch.sources.files.folders import refuse_mixed_dialects
from shiftwatch.sources.files.parquet import Values, inspect_parquet, parquet_table
from shiftwatch.sources.files.text.delimited import read_delimited
from shiftwatch.sources.files.text.grid import HEAD_ROWS, Skipped
from shiftwatch.sources.files.text.workbooks import read_workbook
from shiftwatch.sources.table import Spool, Table, reading


def read_files(
    partitions: Mapping[Path, Values],
    partition_types: Mapping[str, pl.DataType],
    kind: str,
    sheet: str | None,
    description: str,
    role: str,
) -> Table:
    """Files, each with the values in its folders' names."""
    facts = [inspect_parquet(path) for path in partitions if kind == "parquet"]
    categorical = frozenset(name for each in facts for name in each.categorical)
    if facts and all(each.polars_reads_it for each in facts):
        return replace(parquet_table(partitions, description, partition_types=partition_types), categorical=categorical)
    spool, untyped, notes = Spool(), kind not in ("parquet", "json"), list[str]()
    pieces = {
        path: list(_convert(path, kind, sheet, role, spool.folder / str(index), notes))
        for index, path in enumerate(partitions)
    }
    if untyped and len(pieces) > 1:
        refuse_mixed_dialects({path: pl.read_parquet(pieces[path][0], n_rows=10 * HEAD_ROWS) for path in pieces})
    converted = {piece: values for path, values in partitions.items() for piece in pieces[path]}
    table = parquet_table(converted, description, partition_types=partition_types)
    notes = list(dict.fromkeys(notes))
    return replace(table, spools=(spool,), untyped=untyped, notes=tuple(notes), categorical=categorical).in_memory()


def _convert(path: Path, kind: str, sheet: str | None, role: str, scratch: Path, notes: list[str]) -> Iterator[Path]:
    """Write one file's rows as Parquet files beside `scratch`."""
    with reading(path):
        if path.is_file() and not path.stat().st_size:
            raise SourceError(f"{path} is empty. Check that it was written in full.")
        if kind == "parquet":
            copy_parquet(path, scratch.with_suffix(".parquet"))
            yield scratch.with_suffix(".parquet")
        elif kind == "json":
            with open_text(path) as text, scratch.open("w", encoding="utf-8") as copy:
                shutil.copyfileobj(text, copy)
            copy_json(scratch, scratch.with_suffix(".parquet"), path)
            yield scratch.with_suffix(".parquet")
        else:
            skipped = Skipped(path)
            blocks = (
                read_workbook(path, sheet, role, notes, skipped)
                if kind == "excel"
                else read_delimited(path, scratch, skipped)
            )
            with ThreadPoolExecutor(1) as parser:  # reads the next block while this one is written
                coming = parser.submit(next, blocks, None)
                for index in count():
                    if (block := coming.result()) is None:
                        break
                    coming, piece = parser.submit(next, blocks, None), scratch.with_suffix(f".{index}.parquet")
                    block.write_parquet(piece, compression="lz4", statistics=False)
                    yield piece
            notes += skipped.notes()
    scratch.unlink(missing_ok=True)
