"""Features as small integer codes, cut alike on both sides so that the cuts alone cannot tell the sides apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftwatch.arrays import Floats
from shiftwatch.stats.parallel import over_columns
from shiftwatch.stats.support import Span, clear_between, value_at

MISSING = 0
BINS = 48  # of equal rows; a choice, which with the tails and spans keeps a code within one byte
_TAIL = np.array([0.001, 0.003, 0.006, 0.012])  # finer cuts at the ends, where the two sides part first
QUANTILES = np.concatenate([_TAIL, np.arange(1, BINS) / BINS, 1 - _TAIL[::-1]])
MOST_SPANS = 8  # one-sided spans that get cuts of their own; a choice
QUANTILE_ROWS = 20_000  # a larger side is thinned towards this many, for speed


@dataclass(frozen=True)
class Codes:
    """`values[feature, row]`, where 0 is missing. A numeric feature's other codes are in order of size."""

    values: NDArray[np.uint8]
    sizes: Sequence[int]
    ordered: Sequence[bool]

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Codes":
        at = np.flatnonzero(rows) if rows.dtype == bool else rows  # `take` is several times faster than indexing
        return Codes(self.values.take(at, axis=1), self.sizes, self.ordered)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @property
    def categorical(self) -> list[int]:
        return [feature for feature, ordered in enumerate(self.ordered) if not ordered]

    def matrix(self, last_column: Floats) -> Floats:
        matrix = np.empty((len(self), len(self.sizes) + 1), dtype=np.float32)
        matrix[:, :-1], matrix[:, -1] = self.values.T, last_column
        return matrix

    def counts(self, weights: Floats | None = None) -> list[Floats]:
        def count(at: int) -> Floats:
            return np.bincount(self.values[at], weights, self.sizes[at]).astype(float)

        return over_columns(count, range(len(self.sizes)), len(self))


def cut_points(validation: Floats, production: Floats, spans: Sequence[Span]) -> Floats:
    """Cuts at pooled quantiles and at the ends of one-sided spans. Both samples are sorted and finite."""
    pooled = np.sort(np.concatenate([side[:: max(1, len(side) // QUANTILE_ROWS)] for side in (validation, production)]))
    if not len(pooled):
        return np.zeros(0)
    at = pooled[(QUANTILES * (len(pooled) - 1)).astype(int)]
    # Cut on both sides of a repeated value, so that a rare neighbour does not share its bin.
    above, below = np.searchsorted(pooled, at, "right"), np.searchsorted(pooled, at, "left")
    places = np.unique(np.append(above, below[above - below > len(pooled) / BINS]))
    places = places[(places > 0) & (places < len(pooled))]
    cuts = pooled[places - 1] / 2 + pooled[places] / 2
    if len(validation):
        cuts = _clear_of(validation, cuts)
    ends = np.ravel(spans[:MOST_SPANS])
    return np.unique(np.append(cuts, ends[np.isfinite(ends)]))


def _clear_of(validation: Floats, cuts: Floats) -> Floats:
    """Move cuts so that none parts a validation value from its rounded twin."""
    place = np.searchsorted(validation, cuts)
    lowest, highest = clear_between(validation, value_at(validation, place - 1), value_at(validation, place))
    return np.where(lowest > highest, (lowest + highest) / 2, np.clip(cuts, lowest, highest))


def bin_numbers(values: Floats, cuts: Floats) -> NDArray[np.uint8]:
    """Code c holds the values in (cuts[c - 2], cuts[c - 1]].

    >>> bin_numbers(np.array([np.nan, 0.0, 2.0, np.inf]), np.array([1.0])).tolist()
    [0, 1, 2, 2]
    """
    # With so few cuts, one vectorised comparison for each is several times faster than a binary search.
    codes: NDArray[np.uint8] = (values == values).view(np.uint8)
    for cut in cuts.tolist():
        codes += (values > cut).view(np.uint8)
    return codes
