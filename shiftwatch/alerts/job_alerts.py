"""The alerts of one job: what fires, what happened, and what is still to be sent."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from shiftwatch.alerts.channels import Channel, by_name
from shiftwatch.alerts.judgement import FAILURES, Judgement, Raised, judge, provisional_floors
from shiftwatch.alerts.notification import Annotations, Notification, annotations_of, clip, timestamp
from shiftwatch.alerts.outbox import Outbox, with_delivery, worst_first
from shiftwatch.alerts.retry import DeliveryError
from shiftwatch.alerts.state import DamagedStateError, Incident, QueuedMessage, State, load, save
from shiftwatch.alerts.tracking import Evaluation, Tracker, resolve, retire
from shiftwatch.decision.rules import DEFAULTS, adapts, in_force
from shiftwatch.errors import SettingsError, ShiftwatchError, StoreError
from shiftwatch.files import writing
from shiftwatch.results.audit import Alert, Audit
from shiftwatch.results.history import AcceptedSpan, Acknowledgement, AlertEvent
from shiftwatch.settings import AlertRules, Levels, Switch

log = logging.getLogger(__name__)
PASSES_TO_END = 2  # so that a fault which comes on alternate nights is one incident


class JobAlerts:
    """Hold the job's lock around whatever changes the state. Reading needs none."""

    def __init__(
        self, folder: Path, job: str, rules: AlertRules, channels: Sequence[Channel], file: str = "JOB.toml"
    ) -> None:
        self._path, self._set_aside = folder / "alerts.json", folder / "damaged.json"
        self._job, self._file = job, file
        self._in_force = in_force(rules)
        self._channels = by_name(channels)

    def observe(self, audit: Audit, *, order: str, link: str, quiet: bool, stored: bool = True) -> tuple[Alert, ...]:
        """Take in an audit, and return the alerts that fire for its batch. Repeating it changes nothing.

        `order` sorts batches, and `quiet` marks a backfill. An audit that could not be `stored` ends no failure.
        """
        annotations = annotations_of(audit, audit.run.batch if audit.run else order, link)
        evaluation = Evaluation(order, annotations, timestamp(), quiet, provisional_floors(audit))
        judgement = {rule: raised for rule, raised in judge(audit).items() if stored or rule not in FAILURES}
        return self._record(self._load(), judgement, evaluation)

    def observe_failure(
        self, batch: str, *, order: str, rule: str, message: str, quiet: bool, link: str = "", owed: bool = False
    ) -> tuple[Alert, ...]:
        """Take in a batch that could not be audited. It says nothing of any other rule.

        `owed`: it can be audited later, so its incident stays open until then. Such batches in a row share one.
        """
        state, judgement = self._load(), Judgement()
        if isinstance(switch := self._in_force.get(rule), Switch) and switch.severity != "off":
            readings = state.readings.get(rule, {})
            same, last = readings.get(order), readings.get(max((o for o in readings if o < order), default=order))
            joined = next(filter(None, (subject for each in (same, last) if each for subject in each.found)), None)
            subject = (joined or batch) if owed else next(iter(same.found if same else ()), None)
            judgement[rule] = [Raised(Alert(rule, switch.severity, clip(message), subject), *FAILURES[rule])]
        return self._record(
            state, judgement, Evaluation(order, Annotations(batch, *FAILURES[rule], link), timestamp(), quiet)
        )

    def send_failure(self, batch: str, message: str, link: str) -> None:
        """Where the store cannot even be locked. It is not remembered, so it repeats and nothing resolves it."""
        switch = self._in_force.get("failed_audit")
        if not isinstance(switch, Switch) or switch.severity == "off":
            return
        alert, state = Alert("failed_audit", switch.severity, clip(message)), State()
        evaluation = Evaluation("", Annotations(batch, *FAILURES[alert.rule], link), timestamp())
        Tracker(state, evaluation, alert.rule, 1, 1).track([Raised(alert, *FAILURES[alert.rule])])
        for outbox in self._outboxes(state):
            outbox.catch_up(evaluation)
        self._send(state, lambda: None)

    def acknowledge(self, rule: str | None, subject: str | None, known: Acknowledgement) -> tuple[Alert, ...]:
        state = self._load()
        matching = _matching(state, rule, subject)
        state.firing |= {incident.alert.key: replace(incident, acknowledged=known) for incident in matching}
        self._save(state)
        return worst_first(incident.alert for incident in matching)

    def accept(
        self, rule: str | None, subject: str | None, by: str, note: str, last: tuple[str, str]
    ) -> tuple[Alert, ...]:
        """End the matching incidents, and mark their batches as ordinary up to `last`: an order and a name."""
        state, why = self._load(), f"Accepted by {by}: {note.rstrip('.')}."
        matching = _matching(state, rule, subject)
        newest = max(matching, key=lambda incident: incident.order)
        evaluation = Evaluation(newest.order, replace(newest.annotations, summary=clip(why), action=""), timestamp())
        for incident in matching:
            alert, readings = incident.alert, state.readings.get(incident.alert.rule, {})
            subjects = tuple(filter(None, _subjects(state, alert)))
            batches = incident.since, max(incident.order, last[0]), last[1]
            state.accepted.append(AcceptedSpan(alert.rule, subjects, *batches, by, note, timestamp("microseconds")))
            for reading in readings.values():
                reading.found.pop(alert.subject or "", None)
            resolve(state, alert, evaluation, why)
        self._record(state, {}, evaluation)
        return worst_first(incident.alert for incident in matching)

    def repair(self) -> None:
        """Set damaged state aside, since it must not silence tonight's alerts."""
        try:
            self._read()
        except DamagedStateError:
            with writing(self._path):
                self._path.replace(self._set_aside)
            log.error("%s: %s", self._job, self.damage())

    def damage(self) -> str | None:
        if not self._set_aside.exists():
            return None
        fix = f"Close earlier incidents by hand, then delete {self._set_aside}."
        return f"The alert state was damaged, and began afresh. {fix}"

    def deliver(self) -> int:
        """Send the outbox, and remind Alertmanager of what fires. Returns the number of messages still waiting."""
        if not any(stored.outbox or stored.notified for stored in self._read().channels.values()):
            return 0
        state = self._load()
        self._send(state, lambda: self._save(state))
        self._save(state)
        return len(self._waiting(state))

    def send_test(self) -> list[str]:
        """Try every channel, leaving the state as it is and no incident open."""
        if not self._channels:
            raise SettingsError(f"The job {self._job!r} has no channel to test. Add a [[notify]] table.")
        lines, failed = [], False
        for name, channel in self._channels.items():
            alerts = (Alert("test", channel.severity, "This channel works."),)
            annotations = Annotations("test", "This is a test from shiftwatch.", "There is nothing to do.", "")
            notification = Notification(uuid4().hex, timestamp(), self._job, "firing", annotations, alerts, alerts)
            try:
                channel.send(notification)
                if channel.kind in ("pagerduty", "alertmanager"):
                    channel.send(replace(notification, id=uuid4().hex, at=timestamp(), status="resolved", firing=()))
                lines.append(f"{name}: test alert sent.")
            except DeliveryError as error:
                lines.append(f"{name}: test alert failed: {error}")
                failed = True
        if failed:
            raise ShiftwatchError(" ".join(lines))
        return lines

    def firing(self) -> tuple[Alert, ...]:
        return worst_first(incident.alert for incident in self._read().firing.values())

    def shown_by(self) -> dict[str, str]:
        return {key: incident.annotations.batch for key, incident in self._read().firing.items()}

    def acknowledged(self) -> dict[str, Acknowledgement]:
        return self._read().acknowledged

    def accepted(self) -> list[AcceptedSpan]:
        return list(self._read().accepted)

    def unaudited(self) -> set[str]:
        """The orders of the batches that were missing or failed, and have been neither audited nor accepted since."""
        readings = self._read().readings
        return {order for rule in FAILURES for order, reading in readings.get(rule, {}).items() if reading.found}

    def events(self) -> tuple[AlertEvent, ...]:
        """Oldest first. An event is `delivered` unless a message about it waits, or was given up."""
        state = self._read()
        return tuple(with_delivery(state.events, self._waiting(state)))

    def undelivered(self) -> int:
        return len(self._waiting(self._read()))

    def _record(self, state: State, judgement: Judgement, evaluation: Evaluation) -> tuple[Alert, ...]:
        retire(state, self._in_force, evaluation)
        due = []
        for name, raised in judgement.items():
            if rule := self._in_force.get(name):
                left = [r for r in raised if not any(a.covers(evaluation.order, r.alert) for a in state.accepted)]
                due += Tracker(state, evaluation, name, rule.for_batches, _passes_to_end(name, rule)).track(left)
        if not evaluation.quiet:
            lapsed = [key for key, known in state.acknowledged.items() if known.until <= evaluation.at]
            state.firing |= {key: replace(state.firing[key], acknowledged=None) for key in lapsed}
            self._forget_removed_channels(state)
            for outbox in self._outboxes(state):
                outbox.catch_up(evaluation, again=lapsed)
        try:
            self._save(state)
        except StoreError:
            if not evaluation.quiet:
                self._send(state, lambda: None)  # a full disk is just when someone must be notified
            raise
        return worst_first(due)

    def _load(self) -> State:
        return load(self._path)

    def _read(self) -> State:
        return load(self._path, read_only=True)

    def _save(self, state: State) -> None:
        save(state, self._path)

    def _send(self, state: State, checkpoint: Callable[[], None]) -> None:
        for outbox in self._outboxes(state):
            outbox.send(checkpoint)

    def _outboxes(self, state: State) -> list[Outbox]:
        return [Outbox(state, self._job, self._file, name, channel) for name, channel in self._channels.items()]

    def _waiting(self, state: State) -> list[QueuedMessage]:
        return [
            message for name, stored in state.channels.items() if name in self._channels for message in stored.outbox
        ]

    def _forget_removed_channels(self, state: State) -> None:
        for name in state.channels.keys() - self._channels.keys():
            if unsent := state.channels.pop(name).outbox:
                state.events = with_delivery(state.events, unsent)
                log.warning(
                    "%s: dropped %d unsent alerts to %s, which the job no longer has.", self._job, len(unsent), name
                )


def _passes_to_end(name: str, rule: Levels | Switch) -> int:
    """A level that the user wrote is a plain line, as a golden example is: the first batch to pass resolves it."""
    written = isinstance(rule, Levels) and not adapts(rule) and rule != getattr(DEFAULTS, name, None)
    return 1 if written or name in (*FAILURES, "golden") else PASSES_TO_END


def _subjects(state: State, alert: Alert) -> list[str | None]:
    """An incident's own subject, and those that share it."""
    groups = state.groups.get(alert.rule, {})
    return [alert.subject, *(subject for subject, group in groups.items() if group == (alert.subject or ""))]


def _matching(state: State, rule: str | None, subject: str | None) -> list[Incident]:
    matching = [
        incident
        for incident in state.firing.values()
        if rule in (None, incident.alert.rule) and subject in (None, *_subjects(state, incident.alert))
    ]
    if not matching:
        firing = ", ".join(state.firing) or "none"
        raise SettingsError(f"No open incident matches. Those that are open, as RULE/SUBJECT: {firing}.")
    return matching
