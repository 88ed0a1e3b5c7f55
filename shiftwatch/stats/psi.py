"""Distances between two histograms, and whether chance explains them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc, rel_entr

from shiftwatch.arrays import Floats, Ints


def smoothed_shares(reference_counts: ArrayLike, production_counts: ArrayLike) -> tuple[Floats, Floats]:
    """Shares of the bins that either side uses. An empty bin gets half a row, but never more than the other's share."""
    counts = np.array([reference_counts, production_counts], dtype=float)
    counts = counts[:, counts.sum(axis=0) > 0]
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    shares = counts / totals
    shares = np.maximum(shares, np.minimum(0.5 / totals, shares[::-1]))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares[0], shares[1]


def psi(reference_counts: ArrayLike, production_counts: ArrayLike) -> float:
    """The population stability index: sum of (q - p) ln(q / p).

    >>> round(psi([500, 500], [250, 750]), 4)
    0.2747
    """
    p, q = smoothed_shares(reference_counts, production_counts)
    return float(np.sum((q - p) * np.log(q / p)))


def kl(reference_counts: ArrayLike, production_counts: ArrayLike) -> float:
    """The Kullback-Leibler divergence of production from the reference, in nats."""
    p, q = smoothed_shares(reference_counts, production_counts)
    return max(0.0, float(rel_entr(q, p).sum()))


def jensen_shannon(reference_counts: ArrayLike, production_counts: ArrayLike) -> float:
    """The Jensen-Shannon divergence, in nats."""
    p, q = smoothed_shares(reference_counts, production_counts)
    return max(0.0, float(rel_entr([p, q], (p + q) / 2).sum() / 2))


def share_covariance(bins: Ints, units: Ints, count: int, weights: Floats | None = None) -> Floats:
    """The covariance of a histogram's shares, where rows of one unit (numbered from 0) are dependent."""
    table = np.bincount(units * count + bins, weights, (units.max() + 1) * count).reshape(-1, count)
    residuals = (table - np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())) / table.sum()
    return residuals.T @ residuals * len(table) / max(1, len(table) - 1)  # type: ignore[no-any-return]


def p_value(reference: Ints, production: Ints, covariance: Floats | None = None, units: int = 0) -> float:
    """The G-test that two histograms share a distribution.

    For dependent rows, give the covariance of the difference in shares, and the number of units behind it. The test
    then takes Rao and Scott's second-order correction.
    """
    used = reference + production > 0
    counts = np.array([reference[used], production[used]], dtype=float)
    totals, pooled = counts.sum(axis=1), counts.sum(axis=0) / max(1.0, counts.sum())
    if len(pooled) < 2 or not totals.all():
        return 1.0
    statistic = max(0.0, 2 * rel_entr(counts, np.outer(totals, pooled)).sum())
    independent = float(chdtrc(len(pooled) - 1, statistic))
    if covariance is None:
        return independent
    effects = covariance[np.ix_(used, used)] / np.sqrt(np.outer(pooled, pooled)) / (1 / totals).sum()
    trace = np.trace(effects)
    if trace <= 0:
        return independent
    freedom = trace**2 / np.square(effects).sum()
    return max(independent, float(fdtrc(freedom, freedom * max(1, units - 1), statistic / trace)))
