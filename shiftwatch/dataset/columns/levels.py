"""Reads a column as category levels."""

from dataclasses import dataclass

import polars as pl

from shiftwatch.dataset.columns.rewrites import TRIM, Rewrite, rewritten, rewritten_sql
from shiftwatch.sources import limits
from shiftwatch.sources.cells import MAYBE_MISSING, MISSING, ZERO_FRACTION, CodedText, as_text
from shiftwatch.sources.quoting import quote_text

TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y"), "1"),
    **dict.fromkeys(("false", "f", "no", "n"), "0"),
}
BOOLEANS = (Rewrite("(?i)^true$", "1"), Rewrite("(?i)^false$", "0"))
_WHOLE = Rewrite(ZERO_FRACTION, r"\1")


@dataclass(frozen=True)
class LevelColumn:
    source: str
    missing: frozenset[str] = MISSING
    codes: bool = False  # the levels are numbers, so 1, 1.0 and true are one level
    unpadded: bool = False  # one side lost its leading zeros, so both do

    def read(self, text: CodedText) -> tuple[CodedText, bool]:
        """The levels, and whether any had to be respelt."""
        levels = self.tidy(text.values)
        return CodedText(levels, text.codes), levels.ne_missing(text.values).any()

    def tidy(self, text: pl.Series) -> pl.Series:
        levels = rewritten(text.str.head(limits.TEXT_LENGTH).str.normalize("NFC"), self._rules())
        return levels.set(levels.is_in(list(self.missing)).fill_null(False), None)

    def _rules(self) -> list[Rewrite]:
        return [TRIM, *[_WHOLE, *BOOLEANS] * self.codes, *[Rewrite(r"^0+(\d)", r"\1")] * self.unpadded]

    def sql(self, name: str, dtype: pl.DataType, untyped: bool, respelt: bool, cut: bool) -> str:
        if not respelt and not dtype.is_float() and not dtype.is_decimal():
            plain = dtype in (pl.String, pl.Categorical, pl.Enum) and not (untyped and self.codes)
            return name if plain else f"CAST({name} AS VARCHAR)"
        name = f"left({name}::VARCHAR, {limits.TEXT_LENGTH})" if cut else name
        as_number = [Rewrite(r"(\.\d*[1-9])0+$", r"\1"), _WHOLE] * dtype.is_numeric()  # as `as_text` writes them
        level = f"nfc_normalize({rewritten_sql(name, [*as_number, *self._rules()])})"
        missing = ["nan"] if dtype.is_numeric() else sorted(self.missing)
        return f"list_filter([{level}], lambda v: v NOT IN ({', '.join(map(quote_text, missing))}))[1]"


def missing_spellings(validation: pl.Series, production: pl.Series) -> frozenset[str]:
    """'NA' and 'None' are levels where validation uses them as such, and otherwise mean missing."""
    ours, theirs = (as_text(column).unique().str.strip_chars() for column in (validation, production))
    levels = {word for word in MAYBE_MISSING if word in ours and (word in theirs or not theirs.has_nulls())}
    if "NA" in levels and not ours.filter(ours != "NA").str.contains("^[A-Z]{2,5}$").any():
        levels.remove("NA")
    return MISSING | (MAYBE_MISSING - levels)
