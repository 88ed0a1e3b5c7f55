"""Names the fault in each column of a night. Each signature lies well outside what ordinary nights show."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from shiftwatch.decision.faults.fault import CLEARLY_NEARER, UNLIKE, Fault, Tonight
from shiftwatch.decision.faults.scales import new_unit, offset, sign, stale, stray, unit
from shiftwatch.decision.faults.shares import default, nulls, renamed, split, surge
from shiftwatch.decision.faults.usual import Usual
from shiftwatch.results.summaries import ColumnSummary, NightSummary

SIGNATURES = (nulls, renamed, sign, split, unit, default, offset, stray, stale, surge)  # the first that fits
PLAINEST = (nulls, renamed, new_unit)  # these show even against validation as a whole
MOST_PAIRED = 20  # of the columns that are least like themselves; a swap is among the first


def name_faults(
    night: NightSummary, last_night: NightSummary | None, usual: Mapping[str, Usual], new: Mapping[str, Usual]
) -> dict[str, Fault]:
    """`usual` holds the columns that have enough ordinary nights, and `new` what is known of the others."""
    found = _swaps(night, usual)
    for known, signatures in ((usual, SIGNATURES), (new, PLAINEST)):
        for name in (name for name in known.keys() - found.keys() if known[name].nights):
            before = last_night.columns.get(name) if last_night else None
            tonight = Tonight(name, night.columns[name], night.rows, before)
            if fault := next(filter(None, (signature(tonight, known[name]) for signature in signatures)), None):
                found[name] = fault
    return {name: found[name] for name in night.columns if name in found}


def _swaps(night: NightSummary, usual: Mapping[str, Usual]) -> dict[str, Fault]:
    columns = {
        name: column for name, column in night.columns.items() if name in usual and (column.common or column.quantiles)
    }
    found: dict[str, Fault] = {}
    for pair in (*_by_shape(columns, usual), *_by_values(columns, usual)):
        if found.keys().isdisjoint(pair):
            names = " and ".join(map(repr, sorted(pair)))
            found |= dict.fromkeys(
                pair, Fault("swapped", f"{names} look swapped: each has the other's usual values.", 1.0)
            )
    return found


def _by_shape(columns: Mapping[str, ColumnSummary], usual: Mapping[str, Usual]) -> Iterator[tuple[str, str]]:
    """Two columns that are each unlike themselves, and like the other."""
    own = {name: usual[name].distance(column) for name, column in columns.items()}
    unlike = sorted((name for name in own if own[name] >= UNLIKE), key=lambda name: -own[name])[:MOST_PAIRED]
    for first, second in combinations(unlike, 2):
        if any(own[name] > usual[name].farthest for name in (first, second)):
            one, other = usual[second].distance(columns[first]), usual[first].distance(columns[second])
            if one < own[first] and other < own[second] and one + other < CLEARLY_NEARER * (own[first] + own[second]):
                yield first, second


def _by_values(columns: Mapping[str, ColumnSummary], usual: Mapping[str, Usual]) -> Iterator[tuple[str, str]]:
    """Where two columns cover the same range, the very values tell: one now has those that the other has lost."""
    values = {name: set(column.quantiles) for name, column in columns.items()}
    strange = [name for name in values if len(values[name]) > 2 and len(values[name] & usual[name].grid) <= 1]
    for owner in (name for name in strange if usual[name].grid):
        for name in strange:
            if name != owner and len(values[name] & usual[owner].grid) > max(2, len(values[name]) / 2):
                yield name, owner
