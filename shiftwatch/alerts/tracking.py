"""How the readings of batches, which come in any order and more than once, start and end alerts."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from shiftwatch.alerts.judgement import needs_labels
from shiftwatch.alerts.notification import Annotations, Status
from shiftwatch.alerts.state import RANK, Incident, Reading, State
from shiftwatch.results.audit import Alert
from shiftwatch.results.history import AlertEvent

READINGS_KEPT = 800  # a month of hourly batches
EVENTS_KEPT = 1000  # bounds the state, which every run reads
NEARLY = 0.9  # batches that are equally complete still differ a little in their labelled share
THIN_PASSES = 7  # new batches with few labels that together end an alert


@dataclass(frozen=True)
class Evaluation:
    """One look at one batch."""

    order: str
    annotations: Annotations
    at: str
    quiet: bool
    provisional: frozenset[str] = frozenset()


def track(state: State, rule: str, alert: Alert | None, for_batches: int, evaluation: Evaluation) -> Alert | None:
    """Take in one rule's result. Returns the alert if it has lasted long enough to fire for this batch."""
    readings = state.readings.setdefault(rule, {})
    before = readings.get(evaluation.order)
    reading = Reading(
        evaluation.annotations.revision or 0, alert.severity if alert else None, rule in evaluation.provisional
    )
    readings[evaluation.order] = reading
    due = _lasting(alert, readings, evaluation.order, for_batches) if alert else None
    for order in sorted(readings)[: -(READINGS_KEPT + for_batches)]:
        del readings[order]
    # A batch too old to be remembered would be news on every rerun.
    if reading == before or evaluation.order not in readings:
        return due
    if alert is None:
        if rule in state.firing and _clears(state.firing[rule], readings, evaluation):
            _log(state, "resolved", state.firing.pop(rule).alert, evaluation)
        return None
    known = before.severity if before and before.provisional <= reading.provisional else None
    _confirm(state, alert, due, evaluation, news=RANK[reading.severity] > RANK[known] and not evaluation.quiet)
    return due


def retire(state: State, in_force: Collection[str], evaluation: Evaluation) -> None:
    """End the alerts of rules that were turned off, since no batch will."""
    for rule in [rule for rule in state.readings if rule not in in_force]:
        del state.readings[rule]
        if rule in state.firing:
            _log(state, "resolved", state.firing.pop(rule).alert, evaluation)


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


def _confirm(state: State, alert: Alert, due: Alert | None, evaluation: Evaluation, *, news: bool) -> None:
    """`news`: a live run found this batch worse than it was known to be, which counts even for an older batch."""
    rule, current = alert.rule, state.firing.get(alert.rule)
    newest, provisional = max(state.readings[rule]), rule in evaluation.provisional
    found = Incident(
        due or replace(alert, severity="warning"),
        evaluation.annotations,
        evaluation.order,
        newest,
        evaluation.quiet,
        provisional,
    )
    if current is None:
        if due and (news or evaluation.order == newest):
            state.firing[rule] = replace(found, order=_end_of_row(state, rule, evaluation.order))
            _log(state, "firing", due, evaluation)
        return
    worsens = RANK[found.alert.severity] > RANK[current.alert.severity] and (news or evaluation.order >= current.order)
    takes_over = worsens or (evaluation.order >= current.order and provisional <= current.provisional)
    kept = replace(found, order=max(evaluation.order, current.order)) if takes_over else current
    state.firing[rule] = replace(kept, provisional=provisional and current.provisional)
    if worsens:
        _log(state, "firing", found.alert, evaluation)


def _end_of_row(state: State, rule: str, order: str) -> str:
    later = sorted(item for item in state.readings[rule].items() if item[0] >= order)
    return max(each for each, _ in takewhile(lambda item: item[1].severity, later))


def _clears(firing: Incident, readings: dict[str, Reading], evaluation: Evaluation) -> bool:
    if evaluation.order < firing.order or (readings[evaluation.order].provisional and not firing.provisional):
        return False
    on_labels = needs_labels(firing.alert.rule) and not firing.provisional
    if (
        evaluation.order == firing.order
        or not on_labels
        or _as_well_labelled(evaluation.annotations, firing.annotations)
    ):
        return True
    # While labels trickle in, the newest batches pass only for want of labels, and must not end the alert each night.
    passes = [order for order, reading in readings.items() if not (reading.severity or reading.provisional)]
    return sum(order > firing.newest for order in passes) >= THIN_PASSES


def _as_well_labelled(this: Annotations, that: Annotations) -> bool:
    (labels, rows), (other_labels, other_rows) = (
        (annotations.numbers.get("labelled") or 0, annotations.numbers.get("rows") or 1) for annotations in (this, that)
    )
    return labels >= other_labels or labels / rows >= NEARLY * other_labels / other_rows


def _log(state: State, status: Status, alert: Alert, evaluation: Evaluation) -> None:
    message = alert.message if status == "firing" else f"It was: {alert.message}"
    message += " (Found by a backfill.)" if evaluation.quiet else ""
    state.events.append(
        AlertEvent(evaluation.at, evaluation.annotations.batch, alert.rule, status, alert.severity, message, True)
    )
    del state.events[:-EVENTS_KEPT]
