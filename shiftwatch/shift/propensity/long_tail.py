"""A shift among levels too many to code one by one, such as shops or postcodes: a random effect for each."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from shiftwatch.arrays import Bools, Floats, Ints

STANDARD_ERRORS = 3.5  # that the levels' spread must show, or they are left alone; a choice
MOST_VARIANCE = 4.0  # of the log ratios, so that a level with few rows is always shrunk; a choice


class LongTail(NamedTuple):
    levels: Ints  # a number for each row's level
    variance: float  # of the levels' log ratios
    held_out: Floats  # what each row's level adds to its logit, by the other folds


def fit_long_tail(levels: Ints, side: Bools, logit: Floats, folds: Ints, weights: Floats) -> LongTail | None:
    """The variance is the covariance between folds, which dependent rows cannot inflate, since they share a fold."""
    p, shape = expit(logit), (int(folds.max()) + 1, int(levels.max()) + 1)
    residual = weights * (side - p)
    pull, weight = (
        np.bincount(folds * shape[1] + levels, values, shape[0] * shape[1]).reshape(shape)
        for values in (residual - weights * residual.mean(), weights * p * (1 - p))
    )
    agreement = _over_pairs_of_folds(pull)
    if agreement <= STANDARD_ERRORS * np.sqrt(2 * _over_pairs_of_folds(pull**2)):
        return None
    variance = min(MOST_VARIANCE, agreement / _over_pairs_of_folds(weight))
    effects = (pull.sum(axis=0) - pull) / (weight.sum(axis=0) - weight + 1 / variance)
    return LongTail(levels, variance, effects[folds, levels])


def _over_pairs_of_folds(table: np.ndarray) -> float:
    return max(0.0, float((table.sum(axis=0) ** 2).sum() - (table**2).sum()))


def rake(own: Ints, other: Ints, log_weights: Floats, counts: Floats, variance: float) -> Floats:
    """By level, the log factor that brings validation's weighted count to production's, shrunk where rows are few."""
    count = int(max(own.max(), other.max())) + 1
    weights = np.exp(log_weights - log_weights.max())
    due, seen = np.bincount(own, weights * counts.sum() / weights.sum(), count), np.bincount(other, counts, count)
    prior = (1 + counts.sum() / len(own)) / variance
    return np.asarray(np.log((seen + prior) / (due + prior)))
