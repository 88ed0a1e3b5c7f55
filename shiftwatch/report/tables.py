"""Tables that explain their columns, and stack into cards on a phone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from shiftwatch.formatting import show_parts
from shiftwatch.report.templating import Block
from shiftwatch.results.estimate import Estimate

ROWS_AT_FIRST = 12  # about a screenful; the rest wait behind a button


class Column(NamedTuple):
    title: str
    meaning: str = ""
    kind: Literal["number", "text", "chart"] = "number"


class Cell(NamedTuple):
    text: str = ""
    detail: str = ""
    order: float | None = None  # sorts by this, or else by its text
    block: Block | None = None
    link: str = ""
    undefined: bool = False  # then `detail` is the reason
    aside: str = ""  # a second line of detail


class Row(NamedTuple):
    cells: Sequence[Cell]  # the first names the row
    more: Block | None = None  # opens under the row


@dataclass
class Table(Block):
    name: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    absent: Sequence[str]  # why a column is not shown
    sortable: bool
    limit: int  # rows shown until the reader asks for all


def table(
    name: str, columns: Sequence[Column], rows: Sequence[Row], *, sortable: bool = False, limit: int | None = None
) -> Table:
    """An empty column is dropped, and so is one that is wholly undefined for one reason, which is given once."""
    kept: list[int] = []
    absent: dict[str, list[str]] = {}
    for index, column in enumerate(columns):
        cells = [row.cells[index] for row in rows]
        if cells and all(cell.undefined and cell.detail == cells[0].detail for cell in cells):
            absent.setdefault(cells[0].detail, []).append(column.title)
        elif index == 0 or any(cell.text or cell.block for cell in cells):
            kept.append(index)
    return Table(
        name,
        [columns[index] for index in kept],
        [Row([row.cells[index] for index in kept], row.more) for row in rows],
        [f"{', '.join(titles)}: undefined. {reason}" for reason, titles in absent.items()],
        sortable and len(rows) > 1,
        limit or (ROWS_AT_FIRST if sortable and len(rows) > 1.5 * ROWS_AT_FIRST else len(rows)),
    )


def text_table(name: str, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    columns = [Column(title, kind="text") for title in titles]
    cells = [Row([Cell(text) for text in row]) for row in rows]
    return table(name, columns, cells, sortable=len(rows) > ROWS_AT_FIRST)


def estimate_cell(estimate: Estimate, scale: str, width: float | None = None, *, signed: bool = False) -> Cell:
    value, detail = show_parts(estimate, scale, width, signed=signed)
    if estimate.value is None:
        return undefined_cell(detail)
    return Cell(with_minus(value), with_minus(detail), estimate.value)


def undefined_cell(reason: str) -> Cell:
    return Cell("undefined", reason, undefined=True)


def with_minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
