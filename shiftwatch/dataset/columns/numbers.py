"""Reads a column as numbers, however people wrote them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.levels import BOOLEANS, TRUTH
from shiftwatch.dataset.columns.rewrites import TRIM, Rewrite, rewritten, rewritten_sql
from shiftwatch.errors import DataError
from shiftwatch.sources.cells import BLANKS, as_text

LARGEST = float(np.finfo(np.float32).max)  # anything larger counts as infinite
SUM_TOLERANCE = 0.02  # by which a few shares, saved to two places, may miss a sum of 1
SPELLING_ROWS = 5_000  # enough to show how a column is written

_SIGNS = (Rewrite("[\u2212\u2013]", "-"), Rewrite("[$€£¥₹]"), TRIM, Rewrite(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"))
_YES_NO = [Rewrite(f"(?i)^({'|'.join(word for word in TRUTH if TRUTH[word] == digit)})$", digit) for digit in "01"]
_GROUPED = {
    ".": r"^[-+]?([1-9]\d{0,2}([, '\x{2019}]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}([. '\x{2019}]\d{3})+(,\d*)?$",
}
_SEPARATORS = {".": r"[, '\x{2019}]", ",": r"[. '\x{2019}]"}
_TWO_WAYS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_UNIT = r"^[-+]?[\d., ]*\d ?(%|[^\W\d_][^\d\s]{0,7}|°\w?)$"


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration)


@dataclass(frozen=True)
class Numbers:
    values: Floats  # NaN where missing
    words: int = 0  # cells that are neither a number nor a spelling of missing
    respelt: bool = False  # a plain cast would not have given these values


@dataclass(frozen=True)
class NumberColumn:
    source: str
    decimal: str = "."
    unit: str = ""  # a suffix such as kg or %
    truth: bool = False  # yes and no stand for 1 and 0
    single: bool = False  # one side holds 32-bit floats, so both are rounded to them

    def read(self, column: pl.Series) -> Numbers:
        if column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 1e6
        if is_number(column.dtype):
            values = column.cast(pl.Float64).to_numpy()
            numbers = Numbers(values, 0, int(np.count_nonzero(np.isnan(values))) > column.null_count())
        elif column.dtype.is_nested():
            numbers = Numbers(np.full(column.len(), np.nan), column.count())
        else:
            numbers = self._parse(as_text(column))
        return Numbers(self._rounded(numbers.values), numbers.words, numbers.respelt)

    def _rounded(self, values: Floats) -> Floats:
        if len(values) and max(np.fmax.reduce(values), -np.fmin.reduce(values)) > LARGEST:
            values = np.where(np.abs(values) > LARGEST, np.copysign(np.inf, values), values)
        return values.astype(np.float32).astype(float) if self.single else values

    def _parse(self, text: pl.Series) -> Numbers:
        if self.decimal == "." or not text.str.contains(".", literal=True).any():
            plain = text.cast(pl.Float64, strict=False)
            if plain.null_count() == text.null_count():
                return Numbers(plain.to_numpy(), 0, bool(plain.is_nan().any()))
        else:
            plain = pl.Series([None], dtype=pl.Float64).new_from_index(0, text.len())
        spelt = text.filter(plain.is_null()).unique().drop_nulls()
        bare = spelt.str.normalize("NFKC").str.strip_chars()
        blank = bare.str.to_lowercase().is_in(BLANKS)
        parsed = rewritten(bare, self._rules()).cast(pl.Float64, strict=False).set(blank, np.nan)
        if self.unit == "%":
            parsed /= pl.Series(np.where(bare.str.ends_with("%"), 100, 1))
        values = plain.fill_null(text.replace_strict(spelt, parsed, default=None, return_dtype=pl.Float64))
        return Numbers(values.to_numpy(), values.null_count() - text.null_count(), True)

    def _rules(self) -> list[Rewrite]:
        """What turns a written number into one that a plain cast reads."""
        unit = [Rewrite(re.escape(self.unit) + " *$")] * bool(self.unit)
        ungroup = Rewrite(_SEPARATORS[self.decimal], only_if=_GROUPED[self.decimal])
        point = [Rewrite(",", ".")] * (self.decimal == ",")
        return [Rewrite(r"\pZ", " "), *unit, *_SIGNS, *(_YES_NO if self.truth else BOOLEANS), ungroup, *point]

    def sql(self, value: str, dtype: pl.DataType, untyped: bool, respelt: bool, integral: bool) -> str:
        if dtype == pl.Duration:
            value = f"epoch({value})"
        elif dtype == pl.Boolean:
            value += "::INTEGER"
        elif dtype.is_float() and respelt:
            # DuckDB trusts a Parquet file's statistics, which leave NaN out. By way of text it must look at each value.
            value += "::VARCHAR::FLOAT" if dtype == pl.Float32 else "::VARCHAR::DOUBLE"
        elif not is_number(dtype) and (respelt or not untyped):
            number = f"TRY_CAST({rewritten_sql(value, self._rules()) if respelt else value} AS DOUBLE)"
            value = f"({number} / if(contains({value}::VARCHAR, '%'), 100, 1))" if self.unit == "%" else number
        if self.single and not integral:
            value += "::DOUBLE" if dtype == pl.Float32 else "::FLOAT::DOUBLE"
        return f"nullif({value}, 'NaN')" if respelt else value


def _plain(text: pl.Series) -> bool:
    """Whether a cast reads every value. Most columns need no slower look."""
    return not text.cast(pl.Float64, strict=False).has_nulls()


def _bare(column: pl.Series) -> pl.Series:
    """Some distinct values, without signs, currencies and units."""
    text = as_text(column).drop_nulls().head(SPELLING_ROWS).unique(maintain_order=True).str.normalize("NFKC")
    return text.str.extract(r"^[\s(\-+\u2212$€£¥₹]*(\d[\d.,' ]*?(?:[eE][-+]?\d+)?)[^\d.,]{0,9}$").drop_nulls()


def _marks(bare: pl.Series) -> set[str]:
    """The decimal marks that some of these values can only be read with."""
    clear = bare.filter(~bare.str.contains(_TWO_WAYS))
    return {
        mark
        for mark in ".,"
        if (clear.str.contains(rf"^\d+[{mark}]\d+([eE].*)?$") | clear.str.contains(_GROUPED[mark])).any()
        and clear.str.contains(rf"^[^{mark}]*[{mark}]\d+([eE].*)?$|\d{_other(mark)}\d{{3}}{_other(mark)}").any()
    }


def _other(mark: str) -> str:
    return "," if mark == "." else r"\."


class DecimalMarks:
    """Finds the decimal mark of each text column of one side: from its own values, or else from its neighbours'."""

    def __init__(self, columns: Iterable[pl.Series], setting: str | None, role: str) -> None:
        self._text = [column for column in columns if is_text(column.dtype)]
        self._setting, self._role = setting, role
        self._shared: set[str] | None = None

    def of(self, column: pl.Series) -> str:
        if not is_text(column.dtype):
            return "."
        if self._setting:
            return self._setting
        if _plain(text := as_text(column).drop_nulls().head(SPELLING_ROWS)):
            dotted = text.filter(text.str.contains(".", literal=True))
            if dotted.is_empty() or not dotted.str.contains(_TWO_WAYS).all():
                return "."
        bare = _bare(column)
        if len(own := _marks(bare)) == 1:
            return own.pop()
        doubtful = bare.filter(bare.str.contains(_TWO_WAYS))
        if doubtful.is_empty():
            return "," if own and bare.str.contains(",").sum() > bare.str.contains(r"\.").sum() else "."
        if self._shared is None:
            self._shared = set().union(*(_marks(_bare(other)) for other in self._text))
        if len(self._shared) == 1:
            return next(iter(self._shared))
        hundreds = bare.str.contains(r"^\d{3}$").any()  # 1.234 is a plain decimal, unless it stands beside 987
        if doubtful.str.contains(",").any() or hundreds:
            raise DataError(
                f"Numbers such as {doubtful[0]!r} in {column.name!r} of {self._role} read two ways. "
                "Set decimal to '.' or ',' to say which is the decimal mark."
            )
        return "."


def common_unit(column: pl.Series) -> str:
    """The suffix of a column such as '12 kg', '7.5 kg', where it has exactly one."""
    if not is_text(column.dtype):
        return ""
    if _plain(text := as_text(column).drop_nulls().head(SPELLING_ROWS)):
        return ""
    units = text.str.normalize("NFKC").str.strip_chars().str.extract(_UNIT).drop_nulls()
    return str(units[0]) if units.len() > text.len() / 2 and units.n_unique() == 1 else ""
