"""Finds the task and its classes, and matches their spellings. Production's labels have no say."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.levels import TRUTH, LevelColumn
from shiftwatch.errors import DataError, SettingsError, suggest
from shiftwatch.sources import limits
from shiftwatch.sources.cells import MAYBE_MISSING, MISSING, PENDING, ZERO_FRACTION, as_text
from shiftwatch.sources.names import fold
from shiftwatch.sources.quoting import quote_name

FEW_CLASSES = 20  # more distinct whole numbers are quantities, unless they are hit as classes are
CLASSIFIER_HITS = 0.25  # a regression seldom predicts this share of its labels exactly
NEAR_MISS = 2  # a count's errors are mostly this small. A classifier's land on any class
_TRUTH = TRUTH | {"positive": "1", "pos": "1", "negative": "0", "neg": "0"}
_COMPLEMENT = {"0": "1", "1": "0", "-1": "1", "true": "false", "false": "true", "yes": "no", "no": "yes"}


def class_key(name: str) -> str:
    """Equal for spellings of one class.

    >>> {class_key(name) for name in ("1", "1.0", "True", "YES")}
    {'1'}
    """
    folded = _without_zero_fraction(fold(name))
    return _TRUTH.get(folded, folded)


def _without_zero_fraction(name: str) -> str:
    return re.sub(ZERO_FRACTION, r"\1", name)


def spellings(column: pl.Series) -> list[str]:
    """The distinct values of a column of classes."""
    names = LevelColumn("").tidy(as_text(column).unique()).drop_nulls()
    fix = "If it holds quantities, set task to regression."
    limits.refuse_above(limits.CLASSES, names.n_unique(), f"The number of classes in {column.name!r}", fix)
    found = set(map(_without_zero_fraction, names))
    if len(found - MAYBE_MISSING) <= 2 and all(class_key(name) in _COMPLEMENT for name in found - MAYBE_MISSING):
        found -= MAYBE_MISSING
    elif not any(re.fullmatch("[A-Z]{2,5}", name) for name in found - {"NA"}):
        found.discard("NA")
    return sorted(found)


def without_pending(labels: Sequence[str], outputs: Sequence[str], *, binary: bool) -> list[str]:
    """A binary model's labels, without words such as 'pending' that stand for none. Others are left as they are."""
    given = set(map(class_key, outputs))
    keys = {name: class_key(name) for name in labels}
    pair = given if len(given) == 2 else {"0", "1"}
    settled = binary and pair <= set(keys.values())  # any other word is then no class

    def is_class(name: str) -> bool:
        stray = name.lower() in PENDING or (settled and not re.fullmatch(r"-?\d+", name))
        return keys[name] in pair or not stray

    kept = list(filter(is_class, labels))
    return kept if len(set(keys.values())) > 2 and len({keys[name] for name in kept}) == 2 else list(labels)


def multilabel_refusal(name: str) -> DataError:
    return DataError(
        f"{name!r} holds several labels a row, and multilabel models are not audited as a whole. Audit one label at a "
        f"time as a binary model: select list_contains({quote_name(name)}, 'cat') AS is_cat, or that label's own "
        "column, and give it as label, with that label's score."
    )


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]

    def find(self, spelt: Iterable[str]) -> list[int | None]:
        """Each spelling's class. An exact match wins, so 'a' and 'A' can be two classes."""
        exact = {name: index for index, name in enumerate(self.names)}
        loose = {class_key(name): index for name, index in reversed(exact.items())}
        return [exact.get(name, loose.get(class_key(name))) for name in spelt]

    def read(self, column: pl.Series) -> tuple[Floats, dict[str, int]]:
        """Class indices, with NaN where missing and one past the last where unknown; and the unknown values' counts."""
        if column.dtype.is_nested() or column.dtype == pl.Null:
            return np.full(column.len(), np.nan), {}
        values, places = _distinct(column if column.dtype.is_numeric() else as_text(column))
        counts = np.bincount(places, minlength=values.len())
        tidy = LevelColumn("", MISSING | (MAYBE_MISSING - set(self.names))).tidy(as_text(values))
        present, names = np.flatnonzero(tidy.is_not_null().to_numpy()), tidy.drop_nulls().to_list()
        indices, unknown = np.full(values.len(), np.nan), Counter[str]()
        for at, name, index in zip(present, names, self.find(names), strict=True):
            indices[at] = len(self.names) if index is None else index
            unknown[name] += int(counts[at]) if index is None else 0
        return indices[places], +unknown

    def including(self, spelt: Sequence[str]) -> "Classes":
        new = [name for name, index in zip(spelt, self.find(spelt), strict=True) if index is None]
        return Classes((*self.names, *new))


def _distinct(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Distinct values, and each row's place among them."""
    if column.dtype.is_integer() and column.len() and not column.has_nulls():
        codes = column.cast(pl.Float64).to_numpy()
        if 0 <= codes.min() <= codes.max() <= limits.CLASSES:  # a code is its own place
            return pl.Series(np.arange(int(codes.max()) + 1)), codes.astype(int)
    values = column.unique()
    return values, column.replace_strict(values, pl.Series(np.arange(values.len())), return_dtype=pl.Int64).to_numpy()


def distinct_classes(labels: Sequence[str], binary: bool) -> Classes:
    """Labels that differ only in spelling are one class, unless the model has many and tells them apart."""
    merged = {class_key(name): name for name in reversed(labels)}
    return Classes(tuple(sorted(merged.values()) if binary or len(merged) <= 2 else labels))


def in_class_order(classes: Classes) -> Classes:
    limits.refuse_above(limits.CLASSES, len(classes.names), "The number of classes", "Merge the rarest.")
    numeric = all(re.fullmatch(r"-?\d{1,18}", name) for name in classes.names)
    return Classes(tuple(sorted(classes.names, key=int) if numeric else sorted(classes.names)))


def negative_then_positive(classes: Classes, positive: object, where: str) -> Classes:
    names = classes.names
    if len(names) > 2:
        shown = ", ".join(map(repr, names[:5])) if len(names) <= FEW_CLASSES else f"{len(names)} values"
        raise DataError(
            f"A binary model has two classes, and {where} hold {shown}. Correct them, or for a multiclass "
            "model give score as a pattern such as score_{class}; for regression give prediction alone."
        )
    if len(names) == 1 and names[0].lower() in _COMPLEMENT:
        classes = classes.including([_COMPLEMENT[names[0].lower()]])
    if positive is not None and len(classes.names) < 2:
        classes = classes.including([str(positive)])
    if len(classes.names) < 2:
        classes = classes.including(["other"])
    if positive is None and not {class_key(name) for name in classes.names} <= {"-1", "0", "1"}:
        raise SettingsError(f"It is unclear which of {classes.names} is the positive class. Set positive to one.")
    wanted = "1" if positive is None else str(positive)
    [index] = classes.find([wanted])
    if index is None:
        raise SettingsError(f"The positive class {wanted!r} is not in {where}. {suggest(wanted, classes.names)}")
    return Classes((classes.names[1 - index], classes.names[index]))


def are_quantities(labels: Floats | None, predictions: Floats | None) -> bool:
    """Whether numeric labels and predictions are those of a regression."""
    given = [values[np.isfinite(values)] for values in (labels, predictions) if values is not None]
    distinct = np.unique(np.concatenate(given))
    if labels is not None and predictions is not None:
        hits = np.mean(labels == predictions)
        if set(np.unique(given[0])) == {0, 1} and len(distinct) > 2 and distinct[0] >= 0 and distinct[-1] <= 1:
            raise SettingsError(
                "The labels are 0 and 1, and the predictions look like probabilities. "
                "Give that column as score, or set task to regression."
            )
        if len(distinct) <= limits.CLASSES and hits > CLASSIFIER_HITS and (distinct == np.rint(distinct)).all():
            errors = np.abs(labels - predictions)
            misses = errors[np.isfinite(errors) & (errors > 0)]
            return bool(len(distinct) > FEW_CLASSES and len(misses) and np.median(misses) <= NEAR_MISS and hits < 0.5)
    return len(distinct) > FEW_CLASSES or bool((distinct != np.rint(distinct)).any())
