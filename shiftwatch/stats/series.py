"""The next value of a short, noisy series, with a conformal interval.

A series is a Gaussian process: a slow level, passing spells, a slope on each covariate, and noise. How much of each
there is differs from job to job, so a grid of mixtures is averaged by how well each predicted the series so far.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri, softmax, stdtrit

from shiftwatch.arrays import Bools, Floats

COVERAGE = 0.95  # as every interval of an audit
# Variances, as multiples of the noise's. Each grid runs from absent to dominant.
LEVELS, SPELLS, SLOPES = (0, 0.3, 2, 12, 100), (0, 1, 6), (0, 0.3)
LEVEL_STEPS, SPELL_STEPS = 60, 2.5  # after which each has faded to 1/e
PRIOR_STEPS = 2  # until the series shows otherwise, its noise is row noise, on this much evidence
FARTHEST_COVARIATE = 4  # standard deviations; a slope is not followed beyond them
ERROR_HALF_LIFE = 10  # steps; errors come in calm and rough seasons
SPIKE_WINDOW = 7  # a spike fills less than half of it; a longer change is a new level
SPIKE_SPREADS = 5  # from its neighbours' median; ordinary steps have heavy tails


@dataclass(frozen=True)
class Steps:
    """Where the values so far were seen, and in the last place the step to predict."""

    times: Floats
    rows: Floats
    covariates: Floats  # (steps, covariates); NaN where unknown


class Prediction(NamedTuple):
    value: Floats
    reach: Floats  # half of the interval's width


def predict_next(steps: Steps, values: Floats, row_noise: Floats) -> Prediction:
    """`values` is (steps so far, series). `row_noise` is each series' standard deviation on a step of one row."""
    count, typical = len(values), float(np.median(steps.rows[:-1]))
    least = np.maximum(row_noise**2 / typical, 1e-24)
    # Earlier steps are predicted from as far back as this one is, so that their errors are like its own.
    horizon = min(steps.times[-1] - steps.times[-2], SPIKE_WINDOW)
    unseen = steps.times[None, :] > steps.times[:, None] - horizon
    fits, predictions, variances = [], [], []
    for covariance in _covariances(steps, typical):
        factor = np.linalg.cholesky(covariance)
        surprises = np.linalg.solve(factor[:-1, :-1], values)
        scale = ((surprises**2).sum(axis=0) + PRIOR_STEPS * least) / (count + PRIOR_STEPS)
        fits.append(-(count + PRIOR_STEPS) / 2 * np.log(scale) - np.log(factor.diagonal()[:-1]).sum())
        predictions.append((factor * ~unseen)[:, :-1] @ surprises)
        variances.append(((factor * unseen) ** 2).sum(axis=1)[:, None] * scale)
    shares = softmax(fits, axis=0)[:, None]
    predicted = (shares * predictions).sum(axis=0)
    spread = np.sqrt((shares * (variances + (predictions - predicted) ** 2)).sum(axis=0))
    reach = spread[-1] * _conformal_factor(np.abs(values - predicted[:-1]) / spread[:-1], unseen)
    return Prediction(predicted[-1], np.maximum(reach, ndtri((1 + COVERAGE) / 2) * row_noise / np.sqrt(steps.rows[-1])))


def _covariances(steps: Steps, typical_rows: float) -> list[Floats]:
    apart = np.abs(steps.times[:, None] - steps.times)
    level, spell = np.exp(-apart / LEVEL_STEPS), np.exp(-apart / SPELL_STEPS)
    noise = np.diag((1 + typical_rows / steps.rows) / 2)  # half of it shrinks with more rows, and half does not
    known = np.ma.masked_invalid(steps.covariates)
    scaled = ((known - known[:-1].mean(axis=0)) / known[:-1].std(axis=0)).filled(0)
    scaled = scaled.clip(-FARTHEST_COVARIATE, FARTHEST_COVARIATE) * (len(scaled) > SPIKE_WINDOW)
    slope = scaled @ scaled.T / scaled.shape[1]
    return [noise + a * level + b * spell + c * (1 + b) * slope for a, b, c in product(LEVELS, SPELLS, SLOPES)]


def _conformal_factor(errors: Floats, unseen: Bools) -> Floats:
    """How many predicted spreads hold the next error. Each error is set against the size of those just before it."""
    count = len(errors)
    if (rank := int(np.ceil((count + 1) * COVERAGE))) > count:
        return np.full(errors.shape[1], stdtrit(count + PRIOR_STEPS, (1 + COVERAGE) / 2))
    age = np.arange(count + 1)[:, None] - np.arange(count)
    weights = 0.5 ** (np.abs(age) / ERROR_HALF_LIFE) * ~unseen[:, :-1]
    sizes = (weights @ errors + PRIOR_STEPS * errors.mean(axis=0)) / (
        weights.sum(axis=1)[:, None] + PRIOR_STEPS
    ) + 1e-12
    return np.asarray(sizes[-1] * np.sort(errors / sizes[:-1], axis=0)[rank - 1])


def spikes(values: Floats, least_spread: Floats) -> Bools:
    """Hampel's filter: the values far from the median of their neighbours.

    >>> spikes(np.array([0, 1, 0, 9, 9, 1, 0, 1, 0, 1, 0, 1, 0.0]), np.ones(13)).nonzero()[0].tolist()
    [3, 4]
    """
    if len(values) < SPIKE_WINDOW:
        return np.zeros(len(values), dtype=bool)
    medians = np.pad(np.median(sliding_window_view(values, SPIKE_WINDOW), axis=1), SPIKE_WINDOW // 2, "edge")
    moves = np.abs(values[2:] - values[:-2])
    spread = max(np.median(moves), np.median(moves[-3 * SPIKE_WINDOW :])) / (ndtri(0.75) * np.sqrt(2))
    return np.asarray(np.abs(values - medians) > SPIKE_SPREADS * np.maximum(spread, least_spread))
