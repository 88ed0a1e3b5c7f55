"""Row-level results, which the report leaves out, as files for other tools."""

import json
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import polars as pl

from shiftwatch.errors import DataError, SettingsError, StoreError, suggest
from shiftwatch.files import replacing
from shiftwatch.pipeline.measure import Outcome

Export = Literal["weights", "unknown", "resampled"]
FORMULA_START = r"^([=+\-@\t\r])"


def table(outcome: Outcome, what: Export) -> pl.DataFrame:
    """`row` counts from 0, in input order."""
    if what not in get_args(Export):
        raise SettingsError(f"There is no table {what!r}. {suggest(str(what), get_args(Export))}")
    settings = outcome.measured.provenance.settings
    if what == "unknown":
        return _numbered(outcome.production.select_rows(outcome.unknown_rows), np.flatnonzero(outcome.unknown_rows))
    if outcome.measured.weights.ess is None:
        raise DataError("No weights exist, since validation has too few rows like this batch. Export the unknown rows.")
    rows = outcome.validation.select_rows(np.ones(len(outcome.weights), dtype=bool))
    if what == "weights":
        ids = [name for name in rows.columns if settings["id"] and name.casefold() == settings["id"].casefold()]
        numbered = _numbered(rows.select(ids), np.arange(len(rows))) if ids else pl.DataFrame({"row": range(len(rows))})
        return numbered.with_columns(pl.Series(_free("weight", numbered), outcome.weights))
    # Systematic resampling: each row appears within one of the number of times that its weight asks for.
    marks = np.arange(len(rows)) + np.random.default_rng(settings["seed"]).random()
    chosen = np.minimum(np.searchsorted(np.cumsum(outcome.weights), marks), len(rows) - 1)
    return _numbered(rows[chosen], chosen)


def export(outcome: Outcome, what: Export, path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise SettingsError(f"Cannot tell the format of {path}. End its name with .parquet or .csv.")
    rows = table(outcome, what)
    try:
        with replacing(path) as aside:
            rows.write_parquet(aside) if path.suffix.lower() == ".parquet" else _inert(rows).write_csv(aside)
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"Cannot write {path}: {str(error).splitlines()[0]}. Try a .parquet file.") from error


def _free(name: str, rows: pl.DataFrame) -> str:
    return _free(f"{name}_", rows) if name in rows.columns else name


def _numbered(rows: pl.DataFrame, numbers: np.ndarray) -> pl.DataFrame:
    return rows.select(pl.Series(_free("row", rows), numbers), pl.all())


def _inert(rows: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet runs a cell that starts like a formula; a leading apostrophe keeps it text."""
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    nested = [column for column in rows if column.dtype.is_nested()]
    rows = rows.with_columns(pl.Series(c.name, [json.dumps(v, default=str) for v in c.to_list()]) for c in nested)
    names = pl.Series(rows.columns).str.replace(FORMULA_START, "'$1")
    quoted = rows.with_columns(text.cast(pl.String).str.replace(FORMULA_START, "'$1"))
    return quoted.rename(dict(zip(rows.columns, names, strict=True)))
