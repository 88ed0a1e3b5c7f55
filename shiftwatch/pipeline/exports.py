"""Row-level results, which the report leaves out, as files for other tools."""

import json
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import polars as pl

from shiftwatch.errors import DataError, SettingsError, StoreError, suggest
from shiftwatch.files import replacing
from shiftwatch.pipeline.measure import Outcome
from shiftwatch.sources.cells import FORMULA_START, as_text

Export = Literal["weights", "unknown", "resampled"]


def table(outcome: Outcome, what: Export) -> pl.DataFrame:
    """`row` counts from 0, in input order."""
    if what not in get_args(Export):
        raise SettingsError(f"There is no table {what!r}. {suggest(str(what), get_args(Export))}")
    settings = outcome.measured.provenance.settings
    if what == "unknown":
        return numbered(outcome.production.select_rows(outcome.unknown_rows), np.flatnonzero(outcome.unknown_rows))
    if outcome.measured.weights.ess is None:
        raise DataError("No weights exist, since validation has too few rows like this batch. Export the unknown rows.")
    rows = outcome.validation.select_rows(np.ones(len(outcome.weights), dtype=bool))
    if what == "weights":
        ids = [name for name in rows.columns if settings["id"] and name.casefold() == settings["id"].casefold()]
        named = numbered(rows.select(ids), np.arange(len(rows))) if ids else pl.DataFrame({"row": range(len(rows))})
        return named.with_columns(pl.Series(_free("weight", named), outcome.weights))
    # Systematic resampling: each row appears within one of the number of times that its weight asks for.
    marks = np.arange(len(rows)) + np.random.default_rng(settings["seed"]).random()
    chosen = np.minimum(np.searchsorted(np.cumsum(outcome.weights), marks), len(rows) - 1)
    return numbered(rows[chosen], chosen)


def export(outcome: Outcome, what: Export, path: Path) -> None:
    write_rows(table(outcome, what), path)


def write_rows(rows: pl.DataFrame, path: Path) -> None:
    writers = {".parquet": pl.DataFrame.write_parquet, ".csv": _write_csv, ".xlsx": _write_workbook}
    if path.suffix.lower() not in writers:
        raise SettingsError(f"Cannot tell the format of {path}. End its name with .parquet, .csv or .xlsx.")
    try:
        with replacing(path) as aside:
            writers[path.suffix.lower()](rows, aside)  # type: ignore[operator]
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"Cannot write {path}: {str(error).splitlines()[0]}. Try a .parquet file.") from error


def _free(name: str, rows: pl.DataFrame) -> str:
    return _free(f"{name}_", rows) if name in rows.columns else name


def numbered(rows: pl.DataFrame, numbers: np.ndarray) -> pl.DataFrame:
    return rows.select(pl.Series(_free("row", rows), numbers), pl.all())


def _flat(rows: pl.DataFrame) -> pl.DataFrame:
    nested = [column for column in rows if column.dtype.is_nested()]
    return rows.with_columns(pl.Series(c.name, [json.dumps(v, default=str) for v in c.to_list()]) for c in nested)


def _write_workbook(rows: pl.DataFrame, path: Path) -> None:
    """Only numbers that a spreadsheet keeps whole are written as numbers. All else is text, and never a formula."""
    from xlsxwriter import Workbook

    def fits(column: pl.Series) -> bool:
        return column.dtype.is_float() or (column.dtype.is_integer() and (column.cast(float).abs() < 1e11).all())

    cells = pl.DataFrame([column if fits(column) else as_text(column) for column in _flat(rows)])
    with Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}) as book:
        cells.write_excel(
            book, column_formats={c.name: "@" if c.dtype == pl.String else "General" for c in cells}, autofit=True
        )


def _write_csv(rows: pl.DataFrame, path: Path) -> None:
    """A spreadsheet runs a cell that starts like a formula; a leading apostrophe keeps it text."""
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    names = pl.Series(rows.columns).str.replace(f"^({FORMULA_START})", "'$1")
    quoted = _flat(rows).with_columns(text.cast(pl.String).str.replace(f"^({FORMULA_START})", "'$1"))
    quoted.rename(dict(zip(rows.columns, names, strict=True))).write_csv(path)
