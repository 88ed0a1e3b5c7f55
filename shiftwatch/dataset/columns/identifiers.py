"""Recognises columns that would separate any two batches, or that are not inputs at all."""

import re

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.dates import PER_DAY, numbering_of
from shiftwatch.dataset.columns.numbers import SUM_TOLERANCE
from shiftwatch.sources.names import fold

FEWEST_ROWS = 20  # fewer distinct values than this prove nothing
# Distinct values for each row.
UNIQUE = 0.99  # no level recurs, so no model can have learnt one
NEARLY_UNIQUE = 0.9  # enough where the name says that it is an id
MANY = 0.02  # enough where the name says so and production has other values
_ID_NAME = re.compile(
    r"(.*[_.-])?(id|uuid|guid|key)|(id|row)_.*|row|rownum|rowid|index|idx|unnamed:.*|_index_level_.*|"
)
_TIME_NAME = re.compile(r".*_(at|on)|(.*_)?(date|day|time|timestamp|ts)")
_HEX_ID = r"^\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12,}\}?$"
_LABEL_NAME = re.compile(r"labels?|target|y_true|ground_truth|true_label")
_OUTPUT_NAME = re.compile(r"predictions?|predicted(_label|_class)?|preds?|y_(pred|hat|score|proba?)|predict_proba")
_SCORE_NAME = re.compile(r"(model_)?(score|proba?|probability)")
_CLASS_SCORE = re.compile(r"(score|proba?|probability|p)_(.+)")

IDENTIFIER = "It looks like an identifier or a row number, which would separate any two batches."
FREE_TEXT = "Nearly every value is different, as in free text."
TIMESTAMP = "It holds dates or times, which would separate any two batches."


def why_not_numbers(name: str, validation: Floats, production: Floats) -> str | None:
    values = validation[np.isfinite(validation)]
    if not len(values):
        return None
    if are_timestamps(name, values):
        return TIMESTAMP
    if len(values) < FEWEST_ROWS or (values != np.rint(values)).any():
        return None
    distinct = np.unique(values)
    if len(distinct) >= FEWEST_ROWS and _named_as_id(name):
        recurring = np.isin(production, distinct).sum() > len(production) / 2
        if len(distinct) > NEARLY_UNIQUE * len(values) or (len(distinct) > MANY * len(values) and not recurring):
            return IDENTIFIER
    # Measurements this close together would often tie. A counter does only where rows were copied.
    ties, by_chance = len(values) - len(distinct), len(values) ** 2 / (2 * (float(np.ptp(values)) + 1))
    counted = by_chance >= FEWEST_ROWS / 2 and ties <= min(by_chance, len(values)) / 20
    both = np.concatenate([values, production[np.isfinite(production)]])
    return IDENTIFIER if counted or (not ties and (np.diff(both) > 0).all()) else None


def why_not_levels(name: str, validation: pl.Series, production: pl.Series) -> str | None:
    values = validation.drop_nulls()
    distinct = values.unique()
    if distinct.len() < FEWEST_ROWS:
        return None
    if distinct.len() > UNIQUE * values.len():
        return FREE_TEXT if values.str.contains(r"\s|[^ -~]|://|^[\[{]").sum() > values.len() / 2 else IDENTIFIER
    if distinct.len() > MANY * values.len() and (_named_as_id(name) or distinct.str.contains(_HEX_ID).all()):
        return None if production.is_in(distinct.implode()).sum() > production.len() / 2 else IDENTIFIER
    return None


def may_be_input(name: str, reason: str) -> bool:
    """Whether a model might read a column that could not be audited, as it may free text, vectors or bytes."""
    return reason not in (IDENTIFIER, TIMESTAMP) and not _named_as_id(name)


def model_columns(frame: pl.DataFrame, fields: dict[str, str], classes: tuple[str, ...]) -> dict[str, str]:
    """Columns that hold labels or outputs, though no setting names them. A nested field goes by its own name."""
    output = "It looks like a model's output, not an input."
    found: dict[str, str] = {}
    families: dict[str, dict[str, Floats]] = {}
    for column in frame:
        name = fold(fields.get(column.name, column.name))
        by_class = _CLASS_SCORE.fullmatch(name)
        if _LABEL_NAME.fullmatch(name):
            found[column.name] = "It looks like a label, not an input."
        elif _OUTPUT_NAME.fullmatch(name) or (_SCORE_NAME.fullmatch(name) and _shares(column) is not None):
            found[column.name] = output
        elif by_class and (shares := _shares(column)) is not None:
            families.setdefault(by_class[1], {})[column.name] = shares
    for prefix, family in families.items():
        each_class = len(classes) > 1 and {f"{prefix}_{fold(name)}" for name in classes} == set(map(fold, family))
        if each_class or (len(family) > 1 and np.mean(np.abs(sum(family.values()) - 1) < SUM_TOLERANCE) > 0.9):
            found |= dict.fromkeys(family, output)
    return found


def _shares(column: pl.Series) -> Floats | None:
    if column.dtype == pl.String:
        column = column.str.strip_chars().str.replace(",", ".", literal=True)
    elif not column.dtype.is_numeric():
        return None
    values = column.cast(pl.Float64, strict=False).to_numpy()
    present = values[~np.isnan(values)]
    return values if len(present) and present.min() >= 0 and present.max() <= 1 else None


def _named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(fold(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", name))))


def words_of(name: str) -> str:
    """
    >>> words_of("meta.scoredAt")
    'meta_scored_at'
    """
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name))


def are_timestamps(name: str, values: Floats) -> bool:
    """Numbers that could be dates are taken for them where the name says so, or where amounts would hardly be so."""
    if (numbering := numbering_of(values)) is None:
        return False
    narrow = numbering in PER_DAY and np.nanmax(values) < 1.2 * np.nanmin(values)  # within about ten years
    return bool(_TIME_NAME.fullmatch(fold(name)) or narrow or numbering == "yyyymmdd")
