"""Improves a starting model with what the features add: first in straight lines, then with trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.stats.boosting import Objective, Problem, Trees, boost
from shiftwatch.stats.sampling import pick

LINEAR_CELLS, FEWEST_ROWS = 1_500_000, 3000  # the linear step sees a sample of this size, for speed
NOISE = 2.5  # standard errors; a term that shows less is left out, as are 99% of useless ones
MOST_TERMS = 40  # a choice, which bounds the time
TRIM, MOST_OUTPUT = 200, 4  # against outliers, one value in 200 is clipped at each end, and the centred output at 4


@dataclass(frozen=True)
class LinearTerms:
    """Terms are numeric features, each alone or times the last column, which holds the audited model's output.

    A model can be off along a feature, or over-confident along it.
    """

    columns: Ints
    crossed: Bools
    bounds: Floats  # (2, terms)
    centre: Floats
    output_centre: float

    def design(self, x: Floats) -> Floats:
        values = np.nan_to_num(np.clip(x[:, self.columns].astype(float), *self.bounds) - self.centre)
        values /= self.bounds[1] - self.bounds[0]
        output = np.clip(x[:, -1:] - self.output_centre, -MOST_OUTPUT, MOST_OUTPUT)
        return np.asarray(values * np.where(self.crossed, output, 1))

    def only(self, terms: Ints) -> "LinearTerms":
        picked = self.columns[terms], self.crossed[terms], self.bounds[:, terms], self.centre[terms]
        return LinearTerms(*picked, self.output_centre)


def refine(problem: Problem, cache: Cache, seed: int) -> Callable[[Floats, Floats, Ints], Floats]:
    """From features, start and fold to the refined raw score. Every fold of `problem` has the same start."""
    linear, slopes, trees = cache.call(_fit, problem, seed)

    def refined(x: Floats, start: Floats, folds: Ints) -> Floats:
        raw = start + _as_raw(problem.objective, (linear.design(x) * slopes[folds]).sum(axis=1))
        if x is problem.x and folds is problem.folds:  # the trees scored these rows as they grew
            return np.asarray(raw + trees.held_out)
        for fold in range(len(trees.boosters)):
            raw[folds == fold] += trees.predict(x[folds == fold], fold)
        return np.asarray(raw)

    return refined


def _fit(problem: Problem, seed: int) -> tuple[LinearTerms, Floats, Trees]:
    """The terms, each fold's slopes on them, and the trees."""
    start, count = problem.starts[0], len(problem.starts)
    rows = pick(len(start), max(FEWEST_ROWS, LINEAR_CELLS // problem.x.shape[1]), seed)
    x, folds = problem.x[rows], problem.folds[rows]
    linear = _candidates(x, problem.categorical)
    design = linear.design(x)
    residual, curvature = _slopes_of_loss(problem.objective, start[rows], problem.y[rows])
    slopes = np.array([_newton_step(*(a[folds != f] for a in (design, residual, curvature))) for f in range(count)])
    used = np.flatnonzero(slopes.any(axis=0))
    linear, slopes = linear.only(used), slopes[:, used]
    starts = start + _as_raw(problem.objective, slopes @ linear.design(problem.x).T)
    return linear, slopes, boost(replace(problem, starts=list(starts)))


def _as_raw(objective: Objective, step: Floats) -> Floats:
    """A spread's step is fitted as a relative rise. Added to its logarithm, it would grow exponentially."""
    return np.where(step > 0, np.log1p(np.abs(step)), step) if objective == "gamma" else step


def _candidates(x: Floats, categorical: Sequence[int]) -> LinearTerms:
    columns, bounds, centres = [], [], []
    for column in sorted(set(range(x.shape[1])) - set(categorical)):
        values = np.sort(x[:, column][np.isfinite(x[:, column])]).astype(float)
        if len(values) and (low := values[len(values) // TRIM]) < (high := values[-1 - len(values) // TRIM]):
            columns.append(column)
            bounds.append((low, high))
            centres.append(values.clip(low, high).mean())
    crossed, limits = np.repeat([False, True], len(columns)), np.reshape(bounds * 2, (-1, 2)).T
    return LinearTerms(np.array(columns * 2, dtype=int), crossed, limits, np.array(centres * 2), float(x[:, -1].mean()))


def _slopes_of_loss(objective: Objective, raw: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The negative gradient and the expected curvature."""
    if objective == "binary":
        return y - expit(raw), expit(raw) * expit(-raw)
    return (y - raw if objective == "l2" else y * np.exp(-raw) - 1), np.ones(len(y))


def _newton_step(design: Floats, residual: Floats, curvature: Floats) -> Floats:
    """One step on the terms that stand out from noise, each shrunk by how little it does."""
    slopes, pull = np.zeros(design.shape[1]), residual @ design
    squares = design**2
    z_squared = pull**2 / (residual**2 @ squares + 1e-12)
    terms = np.argsort(-z_squared, kind="stable")[: min(MOST_TERMS, np.count_nonzero(z_squared > NOISE**2))]
    chosen = design[:, terms]
    hessian = chosen.T @ (chosen * curvature[:, None])
    ridge = hessian.diagonal() * NOISE**2 / z_squared[terms] + 1e-9
    slopes[terms] = np.linalg.solve(hessian + np.diag(ridge), pull[terms])
    return slopes
