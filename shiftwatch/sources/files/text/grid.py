"""Finds the table in the cells of a text file or a sheet: below any title, and above any footer."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources import limits
from shiftwatch.sources.cells import BLANKS

HEAD_ROWS = 100  # more than any title takes, and enough to show the separator
FOOTER_ROWS = 10  # more odd lines than this are damage, not remarks
NAMED_SHARE = 0.75  # of the columns have a name in the header; a title or a row of group names covers fewer
ROWS_LISTED = 20  # in a note, for each reason
_NUMBER = r"^\s*[-+]?\d[\d.,]*([eE][-+]?\d+)?\s*$"
_TOTAL = re.compile(r"(?i)(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average|count)\b(?P<more>.*)")
_REMARK = re.compile(r"#.*|.*[^\W\d]{2}.*[\s:].*|.*\s.*[^\W\d]{2}.*|(?i:end|eof)")
_PADDING = ' \t"\ufeff'  # files joined end to end keep their byte order marks
_PLACE = "\0place"  # a column of row numbers, under a name that no file gives


@dataclass(frozen=True)
class Header:
    row: int
    names: dict[int, str]  # by position; columns with neither a name nor values are absent


@dataclass
class Skipped:
    """The rows of one file that are not data, counted from 1."""

    source: object
    rows: dict[str, list[int]] = field(default_factory=dict)  # by reason
    unparsed: list[int] = field(default_factory=list)  # for each row that is in no block, how many before it are

    def add(self, reason: str, rows: Iterable[int]) -> None:
        for row in rows:
            self.rows.setdefault(reason, []).append(row)

    def number(self, place: int, header: Header) -> int:
        """The row that has this place in the blocks."""
        return header.row + 2 + place + bisect_right(self.unparsed, place)

    def notes(self) -> list[str]:
        def listed(rows: list[int]) -> str:
            more = f" and {len(rows) - ROWS_LISTED:,} more" * (len(rows) > ROWS_LISTED)
            return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, sorted(rows)[:ROWS_LISTED]))}{more}"

        parts = "; ".join(f"{listed(rows)} ({reason})" for reason, rows in self.rows.items())
        return [f"Skipped in {getattr(self.source, 'name', self.source)}: {parts}."] if parts else []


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


def table_rows(blocks: Iterable[pl.DataFrame], header: Header, skipped: Skipped) -> Iterator[pl.DataFrame]:
    """The blocks of text cells below the header, with named columns and nothing but data. There is always one."""
    skipped.add("above the header", range(1, header.row + 1))
    held, start = pl.DataFrame(schema=dict.fromkeys(header.names.values(), pl.String) | {_PLACE: pl.Int64}), 0

    def skip(reason: str, rows: pl.DataFrame) -> None:
        skipped.add(reason, (skipped.number(place, header) for place in rows[_PLACE]))

    for block in blocks:
        cells = block.select(pl.nth(at).alias(name) for at, name in header.names.items())
        rows = cells.with_columns(pl.int_range(start, start + cells.height).alias(_PLACE))
        empty, again, other = _not_data(cells)
        if other.any():
            raise SourceError(
                f"Row {skipped.number(rows.filter(other)[_PLACE][0], header):,} of {skipped.source} is a header with "
                "other columns, or in another order. Keep the parts as separate files in one folder."
            )
        skip("empty", rows.filter(empty))
        skip("the header again", rows.filter(again))
        rows = rows.filter(~(empty | again))
        if start == 0 and _starts_with_units(rows.drop(_PLACE)):
            skip("units", rows[:1])
            rows = rows[1:]
        if held.height and rows.height > HEAD_ROWS:
            yield held.drop(_PLACE)
            held = held.clear()
        held, start = pl.concat([held, rows]), start + cells.height
    end = held.height
    while held.height - end < FOOTER_ROWS and end > 1 and _is_footer(held[:end].drop(_PLACE)):
        end -= 1
    skip("totals or remarks", held[end:])
    yield held[:end].drop(_PLACE)


def is_remark(cells: Sequence[str | None]) -> bool:
    """Whether a row that is shorter than the table's is a line of words or of totals, not a damaged record."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    return not filled or bool(_TOTAL.fullmatch(filled[0]) or (len(filled) <= 2 and _REMARK.fullmatch(filled[0])))


def _not_data(cells: pl.DataFrame) -> tuple[pl.Series, pl.Series, pl.Series]:
    """The rows that are empty; that repeat the header; and that are a header unlike the first."""

    def bare(index: int) -> pl.Expr:
        return pl.nth(index).str.strip_chars(_PADDING).str.to_lowercase().fill_null("")

    names = ["" if name.startswith("Unnamed: ") else name.lower() for name in cells.columns]
    named = sorted(set(names) - {""})
    suspect = cells.select(bare(0).is_in(["", *named]) | bare(min(1, cells.width - 1)).is_in(named)).to_series()
    if not suspect.any():
        return suspect, suspect, suspect
    row = [bare(index) for index in range(cells.width)]
    again = pl.all_horizontal(cell == name for cell, name in zip(row, names, strict=True))
    heads = pl.concat_list(row).list.set_intersection(named).list.len() >= max(2, NAMED_SHARE * len(named))
    kinds = cells.filter(suspect).select(
        empty=pl.all_horizontal(cell == "" for cell in row), again=again, other=heads & ~again
    )
    empty, repeated, other = (suspect.clone().scatter(suspect.arg_true(), kind) for kind in kinds)
    return empty, repeated, other


def _starts_with_units(rows: pl.DataFrame) -> bool:
    """Words over columns of numbers, where a valid row would have numbers or spellings of missing."""
    first = [(cell or "").strip() for cell in rows.row(0)] if rows.height > 1 else []
    if any(re.match(r"(?i)[-+($€£]*(\.?\d|inf)", cell) for cell in first) or all(c.lower() in BLANKS for c in first):
        return False
    return all(_is_numeric(column) or not cell for column, cell in zip(rows[1:HEAD_ROWS], first, strict=True))


def _is_numeric(column: pl.Series) -> bool:
    return column.str.contains(_NUMBER).sum() > column.len() / 2


def _is_footer(rows: pl.DataFrame) -> bool:
    """Whether the last row is a remark or a total. A shop may be called Total, so the other cells must show it too."""
    last = [(cell or "").strip() for cell in rows.row(-1)]
    index = next((at for at, cell in enumerate(last) if cell), 0)
    above, total = rows[:-1], _TOTAL.fullmatch(last[index])
    if (above.to_series(index).str.strip_chars() == last[index]).any():
        return False
    if sum(map(bool, last)) == 1 and rows.width > 2:
        return bool(total or _REMARK.fullmatch(last[index]))
    if not total:
        return False
    if above.to_series(index).str.contains(r"^\s*[-+]?\d[-\d.,/: T]*$").mean() == 1:  # among numbers or dates
        return True
    odd = [_is_odd(cell, column) for at, (cell, column) in enumerate(zip(last, above, strict=True)) if at != index]
    return any(odd) and (not total["more"].strip(" :") or sum(odd) > len(odd) / 2)


def _is_odd(cell: str, column: pl.Series) -> bool:
    """Whether a cell is the total of its column, or no value that the column could hold."""
    if not cell:
        return not column.has_nulls()
    numbers = pl.concat([column, pl.Series([cell])]).str.strip_chars().str.replace(",", ".", literal=True)
    parsed = numbers.cast(pl.Float64, strict=False).to_numpy()
    value, values = parsed[-1], parsed[:-1][np.isfinite(parsed[:-1])]
    if not _is_numeric(column) or not np.isfinite(value) or not len(values):
        return False
    low, high = values.min(), values.max()
    far = not 2 * low - high <= value <= 2 * high - low
    summary = low < high and value not in values and np.isclose(value, [values.sum(), values.mean()], 1e-3).any()
    return bool(far or summary or (value % 1 and not (values % 1).any()))
