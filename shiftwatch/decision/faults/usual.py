"""What one column is like on ordinary nights."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.results.summaries import ColumnSummary

WEEK = 7  # nights; undated batches are most often days
RECENT = 28  # nights: four weeks hold every weekday, and little of another season
CONSTANT = 0.99  # of a night's rows share one value
MOST = 0.9
MOVING_PSI = 0.25  # PSI's customary mark of a major shift
RECURRING = 0.8  # of a column's nightly quantiles are those of another night too, where it keeps to a grid
GAPS = 2.5  # times the last decimal lie between neighbouring values of a grid
OTHER_PRECISION = 0.3  # the distance between whole numbers and fractions that are otherwise alike


def top_share(column: ColumnSummary) -> float:
    return max(column.common.values(), default=0.0)


def top_value(column: ColumnSummary) -> str | None:
    return next(iter(column.common), None)


@dataclass(frozen=True)
class Usual:
    nights: Sequence[ColumnSummary]  # oldest first

    @cached_property
    def recent(self) -> "Usual":
        return Usual(self.nights[-RECENT:])

    def of(self, figure: Callable[[ColumnSummary], float | None]) -> Floats:
        """A figure on each night that has it."""
        return np.array([value for night in self.nights if (value := figure(night)) is not None], dtype=float)

    def shares(self, value: str) -> Floats:
        return self.of(lambda night: night.common.get(value, 0.0))

    @cached_property
    def quantiles(self) -> Floats:
        """(nights, quantiles), or empty for levels."""
        return np.array([night.quantiles for night in self.nights if night.quantiles])

    @cached_property
    def calendar(self) -> bool:
        """Whether the column has one value a night, as a weekday has. A month has two in some weeks."""
        values = [top_value(night) for night in self.nights if top_share(night) >= CONSTANT]
        return len(values) >= len(self.nights) * (0.5 if len(set(values)) > 1 else MOST)

    @property
    def settled(self) -> "Usual":
        """Without the last week, where there is enough before it: a fault that creeps must not raise its own bar."""
        return Usual(self.nights[:-WEEK]) if len(self.nights) >= 2 * WEEK else self

    @cached_property
    def typical_psi(self) -> float:
        return float(np.median(self.recent.of(lambda night: night.psi)))

    @property
    def moving(self) -> bool:
        """Whether most nights are far from validation as a whole, as the weather is."""
        return self.typical_psi >= MOVING_PSI

    @cached_property
    def lumpy(self) -> bool:
        """Whether most rows share one value, as rainfall does, so that ordinary nights hardly show the rest."""
        return bool(np.median(self.of(top_share)) > 1 / 2)

    @cached_property
    def grid(self) -> set[float]:
        """The values of a column that keeps to a few. Whole numbers are left out, since many columns share those."""
        nights = Counter(value for night in self.nights for value in set(night.quantiles) if value % 1)
        recurring = sum(count for count in nights.values() if count > 1)
        if len(nights) < 2 or recurring < RECURRING * nights.total():
            return set()
        # Any column with as many decimals would hit a grid that has no gaps.
        finest = 10.0 ** -self.of(lambda night: night.decimals).max()
        return set(nights) if np.diff(sorted(nights)).min() > GAPS * finest else set()

    def is_far(self, value: float) -> bool:
        """Whether a number lies a whole range away from the usual ones."""
        low, high = self.quantiles.min(), self.quantiles.max()
        return bool(high > low and not 2 * low - high <= value <= 2 * high - low)

    def distance(self, column: ColumnSummary) -> float:
        """To the nearest recent night, which copes with weekdays and seasons without a calendar."""
        return float(self.recent.distances(column).min(initial=1.0))

    @cached_property
    def farthest(self) -> float:
        """The greatest distance from a recent night to its nearest."""
        recent = self.recent
        nearest = (np.sort(recent.distances(night))[1:2] for night in recent.nights)
        return float(np.concatenate([[0.0], *nearest]).max())

    def distances(self, column: ColumnSummary) -> Floats:
        """From 0 for the same values to 1 for none in common."""
        if not column.quantiles:
            return self.of(lambda night: _unshared(column, night) if night.common and not night.quantiles else None)
        if not len(self.quantiles):
            return np.zeros(0)
        own = np.array(column.quantiles)
        apart = np.abs(self.quantiles - own).mean(axis=1)
        spread = _spread(self.quantiles) + _spread(own[None])
        whole = self.of(lambda night: night.decimals == 0 if night.quantiles else None)
        distances = apart / np.maximum(apart + spread / 2, 1e-300) + OTHER_PRECISION * (whole != (column.decimals == 0))
        return np.asarray(np.minimum(1, distances))


def _spread(quantiles: Floats) -> Floats:
    return np.asarray(np.abs(quantiles - quantiles.mean(axis=1, keepdims=True)).mean(axis=1))


def _unshared(first: ColumnSummary, second: ColumnSummary) -> float:
    shared = sum(min(share, second.common.get(value, 0.0)) for value, share in first.common.items())
    return 1 - shared / max(sum(first.common.values()), sum(second.common.values()))
