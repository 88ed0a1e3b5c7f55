"""Excel workbooks. Cells are read as text, like those of a CSV file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from shiftwatch.errors import SourceError, suggest
from shiftwatch.sources.cells import as_text
from shiftwatch.sources.files.text.grid import HEAD_ROWS, Skipped, find_header, table_rows
from shiftwatch.sources.names import fold


def read_workbook(
    path: Path, sheet: str | None, role: str, notes: list[str], skipped: Skipped
) -> Iterator[pl.DataFrame]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        name = _choose(book, path, sheet, role)
        text, numbers = (_cells(book, name, dtype) for dtype in ("string", "float"))
    except fastexcel.FastExcelError as error:
        raise OSError(str(error)) from None
    if len(book.sheet_names) > 1:
        notes.append(f"The sheet {name!r} was read.")
    cells = pl.DataFrame([_unrounded(*pair) for pair in zip(text, numbers, strict=True)])
    header = find_header(cells.head(HEAD_ROWS).rows(), path)
    return table_rows([cells[header.row + 1 :]], header, skipped)


def _cells(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Read as text, a number is cut to nine decimal places."""
    return as_text(numbers).zip_with((text.cast(pl.Float64, strict=False) != numbers).fill_null(False), text)


def _choose(book: Any, path: Path, sheet: str | None, role: str) -> str:
    """The sheet that the user named, the one named after the role, or the only one that holds a table."""
    names: list[str] = book.sheet_names
    named = [name for name in names if fold(name) == fold(sheet or role)]
    if sheet is not None and not named:
        raise SourceError(f"{path} has no sheet {sheet!r}. {suggest(sheet, names)}")
    if named or len(names) == 1:
        return (named or names)[0]
    sheets = [book.load_sheet(name, header_row=None, schema_sample_rows=1) for name in names]
    largest, second = sorted(sheets, key=lambda sheet: -sheet.total_height * sheet.width)[:2]
    if second.width > largest.width / 2 and second.total_height > min(10, largest.total_height / 2):
        raise SourceError(f"{path} has tables on several sheets. Name one, as in {path.name}#{largest.name}.")
    return str(largest.name)
