"""Seeded folds, buckets and samples that keep dependent rows together."""

import numpy as np
from numpy.typing import NDArray

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.stats.bootstrap import BUCKETS

Keys = NDArray[np.uint64]
MANY_UNITS = 200  # from here on, chance alone fills the folds about evenly
PROBED_KEYS = 4000  # units are counted among this many rows, for speed
FEWEST_PICKED = 50  # a model needs some rows, even where one weight outweighs the rest
TWO_FOLD_ROWS = 30_000  # a side; four folds train on more of a small sample, and two are faster on a large one


def scramble(values: Ints, seed: int) -> Keys:
    """A seeded one-to-one hash (the SplitMix64 finaliser)."""
    keys: Keys = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def distinct_count(keys: Keys) -> int:
    """NumPy's `unique` hashes, which takes many times longer than a sort."""
    return int(np.count_nonzero(np.diff(np.sort(keys)))) + bool(len(keys))


def buckets_of(keys: Keys) -> Ints:
    return (keys % np.uint64(BUCKETS)).astype(np.intp)


def fold_count(rows: int) -> int:
    return 4 if rows < TWO_FOLD_ROWS else 2


def deal_folds(keys: Keys, strata: Ints | Bools, folds: int) -> Ints:
    """Whole units go to folds by their keys. A few are dealt in turn, stratum by stratum, to spread evenly."""
    probed = keys[:: 1 + len(keys) // PROBED_KEYS]
    if np.bincount(strata).min() >= MANY_UNITS and distinct_count(probed) >= 2 * MANY_UNITS:
        return (keys // np.uint64(BUCKETS) % np.uint64(folds)).astype(np.intp)
    _, first, unit = np.unique(keys, return_index=True, return_inverse=True)
    turn = np.empty(len(first), dtype=np.intp)
    turn[np.argsort(strata[first], kind="stable")] = np.arange(len(first))
    return turn[unit] % folds


def pick(rows: int, most: int, seed: int, weights: Floats | None = None) -> Ints:
    """At most `most` row numbers, in order.

    Under unequal weights they are a systematic resample, so that whatever is fitted on them needs no weights. It is
    only as large as the rows are worth, which keeps tests against row noise about right.
    """
    if weights is not None and rows and np.ptp(weights):
        size = min(rows, most, max(FEWEST_PICKED, round(effective_size(weights))))
        marks = (np.arange(size) + np.random.default_rng(seed).random()) / size
        return np.searchsorted((running := np.cumsum(weights)) / running[-1], marks, "right")
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def effective_size(weights: Floats | Ints) -> float:
    """Kish's (sum w)^2 / sum w^2.

    >>> effective_size(np.array([1.0, 1.0, 2.0]))
    2.6666666666666665
    """
    squares = weights @ weights
    return float(min(weights.sum() ** 2 / squares, len(weights))) if squares else 0.0


def effective_rows(weights: Floats) -> Floats:
    """The weights, scaled to sum to their effective size.

    >>> effective_rows(np.array([5.0, 5.0, 0.0])).tolist()
    [1.0, 1.0, 0.0]
    """
    return np.asarray(weights * (weights.sum() / (weights @ weights or 1)))
