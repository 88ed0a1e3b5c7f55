"""The label-free check: once the features balance, so should the model's outputs."""

import numpy as np
from scipy.special import chdtrc

from shiftwatch.analysis.comparison import FEWEST_ROWS, Comparison
from shiftwatch.analysis.matching import outputs_of
from shiftwatch.arrays import Floats, Ints
from shiftwatch.metrics.mass import Outputs
from shiftwatch.stats.bootstrap import BUCKETS
from shiftwatch.stats.psi import psi
from shiftwatch.stats.units import buckets_of, effective_size

FALSE_ALARM_RATE = 1e-3
SMALLEST_PSI = 0.03
# Weights never remove all of a shift. What they leave can reach the outputs, and is not the model's doing.
SHIFT_LEFT_BY_WEIGHTS = 0.1


def check_outputs(comparison: Comparison, classes: int) -> tuple[float | None, bool]:
    """The p-value, and whether the outputs moved both surely and by more than the inputs can explain."""
    found, weighting, own, other = (
        comparison.contrast,
        comparison.weighting,
        comparison.validation,
        comparison.production,
    )
    if not found or not weighting or not comparison.estimable:
        return None, False
    weights = comparison.weights * own.rows.usable, (other.known & other.rows.usable).astype(float)
    sizes = [effective_size(side) for side in weights]
    if min(sizes) < FEWEST_ROWS:
        return None, False
    cells = np.unique(_cells(outputs_of(own.rows), outputs_of(other.rows), classes), return_inverse=True)[1]
    tables = [
        _by_bucket(side, buckets_of(keys), weight, int(cells.max()) + 1)
        for side, keys, weight in zip(found.split(cells), found.split(found.keys), weights, strict=True)
    ]
    shares = [table.sum(axis=0) for table in tables]
    pooled = (shares[0] * sizes[0] + shares[1] * sizes[1]) / sum(sizes)
    tested = pooled * sum(sizes) >= 10
    # The spread between buckets holds the weights and any dependence; the floor guards cells with few rows.
    variance = sum(
        np.maximum(((table - np.outer(table.sum(axis=1), share)) ** 2).sum(axis=0), pooled / size)
        for table, share, size in zip(tables, shares, sizes, strict=True)
    )
    distance = ((shares[0] - shares[1])[tested] ** 2 / np.asarray(variance)[tested]).sum()
    p_value = float(chdtrc(max(1, tested.sum()), distance))
    excess = psi(shares[0] * sizes[0], shares[1] * sizes[1]) - (len(pooled) - 1) * (1 / sizes[0] + 1 / sizes[1])
    return p_value, p_value < FALSE_ALARM_RATE and excess > SMALLEST_PSI + SHIFT_LEFT_BY_WEIGHTS * weighting.divergence


def _cells(own: Outputs, other: Outputs, classes: int) -> Ints:
    """Predictions crossed with scores, so that a changed threshold shows as well as a changed score."""
    predicted = np.concatenate([own.predicted, other.predicted])
    if own.scores is None or other.scores is None:
        return predicted.astype(int) if classes else _bins(predicted, 10)
    scores = np.concatenate([own.scores, other.scores])
    if scores.ndim == 1:
        return np.asarray(2 * _bins(scores, 10) + predicted.astype(int))
    by_class = predicted.astype(int) * 10 + _bins(scores.max(axis=1), max(2, 20 // classes))
    return np.where(scores.argmax(axis=1) == predicted, by_class, -1)


def _bins(values: Floats, count: int) -> Ints:
    # Single precision, so that the same value stored two ways falls in one bin.
    coarse = values.astype(np.float32)
    return np.searchsorted(np.quantile(coarse, np.arange(1, count) / count, method="lower"), coarse)


def _by_bucket(cells: Ints, buckets: Ints, weights: Floats, count: int) -> Floats:
    return np.bincount(buckets * count + cells, weights / weights.sum(), BUCKETS * count).reshape(BUCKETS, count)
