"""Where one sample has rows and the other, beyond chance, has next to none."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from shiftwatch.arrays import Bools, Floats, Ints

# A region is unknown where each validation row in it, and one more for luck, would have to stand for this many.
UNKNOWN_RATIO = 30
FALSE_REGION_RATE = 1e-3
FEWEST_ROWS = 10
NARROWEST_GAP = 0.05  # of the values' range; in a narrower gap, the rows on either side speak for those within


class Span(NamedTuple):
    """The values strictly between `low` and `high`."""

    low: float
    high: float


def strays(rows: int) -> int:
    """How many of this many validation rows may lie in a region that still counts as unknown."""
    return min(10, 2 + rows // 10_000)


def beyond_chance(few: Ints | int, rows: int, many: Ints | int, other_rows: int, tries: float) -> Bools:
    """Whether one distribution could hardly put so few of `rows` and so many of `other_rows` in a region."""
    return np.asarray(bdtr(few, few + many, rows / (rows + other_rows)) * tries < FALSE_REGION_RATE)


def unsupported(few: Ints | int, rows: int, many: Ints | int, other_rows: int, tries: float) -> Bools:
    """Whether a region holds too few of `rows` to speak for the other sample's, after this many looks for one."""
    outweighed = many / other_rows >= np.minimum(UNKNOWN_RATIO * (few + 1) / (rows + 1), 0.5)
    significant = beyond_chance(few, rows, many, other_rows, tries)
    return np.asarray((few <= strays(rows)) & (many >= FEWEST_ROWS) & outweighed & significant)


def reach(values: Floats) -> Floats:
    """For each sorted value, how far another may differ from it by rounding alone."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    distinct, counts = values[starts], np.diff(starts, append=len(values))
    if len(distinct) == 1:
        return np.full(len(values), 2e-3 * abs(distinct[0]) + 1e-9)
    gaps, repeated = np.diff(distinct), counts >= 3
    if repeated.sum() >= 8 and counts[repeated].sum() >= 0.9 * len(values):
        return np.full(len(values), 0.51 * np.median(gaps))  # a grid, such as whole years
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return np.repeat(np.maximum(np.where(repeated, 0.02 * nearest, 0), 1e-6 * np.abs(distinct)), counts)


def empty_spans(own: Floats, other: Floats, rows: int, other_rows: int, features: int) -> list[Span]:
    """The tails and gaps of `own` that `other` fills. Both are sorted and finite; `rows` counts missing ones too."""
    if not len(own) or not len(other):
        return []
    margin = reach(own)
    lows, highs = np.append(-np.inf, own + margin), np.append(own - margin, np.inf)
    up_to_low, below_high = np.searchsorted(other, lows, "right"), np.searchsorted(other, highs, "left")
    cost = UNKNOWN_RATIO * other_rows / rows
    narrowest = NARROWEST_GAP * (own[len(own) * 99 // 100] - own[len(own) // 100])
    candidates = []
    for skipped in range(min(strays(rows), len(own) - 1) + 1):
        inside = below_high[skipped:] - up_to_low[: len(lows) - skipped]
        first = np.flatnonzero(inside >= max(FEWEST_ROWS, min(cost * (skipped + 1), other_rows / 2)))
        first = first[highs[first + skipped] - lows[first] > narrowest]
        is_tail = (first == 0) | (first == len(own) - skipped)
        for tail, tries in ((True, 2 * features), (False, len(own) * features)):
            chosen = first[is_tail == tail]
            chosen = chosen[unsupported(skipped, rows, inside[chosen], other_rows, tries)]
            # A stray is passed over when the rows beyond it are no fewer than chance would put there.
            candidates += [(inside[at] - skipped * cost / UNKNOWN_RATIO, at, at + skipped) for at in chosen]
    spans, taken = [], np.zeros(len(lows), dtype=bool)
    for _, start, end in sorted(candidates, reverse=True):
        if not taken[start : end + 1].any():
            taken[start : end + 1] = True
            spans.append(Span(float(lows[start]), float(highs[end])))
    return spans
