"""One interval routine for every estimate.

Rows are summed into buckets, whole units at a time, and every replicate is one row of a matrix product.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from shiftwatch.arrays import Floats
from shiftwatch.results.estimate import Estimate, undefined

BUCKETS = 256  # a variance from this many sums is good to about 9%, whatever the number of rows
REPLICATES = 1000  # leaves 25 beyond each end of an interval
PRIOR_ROWS = 4  # a right and a wrong row for each of two predictions
UPPER = 0.975  # the quantile at the top of a 95% interval
UNDEFINED = "It is undefined on these rows."


@lru_cache(maxsize=4)
def multipliers(seed: int, stream: int) -> Floats:
    """Bayesian bootstrap weights, (replicates, buckets). None is zero, so no replicate loses a rare class."""
    draws = np.random.default_rng([seed, stream]).standard_exponential((REPLICATES, BUCKETS))
    return np.asarray(draws / draws.mean(axis=1, keepdims=True))


@lru_cache(maxsize=4)
def prior_multipliers(seed: int, stream: int) -> Floats:
    """Jeffreys's prior: each unseen row counts as half a row on average."""
    return np.random.default_rng([seed, stream, 1]).standard_gamma(0.5, (REPLICATES, PRIOR_ROWS))


@dataclass(frozen=True)
class Draws:
    """A value and its bootstrap replicates. Differences are paired, replicate by replicate."""

    value: float
    replicates: Floats
    freedom: float = np.inf  # of the variance estimate; few units make intervals wider
    reason: str | None = None
    difference: bool = False  # its interval also holds the one that its p-value implies

    @staticmethod
    def missing(reason: str) -> "Draws":
        return Draws(np.nan, np.full(REPLICATES, np.nan), reason=reason)

    def __sub__(self, other: "Draws") -> "Draws":
        freedom = min(self.freedom, other.freedom)
        return Draws(
            self.value - other.value, self.replicates - other.replicates, freedom, self.reason or other.reason, True
        )

    @property
    def defined(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.replicates).mean() > 0.5)

    @property
    def _finite(self) -> Floats:
        return self.replicates[np.isfinite(self.replicates)]

    @property
    def error(self) -> float:
        return float(np.std(self._finite)) if self.defined else np.nan

    def p_value(self) -> float:
        """Two-sided, against zero. 1 where undefined."""
        if not self.defined or abs(self.value) < 1e-12:
            return 1.0
        # The nearer to zero of the value and the replicates' centre, which the prior pulls in on few events.
        distance = np.clip(np.sign(self.value) * np.mean(self._finite), 0, abs(self.value))
        return float(2 * stdtr(self.freedom, -distance / self.error)) if self.error else 0.0

    def estimate(self, bounds: tuple[float, float] = (-np.inf, np.inf)) -> Estimate:
        if not self.defined:
            return undefined(self.reason or UNDEFINED)
        ordered = np.sort(self._finite)
        ends = ordered[[round(share * (len(ordered) - 1)) for share in (1 - UPPER, UPPER)]] - self.value
        if self.difference:
            ends = np.array([min(ends[0], -ndtri(UPPER) * self.error), max(ends[1], ndtri(UPPER) * self.error)])
        below, above = ends * stdtrit(self.freedom, UPPER) / ndtri(UPPER)
        value, low, high = np.clip(self.value + np.array([0, min(0, below), max(0, above)]), *bounds).tolist()
        return Estimate(value, low, high)


def holm(p_values: Floats | list[float]) -> Floats:
    """Holm's adjusted p-values, in the order given.

    >>> holm([0.04, 0.01, 0.03]).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)))
    return adjusted
