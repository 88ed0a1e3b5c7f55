"""The signature of each fault in one column. Each lies well outside what ordinary nights show."""

import re
from collections.abc import Callable
from itertools import pairwise
from operator import eq
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.decision.faults.usual import CONSTANT, MOST, WEEK, Usual, top_share, top_value
from shiftwatch.formatting import percent
from shiftwatch.results.summaries import MEDIAN, QUANTILES, ColumnSummary

# Shares of rows. They are choices: a fifth is more than a holiday or a station's outage moves, and a twentieth is as
# much as makes unknown territory a finding.
LARGE_STEP, SMALL_STEP = 0.2, 0.05
LEVEL_SURGE = 0.3  # real changes move a level's share further than they pile numbers on one value
STEADY_SURGE = 5  # times a level's usual rise is enough in a column that hardly moves, down to half of that step
NOISE = 4  # standard errors of a share
RUNS = 0.3  # the correlation between neighbouring rows from which values come in runs, as weather and orders do
SCATTERED = 0.25  # of the usual such correlation: a fault strikes rows at random
# Times the usual values. Pounds to kilograms is 2.2; less than that needs the digits to have changed too.
OTHER_UNIT, OTHER_DIGITS = 2.0, 1.2
PAST_RECENT = 1.5  # times the most extreme recent night, since a cold snap halves a temperature but is no record
UNIT_DEVIATIONS = 5  # of the column's size between ordinary nights
STRAY = 10  # times the furthest usual value, or usual ranges away: more than a storm or a large order gives
COUNTER_JUMP = 5  # times its greatest value: a week or a month starts again, but never leaps ahead
ONE_SIDED = 0.25  # of its reach to one side of zero, at most, does a column with a sign reach to the other
CLEARLY_NEARER = 0.5  # of its distance from its own usual values, for a column to resemble something else
UNLIKE = 0.3  # the least distance at which a column is unlike itself
NEARLY_EVERY = 0.95  # of ordinary nights


class Tonight(NamedTuple):
    name: str
    column: ColumnSummary
    rows: int
    last_night: ColumnSummary | None


class Fault(NamedTuple):
    kind: str
    message: str
    size: float


def _noise(share: float, rows: int) -> float:
    return NOISE * float(np.sqrt(max(share * (1 - share), 1 / rows) / rows))


def _scattered(runs: float | None, usual: Floats) -> bool:
    """Whether rows that come in runs on ordinary nights are scattered tonight."""
    typical = float(np.median(usual)) if len(usual) > 2 else 0.0
    return runs is not None and typical >= RUNS and runs < max(SCATTERED * typical, usual.min() / 2)


def nulls(tonight: Tonight, usual: Usual) -> Fault | None:
    name, column, rows, _ = tonight
    # An outage of some hours ends by itself, so it takes more rows than a failing join does.
    outage = (column.null_runs or 0) >= RUNS or len(usual.nights) < WEEK
    step, shares = LARGE_STEP if outage else SMALL_STEP, (usual if outage else usual.settled).of(lambda n: n.nulls)
    typical, high = float(np.median(shares)), float(shares.max())
    stepped = column.nulls >= high + max(step, 2 * (high - typical), _noise(high, rows))
    scattered = typical + LARGE_STEP <= column.nulls <= MOST and _scattered(
        column.null_runs, usual.of(lambda n: n.null_runs)
    )
    if not (stepped or scattered):
        return None
    message = f"{name!r} is null on {percent(column.nulls)} of rows, usually {percent(typical)}"
    return Fault("nulls", f"{message}: a failed join or lookup?", column.nulls)


def renamed(tonight: Tonight, usual: Usual) -> Fault | None:
    name, column, rows, _ = tonight
    respelt = column.respelt
    if respelt and respelt.share >= SMALL_STEP + 2 * usual.of(_respelt_share).max() and not _is_added(tonight, usual):
        example = f", such as {respelt.unseen!r} for {respelt.known!r}" if respelt.unseen else ""
        message = f"{name!r} has known levels under new names on {percent(respelt.share)} of rows{example}"
        return Fault("renamed", f"{message}: renamed or cut short?", respelt.share)
    shares, unseen = usual.of(lambda night: night.unseen), column.unseen or 0.0
    if (
        usual.calendar
        or not len(shares)
        or unseen < shares.max() + 0.5 * (1 - shares.max()) + _noise(shares.max(), rows)
    ):
        return None
    if unseen < MOST and any(
        share >= MOST * unseen and not usual.shares(v).any() for v, share in column.common.items()
    ):
        return None  # one new level is new territory
    message = f"{name!r} has levels that validation never had on {percent(unseen)} of rows"
    return Fault("renamed", f"{message}, usually {percent(float(np.median(shares)))}: new codes?", unseen)


def _is_added(tonight: Tonight, usual: Usual) -> bool:
    """Whether one new level only resembles a known one, which has kept its rows: 'gold_plus' beside 'gold'."""
    respelt, common = tonight.column.respelt, tonight.column.common
    if not (respelt and respelt.unseen and respelt.known) or common.get(respelt.unseen, 0) < MOST * respelt.share:
        return False
    return bool(np.median(usual.shares(respelt.known)) - common.get(respelt.known, 0) < respelt.share / 2)


def _respelt_share(night: ColumnSummary) -> float:
    return night.respelt.share if night.respelt else 0.0


def _spike(tonight: Tonight, usual: Usual, value: str, kind: str = "default") -> Fault:
    share, typical = tonight.column.common[value], float(np.median(usual.shares(value)))
    shown = value if tonight.column.quantiles else repr(value)
    before = f"usually {percent(typical)}" if typical else "which is rare on other nights"
    return Fault(kind, f"{tonight.name!r} is {shown} on {percent(share)} of rows, {before}: a default value?", share)


def default(tonight: Tonight, usual: Usual) -> Fault | None:
    """A number that is written in place of the real ones."""
    column = tonight.column
    if not column.quantiles or not len(usual.quantiles):
        return None
    for value, share in column.common.items():
        of_all_rows = share * (1 - column.nulls)
        if of_all_rows < SMALL_STEP or share < 2 * np.median(usual.shares(value)):
            continue
        if _is_sentinel(value, usual):
            return _spike(tonight, usual, value)
        if of_all_rows >= LARGE_STEP and not usual.calendar and _piles_up(tonight, usual, value):
            # Of a rating's few values, any may really take over.
            rating = all(night.common.get(value) and sum(night.common.values()) >= CONSTANT for night in usual.nights)
            return _spike(tonight, usual, value, "surge" if rating else "default")
    return None


def _piles_up(tonight: Tonight, usual: Usual, value: str) -> bool:
    """More than on any night; or on scattered rows; or on two nights running, which a large order does not."""
    _, column, rows, last_night = tonight
    share, tops = column.common[value], usual.of(top_share)
    step = max(LARGE_STEP, _noise(tops.max(), rows))
    in_runs = (column.mode_runs or 0) >= RUNS  # the wind can stay in one quarter for days
    if share >= tops.max() + step * (2 if in_runs else 1):
        return True
    if value == top_value(column) and _scattered(column.mode_runs, usual.of(lambda night: night.mode_runs)):
        return bool(share >= np.median(tops) + LARGE_STEP / 2)
    if not last_night or in_runs:
        return False
    pairs = pairwise(usual.nights[:-1])
    twice = [
        max((min(s, after.common.get(v, 0)) for v, s in night.common.items()), default=0) for night, after in pairs
    ]
    return bool(min(share, last_night.common.get(value, 0)) >= np.quantile(twice, NEARLY_EVERY) + step)


def surge(tonight: Tonight, usual: Usual) -> Fault | None:
    """A level that takes over. It may be a default, or real."""
    if tonight.column.quantiles or usual.calendar:
        return None
    shares = {value: usual.shares(value) for value in tonight.column.common}
    rises = {value: float(each.max() - np.median(each)) for value, each in shares.items()}
    step = np.clip(STEADY_SURGE * max(rises.values(), default=0), LEVEL_SURGE / 2, LEVEL_SURGE)
    for value, share in tonight.column.common.items():
        high = float(shares[value].max())
        if share >= high + max(step, rises[value], _noise(high, tonight.rows)):
            return _spike(tonight, usual, value, "surge")
    return None


def _is_sentinel(value: str, usual: Usual) -> bool:
    """A number that programs write for "unknown", where no real value lies."""
    number = float(value)
    if usual.calendar:  # which starts again at 0, and may reach 99
        return bool(re.fullmatch(r"-99+|999+", value))
    if re.fullmatch(r"-?99+(\.9+)?|0", value):
        return _far_outside(number, usual) or number < 0 <= usual.quantiles.min()
    return number == -1 and usual.quantiles.min() >= 0 and not usual.moving


def _far_outside(value: float, usual: Usual) -> bool:
    low, high = usual.quantiles.min(), usual.quantiles.max()
    return bool(high > low and not 2 * low - high <= value <= 2 * high - low)


def unit(tonight: Tonight, usual: Usual) -> Fault | None:
    """The usual values times a constant."""
    name, column, _, _ = tonight
    recent = usual.recent.quantiles
    if not column.quantiles or not len(recent):
        return None
    size, sizes = np.abs(column.quantiles[1:-1]).mean(), np.abs(recent[:, 1:-1]).mean(axis=1)
    more_digits = (column.decimals or 0) > usual.of(lambda night: night.decimals).max()
    if not size or not np.median(sizes[-WEEK:]):
        return None
    times = float(size / np.median(sizes[-WEEK:]))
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
    telling = np.abs(usual) > ONE_SIDED * np.abs(usual).mean()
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


def split(tonight: Tonight, usual: Usual) -> Fault | None:
    """A column of one value a night that has two, which are not neighbours in the calendar."""
    name, column, _, _ = tonight
    if not usual.calendar or len(column.common) < 2 or top_share(column) > usual.of(top_share).min() - LARGE_STEP:
        return None
    (first, share), (second, other), *_ = column.common.items()
    if len({top_value(night) for night in usual.nights}) < 2 or (column.mode_runs or 0) >= RUNS:
        return None  # it never changed before, or it changed at one moment of the batch
    if column.quantiles:
        low, high = sorted((float(first), float(second)))
        if high - low <= 1 or (low == 1 and high >= usual.quantiles.max()):
            return None
    message = f"{name!r} is {first} on {percent(share)} of rows and {second} on {percent(other)}"
    return Fault("default", f"{message}, and usually has one value in a batch: a default value?", other)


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
    if not usual.moving or usual.lumpy or sum(_far_outside(value, usual) for value in column.quantiles) <= MEDIAN:
        return None
    return Fault("offset", f"{name!r} is typically {middle:g}, far from its usual {typical:g}: another scale?", middle)


# The first that fits names the fault.
SIGNATURES: tuple[Callable[[Tonight, Usual], Fault | None], ...] = (
    nulls,
    renamed,
    sign,
    split,
    unit,
    default,
    offset,
    stray,
    stale,
    surge,
)
PLAINEST = (nulls, renamed, new_unit)  # these show even against validation as a whole
