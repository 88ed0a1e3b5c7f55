"""Reads a column as numbers, however people wrote them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.levels import MAYBE_MISSING, TRUTH
from shiftwatch.errors import DataError
from shiftwatch.sources.cells import MISSING, as_text
from shiftwatch.sources.quoting import quote_name, quote_text

LARGEST = float(np.finfo(np.float32).max)  # anything larger counts as infinite
BLANKS = sorted({word.lower() for word in MISSING | MAYBE_MISSING} | {"-", "--", "\u2013", "\u2014", "?", ".", "n.a."})

# Rewrites that polars and DuckDB both apply, in order, so that a region's SQL selects the rows that we counted.
_SIGNS = (("[\u2212\u2013]", "-"), (r"[$€£¥₹]", ""), (r"^\s+|\s+$", ""), (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"))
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
        parsed = self._rewritten(bare).set(blank, np.nan)
        values = plain.fill_null(text.replace_strict(spelt, parsed, default=None, return_dtype=pl.Float64))
        return Numbers(values.to_numpy(), values.null_count() - text.null_count(), True)

    def _rewritten(self, bare: pl.Series) -> pl.Series:
        text = pl.first().str.strip_suffix(self.unit)
        for pattern, replacement in _SIGNS:
            text = text.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
        frame = bare.to_frame().select(text.str.to_lowercase().replace(self._truth()))
        text = pl.first()
        grouped = text.str.contains(_GROUPED[self.decimal])
        digits = pl.when(grouped).then(text.str.replace_all(_SEPARATORS[self.decimal], "")).otherwise(text)
        number = digits.str.replace(self.decimal, ".", literal=True).cast(pl.Float64, strict=False)
        if self.unit == "%":
            number = number / pl.when(pl.lit(bare).str.ends_with("%")).then(100).otherwise(1)
        return frame.select(number).to_series()

    def _truth(self) -> dict[str, str]:
        return TRUTH if self.truth else {word: TRUTH[word] for word in ("true", "false")}

    def sql(self, dtype: pl.DataType, untyped: bool, respelt: bool, integral: bool) -> str:
        value = quote_name(self.source)
        if dtype == pl.Duration:
            value = f"epoch({value})"
        elif dtype == pl.Boolean:
            value += "::INTEGER"
        elif not is_number(dtype) and (respelt or not untyped):
            value = self._parse_sql(value) if respelt else f"TRY_CAST({value} AS DOUBLE)"
        if self.single and not integral:
            value += "::DOUBLE" if dtype == pl.Float32 else "::FLOAT::DOUBLE"
        return f"nullif({value}, 'NaN')" if respelt else value

    def _parse_sql(self, name: str) -> str:
        text = rf"regexp_replace(CAST({name} AS VARCHAR), '\pZ', ' ', 'g')"
        if self.unit:
            text = f"replace({text}, {quote_text(self.unit)}, '')"
        for pattern, replacement in _SIGNS:
            text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'g')"
        words = " ".join(f"WHEN v = '{word}' THEN '{digit}'" for word, digit in self._truth().items())
        grouped, separators = quote_text(_GROUPED[self.decimal]), quote_text(_SEPARATORS[self.decimal])
        digits = (
            f"CASE {words} WHEN regexp_matches(v, {grouped}) THEN regexp_replace(v, {separators}, '', 'g') ELSE v END"
        )
        number = f"TRY_CAST(replace({digits}, '{self.decimal}', '.') AS DOUBLE)"
        value = f"list_transform([lower({text})], lambda v: {number})[1]"
        return f"({value} / if(contains({name}::VARCHAR, '%'), 100, 1))" if self.unit == "%" else value


def _bare(column: pl.Series) -> pl.Series:
    """Some distinct values, without signs, currencies and units."""
    text = as_text(column).drop_nulls().head(5000).unique(maintain_order=True).str.normalize("NFKC")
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
    text = as_text(column).drop_nulls().head(5000).str.normalize("NFKC").str.strip_chars()
    units = text.str.extract(_UNIT).drop_nulls()
    return str(units[0]) if units.len() > text.len() / 2 and units.n_unique() == 1 else ""
