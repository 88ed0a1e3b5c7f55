"""Metrics of the order of scores. With more than two classes, each is averaged over one class against the rest."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.metrics.curves import POINT_BINS, Curves, read_at, running
from shiftwatch.metrics.definition import NOT_NEGATIVE, Definition, mean_loss
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.sums import DUST, RowLoss, Total, complement, mean, ratio, row_dots, row_sums
from shiftwatch.settings import AuditSettings

PerCurve = Callable[[Floats, Floats], Floats]  # positive mass and all mass by cell, to a value for each curve


def _shares(cells: Floats) -> Floats:
    totals = running(cells)
    return ratio(totals, totals[..., -1:], otherwise=0.0)


def _roc_auc(positive: Floats, mass: Floats) -> Floats:
    """P(a positive outscores a negative), with ties counting half."""
    negative, above = mass - positive, np.cumsum(positive, axis=-1)
    pairs = np.vecdot(negative, above) - np.vecdot(negative, positive) / 2
    return ratio(pairs, above[..., -1] * negative.sum(axis=-1))


def _average_precision(positive: Floats, mass: Floats) -> Floats:
    found = np.cumsum(positive, axis=-1)
    flagged = np.cumsum(mass, axis=-1)
    np.maximum(flagged, np.maximum(DUST * flagged[..., -1:], np.finfo(float).tiny), out=flagged)
    precision = np.clip(found, 0, flagged) / flagged
    return ratio(np.vecdot(positive, precision), found[..., -1])


def _precision_at(share: float, positive: Floats, mass: Floats) -> Floats:
    return ratio(read_at(_shares(mass), running(positive), share), share * mass.sum(axis=-1))


def _lift_at(share: float, positive: Floats, mass: Floats) -> Floats:
    return np.clip(read_at(_shares(mass), _shares(positive), share), 0, 1) / share


def _equal_error_rate(positive: Floats, mass: Floats) -> Floats:
    false_rate = _shares(mass - positive)
    return read_at((false_rate + _shares(positive)) / 2, false_rate, 0.5)


def _true_accept_rate(far: float, positive: Floats, mass: Floats) -> Floats:
    return read_at(_shares(mass - positive), _shares(positive), far)


def _over_classes(per_curve: PerCurve, curves: Floats, *, weighted: bool = False, most: float = 1.0) -> Floats:
    """Undefined where a class is absent, unless weighted: a mean over fewer classes is another metric.

    A class whose signed mass is negative is there but too thin to estimate, and is passed over.
    """
    positive, mass = curves[:, 0], curves[:, 1]
    share = ratio(positive.sum(axis=-1), mass.sum(axis=-1))
    usable = (share > DUST) & (share < 1 - DUST)
    values = np.where(usable, per_curve(positive, mass), np.nan)
    if curves.shape[2] == 1:
        return values[:, 0]
    weights = np.where(usable, share if weighted else 1.0, 0.0)
    average = ratio(row_dots(np.fmin(np.fmax(values, 0), most), weights), row_sums(weights))
    return average if weighted else np.where((np.abs(share) > DUST).all(axis=1), average, np.nan)


def _top_k_miss(k: int, outputs: Outputs, labels: LabelMass) -> Floats:
    """Of tied classes the later ranks higher, as in scikit-learn."""
    scores = outputs.given_scores
    k = min(k, scores.shape[1])
    last = np.partition(scores, -k, axis=1)[:, -k, None]
    above, tied = scores > last, scores == last
    places = k - np.count_nonzero(above, axis=1, keepdims=True)
    chosen = above | (tied & (np.cumsum(tied[:, ::-1], axis=1, dtype=np.int16)[:, ::-1] <= places))
    return row_sums(labels.mass) - row_sums(labels.mass[:, :-1] * chosen)


def _hinge(outputs: Outputs, labels: LabelMass) -> Floats:
    """max(0, 1 - margin), on the scores as they are. An unseen label gets the worst margin of its row."""
    scores = outputs.given_scores.astype(float, copy=False)
    if scores.ndim == 1:
        return with_unseen(np.maximum(0, np.column_stack([1 + scores, 1 - scores])), labels)
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T.copy()
    losses = (1 + first)[:, None] - scores
    losses[np.arange(len(scores)), scores.argmax(axis=1)] = np.maximum(0, 1 + second - first)
    return with_unseen(losses, labels)


def with_unseen(losses: Floats, labels: LabelMass) -> Floats:
    """Row losses from a loss for each known class. A label that validation never had costs the row's worst."""
    unseen = labels.mass[:, -1]
    known = row_dots(labels.mass[:, :-1], losses)
    return known + unseen * losses.max(axis=1) if unseen.any() else known


def definitions(classes: int, settings: AuditSettings, nearest: RowLoss) -> Iterator[Definition]:
    why = "The labels hold one class only." if classes == 2 else "A class has no labelled row, so it cannot be ranked."

    def metric(name: str, title: str, per_curve: PerCurve, need: Curves, most: float = 1.0) -> Definition:
        formula = partial(_over_classes, per_curve, most=most)
        title += "" if classes == 2 else " (macro)"
        return Definition(name, title, formula, (need,), nearest, reads="scores", undefined_when=why)

    area, point, strict = Curves(), Curves(bins=POINT_BINS), Curves(bins=POINT_BINS, strict=True)
    share, far = settings.top_share, settings.far
    top = f"in the top {100 * share:g}%"
    auc = replace(metric("roc_auc", "ROC AUC", _roc_auc, area), scale="unit")
    yield auc
    yield replace(
        metric("average_precision", "Average precision", _average_precision, area), scale="unit", noise_power=1
    )
    yield metric("precision_at_k", f"Precision {top}", partial(_precision_at, share), strict)
    lift = metric("lift_at_k", f"Lift {top}", partial(_lift_at, share), strict, most=1 / share)
    yield replace(lift, scale="loss", bounds=NOT_NEGATIVE)
    yield replace(metric("eer", "Equal error rate", _equal_error_rate, point), higher_is_better=False)
    yield metric("tar_at_far", f"True accept rate at {100 * far:g}% FAR", partial(_true_accept_rate, far), strict)
    yield replace(mean_loss("hinge", "Hinge loss", _hinge), reads="scores")
    if classes > 2:
        formula, one_class = partial(_over_classes, _roc_auc, weighted=True), "The labels hold one class only."
        yield replace(
            auc, name="roc_auc_weighted", title="ROC AUC (weighted)", formula=formula, undefined_when=one_class
        )
        miss, title = partial(_top_k_miss, settings.top_k), f"Top-{settings.top_k} accuracy"
        yield Definition("top_k_accuracy", title, partial(complement, mean), (Total(miss),), miss, reads="scores")
