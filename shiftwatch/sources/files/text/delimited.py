"""CSV and its kin. Every cell is read as text, so that both sides can be typed together."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from shiftwatch.errors import SourceError
from shiftwatch.sources.files.decoding import open_text
from shiftwatch.sources.files.text.grid import FOOTER_ROWS, HEAD_ROWS, Skipped, find_header, is_remark, table_rows

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also stand inside numbers
BLOCK_BYTES = 2**24  # read at once, so also the longest row


def read_delimited(path: Path, scratch: Path, skipped: Skipped) -> Iterator[pl.DataFrame]:
    with open_text(path) as file:
        lines = list(islice(iter(lambda: file.readline(BLOCK_BYTES), ""), HEAD_ROWS))
    separator = _separator(lines)
    head = [[] if _is_comment(row) else row for row in _split(lines, separator)]
    header = find_header(head, path)
    widths = Counter(len(row) for row in head[header.row + 1 :] if len(row) > max(header.names))
    width = widths.most_common(1)[0][0] if widths else len(head[header.row])
    if max(header.names) >= len(head[header.row]):
        line = next(
            at for at, row in enumerate(head) if any(map(str.strip, row[len(head[header.row]) :])) and at > header.row
        )
        raise _ragged(path, line + 1, len(head[line]), len(head[header.row]))
    padded = any(f'{separator} "' in line for line in lines)
    quoted = _copy_body(path, scratch, separator, header.row + 1, padded)
    blocks = _blocks(path, scratch, separator, width, header.row + 1, skipped) if scratch.stat().st_size else iter(())
    for block in table_rows(blocks, header, skipped):
        if quoted:
            _refuse_swallowed_rows(block, path, separator, width)
        yield block


def _separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of fields."""
    if lines and (hint := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0])):
        return hint[1]

    def agreeing(separator: str) -> int:
        widths = Counter(len(row) for row in _split(lines, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(SEPARATORS, key=agreeing)
    return best if agreeing(best) > len(lines) / 10 else ","  # or the file has one column


def _split(lines: list[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _is_comment(row: list[str]) -> bool:
    return bool(row) and bool(re.match(r"#+ \S.*[\s:]|sep=", row[0])) and sum(map(bool, row)) <= 2


def _copy_body(path: Path, scratch: Path, separator: str, skip: int, padded: bool) -> bool:
    """Write the rows below the header as UTF-8, and say whether they hold any quotes."""
    quoted = padded
    with open_text(path) as source, scratch.open("w", encoding="utf-8", newline="") as copy:
        rows = csv.reader(source, delimiter=separator, skipinitialspace=True)
        list(islice(rows, skip))
        if padded:  # Arrow sees a quote only directly after the separator
            csv.writer(copy, delimiter=separator, lineterminator="\n").writerows(rows)
        while text := source.read(2**20):
            quoted = quoted or '"' in text
            copy.write(text)
    return quoted


def _blocks(path: Path, body: Path, separator: str, width: int, above: int, skipped: Skipped) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    from pyarrow import csv as arrow

    odd: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(" \t" + separator) and not row.text.startswith("# "):
            odd.append(row)
        else:
            skipped.add("a comment" if row.text.startswith("#") else "empty", [above + row.number])
        skipped.unparsed.append(row.number - 1 - len(skipped.unparsed))
        return "skip" if len(odd) <= FOOTER_ROWS else "error"

    names, count = [str(index) for index in range(width)], 0
    try:
        with arrow.open_csv(
            body,
            arrow.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
            arrow.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
            ),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ) as batches:
            for batch in batches:
                count += batch.num_rows
                yield pl.DataFrame(batch)
    except pa.ArrowInvalid:
        if not odd:
            raise SourceError(f"{path} has a row that never ends. Look for a quote that is not closed.") from None
    for row in odd:
        cells = next(csv.reader(io.StringIO(row.text), delimiter=separator))
        if (
            len(odd) > FOOTER_ROWS
            or row.number < count - FOOTER_ROWS
            or "\n" in row.text.strip()
            or not is_remark(cells)
        ):
            raise _ragged(path, row.number + above, row.actual_columns, width)
    skipped.add("totals or remarks", (above + row.number for row in odd))


def _ragged(path: Path, row: int, fields: int, width: int) -> SourceError:
    return SourceError(
        f"Row {row:,} of {path} has {fields} fields where the others have {width}. "
        "Quote values that hold the separator, close every quote, and check that the file is whole."
    )


def _refuse_swallowed_rows(block: pl.DataFrame, path: Path, separator: str, width: int) -> None:
    mark = rf"\x{ord(separator):02x}"
    record = rf"\n([^\n{mark}]*{mark}){{{min(width - 1, 50)}}}[^\n]*\n"
    for column in block:
        if width > 2 and column.filter(column.str.contains("\n", literal=True)).str.contains(record).any():
            raise SourceError(f"A value of {column.name!r} in {path} runs on over other rows. Close its quote.")
