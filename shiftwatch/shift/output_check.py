"""The label-free check: once the features balance, so should the model's outputs."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.batch_level import coarse_codes
from shiftwatch.dataset.columns.outcomes import improbable
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows, outputs_of, subset, typical_outputs
from shiftwatch.metrics.mass import Outputs
from shiftwatch.results.audit import OutputScale, OutputTest
from shiftwatch.shift.comparison import FEWEST_ROWS, Comparison
from shiftwatch.shift.surrogate import SurrogateCheck, check_surrogate
from shiftwatch.stats.additive import backfit
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.bootstrap import BUCKETS
from shiftwatch.stats.groups import anova_p_value
from shiftwatch.stats.psi import psi
from shiftwatch.stats.sampling import buckets_of, effective_size, pick
from shiftwatch.stats.separation import placements
from shiftwatch.stats.support import beyond_chance

# Doubting the outputs costs only some precision in `expected`, so it takes less evidence than an alert.
FALSE_DOUBT_RATE = 0.01
SMALLEST_DOUBT = 0.03  # beyond what periods show; among nights a change of estimator makes the gap jump
# Weights never remove all of a shift. What they leave can reach the outputs, and is not the model's doing.
SHIFT_LEFT_BY_WEIGHTS = 0.1
ROWS = 20_000  # a side; more cost time and show the same
WILD_PSI = 1.0  # absurd predictions count as a gross change, however few they are
BINS = 10  # deciles, as in PSI
FEWEST_IN_CELL = 10  # rows, for the chi-square law to hold
SHRINK = 20  # rows' worth of "no effect" in each code


class OutputCheck(NamedTuple):
    tests: tuple[OutputTest, ...] = ()
    trusted: bool = True
    surrogate: SurrogateCheck | None = None


def check_outputs(dataset: Dataset, comparison: Comparison, cache: Cache, seed: int) -> OutputCheck:
    """Weights balance the sides only where periods are alike. Otherwise validation's periods are the yardstick."""
    periods, status, classes = dataset.periods, dataset.batch_features.status, len(dataset.schema.classes)
    own, other = comparison.validation.rows, comparison.production
    if not periods or not dataset.periods_differ or own.outputs is None:
        return _check_balance(comparison, classes, seed, _follow_unbalanced(dataset))
    batch = subset(other.rows, other.known & other.rows.usable)
    if len(batch) < FEWEST_ROWS:
        return OutputCheck()
    if not classes and _wild(
        outputs_of(own).strength[own.usable].astype(float), outputs_of(batch).strength.astype(float)
    ):
        return OutputCheck((OutputTest(0.0, WILD_PSI),), trusted=False)
    moved_on = "pooled" in status.values()
    found = check_surrogate(dataset.schema.features, own, batch, periods, moved_on=moved_on, cache=cache, seed=seed)
    if not found:
        return OutputCheck()
    doubted = any(test.p_value < FALSE_DOUBT_RATE and test.excess_psi > SMALLEST_DOUBT for test in found.tests)
    return OutputCheck(found.tests, not doubted, found)


def _follow_unbalanced(dataset: Dataset) -> bool:
    """Whether the outputs follow a batch-level feature that no weights balance, and so are bound to move."""
    rows, features = dataset.validation, dataset.batch_features
    names = features.status.keys() - features.subpopulation.keys() if rows.outputs is not None else ()
    codes = (coarse_codes(dataset.profiles[name].scale, rows.features, name)[rows.usable] for name in names)
    return any(anova_p_value(each, outputs_of(rows).strength[rows.usable] * 1.0) < FALSE_DOUBT_RATE for each in codes)


def _check_balance(comparison: Comparison, classes: int, seed: int, bound_to_move: bool) -> OutputCheck:
    """Compare the outputs themselves, and how they follow the features: swapped scores keep their distribution."""
    found, weighting = comparison.shift_model, comparison.weighting
    own, other = comparison.validation, comparison.production
    if not found or not weighting or not comparison.estimable or own.rows.outputs is None:
        return OutputCheck()
    weights = np.concatenate(
        [comparison.weights * own.rows.usable, other.rows.weights * (other.known & other.rows.usable)]
    )
    by_side = [np.flatnonzero((weights > 0) & (found.side == side)) for side in (False, True)]
    by_side = [rows[pick(len(rows), ROWS, seed)] for rows in by_side]
    if min(effective_size(weights[rows]) for rows in by_side) < FEWEST_ROWS:
        return OutputCheck()
    rows = np.concatenate(by_side)
    parts = outputs_of(own.rows)[by_side[0]], outputs_of(other.rows)[by_side[1] - len(own.rows)]
    strength = np.concatenate([part.strength for part in parts]).astype(float)
    side, buckets, weights = found.side[rows], buckets_of(found.keys[rows]), weights[rows]
    if not classes and _wild(*(strength[side == which] for which in (False, True))):
        return OutputCheck((OutputTest(0.0, WILD_PSI),), trusted=False)
    if bound_to_move:
        return OutputCheck()
    tests = [_imbalance(_cells(parts, strength, classes), side, buckets, weights)]
    teach = ~side & (buckets % 2 == 0)
    if teach.any() and (~side & ~teach).any():
        codes = found.codes[rows]
        surprises = [_surprise(codes, placements(strength, strength), teach)]
        if classes > 2:
            surprises += [_class_fit(codes, np.concatenate([p.predicted for p in parts]).astype(int), classes, teach)]
        tests += [_imbalance(_bins(each, BINS), side[~teach], buckets[~teach], weights[~teach]) for each in surprises]
    tests = [(min(1.0, len(tests) * p), size - SHIFT_LEFT_BY_WEIGHTS * weighting.divergence) for p, size in tests]
    trusted = not any(p < FALSE_DOUBT_RATE and excess > 0 for p, excess in tests)
    return OutputCheck(tuple(OutputTest(*test) for test in tests), trusted)


def compare_scales(validation: Rows, production: Rows) -> OutputScale | None:
    sides = [typical_outputs(rows) for rows in (validation, production)]
    if not all(map(len, sides)):
        return None
    shares = [0.0 if side.scores is None else float(improbable(side.scores).mean()) for side in sides]
    ends = np.array([np.quantile(side.strength.astype(float), [0.1, 0.9]) for side in sides])
    sizes, spreads = np.abs(ends).max(axis=1), np.ptp(ends, axis=1)
    ratios = (float(other / own) if own else None for own, other in (sizes, spreads))
    return OutputScale((shares[0], shares[1]), *ratios)


def _wild(own: Floats, other: Floats) -> bool:
    """A few absurd predictions can decide a metric, and fill no bin."""
    beyond = int(((other < own.min() - np.ptp(own)) | (other > own.max() + np.ptp(own))).sum())
    return bool(beyond_chance(0, len(own), beyond, len(other), 1))


def _surprise(codes: Codes, rank: Floats, teach: Bools) -> Floats:
    """For the other rows, how far each output lies from what the teaching rows would give its features."""
    tables = backfit(codes[teach], rank[teach], range(len(codes.sizes)), passes=2, shrink=SHRINK)
    fitted = sum(table[column] for table, column in zip(tables, codes[~teach].values, strict=True))
    return np.asarray(rank[~teach] - fitted)


def _class_fit(codes: Codes, predicted: Ints, classes: int, teach: Bools) -> Floats:
    """For the other rows, how well their features suit their predicted class, by naive Bayes."""
    fit = np.zeros(np.count_nonzero(~teach))
    for column, size in zip(codes.values, codes.sizes, strict=True):
        cells = predicted * size + column
        seen = np.bincount(cells[teach], minlength=classes * size).reshape(classes, size)
        due = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / teach.sum()
        fit += np.log((seen + SHRINK) / (due + SHRINK)).ravel()[cells[~teach]]
    return fit


def _cells(parts: tuple[Outputs, Outputs], strength: Floats, classes: int) -> Ints:
    """Predictions crossed with scores, so that a changed threshold shows as well as a changed score."""
    if not classes:
        return _bins(strength, BINS)
    predicted = np.concatenate([part.predicted for part in parts]).astype(int)
    cells = predicted * BINS + _bins(strength, max(2, 2 * BINS // classes))
    favourites = [part.scores.argmax(axis=1) for part in parts if part.scores is not None and part.scores.ndim == 2]
    return np.where(np.concatenate(favourites) == predicted, cells, -1) if favourites else cells


def _bins(values: Floats, count: int) -> Ints:
    """Quantile bins, with a margin so that one value stored at two precisions falls in one bin."""
    edges = np.quantile(values, np.arange(1, count) / count, method="lower")
    return np.searchsorted(edges + 1e-6 * np.abs(edges), values)


def _imbalance(cells: Ints, side: Bools, buckets: Ints, weights: Floats) -> tuple[float, float]:
    """The p-value of a difference between the sides' weighted shares, and its PSI beyond what noise gives."""
    cells = np.unique(cells, return_inverse=True)[1]
    count = int(cells.max()) + 1
    sizes = np.array([effective_size(weights[rows]) for rows in (~side, side)])
    sums = np.bincount((side * BUCKETS + buckets) * count + cells, weights, 2 * BUCKETS * count)
    tables = sums.reshape(2, BUCKETS, count) / np.bincount(side, weights)[:, None, None]
    shares = tables.sum(axis=1)
    pooled = sizes @ shares / sizes.sum()
    # The spread between buckets holds the weights and any dependence; the floor guards cells with few rows.
    spread = ((tables - tables.sum(axis=2, keepdims=True) * shares[:, None]) ** 2).sum(axis=1)
    variance = np.maximum(spread, pooled / sizes[:, None]).sum(axis=0)
    tested = pooled * sizes.sum() >= FEWEST_IN_CELL
    distance = ((shares[0] - shares[1]) ** 2 / variance)[tested].sum()
    excess = psi(*(shares * sizes[:, None])) - (count - 1) * (1 / sizes).sum()
    return float(chdtrc(max(1, tested.sum()), distance)), float(excess)
