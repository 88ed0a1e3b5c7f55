"""Metrics of predicted classes. Each is a function of the confusion matrix's diagonal and margins."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.metrics.definition import NO_ROWS, Definition
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.sums import DUST, Margins, complement, ratio, row_cells, row_dots, row_sums
from shiftwatch.settings import AuditSettings

# Labels that validation never had count as a whole class in macro averages from this share of rows, and in
# proportion below it: one mistyped label must not take a quarter off the macro F1 of three classes.
WHOLE_CLASS_SHARE = 0.01


class Shares(NamedTuple):
    """Shares of all mass, each (replicates, classes + 1). NaN where there is no mass."""

    hit: Floats
    true: Floats
    predicted: Floats

    @staticmethod
    def of(margins: Floats) -> "Shares":
        return Shares(*ratio(margins, row_sums(margins[:, 1])[:, None, None]).swapaxes(0, 1))


PerClass = Callable[[Shares], Floats]


def error(outputs: Outputs, labels: LabelMass) -> Floats:
    return row_sums(labels.mass) - row_cells(labels.mass, outputs.predicted)


def precision(shares: Shares) -> Floats:
    return ratio(shares.hit, shares.predicted, DUST)


def recall(shares: Shares) -> Floats:
    return ratio(shares.hit, shares.true, DUST)


def f_score(shares: Shares, beta: float = 1.0) -> Floats:
    """(1 + b²) TP / (b² (TP + FN) + TP + FP)"""
    return ratio((1 + beta**2) * shares.hit, beta**2 * shares.true + shares.predicted, DUST)


def accuracy(margins: Floats) -> Floats:
    return row_sums(Shares.of(margins).hit)


def _of_class(per_class: PerClass, index: int, margins: Floats) -> Floats:
    return per_class(Shares.of(margins))[:, index]


def _average(values: Floats, weights: Floats) -> Floats:
    """A class that counts but has no value, such as the precision of one never predicted, scores 0."""
    return ratio(row_dots(np.fmin(np.fmax(values, 0), 1), weights), row_sums(weights))


def _votes(shares: Shares, counted: Floats) -> Floats:
    return np.column_stack([counted[:, :-1], np.clip(shares.true[:, -1] / WHOLE_CLASS_SHARE, 0, 1)])


def _macro(per_class: PerClass, count_absent: bool, margins: Floats) -> Floats:
    shares = Shares.of(margins)
    present = np.abs(shares.true) + np.abs(shares.predicted) > DUST
    return _average(per_class(shares), _votes(shares, 1.0 * (present | count_absent)))


def _weighted(per_class: PerClass, margins: Floats) -> Floats:
    shares = Shares.of(margins)
    return _average(per_class(shares), np.maximum(shares.true, 0))


def _balanced_accuracy(margins: Floats) -> Floats:
    shares = Shares.of(margins)
    return _average(recall(shares), _votes(shares, 1.0 * (shares.true > DUST)))


def _specificity(margins: Floats) -> Floats:
    """Binary: recall of the negative class. Otherwise the mean over classes of TN / (TN + FP)."""
    shares = Shares.of(margins)
    if margins.shape[-1] == 3:
        return recall(shares)[:, 0]
    values = 1 - ratio(shares.predicted - shares.hit, 1 - shares.true, DUST)[:, :-1]
    present = (np.abs(shares.true) + np.abs(shares.predicted) > DUST)[:, :-1]
    return _average(values, 1.0 * (present & ~np.isnan(values)))


def _mcc(margins: Floats) -> Floats:
    hit, true, predicted = Shares.of(margins)
    spreads = [1 - row_dots(margin, margin) for margin in (true, predicted)]
    scale = np.sqrt(np.where(np.minimum(*spreads) > DUST, spreads[0] * spreads[1], 0))
    return ratio(row_sums(hit) - row_dots(true, predicted), scale)


def _kappa(margins: Floats) -> Floats:
    hit, true, predicted = Shares.of(margins)
    chance = row_dots(true, predicted)
    return ratio(row_sums(hit) - chance, 1 - chance, DUST)


def _metric(name: str, title: str, formula: Callable[[Floats], Floats], undefined_when: str = NO_ROWS) -> Definition:
    return Definition(name, title, formula, (Margins(),), error, undefined_when=undefined_when)


def _averages(name: str, title: str, per_class: PerClass, why: str, binary: bool, zero: bool) -> Iterator[Definition]:
    """The plain name is the positive class's value, or the macro average where there are more than two classes."""
    macro = _metric(f"{name}_macro", f"{title} (macro)", partial(_macro, per_class, zero))
    found = [
        _metric(name, title, partial(_of_class, per_class, 1), why) if binary else replace(macro, name=name),
        macro,
        _metric(f"{name}_micro", f"{title} (micro)", accuracy),  # with one label a row, every micro average is accuracy
        _metric(f"{name}_weighted", f"{title} (weighted)", partial(_weighted, per_class)),
    ]
    return (replace(metric, scale="unit") if name.startswith("f") else metric for metric in found)


def definitions(classes: int, settings: AuditSettings) -> Iterator[Definition]:
    averages = partial(_averages, binary=classes == 2, zero=settings.undefined_classes == "zero")
    no_positives = "No row is positive or predicted positive."
    yield _metric("accuracy", "Accuracy", accuracy)
    yield _metric("balanced_accuracy", "Balanced accuracy", _balanced_accuracy)
    yield from averages("precision", "Precision", precision, "No row is predicted positive.")
    yield from averages("recall", "Recall", recall, "No row has a positive label.")
    yield from averages("f1", "F1", f_score, no_positives)
    yield from averages("fbeta", f"F{settings.beta:g}", partial(f_score, beta=settings.beta), no_positives)
    macro, no_negatives = "" if classes == 2 else " (macro)", "No row has a negative label."
    yield _metric("specificity", f"Specificity{macro}", _specificity, no_negatives)
    rate = _metric("fpr", f"False positive rate{macro}", partial(complement, _specificity), no_negatives)
    yield replace(rate, higher_is_better=False)
    for agreement in (
        _metric("mcc", "Matthews correlation", _mcc, "The labels or the predictions hold one class only."),
        _metric("cohen_kappa", "Cohen's kappa", _kappa, "The labels and the predictions hold one class only."),
    ):
        yield replace(agreement, scale="unit", bounds=(-1.0, 1.0))
