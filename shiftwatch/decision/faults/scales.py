"""Faults that show in the size of a column's numbers: another unit, sign or offset, and stale values."""

from itertools import pairwise
from operator import eq

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.decision.faults.fault import CLEARLY_NEARER, UNLIKE, Fault, Tonight
from shiftwatch.decision.faults.usual import CONSTANT, WEEK, Usual, top_share
from shiftwatch.results.summaries import MEDIAN, QUANTILES, ColumnSummary

# Times the usual values. Pounds to kilograms is 2.2; less than that needs the digits to have changed too.
OTHER_UNIT, OTHER_DIGITS = 2.0, 1.2
PAST_RECENT = 1.5  # times the most extreme recent night, since a cold snap halves a temperature but is no record
UNIT_DEVIATIONS = 5  # of the column's size between ordinary nights
STRAY = 10  # times the furthest usual value, or usual ranges away: more than a storm or a large order gives
COUNTER_JUMP = 5  # times its greatest value: a week or a month starts again, but never leaps ahead
NEAR_ZERO = 0.25  # of the mean size: the ratio of a smaller quantile says nothing
ONE_SIDED = 0.25  # of its reach to one side of zero, at most, does a column with a sign reach to the other


def unit(tonight: Tonight, usual: Usual) -> Fault | None:
    """The usual values times a constant."""
    name, column, _, _ = tonight
    recent = usual.recent.quantiles
    if not column.quantiles or not len(recent):
        return None
    size, sizes = np.abs(column.quantiles[1:-1]).mean(), np.abs(recent[:, 1:-1]).mean(axis=1)
    more_digits = (column.decimals or 0) > usual.of(lambda night: night.decimals).max()
    if not size or not (lately := np.median(sizes[-WEEK:])):
        return None
    times = float(size / lately)
    if usual.calendar:
        leapt = size > COUNTER_JUMP * np.abs(usual.quantiles).max()
        changed = leapt or (more_digits and not usual.of(lambda night: night.decimals).any())
    elif more_digits and not usual.lumpy:
        changed = not 1 / OTHER_DIGITS < times < OTHER_DIGITS
    else:
        least = max(np.log(OTHER_UNIT), UNIT_DEVIATIONS * np.log(sizes[sizes > 0]).std())
        beyond = size > PAST_RECENT * sizes.max() or size < sizes.min() / PAST_RECENT
        changed = (
            beyond and abs(np.log(times)) >= least and _throughout(times, column, np.median(recent[-WEEK:], axis=0))
        )
    factor = max(times, 1 / max(times, 1e-300))
    ratio = f"{_factor(factor)} times" if times >= 1 else f"1/{_factor(factor)} of"
    return Fault("unit", f"{name!r} is {ratio} its usual values: a change of unit?", factor) if changed else None


def _factor(times: float) -> str:
    """
    >>> [_factor(times) for times in (2.5412, 101.3, 1000.2, 1e300)]
    ['2.54', '101', '1,000', '1e+300']
    """
    return f"{times:,.0f}" if 100 <= times < 1e9 else f"{times:.3g}"


def new_unit(tonight: Tonight, usual: Usual) -> Fault | None:
    """Before it is known which columns have one value a night."""
    return None if usual.calendar or top_share(tonight.column) >= CONSTANT else unit(tonight, usual)


def stray(tonight: Tonight, usual: Usual) -> Fault | None:
    """Some rows far beyond any night's values, as when one source of several changes its unit."""
    name, column, _, _ = tonight
    if not column.quantiles or not len(usual.quantiles) or usual.calendar or usual.lumpy:
        return None
    low, high = float(usual.quantiles.min()), float(usual.quantiles.max())
    reach = STRAY * (high - low)
    floor = max(low - reach, STRAY * low) if low < 0 else low - reach
    ceiling = min(high + reach, STRAY * high) if high > 0 else high + reach
    beyond = [value for value in column.quantiles if not floor <= value <= ceiling]
    if not (reach and beyond and low <= column.quantiles[MEDIAN] <= high):
        return None
    message = f"{name!r} reaches {max(beyond, key=abs):g} on some rows, and usually lies within {low:g} to {high:g}"
    return Fault("stray", f"{message}: another unit in one part of the data?", len(beyond) / len(QUANTILES))


def _throughout(times: float, column: ColumnSummary, usual: Floats) -> bool:
    """Whether small values moved as large ones did. A storm or a large order stretches the tail alone."""
    telling = np.abs(usual) > NEAR_ZERO * np.abs(usual).mean()
    ratios = np.array(column.quantiles)[telling] / usual[telling]
    return bool((ratios > 0).all() and (np.abs(np.log(ratios / times)) <= abs(np.log(times)) / 2).all())


def sign(tonight: Tonight, usual: Usual) -> Fault | None:
    name, column, _, _ = tonight
    if not column.quantiles or not len(usual.quantiles) or (own := usual.distance(column)) < UNLIKE:
        return None
    flipped = ColumnSummary(0, quantiles=tuple(-value for value in column.quantiles[::-1]), decimals=column.decimals)
    low, high = usual.quantiles.min(), usual.quantiles.max()
    # A column that is centred on zero looks flipped whenever it drifts past zero.
    one_sided = min(high, -low) < ONE_SIDED * max(high, -low) and (
        column.quantiles[0] < low or column.quantiles[-1] > high
    )
    if not (one_sided and own > usual.farthest and usual.distance(flipped) < CLEARLY_NEARER * own):
        return None
    return Fault(
        "sign", f"{name!r} has its usual values with the opposite sign: a subtraction the wrong way round?", own
    )


def stale(tonight: Tonight, usual: Usual) -> Fault | None:
    name, column, _, last_night = tonight
    if not (
        usual.moving
        and len(set(column.quantiles)) == len(QUANTILES)
        and last_night
        and column.quantiles == last_night.quantiles
    ):
        return None
    kept = [sum(map(eq, before.quantiles, after.quantiles)) for before, after in pairwise(usual.nights)]
    if max(kept) == len(QUANTILES) or np.median(kept) > 1:  # whole numbers that hardly move repeat by chance
        return None
    return Fault("stale", f"{name!r} has the same values as in the batch before, as it never does: a stale join?", 1.0)


def offset(tonight: Tonight, usual: Usual) -> Fault | None:
    """For a column that moves every night, which the search for unknown territory passes over."""
    name, column, _, _ = tonight
    if not column.quantiles or not len(usual.quantiles) or usual.calendar:
        return None
    middle, typical = column.quantiles[MEDIAN], float(np.median(usual.recent.quantiles[:, MEDIAN]))
    if not usual.moving or usual.lumpy or sum(usual.is_far(value) for value in column.quantiles) <= MEDIAN:
        return None
    return Fault("offset", f"{name!r} is typically {middle:g}, far from its usual {typical:g}: another scale?", middle)
