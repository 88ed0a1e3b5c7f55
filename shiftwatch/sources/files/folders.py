"""What a folder's names mean, and whether its files together are one table."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import NoReturn
from urllib.parse import unquote

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources.names import fold

DELTA_LOG = "_delta_log"
# Formats that keep replaced and deleted rows in their files, by what marks their folders.
TABLE_FORMATS = {DELTA_LOG: "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json*": "an Iceberg"}
_NUMERIC = r"^\s*[-+]?\d[\d.,]*\s*$"
_TWO_WAYS = r"^\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*$"


def partition_of(path: PurePath, root: PurePath) -> dict[str, str | None]:
    """The values in folder names such as region=EU, below `root`."""
    pairs = (folder.split("=", 1) for folder in path.relative_to(root).parent.parts if "=" in folder)
    return {unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}


def is_hidden(file: PurePath, root: PurePath) -> bool:
    """Writers keep their markers and unfinished files under names such as _SUCCESS and .tmp."""
    return any(part.startswith(("_", ".", "~$")) and "=" not in part for part in file.relative_to(root).parts)


def refuse_table_format(folder: str, marker: str) -> NoReturn:
    fix = "Export its current rows as Parquet, or pass them as a frame."
    raise SourceError(
        f"{folder} is {TABLE_FORMATS[marker]} table. Its files also hold replaced rows, so they cannot be read as they "
        f"are. {'Name that folder itself.' if marker == DELTA_LOG else fix}"
    )


def refuse_mixed_dialects(heads: Mapping[Path, pl.DataFrame]) -> None:
    """Each text file finds its own separator and encoding, but a column's numbers are read in one way."""
    (first, names), marks = next((path, set(map(fold, head.columns))) for path, head in heads.items()), {}
    for path, head in heads.items():
        if names.isdisjoint(map(fold, head.columns)):
            raise SourceError(f"{path} has none of the columns of {first}. Give it the same header, or move it away.")
        if len(found := _decimal_marks(head)) == 1:
            marks[found.pop()] = path
    if len(marks) > 1:
        raise SourceError(f"{marks[',']} has decimal commas, and {marks['.']} has decimal points. Save them alike.")


def _decimal_marks(head: pl.DataFrame) -> set[str]:
    """The marks of the numbers that read one way; or, without any, of those such as 1,234."""
    columns = [column.drop_nulls() for column in head]
    numbers = pl.concat([columns[0].clear(), *(c for c in columns if c.str.contains(_NUMERIC).sum() > c.len() / 2)])
    marks = numbers.str.extract(r"^[^.,]*([.,])\d+\s*$")
    clear = marks.filter(~numbers.str.contains(_TWO_WAYS)).drop_nulls()
    return set((clear if clear.len() else marks.drop_nulls()).unique())
