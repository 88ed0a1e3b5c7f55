"""Whether Platt scaling, isotonic regression or the prior correction would lower the Brier score."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from shiftwatch.arrays import Bools, Floats
from shiftwatch.diagnostics.row_choice import FOLDS, ChosenRows, fold_of
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.curves import running
from shiftwatch.metrics.mass import Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.metrics.sums import DUST, ratio
from shiftwatch.results.details import Recalibration
from shiftwatch.stats.bootstrap import Draws
from shiftwatch.stats.linear import fit_logistic

WORTHWHILE = 0.01  # the least share of the Brier score that a recalibration must save; a choice
Rescore = Callable[[Floats], Floats]
Method = Literal["platt", "isotonic", "prior_correction"]


def try_recalibrations(
    chosen: ChosenRows, brier: Scorer, by_bucket: Floats, negative_share: float | None
) -> Iterator[Recalibration]:
    """Each fold of rows is rescored by a curve fitted on the other folds."""

    def score(weighted: WeightedRows) -> Draws:
        return weighted.draws(brier, chosen.estimator)["brier"]

    def judged(method: Method, maps: list[Rescore], formula: str | None) -> Recalibration:
        ours, theirs = chosen.weighted.validation, chosen.weighted.production
        validation = ours.outputs if chosen.estimator == "observed" else _rescored(ours, maps)
        change = (score(chosen.weighted.with_outputs(validation, _rescored(theirs, maps))) - before).estimate()
        helps = change.high is not None and change.high < 0 and -(change.value or 0) >= WORTHWHILE * before.value
        return Recalibration(method, change, bool(helps), formula)

    before = score(chosen.weighted)
    folds = fold_of(np.arange(len(by_bucket)))
    training = [Points.of(by_bucket[folds != fold].sum(axis=0)) for fold in range(FOLDS)]
    if all(len(points.score) for points in training):
        yield judged(
            "platt",
            [Platt.of(points).rescore for points in training],
            Platt.of(Points.of(by_bucket.sum(axis=0))).formula,
        )
        yield judged("isotonic", list(map(_isotonic, training)), None)
    if negative_share is not None:
        formula = f"p = {negative_share:g} * s / ({negative_share:g} * s - s + 1)"
        yield judged("prior_correction", [partial(prior_correction, negative_share)] * FOLDS, formula)


def _rescored(side: Side, maps: list[Rescore]) -> Outputs:
    folds, scores = fold_of(side.buckets), np.empty(len(side.buckets))
    for fold, recalibrate in enumerate(maps):
        rows = np.flatnonzero(folds == fold)
        scores[rows] = recalibrate(side.outputs.given_scores[rows])
    return Outputs(side.outputs.predicted, scores)


class Points(NamedTuple):
    """Score bins that have mass, lowest first. Mass sums to 1."""

    score: Floats
    events: Floats
    mass: Floats

    @staticmethod
    def of(sums: Floats) -> "Points":
        """A bin with signed events but no mass, where only validation has rows, joins the one below it."""
        starts = np.flatnonzero(sums[1, ::-1] > 1e-9 * np.abs(sums[1]).sum() + DUST)
        if not len(starts):
            return Points(*np.zeros((3, 0)))
        starts[0] = 0
        events, mass, scores = np.add.reduceat(sums[:, ::-1], starts, axis=1)
        return Points(np.maximum.accumulate(np.clip(scores / mass, 0, 1)), events / mass.sum(), mass / mass.sum())


def fit_isotonic(points: Points) -> Floats:
    """The max-min formula, which is quick on a few dozen bins. Importing SciPy's takes a tenth of a small audit."""
    events, mass = (running(sums)[None, 1:] - running(sums)[:-1, None] for sums in (points.events, points.mass))
    means = ratio(events, np.triu(mass), otherwise=-np.inf)  # of the bins from each row's to each column's
    return np.asarray(np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1].max(axis=0).clip(0, 1))


def _isotonic(points: Points) -> Rescore:
    rates = fit_isotonic(points)
    return lambda scores: np.interp(scores, points.score, rates)


class Platt(NamedTuple):
    slope: float
    intercept: float

    @staticmethod
    def of(points: Points) -> "Platt":
        rates: Floats = points.events / points.mass
        if np.abs(rates - 0.5).max() > 0.5 + 1e-9:
            rates = fit_isotonic(points)  # pooling brings signed rates into range, where clipping would bias them
        log_odds = _log_odds(points.score)
        slope, intercept = fit_logistic(log_odds[:, None], np.clip(rates, 0, 1), points.mass, offset=log_odds)
        return Platt(float(1 + slope), float(intercept))

    @staticmethod
    def of_rows(scores: Floats, events: Bools) -> "Platt":
        """With Platt's own targets, just inside 0 and 1, so that few events give no certain curve."""
        targets = np.where(events, 1 - 1 / (events.sum() + 2), 1 / ((~events).sum() + 2))
        mass = np.full(len(scores), 1 / len(scores))
        return Platt.of(Points(scores, targets * mass, mass))

    def rescore(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.slope * _log_odds(scores) + self.intercept))

    @property
    def formula(self) -> str:
        return (
            f"p = sigmoid({self.slope:.4g} * logit(s) {'-' if self.intercept < 0 else '+'} {abs(self.intercept):.4g})"
        )


def _log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores.astype(float), 1e-9, 1 - 1e-9)))


def prior_correction(negative_share: float, scores: Floats) -> Floats:
    """Probabilities from the scores of a model that was trained on only a share of the negatives.

    >>> prior_correction(0.25, np.array([0.0, 0.5, 1.0])).tolist()
    [0.0, 0.2, 1.0]
    """
    return np.asarray(negative_share * scores / (negative_share * scores - scores + 1))
