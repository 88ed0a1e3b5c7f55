"""Decides how to read one column, looking at both sides together so that they cannot be read differently."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from shiftwatch.dataset.columns import identifiers
from shiftwatch.dataset.columns.dates import DateColumn, date_column, holds_dates, is_moment
from shiftwatch.dataset.columns.levels import TRUTH, LevelColumn, missing_spellings
from shiftwatch.dataset.columns.numbers import (
    SPELLING_ROWS,
    DecimalMarks,
    NumberColumn,
    common_unit,
    is_number,
    is_text,
)
from shiftwatch.errors import DataError
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.cells import CodedText, as_text
from shiftwatch.sources.names import Names
from shiftwatch.sources.table import Table

Column = NumberColumn | DateColumn | LevelColumn
MANY_NUMBERS = 20  # more distinct numbers than this are measurements, not codes
STRAY_WORDS = 0.01  # of a column of numbers may be words; with more, such as '3+', they are levels
STRAY_WORDS_IN_MEASUREMENTS = 0.1  # many distinct fractions cannot be levels


@dataclass(frozen=True)
class Preview:
    """Enough rows of one side to tell how its columns are written."""

    role: str
    table: Table
    frame: pl.DataFrame
    names: Names
    marks: DecimalMarks

    @staticmethod
    def of(role: str, table: Table, frame: pl.DataFrame, settings: AuditSettings) -> "Preview":
        # Labels have no say in how other columns are read, or estimates would depend on them.
        names = table.names(role)
        label = names.find(settings.label) if settings.label and role != "validation" else None
        marks = DecimalMarks((column for column in frame if column.name != label), settings.decimal, role)
        return Preview(role, table, frame, names, marks)

    def numbers(self, name: str) -> NumberColumn:
        column = self.frame.get_column(name)
        return NumberColumn(name, self.marks.of(column), common_unit(column))

    def dates(self, name: str, settings: AuditSettings) -> DateColumn:
        column = self.frame.get_column(name)
        if column.count() or is_moment(column.dtype):
            with suppress(DataError):
                return date_column(column, settings.date_format, self.role)
        # One late 13th of the month settles the order of day and month.
        pieces = (piece.to_series().unique().sort() for piece in self.table.pieces([name]))
        column = pl.concat(values.gather_every(1 + values.len() // SPELLING_ROWS) for values in pieces)
        return date_column(column, settings.date_format, self.role)


class Typed(NamedTuple):
    validation: Column
    production: Column
    conversion: str | None = None


@dataclass(frozen=True)
class Pair:
    """One column on both sides."""

    validation: Preview
    production: Preview
    ours: pl.Series
    theirs: pl.Series
    settings: AuditSettings

    def typed(self, *, categorical: bool, listed: bool) -> Typed | str:
        """How to read the column, or why it is left out. One that the user listed is never taken for an identifier."""
        if reason := why_unreadable(self.validation.table, self.ours.name):
            return reason
        if categorical:
            return self.levels()
        if holds_dates(self.ours):
            return self.dates() if listed else identifiers.TIMESTAMP
        if listed and holds_dates(self.theirs):
            with suppress(DataError):  # validation may hold them as a spreadsheet's day numbers
                return self.dates()
        coded = self.ours.name in self.validation.table.categorical and _are_whole(self.ours)
        typed = (None if coded else self._numbers()) or self.levels()
        return typed if listed else self._why_identifier(typed) or typed

    def dates(self) -> Typed:
        ours = self.validation.dates(self.ours.name, self.settings)
        theirs = self.production.dates(self.theirs.name, self.settings)
        return Typed(ours, theirs, "Dates were read as days since 1970.")

    def levels(self) -> Typed:
        missing = missing_spellings(self.ours, self.theirs)
        ours, theirs = (
            LevelColumn("", missing).tidy(as_text(c).unique()).drop_nulls() for c in (self.ours, self.theirs)
        )
        codes = ours.str.contains(r"(?i)^(-?\d+([.,]\d+)?|true|false)$").sum() > ours.len() / 2
        unpadded = codes and ours.str.contains(r"^0\d").any() != theirs.str.contains(r"^0\d").any()
        unpadded = unpadded and min(_shortest(ours), _shortest(theirs)) < max(_shortest(ours), _shortest(theirs))
        reader = LevelColumn(self.ours.name, missing, codes, unpadded)
        how = "Codes were matched without their leading zeros, which one side lacks." if unpadded else None
        return Typed(reader, replace(reader, source=self.theirs.name), how or self._retyped("levels", codes))

    def _numbers(self) -> Typed | None:
        if not is_number(self.ours.dtype) and not self._text_is_numbers():
            return None
        ours, theirs = self.validation.numbers(self.ours.name), self.production.numbers(self.theirs.name)
        single = pl.Float32 in (self.ours.dtype, self.theirs.dtype)
        truth = not (is_number(self.ours.dtype) and is_number(self.theirs.dtype)) and _only_truth(self.ours)
        unit = ours.unit or theirs.unit
        ours, theirs = (replace(reader, single=single, truth=truth, unit=unit) for reader in (ours, theirs))
        how = f"Numbers were read without their unit, {unit!r}." if unit else self._retyped("numbers")
        return Typed(ours, theirs, how)

    def _text_is_numbers(self) -> bool:
        text = as_text(self.ours).drop_nulls()
        if text.is_empty():
            return is_number(self.theirs.dtype) or self.validation.table.is_untyped(self.ours.name)
        if not text.str.contains(r"(?i)\d|true|false").any():  # yes and no are numbers only beside 1 and 0
            theirs = as_text(self.theirs).str.contains(r"(?i)^(\d|true|false)")
            return bool(theirs.any()) and _only_truth(text)
        if text.str.contains(r"(?i)^\s*[a-z]{2}[a-z_ ]*\d").sum() > text.len() / 2:  # a quick answer for level_12
            return False
        unit = common_unit(text)
        numbers = NumberColumn("", ".", unit).read(text)
        if numbers.words and text.str.contains(r"\d,\d").any():
            numbers = min(numbers, NumberColumn("", ",", unit).read(text), key=lambda reading: reading.words)
        values = numbers.values[~np.isnan(numbers.values)]
        distinct = len(np.unique(values))
        if not distinct or (unit and distinct <= MANY_NUMBERS and not is_number(self.theirs.dtype)):
            return False
        if (values != np.rint(values)).any():
            allowed = STRAY_WORDS_IN_MEASUREMENTS if distinct > MANY_NUMBERS else STRAY_WORDS
            return numbers.words <= allowed * len(values)
        return numbers.words <= STRAY_WORDS * len(values) and not self._are_codes(text, distinct)

    def _are_codes(self, text: pl.Series, distinct: int) -> bool:
        """Whole numbers are codes where someone padded them with zeros, or chose to store their digits as text."""
        if text.str.contains(r"^\s*0\d").any():
            return True
        if self.validation.table.is_untyped(self.ours.name) or text.str.contains(r"^-?\d+$").sum() < text.len() / 2:
            return False
        return (
            distinct <= MANY_NUMBERS
            or self.ours.dtype != pl.String
            or not (is_number(self.theirs.dtype) or distinct > identifiers.UNIQUE * text.len())
        )

    def _why_identifier(self, typed: Typed) -> str | None:
        ours, theirs = typed.validation, typed.production
        if isinstance(ours, LevelColumn) and isinstance(theirs, LevelColumn):
            sides = ours.read(CodedText.of(self.ours))[0], theirs.read(CodedText.of(self.theirs))[0]
            return identifiers.why_not_levels(ours.source, *(side.values.gather(side.codes) for side in sides))
        assert not isinstance(ours, LevelColumn)
        assert not isinstance(theirs, LevelColumn)
        return identifiers.why_not_numbers(ours.source, ours.read(self.ours).values, theirs.read(self.theirs).values)

    def _retyped(self, read_as: str, digits: bool = True) -> str | None:
        sides = ((self.validation, self.ours), (self.production, self.theirs))
        ours, theirs = ("text" if is_text(column.dtype) else str(column.dtype.base_type()) for _, column in sides)
        if any(side.table.is_untyped(column.name) or not column.count() for side, column in sides):
            return None
        if ours != theirs:
            return f"It is {ours} in validation and {theirs} in production. Both were read as {read_as}."
        return f"Numbers stored as text were read as {read_as}." if ours == "text" and digits else None


def why_unreadable(table: Table, name: str) -> str | None:
    dtype = table.types[name]
    if name in table.unreadable:
        return f"Its type, {table.unreadable[name]}, cannot be audited. Select its parts as numbers or text."
    if isinstance(dtype, pl.List | pl.Array):
        return "It holds lists with no common tags. If they are an embedding, name it in embeddings."
    if dtype.is_nested():
        return "It holds nested values. Select its fields as columns."
    if dtype == pl.Binary:
        return "It holds bytes or UUIDs, which are neither numbers nor levels."
    if is_text(dtype) or is_number(dtype) or is_moment(dtype) or dtype == pl.Null:
        return None
    return f"Its type, {dtype.base_type()}, cannot be audited. Convert it to numbers or text."


def _are_whole(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and as_text(column).str.contains(r"^-?\d+$").all()


def _only_truth(column: pl.Series) -> bool:
    def only_truth(cells: pl.Series) -> bool:
        words = LevelColumn("", codes=True).tidy(as_text(cells).unique()).drop_nulls().str.to_lowercase()
        return words.is_in([*TRUTH, "0", "1", "na", "none"]).all()

    return only_truth(column.head(100)) and only_truth(column)  # a first look settles most columns


def _shortest(levels: pl.Series) -> int:
    return min(levels.str.len_bytes().unique(), default=0)
