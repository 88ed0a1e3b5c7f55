"""How the readings of batches, which come in any order and more than once, start and end incidents."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from msgspec.structs import replace

from shiftwatch.alerts.judgement import FAILURES, Raised, by_incident, needs_labels
from shiftwatch.alerts.notification import Annotations, Status
from shiftwatch.alerts.state import RANK, Incident, Reading, State
from shiftwatch.results.audit import Alert, incident_key
from shiftwatch.results.history import AlertEvent, natural_order
from shiftwatch.settings import Severity

READINGS_KEPT = 800  # a month of hourly batches
EVENTS_KEPT = 1000  # bounds the state, which every run reads
NEARLY = 0.9  # batches that are equally complete still differ a little in their labelled share
THIN_PASSES = 7  # new batches with few labels that together end an incident
LONGEST_LULL = 3  # a fault that comes back after more passes than this is a new one
LULLS_WITHIN = 14  # the batches in which a relapse is remembered


@dataclass(frozen=True)
class Evaluation:
    """One look at one batch."""

    order: str
    annotations: Annotations
    at: str
    quiet: bool = False
    provisional: frozenset[str] = frozenset()


@dataclass
class Tracker:
    """Takes in what one evaluation says of one rule."""

    state: State
    evaluation: Evaluation
    rule: str
    to_start: int  # batches in a row
    to_end: int

    def track(self, raised: Sequence[Raised]) -> list[Alert]:
        """Returns the alerts that have lasted long enough to fire for this batch."""
        state, order = self.state, self.evaluation.order
        found = by_incident(state, self.rule, raised)
        before = self.readings.get(order)
        self._read(found, before)
        due = {subject: self._lasting(each.alert) for subject, each in found.items()}
        # A batch too old to be remembered would be news on every rerun.
        if order in self.readings and self.readings[order] != before:
            for incident in list(state.firing.values()):
                alert = incident.alert
                if alert.rule == self.rule and (alert.subject or "") not in found and self._has_ended(incident):
                    resolve(state, alert, self.evaluation)
            for subject, each in found.items():
                self._confirm(each, due[subject], before)
        state.groups[self.rule] = {
            subject: group
            for subject, group in state.groups[self.rule].items()
            if group in found or incident_key(self.rule, group) in state.firing
        }
        return list(filter(None, due.values()))

    @property
    def readings(self) -> dict[str, Reading]:
        """Oldest first."""
        return self.state.readings.setdefault(self.rule, {})

    def _read(self, found: dict[str, Raised], before: Reading | None) -> None:
        severities = {subject: each.alert.severity for subject, each in found.items()}
        provisional = self.rule in self.evaluation.provisional
        remembered = before and before.provisional <= provisional and self.rule not in FAILURES
        ever = {*(before.ever if before and remembered else ()), *found}
        reading = Reading(self.evaluation.annotations.revision or 0, severities, provisional, tuple(sorted(ever)))
        readings = self.readings | {self.evaluation.order: reading}
        kept = sorted(readings)[-(READINGS_KEPT + self.to_start) :]
        self.state.readings[self.rule] = {order: readings[order] for order in kept}

    def _lasting(self, alert: Alert) -> Alert | None:
        """The alert at the highest severity that enough batches in a row reached. Late labels can close a hole."""
        if self.to_start == 1:
            return alert
        place = sum(order < self.evaluation.order for order in self.readings)
        for severity in (alert.severity, "warning"):
            reached = [reading.rank(alert) >= RANK[severity] for reading in self.readings.values()]
            if sum(takewhile(bool, reached[place:])) + sum(takewhile(bool, reversed(reached[:place]))) >= self.to_start:
                return replace(alert, severity=severity)
        return None

    def _confirm(self, raised: Raised, due: Alert | None, before: Reading | None) -> None:
        """What a live run finds in a batch for the first time counts even if later batches passed."""
        evaluation, alert = self.evaluation, due or replace(raised.alert, severity="warning")
        order, newest, provisional = evaluation.order, max(self.readings), self.rule in evaluation.provisional
        known = before if before and before.provisional <= provisional else None
        annotations = replace(evaluation.annotations, summary=raised.summary, action=raised.action)
        found = Incident(alert, annotations, order, newest, evaluation.quiet, provisional, order, raised.place)
        onset = natural_order(raised.onset or annotations.batch)
        if (current := self.state.firing.get(alert.key)) is None:
            raised_before = known and not {"", alert.subject}.isdisjoint(known.ever)
            if due and (order == newest or not (raised_before or evaluation.quiet)):
                row = self._row(alert)
                self.state.firing[alert.key] = replace(found, since=row[0], order=row[-1], onset=onset)
                _log(self.state, "firing", due, evaluation)
            return
        news = not evaluation.quiet and RANK[alert.severity] > (known.rank(alert) if known else 0)
        turns = bool(due and raised.onset) and onset > current.onset
        worsens = turns or (RANK[alert.severity] > RANK[current.alert.severity] and (news or order >= current.order))
        if worsens or (order >= current.order and provisional <= current.provisional):
            eases = current.alert.severity == "critical" and alert.severity == "warning"
            if eases and order != current.order and not self._enough_passes(current, "critical"):
                alert = replace(alert, severity="critical")
            current = replace(
                found,
                alert=alert,
                order=max(order, current.order),
                provisional=current.provisional,
                since=min(order, current.since),
                onset=onset if turns else current.onset,
                turns=current.turns + turns,
                inherited=current.inherited,
                acknowledged=None if worsens else current.acknowledged,
            )
        self.state.firing[alert.key] = replace(current, provisional=provisional and current.provisional)
        if worsens:
            _log(self.state, "firing", alert, evaluation)

    def _row(self, alert: Alert) -> list[str]:
        """The batches in a row that show this alert, among them the present one."""
        rows = (list(row) for _, row in groupby(self.readings, lambda order: self.readings[order].rank(alert) > 0))
        return next(row for row in rows if self.evaluation.order in row)

    def _has_ended(self, incident: Incident) -> bool:
        alert, order, readings = incident.alert, self.evaluation.order, self.readings
        if self.rule in FAILURES and alert.subject:  # these batches can still be audited, and no other stands in
            return not any(reading.rank(alert) for reading in readings.values())
        if order < incident.order or (readings[order].provisional and not incident.provisional):
            return False
        on_labels = needs_labels(self.rule) and not incident.provisional
        if order == incident.order:  # the batch was corrected, or more labels have cleared it
            earlier = [reading.rank(alert) for each, reading in readings.items() if each < order]
            return not (on_labels and any(earlier[-1:])) or self._enough_passes(incident, "warning")
        if not on_labels or _as_well_labelled(self.evaluation.annotations, incident.annotations):
            return self._enough_passes(incident, "warning")
        # While labels trickle in, the newest batches pass only for want of labels, and must not end it each night.
        passes = [each for each, reading in readings.items() if not (reading.rank(alert) or reading.provisional)]
        return sum(each > incident.newest for each in passes) >= THIN_PASSES

    def _enough_passes(self, incident: Incident, severity: Severity) -> bool:
        """Whether it has stayed below a severity for long enough. One that has come back must outlast its lulls."""
        failed = [
            reading.rank(incident.alert) >= RANK[severity]
            for order, reading in self.readings.items()
            if order <= self.evaluation.order and reading.provisional <= incident.provisional
        ]
        failures = [place for place, each in enumerate(failed) if each]
        passes = len(failed) - 1 - max(failures, default=-1)
        recent = (place for place in failures if place >= len(failed) - LULLS_WITHIN)
        lulls = (lull for last, following in pairwise(recent) if (lull := following - last - 1) <= LONGEST_LULL)
        # What only a backfill has seen must not page anyone once it is over.
        return passes >= (1 if incident.quiet else max(self.to_end, max(lulls, default=0) + 1))


def retire(state: State, in_force: Collection[str], evaluation: Evaluation) -> None:
    """End the incidents of rules that were turned off, since no batch will."""
    for incident in list(state.firing.values()):
        if incident.alert.rule not in in_force:
            resolve(state, incident.alert, evaluation)
    for table in (state.readings, state.groups):
        for rule in table.keys() - set(in_force):
            del table[rule]


def resolve(state: State, alert: Alert, evaluation: Evaluation, why: str = "") -> None:
    del state.firing[alert.key]
    _log(state, "resolved", replace(alert, message=f"{why} It was: {alert.message}".strip()), evaluation)


def _as_well_labelled(this: Annotations, that: Annotations) -> bool:
    (labels, rows), (other_labels, other_rows) = (
        (annotations.numbers.get("labelled") or 0, annotations.numbers.get("rows") or 1) for annotations in (this, that)
    )
    return labels >= other_labels or labels / rows >= NEARLY * other_labels / other_rows


def _log(state: State, status: Status, alert: Alert, evaluation: Evaluation) -> None:
    message = alert.message + (" (Found by a backfill.)" if evaluation.quiet else "")
    batch, revision = evaluation.annotations.batch, evaluation.annotations.revision
    state.events.append(
        AlertEvent(evaluation.at, batch, alert.rule, status, alert.severity, message, True, alert.subject, revision)
    )
    del state.events[:-EVENTS_KEPT]
