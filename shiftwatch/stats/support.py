"""Where one sample has rows and the other, beyond chance, has next to none."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from shiftwatch.arrays import Bools, Floats, Ints

# A region is unknown where each validation row in it, and one more for luck, would have to stand for this many,
# or for half of the batch. Both are choices.
UNKNOWN_RATIO, UNKNOWN_SHARE = 30, 0.5
FALSE_REGION_RATE = 1e-3  # of each test, after its correction; a choice for a job that runs nightly
FEWEST_ROWS = 10  # a region with fewer is not worth a rule; a choice
NARROWEST_GAP = 0.1  # of the values' range; in a narrower gap, the rows on either side speak for those within
FEWEST_STRAYS, ROWS_PER_STRAY, MOST_STRAYS = 2, 10_000, 10  # so that a few typing errors hide no region; choices
BLOCK = 32  # sorted values that are searched for a gap at once; more than a span passes over
# What counts as rounding. These are choices, but for the last two.
REPEATS, GRID_VALUES, GRID_SHARE = 3, 8, 0.9  # a grid has this many repeated values, which hold this share of the rows
CONSTANT_MARGIN, REPEAT_MARGIN = 2e-3, 0.02  # of a lone value; of the way from a repeated value to its neighbour
GRID_MARGIN, FLOAT32_MARGIN = 0.51, 1e-6  # just over half a step; just over what storing 7 digits loses


class Span(NamedTuple):
    """The values strictly between `low` and `high`."""

    low: float
    high: float


def strays(rows: int) -> int:
    """How many of this many validation rows may lie in a region that still counts as unknown."""
    return min(MOST_STRAYS, FEWEST_STRAYS + rows // ROWS_PER_STRAY)


def beyond_chance(few: Ints | int, rows: int, many: Ints | int, other_rows: int, tries: float | Ints) -> Bools:
    """Whether one distribution could hardly put so few of `rows` and so many of `other_rows` in a region."""
    return np.asarray(bdtr(few, few + many, rows / (rows + other_rows)) * tries < FALSE_REGION_RATE)


def unsupported(few: Ints | int, rows: int, many: Ints | int, other_rows: int, tries: float | Ints) -> Bools:
    """Whether a region holds too few of `rows` to speak for the other sample's, after this many looks for one."""
    outweighed = many / other_rows >= np.minimum(UNKNOWN_RATIO * (few + 1) / (rows + 1), UNKNOWN_SHARE)
    significant = beyond_chance(few, rows, many, other_rows, tries)
    return np.asarray((few <= strays(rows)) & (many >= FEWEST_ROWS) & outweighed & significant)


def reach(values: Floats, of: Floats) -> Floats:
    """How far a number may differ by rounding alone from each of some of these sorted values. 0 for infinity."""
    in_runs = np.zeros(len(values), dtype=bool)
    run_starts = values[REPEATS - 1 :] == values[: 1 - REPEATS]
    for step in range(REPEATS):
        in_runs[step : step + len(run_starts)] |= run_starts
    own = values[np.searchsorted(values, of).clip(max=len(values) - 1)]
    first, end = np.searchsorted(values, own, "left"), np.searchsorted(values, own, "right")
    nearest = np.minimum(own - value_at(values, first - 1), value_at(values, end) - own)
    margin = np.maximum(np.where(in_runs[first], REPEAT_MARGIN * nearest, 0), FLOAT32_MARGIN * np.abs(own))
    if values[0] == values[-1]:
        margin = np.full(len(of), CONSTANT_MARGIN * abs(values[0]) + 1e-9)
    elif np.count_nonzero(in_runs) >= GRID_SHARE * len(values):
        is_first = np.append(True, values[1:] != values[:-1])
        if np.count_nonzero(is_first & in_runs) >= GRID_VALUES:  # a grid, such as whole years
            margin = np.full(len(of), GRID_MARGIN * np.median(np.diff(values[is_first])))
        elif (values[is_first] == np.rint(values[is_first])).all():
            margin = np.maximum(margin, GRID_MARGIN)  # a few whole numbers, such as ratings, are a grid too
    return np.where(np.isfinite(of), margin, 0.0)


def value_at(values: Floats, places: Ints) -> Floats:
    """Sorted values go on to infinity at both ends."""
    return np.where(places < 0, -np.inf, np.where(places < len(values), values.take(places, mode="clip"), np.inf))


def clear_between(values: Floats, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """The stretch between each pair of the sorted values that is no rounding of either."""
    margin = reach(values, np.append(below, above))
    return below + margin[: len(below)], above - margin[len(below) :]


def empty_spans(own: Floats, other: Floats, rows: int, other_rows: int, features: int) -> list[Span]:
    """The tails and gaps of `own` that `other` fills. Both are sorted and finite; `rows` counts missing ones too."""
    if not len(own) or not len(other):
        return []
    most = min(strays(rows), len(own) - 1)
    width = own[len(own) * 99 // 100] - own[len(own) // 100]  # without outliers
    narrowest = NARROWEST_GAP * width
    # A span runs from one of the values to a later one, and passes over the strays between them.
    steps = np.diff(own[BLOCK - 1 :: BLOCK], prepend=-np.inf, append=np.inf)
    blocks = np.flatnonzero(steps > narrowest / 2)  # a span lies in two blocks at most
    near = np.unique((BLOCK * blocks[:, None] + np.arange(-BLOCK, BLOCK)).clip(0, len(own) - most))
    wide = near[value_at(own, near + most) - value_at(own, near - 1) > narrowest]
    starts = np.union1d(wide, np.arange(len(own) - most, len(own) + 1))
    first, skipped = (grid.ravel() for grid in np.meshgrid(starts, np.arange(most + 1)))
    first, skipped = first[first + skipped <= len(own)], skipped[first + skipped <= len(own)]
    low, high = value_at(own, first - 1), value_at(own, first + skipped)
    crowded = np.searchsorted(other, high) - np.searchsorted(other, low) >= FEWEST_ROWS
    first, skipped, low, high = first[crowded], skipped[crowded], low[crowded], high[crowded]
    low, high = clear_between(own, low, high) if len(first) else (low, high)
    inside = np.maximum(0, np.searchsorted(other, high, "left") - np.searchsorted(other, low, "right"))
    tries = features * np.where(np.isinf(high - low), 2, len(own))
    found = np.flatnonzero((high - low > narrowest) & unsupported(skipped, rows, inside, other_rows, tries))
    # A stray is passed over when the rows beyond it are more than chance would put there.
    worth = inside[found] - skipped[found] * other_rows / rows
    candidates = [Span(float(low[at]), float(high[at])) for at in found[np.argsort(-worth, kind="stable")]]
    # Values a whole range away, such as a sentinel or another unit, are unknown however small their share.
    for far in (Span(-np.inf, float(own[0] - width)), Span(float(own[-1] + width), np.inf)):
        many = int(np.searchsorted(other, far.high, "left") - np.searchsorted(other, far.low, "right"))
        if width and many >= FEWEST_ROWS and beyond_chance(0, rows, many, other_rows, 2 * features):
            candidates.append(far)
    spans: list[Span] = []
    for candidate in candidates:
        if all(candidate.high <= span.low or span.high <= candidate.low for span in spans):
            spans.append(candidate)
    return spans
