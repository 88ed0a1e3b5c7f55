"""Finds the table in the cells of a text file or a sheet: below any title, and above any footer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources import limits

HEAD_ROWS = 100  # more than any title takes, and enough to show the separator
FOOTER_ROWS = 10  # more odd lines than this are damage, not remarks
NAMED_SHARE = 0.75  # of the columns have a name in the header; a title or a row of group names covers fewer
_NUMBER = r"^\s*[-+]?\d[\d.,]*([eE][-+]?\d+)?\s*$"
_TOTAL = re.compile(r"(?i)(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average|count)\b.*")
_REMARK = re.compile(r"#.*|.*[^\W\d]{2}.*[\s:].*|.*\s.*[^\W\d]{2}.*|(?i:end|eof)")


@dataclass(frozen=True)
class Header:
    row: int
    names: dict[int, str]  # by position; columns with neither a name nor values are absent


def find_header(head: Sequence[Sequence[str | None]], source: object) -> Header:
    """The first row with a cell over nearly every column that has values."""
    filled = [{index for index, cell in enumerate(row) if cell and cell.strip()} for row in head]
    used = set().union(*filled)
    if not used:
        raise SourceError(f"{source} is empty. Check that it was written in full.")
    limits.refuse_above(
        limits.COLUMNS, len(used), f"The number of columns in {source}", "Export fewer, or use Parquet."
    )
    tables = [cells for cells in filled if len(cells) > 1]
    needed = set().union(*tables) - {min(used)} if tables else set()  # pandas leaves its index unnamed
    enough = NAMED_SHARE * len(needed)
    row = next((at for at, cells in enumerate(filled) if cells and len(cells & needed) >= enough), None)
    if row is None:
        raise SourceError(f"{source} has no row that names its columns. Add a header row.")
    cells = {index: " ".join((head[row][index] or "").split()) for index in filled[row]}
    if (
        any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells.values())
        and sum(bool(re.match(_NUMBER, cell)) for cell in cells.values()) > len(cells) / 2
    ):
        raise SourceError(f"{source} starts with numbers where the names of its columns should be. Add a header row.")
    names = {index: cells.get(index, f"Unnamed: {index}") for index in sorted(set().union(*filled[row:]))}
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise SourceError(f"{source} has {count} columns named {name!r}. Rename all but one of them.")
    return Header(row, names)


def table_rows(blocks: Iterable[pl.DataFrame], header: Header, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The blocks of text cells below the header, with named columns and nothing but data. There is always one."""
    if header.row:
        notes.append(f"The header is on row {header.row + 1}; the rows above it were skipped.")
    held = pl.DataFrame(schema=dict.fromkeys(header.names.values(), pl.String))
    for index, block in enumerate(blocks):
        rows = _data(block.select(pl.nth(at).alias(name) for at, name in header.names.items()))
        if index == 0 and _starts_with_units(rows):
            notes.append("A row of units below the header was skipped.")
            rows = rows[1:]
        if held.height and rows.height > HEAD_ROWS:
            yield held
            held = held.clear()
        held = pl.concat([held, rows])
    footer = 0
    while footer < min(FOOTER_ROWS, held.height - 1) and _is_footer(held, held.height - 1 - footer):
        footer += 1
    if footer:
        notes.append(f"Totals or remarks below the data were skipped: {footer} row{'s' * (footer > 1)}.")
    yield held[: held.height - footer]


def is_remark(cells: Sequence[str | None]) -> bool:
    """Whether a row that is shorter than the table's is a line of words or of totals, not a damaged record."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    return not filled or bool(_TOTAL.fullmatch(filled[0]) or (len(filled) <= 2 and _REMARK.fullmatch(filled[0])))


def _data(rows: pl.DataFrame) -> pl.DataFrame:
    """Without empty rows, or the header again where files were joined end to end."""
    first = rows.to_series().str.strip_chars().fill_null("")
    suspect = (first == "") | (first == first.name)
    if not suspect.any():
        return rows
    cells = [pl.nth(index).str.strip_chars().fill_null("") for index in range(rows.width)]
    again = pl.all_horizontal((cell == name) | (cell == "") for cell, name in zip(cells, rows.columns, strict=True))
    return rows.filter(suspect.not_().scatter(suspect.arg_true(), rows.filter(suspect).select(~again).to_series()))


def _starts_with_units(rows: pl.DataFrame) -> bool:
    if rows.height < 2 or any(re.match(_NUMBER, cell or "") for cell in rows.row(0)):
        return False
    numeric = [column.str.contains(_NUMBER).sum() > column.len() / 2 for column in rows[1:HEAD_ROWS]]
    filled = [bool(cell and cell.strip()) for cell in rows.row(0)]
    return any(filled) and all(number or not cell for number, cell in zip(numeric, filled, strict=True))


def _is_footer(rows: pl.DataFrame, at: int) -> bool:
    filled = [(index, cell) for index, cell in enumerate(rows.row(at)) if cell and cell.strip()]
    index, first = filled[0]
    alone = len(filled) == 1 and rows.width > 2 and _REMARK.fullmatch(first.strip())
    return bool(alone or _TOTAL.fullmatch(first.strip())) and (rows.to_series(index) == first).sum() == 1
