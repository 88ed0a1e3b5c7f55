"""Names the fault in each column of a night."""

from collections.abc import Mapping
from itertools import combinations

from shiftwatch.decision.faults.signatures import CLEARLY_NEARER, SIGNATURES, UNLIKE, Fault, Tonight
from shiftwatch.decision.faults.usual import Usual
from shiftwatch.results.summaries import NightSummary

MOST_PAIRED = 20  # of the columns that are least like themselves; a swap is among the first


def name_faults(night: NightSummary, last_night: NightSummary | None, usual: Mapping[str, Usual]) -> dict[str, Fault]:
    """`usual` holds the columns that have enough ordinary nights."""
    found = _swaps(night, usual)
    for name in usual.keys() - found.keys():
        tonight = Tonight(name, night.columns[name], night.rows, last_night.columns.get(name) if last_night else None)
        if fault := next(filter(None, (signature(tonight, usual[name]) for signature in SIGNATURES)), None):
            found[name] = fault
    return {name: found[name] for name in night.columns if name in found}


def _swaps(night: NightSummary, usual: Mapping[str, Usual]) -> dict[str, Fault]:
    """Two columns that are each unlike themselves, and like the other."""
    filled = (name for name in usual if night.columns[name].common or night.columns[name].quantiles)
    own = {name: usual[name].distance(night.columns[name]) for name in filled}
    unlike = sorted((name for name in own if own[name] >= UNLIKE), key=lambda name: -own[name])[:MOST_PAIRED]
    found: dict[str, Fault] = {}
    for first, second in combinations(unlike, 2):
        if first in found or second in found or all(own[name] <= usual[name].farthest for name in (first, second)):
            continue
        crossed = {
            first: usual[second].distance(night.columns[first]),
            second: usual[first].distance(night.columns[second]),
        }
        if sum(crossed.values()) < CLEARLY_NEARER * (own[first] + own[second]) and all(
            crossed[n] < own[n] for n in crossed
        ):
            names = " and ".join(map(repr, sorted(crossed)))
            found |= dict.fromkeys(
                crossed, Fault("swapped", f"{names} look swapped: each has the other's usual values.", 1.0)
            )
    return found
