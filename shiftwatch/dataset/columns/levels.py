"""Reads a column as category levels."""

from dataclasses import dataclass

import polars as pl

from shiftwatch.sources.cells import MISSING, ZERO_FRACTION, as_text
from shiftwatch.sources.quoting import quote_name, quote_text

MAYBE_MISSING = frozenset({"NA", "None"})  # or North America, and no garage
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y"), "1"),
    **dict.fromkeys(("false", "f", "no", "n"), "0"),
}
_LEADING_ZEROS = r"^0+(\d)"


@dataclass(frozen=True)
class LevelColumn:
    source: str
    missing: frozenset[str] = MISSING
    codes: bool = False  # the levels are numbers, so 1, 1.0 and true are one level
    unpadded: bool = False  # one side lost its leading zeros, so both do

    def read(self, column: pl.Series) -> tuple[pl.Series, bool]:
        """The levels, and whether any had to be respelt."""
        text = as_text(column)
        spelt = text.unique().drop_nulls()
        levels = self.tidy(spelt)
        changed = levels.ne_missing(spelt)
        if not changed.any():
            return text, False
        return text.replace(spelt.filter(changed), levels.filter(changed)), True

    def tidy(self, text: pl.Series) -> pl.Series:
        level = pl.first().str.strip_chars().str.normalize("NFC")
        if self.codes:
            level = level.str.replace(ZERO_FRACTION, "${1}").str.replace("(?i)^true$", "1")
            level = level.str.replace("(?i)^false$", "0")
        if self.unpadded:
            level = level.str.replace(_LEADING_ZEROS, "${1}")
        return text.to_frame().select(pl.when(~level.is_in(list(self.missing))).then(level)).to_series()

    def sql(self, dtype: pl.DataType, untyped: bool, respelt: bool) -> str:
        name = quote_name(self.source)
        if not respelt and not dtype.is_float() and not dtype.is_decimal():
            plain = dtype in (pl.String, pl.Categorical, pl.Enum) and not (untyped and self.codes)
            return name if plain else f"CAST({name} AS VARCHAR)"
        level = rf"nfc_normalize(regexp_replace(CAST({name} AS VARCHAR), '^[\s\pZ]+|[\s\pZ]+$', '', 'g'))"
        if dtype.is_decimal():
            level = rf"regexp_replace({level}, '(\.\d*[1-9])0+$', '\1')"
        if self.codes or dtype.is_numeric():
            level = rf"regexp_replace({level}, '{ZERO_FRACTION}', '\1')"
            if not dtype.is_numeric():
                level = f"regexp_replace(regexp_replace({level}, '(?i)^true$', '1'), '(?i)^false$', '0')"
        if self.unpadded:
            level = rf"regexp_replace({level}, '{_LEADING_ZEROS}', '\1')"
        missing = ["nan"] if dtype.is_numeric() else sorted(self.missing)
        return f"list_filter([{level}], lambda v: v NOT IN ({', '.join(map(quote_text, missing))}))[1]"


def missing_spellings(validation: pl.Series, production: pl.Series) -> frozenset[str]:
    """'NA' and 'None' are levels where validation uses them as such, and otherwise mean missing."""
    ours, theirs = (as_text(column).unique().str.strip_chars() for column in (validation, production))
    levels = {word for word in MAYBE_MISSING if word in ours and (word in theirs or not theirs.has_nulls())}
    if "NA" in levels and not ours.filter(ours != "NA").str.contains("^[A-Z]{2,5}$").any():
        levels.remove("NA")
    return MISSING | (MAYBE_MISSING - levels)
