"""Faults that show in the shares of a column's rows: nulls, new names, and one value in place of others."""

import re
from itertools import pairwise

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.decision.faults.fault import LARGE_STEP, SMALL_STEP, Fault, Tonight
from shiftwatch.decision.faults.usual import CONSTANT, MOST, WEEK, Usual, top_share, top_value
from shiftwatch.formatting import percent
from shiftwatch.results.summaries import ColumnSummary

LEVEL_SURGE = 0.3  # real changes move a level's share further than they pile numbers on one value
STEADY_SURGE = 5  # times a level's usual rise is enough in a column that hardly moves, down to half of that step
NOISE = 4  # standard errors of a share
RUNS = 0.3  # the correlation between neighbouring rows from which values come in runs, as weather and orders do
SCATTERED = 0.25  # of the usual such correlation: a fault strikes rows at random
NEARLY_EVERY = 0.95  # of ordinary nights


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
        return usual.is_far(number) or number < 0 <= usual.quantiles.min()
    return number == -1 and usual.quantiles.min() >= 0 and not usual.moving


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
