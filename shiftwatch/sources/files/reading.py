"""Finds the files that a path, a glob or a folder stands for, and reads them as one table."""

import glob
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources.files.decoding import open_text
from shiftwatch.sources.files.folders import refuse_mixed_dialects, refuse_table_formats
from shiftwatch.sources.files.parquet import inspect_parquet, parquet_table, partition_of
from shiftwatch.sources.files.text.delimited import read_delimited
from shiftwatch.sources.files.text.grid import HEAD_ROWS, Skipped
from shiftwatch.sources.files.text.workbooks import read_workbook
from shiftwatch.sources.sql.duckdb_export import copy_json, copy_parquet
from shiftwatch.sources.table import Spool, Table, reading

# Of a folder that holds several formats, the first of these is read.
FORMATS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "json": (".jsonl", ".ndjson", ".json"),
    "excel": (".xlsx", ".xlsm", ".xls"),
    "text": (".txt",),
}
_SHEET = re.compile(r"(?i)(.*\.xls[xm]?)#(.+)")


def format_of(source: str | Path) -> str | None:
    name = Path(_SHEET.sub(r"\1", str(source))).name.lower().removesuffix(".gz")
    return next((kind for kind, suffixes in FORMATS.items() if name.endswith(suffixes)), None)


def format_in(file: Path) -> str | None:
    """Hive, Trino and Athena write Parquet files without an extension."""
    if (kind := format_of(file)) or not file.is_file():
        return kind
    with reading(file, "Check the path."), file.open("rb") as opened:
        return "parquet" if opened.read(4) == b"PAR1" else None


def read_files(source: str, role: str, base: Path = Path()) -> Table:
    location, sheet = match.groups() if (match := _SHEET.fullmatch(source)) else (source, None)
    root, found = find_files(location, role, base)
    kinds = {path: format_in(path) or _guess_format(path) for path in found}
    kind = next(kind for kind in FORMATS if kind in kinds.values())
    paths = [path for path in found if kinds[path] == kind]
    notes = [f"Only its {kind} files were read, not {len(found) - len(paths)} others."] * (len(paths) < len(found))
    facts = [inspect_parquet(path) for path in paths if kind == "parquet"]
    categorical = frozenset(name for each in facts for name in each.categorical)
    if facts and all(each.polars_reads_it for each in facts):
        table = parquet_table({path: partition_of(path, root) for path in paths}, source)
        return replace(table, notes=tuple(notes), categorical=categorical)
    spool, untyped = Spool(), kind not in ("parquet", "json")
    pieces = {
        path: list(_convert(path, kind, sheet, role, spool.folder / str(index), notes))
        for index, path in enumerate(paths)
    }
    if untyped and len(paths) > 1:
        refuse_mixed_dialects({path: pl.read_parquet(pieces[path][0], n_rows=10 * HEAD_ROWS) for path in paths})
    table = parquet_table({piece: partition_of(path, root) for path in paths for piece in pieces[path]}, source)
    notes = list(dict.fromkeys(notes))
    return replace(table, spools=(spool,), untyped=untyped, notes=tuple(notes), categorical=categorical).in_memory()


def find_files(source: str, role: str, base: Path) -> tuple[Path, list[Path]]:
    """The files, and the folder below which their folders name partitions."""
    if "://" in source:
        raise SourceError(f"The {role} source is a URL. Download it, or read it in a job's query.")
    with reading(f"the {role} source {source[:200]!r}", "Check the path."):
        pattern = Path(source).expanduser() if source.startswith("~/") else Path(source)
        path = base / pattern
        if path.exists() and not path.is_dir():
            return path.parent, [path]
        root, matches = path, [path] if source else []
        if not path.is_dir():
            root = base.joinpath(*takewhile(lambda part: not glob.has_magic(part), pattern.parts))
            matches = list(root.glob(str(path.relative_to(root)))) if root != path else []
        found = {file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])}
        paths = sorted(file for file in found if _is_data(file, root))
        refuse_table_formats(paths)
    if not paths:
        cause = "holds no data file" if matches else "matches no file" if glob.has_magic(source) else "does not exist"
        raise SourceError(f"The {role} source {str(path)!r} {cause}. Check the path.")
    return root, paths


def _is_data(file: Path, root: Path) -> bool:
    """Writers keep their markers and unfinished files under names such as _SUCCESS and .tmp."""
    hidden = any(part.startswith(("_", ".", "~$")) and "=" not in part for part in file.relative_to(root).parts)
    return not hidden and file.is_file() and format_in(file) is not None


def _guess_format(path: Path) -> str:
    with reading(path, "Check the path."), path.open("rb") as file:
        start = file.read(64)
    if start[8:12] == b"DUCK":
        raise SourceError(
            f"{path} is a DuckDB database. Give it as the database, and a table or a SELECT as the source."
        )
    if b"\0\0" in start:
        raise SourceError(f"{path} is in no format that is known. Save it as Parquet, CSV, JSON Lines or xlsx.")
    return "csv"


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
            for index, block in enumerate(blocks):
                piece = scratch.with_suffix(f".{index}.parquet")
                block.write_parquet(piece, compression="lz4", statistics=False)
                yield piece
            notes += skipped.notes()
    scratch.unlink(missing_ok=True)
