"""How the readings of batches, which come in any order and more than once, start and end alerts."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from shiftwatch.alerts.judgement import needs_labels
from shiftwatch.alerts.notice import Brief, Status
from shiftwatch.alerts.state import RANK, Firing, Reading, State
from shiftwatch.results.audit import Alert
from shiftwatch.results.history import AlertEvent

READINGS_KEPT = 800  # a month of hourly batches
EVENTS_KEPT = 1000
NEARLY = 0.9
THIN_PASSES = 7  # new batches with few labels that together end an alert


@dataclass(frozen=True)
class Sighting:
    """One look at one batch."""

    order: str
    brief: Brief
    at: str
    quiet: bool
    provisional: frozenset[str] = frozenset()


def track(state: State, rule: str, alert: Alert | None, for_batches: int, seen: Sighting) -> Alert | None:
    """Take in one rule's result. Returns the alert if it has lasted long enough to fire for this batch."""
    readings = state.readings.setdefault(rule, {})
    before = readings.get(seen.order)
    reading = Reading(seen.brief.revision or 0, alert.severity if alert else None, rule in seen.provisional)
    readings[seen.order] = reading
    due = _lasting(alert, readings, seen.order, for_batches) if alert else None
    for order in sorted(readings)[: -(READINGS_KEPT + for_batches)]:
        del readings[order]
    # A batch too old to be remembered would be news on every rerun.
    if reading == before or seen.order not in readings:
        return due
    if alert is None:
        if rule in state.firing and _clears(state.firing[rule], readings, seen):
            _log(state, "resolved", state.firing.pop(rule).alert, seen)
        return None
    known = before.severity if before and before.provisional <= reading.provisional else None
    _bear_out(state, alert, due, seen, news=RANK[reading.severity] > RANK[known] and not seen.quiet)
    return due


def retire(state: State, in_force: Collection[str], seen: Sighting) -> None:
    """End the alerts of rules that were turned off, since no batch will."""
    for rule in [rule for rule in state.readings if rule not in in_force]:
        del state.readings[rule]
        if rule in state.firing:
            _log(state, "resolved", state.firing.pop(rule).alert, seen)


def _lasting(alert: Alert, readings: dict[str, Reading], order: str, for_batches: int) -> Alert | None:
    """The alert at the highest severity that enough batches in a row reached. Late labels can close a hole in a row."""
    orders = sorted(readings)
    ranks = [RANK[readings[each].severity] for each in orders]
    place = orders.index(order)
    for severity in (alert.severity, "warning"):
        reached = [rank >= RANK[severity] for rank in ranks]
        if sum(takewhile(bool, reached[place:])) + sum(takewhile(bool, reversed(reached[:place]))) >= for_batches:
            return replace(alert, severity=severity)
    return None


def _bear_out(state: State, alert: Alert, due: Alert | None, seen: Sighting, *, news: bool) -> None:
    """`news`: a live run found this batch worse than it was known to be, which counts even for an older batch."""
    rule, current = alert.rule, state.firing.get(alert.rule)
    newest, provisional = max(state.readings[rule]), rule in seen.provisional
    found = Firing(due or replace(alert, severity="warning"), seen.brief, seen.order, newest, seen.quiet, provisional)
    if current is None:
        if due and (news or seen.order == newest):
            state.firing[rule] = replace(found, order=_end_of_row(state, rule, seen.order))
            _log(state, "firing", due, seen)
        return
    worsens = RANK[found.alert.severity] > RANK[current.alert.severity] and (news or seen.order >= current.order)
    takes_over = worsens or (seen.order >= current.order and provisional <= current.provisional)
    kept = replace(found, order=max(seen.order, current.order)) if takes_over else current
    state.firing[rule] = replace(kept, provisional=provisional and current.provisional)
    if worsens:
        _log(state, "firing", found.alert, seen)


def _end_of_row(state: State, rule: str, order: str) -> str:
    later = sorted(item for item in state.readings[rule].items() if item[0] >= order)
    return max(each for each, _ in takewhile(lambda item: item[1].severity, later))


def _clears(firing: Firing, readings: dict[str, Reading], seen: Sighting) -> bool:
    if seen.order < firing.order or (readings[seen.order].provisional and not firing.provisional):
        return False
    on_labels = needs_labels(firing.alert.rule) and not firing.provisional
    if seen.order == firing.order or not on_labels or _as_well_labelled(seen.brief, firing.brief):
        return True
    # While labels trickle in, the newest batches pass only for want of labels, and must not end the alert each night.
    passes = [order for order, reading in readings.items() if not (reading.severity or reading.provisional)]
    return sum(order > firing.newest for order in passes) >= THIN_PASSES


def _as_well_labelled(this: Brief, that: Brief) -> bool:
    (labels, rows), (other_labels, other_rows) = (
        (brief.numbers.get("labelled") or 0, brief.numbers.get("rows") or 1) for brief in (this, that)
    )
    return labels >= other_labels or labels / rows >= NEARLY * other_labels / other_rows


def _log(state: State, status: Status, alert: Alert, seen: Sighting) -> None:
    message = alert.message if status == "firing" else f"It was: {alert.message}"
    message += " (Found by a backfill.)" if seen.quiet else ""
    state.events.append(AlertEvent(seen.at, seen.brief.batch, alert.rule, status, alert.severity, message, True))
    del state.events[:-EVENTS_KEPT]
