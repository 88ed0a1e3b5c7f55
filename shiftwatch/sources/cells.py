"""Cells of any type as text, so that a value is the same however it was stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Ints

MISSING = frozenset(
    {"", "null", "NULL", "Null", "(null)", "nan", "NaN", "NAN", "N/A", "n/a", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
)
MAYBE_MISSING = frozenset({"NA", "None"})  # or North America, and no garage
BLANKS = sorted({word.lower() for word in MISSING | MAYBE_MISSING} | {"-", "--", "\u2013", "\u2014", "?", ".", "n.a."})
PENDING = (  # what people write for a label that has not come yet
    *BLANKS,
    *("pending", "unknown", "unlabelled", "unlabeled", "unresolved", "undetermined", "tbd", "tba", "awaiting"),
    *("in progress", "in_progress", "in review", "in_review", "under review", "under_review", "not yet"),
)
_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
FORMULA_START = r"[=+\-@\t\r]"  # an exported CSV file puts an apostrophe before such a cell
ZERO_FRACTION = r"^(-?\d+)[.,]0+$"


def as_text(column: pl.Series) -> pl.Series:
    """Any flat column as text, with 1.0 as '1' and NaN as null."""
    if column.dtype == pl.String:
        return column
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_nested():
        return pl.Series(column.name, [None] * column.len(), pl.String)
    if column.dtype == pl.Duration:
        return as_text(column.dt.total_microseconds() / 1e6)
    if column.dtype.is_float():
        return (column.fill_nan(None) + 0.0).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    return column.cast(pl.String)


def as_key(column: pl.Series) -> pl.Series:
    """An id or a group as text that is equal whether it was stored as 7, 7.0 or '7'."""
    text = as_text(column)
    if column.dtype != pl.String:
        return text
    if text.str.starts_with("'").any():
        text = text.str.replace(f"^'({FORMULA_START})", "${1}")
    text = text.str.strip_chars().str.replace(ZERO_FRACTION, "${1}")
    if (uuids := text.str.contains(_UUID)).any():  # as `as_text` writes the bytes of one
        text = text.str.replace_all("-", "", literal=True).str.to_lowercase().zip_with(uuids, text)
    return text.set(text.is_in(list(MISSING)).fill_null(False), None)


@dataclass(frozen=True)
class CodedText:
    """Text as a list of values and each row's place in it, so that the work on a value is done once.

    >>> text = CodedText.of(pl.Series(["b", None, "b"]))
    >>> text.values.to_list(), text.codes.tolist()
    (['b', None], [0, 1, 0])
    """

    values: pl.Series  # some may be null, equal or unused
    codes: Ints

    @staticmethod
    def of(column: pl.Series) -> "CodedText":
        categories = pl.Categories.random()  # polars' shared ones would keep every value of every chunk
        codes = as_text(column).cast(pl.Categorical(categories))
        values = pl.concat([categories.to_series(), pl.Series([None], dtype=pl.String)]).rechunk()
        return CodedText(values, _narrow(codes.to_physical().fill_null(len(values) - 1).to_numpy(), len(values)))

    @staticmethod
    def concat(pieces: Sequence["CodedText"]) -> "CodedText":
        merged = CodedText.of(pl.concat([piece.values for piece in pieces]))
        places = np.split(merged.codes, np.cumsum([len(piece.values) for piece in pieces[:-1]], dtype=int))
        return CodedText(
            merged.values, np.concatenate([at.take(p.codes) for at, p in zip(places, pieces, strict=True)])
        )

    def copied(self) -> "CodedText":
        """Without the unused values. Adding "" copies the rest out of the buffers that they share."""
        used = np.bincount(self.codes, minlength=len(self.values)) > 0
        return CodedText(self.values.filter(used) + "", _narrow(np.cumsum(used) - 1, int(used.sum())).take(self.codes))


def _narrow(codes: Ints, count: int) -> Ints:
    return codes.astype(np.min_scalar_type(count))
