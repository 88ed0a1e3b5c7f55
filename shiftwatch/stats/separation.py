"""The shift AUC, with its interval and p-value."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from shiftwatch.arrays import Floats, Ints
from shiftwatch.stats.bootstrap import UPPER
from shiftwatch.stats.sampling import effective_size

# Each fold's rows also train the other folds' models, which up to doubles the variance of a cross-fitted AUC.
CROSS_FIT_VARIANCE = 2


class Separation(NamedTuple):
    auc: float
    low: float
    high: float
    p_value: float


def placements(values: Floats, others: Floats, weights: Floats | None = None) -> Floats:
    """For each value, the (weighted) share of `others` below it, ties counting half."""
    order, own_order = np.argsort(others), np.argsort(values)
    below = np.append(0, np.cumsum(np.ones(len(others)) if weights is None else weights[order]))
    ranked, sought = others[order], values[own_order]
    shares = np.empty(len(values))
    shares[own_order] = below[np.searchsorted(ranked, sought, "left")] + below[np.searchsorted(ranked, sought, "right")]
    return np.asarray(shares / (2 * below[-1]))


def separation(
    validation: Floats,
    production: Floats,
    validation_units: Ints,
    production_units: Ints,
    weights: Floats | None = None,
) -> Separation:
    """DeLong's variance, with each side's placements summed by unit. The p-value is one-sided, against 0.5.

    `weights` are validation's, then production's.
    """
    own, other = np.split(np.ones(len(validation) + len(production)) if weights is None else weights, [len(validation)])
    above, below = placements(production, validation, own), 1 - placements(validation, production, other)
    auc, variance, chance, freedom = float(np.average(above, weights=other)), 0.0, 0.0, np.inf
    for shares, units, mass in ((above, production_units, other), (below, validation_units, own)):
        count = max(2, round(effective_size(np.bincount(units, mass) / np.bincount(units).clip(1))))
        variance += (np.bincount(units, mass * (shares - auc)) ** 2).sum() / mass.sum() ** 2 * count / (count - 1)
        chance += 1 / (12 * count)
        freedom = min(freedom, count - 1)
    # A classifier that found nothing, or everything, has no spread of its own; fall back on that of chance.
    floor = chance * 4 * auc * (1 - auc) * max(0.0, 1 - 4 * abs(auc - 0.5))
    error = np.sqrt(max(CROSS_FIT_VARIANCE * variance, floor))
    reach = float(stdtrit(freedom, UPPER) * error)
    p_value = float(stdtr(freedom, (0.5 - auc) / max(error, np.sqrt(CROSS_FIT_VARIANCE * chance))))
    return Separation(auc, max(0.0, auc - reach), min(1.0, auc + reach), p_value)
