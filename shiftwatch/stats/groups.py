"""How far groups of rows, such as periods or blocks of time, differ from each other beyond row noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, chdtrc

from shiftwatch.arrays import Floats, Ints


@dataclass(frozen=True)
class Contingency:
    counts: Floats  # (groups, codes), with no empty row or column

    @staticmethod
    def of(groups: Ints, codes: Ints) -> "Contingency":
        width = int(codes.max(initial=0)) + 1
        counts = np.bincount(groups * width + codes, minlength=(groups.max(initial=0) + 1) * width).reshape(-1, width)
        return Contingency(counts[counts.any(axis=1)][:, counts.any(axis=0)].astype(float))

    @property
    def _distances(self) -> Floats:
        """Each group's chi-square statistic against the pooled shares."""
        due = np.outer(self.counts.sum(axis=1), self.counts.sum(axis=0)) / self.counts.sum()
        return np.asarray(((self.counts - due) ** 2 / due).sum(axis=1))

    @property
    def _freedom(self) -> int:
        return max(1, (self.counts.shape[0] - 1) * (self.counts.shape[1] - 1))

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row."""
        return max(1.0, float(self._distances.sum()) / self._freedom)

    @property
    def p_value(self) -> float:
        return float(chdtrc(self._freedom, self._distances.sum()))

    @property
    def typical_distance(self) -> float:
        """The median group's distance from the pooled rows, less that of noise. On PSI's scale while it is small."""
        return float(np.median((self._distances - self.counts.shape[1] + 1) / self.counts.sum(axis=1)))

    @property
    def agreement(self) -> float:
        """Kappa for two rows of one group: 1 where each group has a single code, and 0 where groups are alike.

        >>> Contingency.of(np.array([0, 0, 1, 1]), np.array([3, 3, 5, 5])).agreement
        1.0
        """
        sizes, total = self.counts.sum(axis=1), self.counts.sum()
        within = ((self.counts * (self.counts - 1)).sum(axis=1) / np.maximum(1, sizes - 1)).sum() / total
        chance = ((self.counts.sum(axis=0) / total) ** 2).sum()
        return float((within - chance) / (1 - chance)) if chance < 1 else 0.0


def explained_share(groups: Ints, values: Floats) -> float:
    """The share of the values' variance that lies between groups."""
    centred = values - values.mean()
    between = (np.bincount(groups, centred) ** 2 / np.maximum(1, np.bincount(groups))).sum()
    return min(1.0, float(between / (centred @ centred))) if np.ptp(values) else 0.0


def anova_p_value(groups: Ints, values: Floats) -> float:
    """One-way analysis of variance; 1 where there is nothing to test."""
    count = np.count_nonzero(np.bincount(groups))
    if not 1 < count < len(values):
        return 1.0
    return float(betainc((len(values) - count) / 2, (count - 1) / 2, 1 - explained_share(groups, values)))
