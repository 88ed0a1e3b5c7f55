"""The two remedies, fitted on labelled rows. Each ends in the outputs that suit the primary metric best."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shiftwatch.arrays import Floats, Ints
from shiftwatch.cache import NO_CACHE
from shiftwatch.diagnostics.recalibration import Platt
from shiftwatch.diagnostics.threshold import best_threshold
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.stats.outcome import Labelled, fit_outcome

INNER_FOLDS = 3  # stop the trees; few, for speed
BLEND = 0.02  # of the recalibrated probabilities, so that a class which the trees never saw stays possible
SHARE_POWERS = (0, 0.5, 1)  # dividing by a power of the class shares leads from accuracy to balanced accuracy
MOST_STEPS = 150  # of the search for a regression's coefficients, for speed


class Fitted(NamedTuple):
    outputs: Callable[[Floats, Outputs], Outputs]  # from the features and the deployed model's outputs
    threshold: float | None = None
    formula: str | None = None


@dataclass(frozen=True)
class Goal:
    """The primary metric, and what is needed to decide in its favour."""

    definition: Definition
    classes: int
    probabilities: bool  # whether the deployed scores are
    costs: Floats | None  # where the metric is the cost or the profit
    seed: int

    @property
    def sign(self) -> int:
        return 1 if self.definition.higher_is_better else -1

    def loss(self, outputs: Outputs, labels: LabelMass) -> float:
        scorer = Scorer([self.definition], self.classes, [outputs])
        (value,) = scorer.values(scorer.tally(outputs, labels, np.zeros(len(outputs), dtype=int), 1).exact).values()
        return np.inf if np.isnan(value) else -self.sign * value

    @property
    def is_one_sided(self) -> bool:
        """Whether it overlooks false alarms or misses, as recall and precision do. A threshold can then max it out."""
        if self.classes != 2 or self.definition.reads != "predictions":
            return False
        labels = LabelMass.of(np.array([0.0, 0, 1, 1]), 2)
        perfect, *erring = (self.loss(Outputs((np.arange(4) >= first).astype(int)), labels) for first in (2, 1, 3))
        return perfect in erring


def fit_recalibration(data: Labelled, goal: Goal) -> Fitted:
    """From the deployed model's outputs alone."""
    if not goal.classes:
        line = _fit_line(data.outputs.predicted[:, None].astype(float), data, goal)
        formula = f"{line[0]:.4g} * prediction {'-' if line[1] < 0 else '+'} {abs(line[1]):.4g}"
        return Fitted(lambda x, outputs: Outputs(line[0] * outputs.predicted + line[1]), formula=formula)
    calibrate, curves = fit_probabilities(data.outputs, data.labels, goal)
    if goal.classes > 2:
        decide = _fit_decision(calibrate(data.outputs), data, goal)
        return Fitted(lambda x, outputs: decide(calibrate(outputs)))
    if goal.definition.reads == "scores" or goal.is_one_sided:  # a rising curve changes no ranking
        return Fitted(lambda x, outputs: outputs)
    scores, fitted = data.outputs.given_scores, calibrate(data.outputs)
    threshold = _threshold(scores, fitted, data, goal)

    def outputs_of(x: Floats, outputs: Outputs) -> Outputs:
        return Outputs((outputs.given_scores >= threshold).astype(np.intp), calibrate(outputs)[:, 1])

    if goal.definition.reads == "predictions":
        return Fitted(outputs_of, threshold)
    return Fitted(outputs_of, formula=curves[0].formula if goal.probabilities else None)


def fit_retraining(data: Labelled, goal: Goal) -> Fitted:
    """A booster that starts from the deployed model's outputs, and sees the features."""
    calibrate = fit_probabilities(data.outputs, data.labels, goal)[0] if goal.classes else None

    def start(outputs: Outputs) -> Outputs:
        return _as_outputs(calibrate(outputs), outputs.predicted) if calibrate else outputs

    started = Labelled(data.x, data.categorical, start(data.outputs), data.labels, data.folds, data.fold_count)
    predict = fit_outcome(started, goal.classes, goal.seed, NO_CACHE)

    def summary(x: Floats, outputs: Outputs, folds: Ints) -> Floats:
        """Each class's probability; or the deployed prediction, with the mean and spread of its error."""
        soft = predict(x, start(outputs), folds)
        if calibrate:
            return (1 - BLEND) * soft.mass[:, :-1] + BLEND * calibrate(outputs)
        assert soft.values is not None
        mean = (soft.mass * soft.values).sum(axis=1)
        spread = (soft.mass * np.abs(soft.values - mean[:, None])).sum(axis=1)
        return np.column_stack([outputs.predicted, mean - outputs.predicted, spread])

    def averaged(x: Floats, outputs: Outputs) -> Floats:
        return np.asarray(np.mean([summary(x, outputs, np.full(len(x), f)) for f in range(data.fold_count)], axis=0))

    held_out = summary(data.x, data.outputs, data.folds)
    if goal.classes:
        decide = _fit_decision(held_out, data, goal)
        return Fitted(lambda x, outputs: decide(averaged(x, outputs)))
    line = _fit_line(held_out, data, goal)
    return Fitted(lambda x, outputs: Outputs(averaged(x, outputs) @ line[:-1] + line[-1]))


def fit_probabilities(given: Outputs, labels: Floats, goal: Goal) -> tuple[Callable[[Outputs], Floats], list[Platt]]:
    """Platt scaling of each class against the rest, as (rows, classes). Without scores, of the predicted class."""
    asked = np.arange(goal.classes)[goal.classes == 2 :]
    margins = None if goal.probabilities or given.scores is None else np.quantile(given.scores, [0.1, 0.5, 0.9])

    def strengths(outputs: Outputs) -> Floats:
        if outputs.scores is None:
            return np.asarray(expit(1.0 * (outputs.predicted == asked[:, None])))
        scores = outputs.scores.reshape(len(outputs), len(asked)).T.astype(float)
        return scores if margins is None else expit((scores - margins[1]) / (np.ptp(margins) or 1))

    curves = [Platt.of_rows(scores, labels == at) for at, scores in zip(asked, strengths(given), strict=True)]

    def calibrate(outputs: Outputs) -> Floats:
        found = np.array([curve.rescore(scores) for curve, scores in zip(curves, strengths(outputs), strict=True)])
        return np.asarray((np.vstack([1 - found, found]) if goal.classes == 2 else found / found.sum(axis=0)).T)

    return calibrate, curves


def _as_outputs(probabilities: Floats, predicted: Ints | Floats) -> Outputs:
    return Outputs(predicted, probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities)


def _smoothed(probabilities: Floats, labels: Floats) -> LabelMass:
    """Real labels alone would choose by luck among near ties, and fitted ones alone would trust a wrong curve."""
    return LabelMass(LabelMass.of(labels, probabilities.shape[1]).mass + np.pad(probabilities, ((0, 0), (0, 1))))


def _threshold(scores: Floats, probabilities: Floats, data: Labelled, goal: Goal) -> float:
    """Unless the metric says where it is best, as many rows are flagged as the deployed model flags."""
    if goal.definition.reads == "predictions" and not goal.is_one_sided:
        return best_threshold(scores, _smoothed(probabilities, data.labels), goal.definition)
    return float(np.quantile(scores, 1 - data.outputs.predicted.mean(), method="nearest"))


def _fit_decision(probabilities: Floats, data: Labelled, goal: Goal) -> Callable[[Floats], Outputs]:
    if goal.classes == 2:
        threshold = _threshold(probabilities[:, 1], probabilities, data, goal)
        return lambda found: _as_outputs(found, (found[:, 1] >= threshold).astype(np.intp))

    def decide(found: Floats, power: float) -> Outputs:
        merit = found / probabilities.mean(axis=0) ** power if goal.costs is None else -found @ goal.costs
        return Outputs(merit.argmax(axis=1), found)

    powers = SHARE_POWERS if goal.definition.reads == "predictions" else SHARE_POWERS[:1]
    mass = _smoothed(probabilities, data.labels)
    best = min(powers, key=lambda power: goal.loss(decide(probabilities, power), mass)) if powers[1:] else powers[0]
    return lambda found: decide(found, best)


def _fit_line(columns: Floats, data: Labelled, goal: Goal) -> Floats:
    """Coefficients, the intercept last, that are best by the metric itself: least squares misleads on skewed labels."""
    from scipy.optimize import minimize

    labels, deployed = LabelMass.of(data.labels, 0), data.outputs.predicted
    centre, unit = columns.mean(axis=0), np.abs(data.labels - deployed).mean() or 1.0
    scale = np.abs(columns - centre).mean(axis=0)
    scale[scale <= 1e-9 * unit] = np.inf  # a constant column gets no coefficient
    design = np.column_stack([(columns - centre) / scale, np.ones(len(columns))])
    squares = np.linalg.lstsq(design, (data.labels - deployed) / unit)[0]

    def loss(steps: Floats) -> float:
        return goal.loss(Outputs(deployed + unit * design @ steps), labels)

    first = min(0 * squares, squares, key=loss)
    simplex = np.vstack([first, first + 0.25 * np.eye(len(first))])
    options = {"initial_simplex": simplex, "maxfev": MOST_STEPS, "xatol": 0.005, "fatol": np.inf}
    steps = unit * minimize(loss, first, method="Nelder-Mead", options=options).x
    slopes = steps[:-1] / scale
    return np.append(slopes + np.eye(len(slopes))[0], steps[-1] - slopes @ centre)
