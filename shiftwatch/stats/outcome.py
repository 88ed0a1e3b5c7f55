"""The outcome model: a row's label distribution, given its features and the audited model's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from shiftwatch.arrays import Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.stats.boosting import Objective, Problem
from shiftwatch.stats.linear import apply_linear, fit_least_squares, fit_logistic
from shiftwatch.stats.refinement import refine
from shiftwatch.stats.sampling import pick

Predict = Callable[[Floats, Outputs, Ints], LabelMass]  # features, outputs, the fold whose trees to use
CONTENDERS = 3  # of a multiclass row's classes, the likeliest are refined by the trees
CALIBRATION_CELLS = 200_000  # (row, class) pairs that fit the recalibration, for speed
# Shares of the standardised errors that each atom stands for: finest in the tails, where squared losses live.
ATOM_EDGES = np.concatenate([[0], ndtr(np.linspace(-3.3, 3.3, 23)), [1]])
FEWEST_TREE_ROWS = 20_000  # a multiclass set is thinned for speed, but not below this
MOST_LOGIT = 25  # keeps a probability off 0 and 1
LEAST_FLOOR, MOST_FLOOR = 1e-7, 1e-3  # a score of 0 counts as half the least positive one, held within these
# The rest are choices that keep a fit on few rows near a straight line in the model's own output.
SCORE_PIECES, PREDICTION_PIECES = 4, 5  # of the broken line
FEWEST_MISSES = 50  # cells that place its knots, beside those that hit
SLOPE_RIDGE, BEND_RIDGE, ERROR_RIDGE = 1e-3, 4, 5.0
DECISION_RIDGE, LONE_DECISION_RIDGE = 10, 0.01  # on the predicted class: beside a score, and as the only output
OUTLIER_SHARE = 0.001  # of the errors, at each end, are clipped so that they cannot steer the fit
LEAST_SPREAD = 0.01  # of the mean error, so that an exact prediction has a logarithm


@dataclass(frozen=True)
class Labelled:
    x: Floats
    categorical: Sequence[int]
    outputs: Outputs
    labels: Floats
    folds: Ints
    fold_count: int


def fit_outcome(data: Labelled, classes: int, seed: int, cache: Cache) -> Predict:
    """`classes` is 0 for regression. A row given its own fold is predicted by trees that did not see it."""
    return _fit_classes(data, classes, seed, cache) if classes else _fit_numbers(data, seed, cache)


def _bounded(logits: Floats) -> Floats:
    return logits.clip(-MOST_LOGIT, MOST_LOGIT)


def _spline(reference: Floats, pieces: int) -> Callable[[Floats], Floats]:
    """A broken line through the reference's quantiles, level beyond its range."""
    knots = np.quantile(reference, np.linspace(0, 1, pieces + 1))
    centre, scale = reference.mean(), reference.std() or 1.0

    def columns(values: Floats) -> Floats:
        inside = np.clip(values, knots[0], knots[-1])
        bends = [np.maximum(0, inside - knot) for knot in knots[1:-1]]
        return np.asarray(np.stack([inside - centre, *bends], axis=-1) / scale)

    return columns


def _normal_scores(reference: Floats) -> Callable[[Floats], Floats]:
    shares = ndtr(np.linspace(-3, 3, 49))  # a knot at every eighth of a standard deviation
    knots, first = np.unique(np.quantile(reference, shares), return_index=True)
    return lambda values: np.interp(values, knots, ndtri(shares[first]))


def _fit_classes(data: Labelled, classes: int, seed: int, cache: Cache) -> Predict:
    """Each (row, class) cell is a yes-or-no question; a binary model asks it of the positive class alone."""
    asked = np.arange(classes) if classes > 2 else np.array([classes - 1])
    recalibrate = _fit_recalibration(data, asked, seed)
    labelled = np.bincount(data.labels.astype(int), minlength=classes + 1) > 0
    contenders = min(CONTENDERS, len(asked))

    def cells(x: Floats, start: Floats) -> tuple[Ints, Floats, Floats]:
        top = np.argsort(-start, axis=1, kind="stable")[:, :contenders]
        top_start = np.take_along_axis(start, top, axis=1).ravel()
        table = np.empty((*top.shape, x.shape[1] + 2), dtype=np.float32)
        table[..., :-2], table[..., -2], table[..., -1] = x[:, None], top, top_start.reshape(top.shape)
        return top, top_start, table.reshape(top.size, table.shape[-1])

    rows = pick(len(data.x), max(len(data.x) // contenders, FEWEST_TREE_ROWS), seed)
    top, top_start, x = cells(data.x[rows], recalibrate(data.outputs[rows]))
    y = (asked[top] == data.labels[rows, None]).ravel().astype(float)
    categorical = [*data.categorical, data.x.shape[1]]
    folds = data.folds[rows].repeat(contenders)
    refinement = refine(Problem(x, y, folds, [top_start] * data.fold_count, categorical, "binary"), cache, seed)

    def predict(x: Floats, outputs: Outputs, folds: Ints) -> LabelMass:
        raw = recalibrate(outputs)
        top, top_start, cell_x = cells(x, raw)
        refined = refinement(cell_x, top_start, folds.repeat(contenders))
        np.put_along_axis(raw, top, _bounded(refined.reshape(top.shape)), axis=1)
        mass = np.zeros((len(x), classes + 1))
        mass[:, asked] = expit(raw)
        if classes == 2:
            mass[:, 0] = 1 - mass[:, 1]
        mass *= labelled  # as in the plain metric, a class that no label has gets no mass
        return LabelMass(mass / mass.sum(axis=1, keepdims=True))

    return predict


def _fit_recalibration(data: Labelled, asked: Ints, seed: int) -> Callable[[Outputs], Floats]:
    """The logit of each cell from the outputs alone."""
    rows = pick(len(data.x), CALIBRATION_CELLS // len(asked), seed)
    reference, hits = data.outputs[rows], (data.labels[rows, None] == asked).astype(float)
    scores = reference.scores
    link: Callable[[Floats], Floats] = np.zeros_like
    if scores is not None and scores.min() >= 0 and scores.max() <= 1:
        least = max(LEAST_FLOOR, min(MOST_FLOOR, *(side[side > 0].min(initial=1) / 2 for side in (scores, 1 - scores))))
        link = lambda values: logit(np.clip(values, least, 1 - least))  # noqa: E731
    elif scores is not None:
        link = _normal_scores(scores.ravel())

    def strength(outputs: Outputs) -> Floats:
        shape = (len(outputs), len(asked))
        return np.zeros(shape) if outputs.scores is None else link(outputs.scores.astype(float)).reshape(shape)

    # Knots go where the labels are uncertain: among both the cells that hit and as many that missed.
    strengths = strength(reference)
    misses = strengths[hits == 0]
    misses = misses[pick(len(misses), max(FEWEST_MISSES, int(hits.sum())), seed)]
    spline = _spline(np.append(strengths[hits == 1], misses), SCORE_PIECES)

    def design(outputs: Outputs) -> Floats:
        predicted = (outputs.predicted[:, None] == asked)[..., None]
        return np.concatenate([spline(strength(outputs)), predicted], axis=-1).reshape(-1, SCORE_PIECES + 1)

    x = design(reference)
    ridge = [SLOPE_RIDGE, *[BEND_RIDGE] * (SCORE_PIECES - 1), LONE_DECISION_RIDGE if scores is None else DECISION_RIDGE]
    beta = fit_logistic(x, hits.ravel(), ridge=np.array(ridge))
    return lambda outputs: _bounded(apply_linear(design(outputs), beta).reshape(-1, len(asked)))


def _fit_numbers(data: Labelled, seed: int, cache: Cache) -> Predict:
    """label = prediction + centre(x) + spread(x) * e, with e drawn from the standardised held-out errors."""
    predicted = data.outputs.predicted.astype(float)
    unit = np.abs(data.labels - predicted).mean() or 1.0
    errors = (data.labels - predicted) / unit
    rank = _normal_scores(predicted)
    spline = _spline(rank(predicted), PREDICTION_PIECES)

    def inputs(x: Floats, outputs: Outputs) -> tuple[Floats, Floats]:
        position = rank(outputs.predicted.astype(float))
        return spline(position), np.column_stack([x, position.astype(np.float32)])

    line, x = inputs(data.x, data.outputs)

    def fit(y: Floats, coefficients: Floats, objective: Objective) -> Callable[[Floats, Floats, Ints], Floats]:
        starts = [apply_linear(line, coefficients)] * data.fold_count
        refinement = refine(Problem(x, y, data.folds, starts, data.categorical, objective), cache, seed)
        return lambda line, x, folds: refinement(x, apply_linear(line, coefficients), folds)

    tamed = np.clip(errors, *np.quantile(errors, [OUTLIER_SHARE, 1 - OUTLIER_SHARE]))
    centre_of = fit(tamed, fit_least_squares(line, tamed, ERROR_RIDGE), "l2")
    residuals = errors - centre_of(line, x, data.folds)
    sizes = np.minimum(np.abs(residuals), np.quantile(np.abs(residuals), 1 - OUTLIER_SHARE)) + LEAST_SPREAD
    spread_line = fit_least_squares(line, np.log(sizes), ERROR_RIDGE)
    spread_line[-1] += np.log(np.mean(sizes / np.exp(apply_linear(line, spread_line))))
    log_spread_of = fit(sizes, spread_line, "gamma")
    atoms, shares = _atoms(residuals / np.exp(log_spread_of(line, x, data.folds)))

    def predict(x: Floats, outputs: Outputs, folds: Ints) -> LabelMass:
        line, x = inputs(x, outputs)
        centre, spread = centre_of(line, x, folds), np.exp(log_spread_of(line, x, folds))
        values = outputs.predicted[:, None] + unit * (centre[:, None] + spread[:, None] * atoms)
        return LabelMass(np.broadcast_to(shares, values.shape), values)

    return predict


def _atoms(standardised: Floats) -> tuple[Floats, Floats]:
    starts = np.unique((ATOM_EDGES[:-1] * len(standardised)).astype(int))
    counts = np.diff(starts, append=len(standardised))
    return np.add.reduceat(np.sort(standardised), starts) / counts, counts / len(standardised)
