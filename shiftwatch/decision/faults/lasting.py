"""A fault starts on a plain signature, and goes on for as long as the column is nearer to it than to its usual self."""

from shiftwatch.decision.faults.fault import CLEARLY_NEARER, LARGE_STEP, SMALL_STEP, UNLIKE
from shiftwatch.decision.faults.usual import Usual
from shiftwatch.results.summaries import ColumnSummary


def is_unchanged(was: ColumnSummary, now: ColumnSummary) -> bool:
    return abs(now.nulls - was.nulls) < LARGE_STEP / 2 and Usual([was]).distance(now) < UNLIKE


def goes_on(kind: str, was: ColumnSummary, now: ColumnSummary, usual: Usual) -> bool:
    """`was` is the column on the fault's last night."""
    if not usual.nights:
        return is_unchanged(was, now)
    match kind:
        case "nulls":
            return _stays_up(was.nulls, now.nulls, usual.of(lambda night: night.nulls).max())
        case "renamed":
            return _stays_up(was.unseen or 0, now.unseen or 0, usual.of(lambda night: night.unseen).max(initial=0))
        case "default" | "surge" if was.common and not usual.calendar:
            value = max(was.common, key=lambda each: was.common[each] - usual.shares(each).mean())
            return _stays_up(was.common[value], now.common.get(value, 0), usual.shares(value).max())
        case "unit" | "sign" | "offset" | "swapped" if not usual.calendar:
            own = usual.distance(now)
            return own >= UNLIKE and Usual([was]).distance(now) < CLEARLY_NEARER * own
    return False


def _stays_up(was: float, now: float, highest: float) -> bool:
    return bool(now - highest >= max(was - highest, SMALL_STEP) / 2)
