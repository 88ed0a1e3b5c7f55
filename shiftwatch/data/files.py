"""Finds the files that a path, a glob or a folder stands for, and reads them as one table."""

import glob
from itertools import takewhile
from pathlib import Path

import polars as pl

from shiftwatch.data.parquet import parquet_table, partition_of
from shiftwatch.data.table import Table
from shiftwatch.errors import SourceError
from shiftwatch.settings import AuditSettings

PARQUET = (".parquet", ".pq", ".parq")
SUFFIXES = (*PARQUET, ".csv", ".tsv", ".tab", ".txt", ".psv", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_files(source: str, role: str, settings: AuditSettings, base: Path | None = None) -> Table:
    root, paths = _find(source, role, base or Path())
    partitions = [partition_of(path, root) for path in paths]
    return parquet_table(paths, source, partitions)


def _find(source: str, role: str, base: Path) -> tuple[Path, list[Path]]:
    """The files, and the folder below which their folders name partitions."""
    if "://" in source:
        raise SourceError(f"The {role} source is a URL. Download it, or read it in a job's query.")
    path = base / Path(source).expanduser()
    try:
        if path.exists() and not path.is_dir():
            return path.parent, [path]
        matches = (
            [path]
            if path.is_dir()
            else [base / m for m in glob.glob(str(Path(source).expanduser()), root_dir=base, recursive=True)]
        )  # noqa: PTH207
        root = path if path.is_dir() else Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        found = {file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])}
        paths = sorted(file for file in found if _is_data(file, root))
    except (OSError, ValueError) as error:
        raise SourceError(
            f"Cannot read the {role} source {source[:200]!r}: {getattr(error, 'strerror', error)}. Check the path."
        ) from None
    if not paths:
        cause = "holds no data file" if matches else "matches no file" if glob.has_magic(source) else "does not exist"
        raise SourceError(f"The {role} source {str(path)!r} {cause}. Check the path.")
    return root, paths


def _is_data(file: Path, root: Path) -> bool:
    """Writers keep their markers and unfinished files under names such as _SUCCESS and .tmp."""
    hidden = any(part.startswith(("_", ".", "~$")) and "=" not in part for part in file.relative_to(root).parts)
    return not hidden and suffix_of(file) in SUFFIXES and file.is_file()
