"""The alerts of one job: what fires, what happened, and what is still to be sent."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal
from uuid import uuid4

from msgspec.structs import replace

from shiftwatch.alerts.channels import Channel, by_name
from shiftwatch.alerts.judgement import Judgement, judge, provisional_floors
from shiftwatch.alerts.notification import Annotations, Notification, annotations_of, clip, timestamp
from shiftwatch.alerts.outbox import Outbox, with_delivery, worst_first
from shiftwatch.alerts.retry import DeliveryError
from shiftwatch.alerts.state import QueuedMessage, State, load, save
from shiftwatch.alerts.tracking import Evaluation, retire, track
from shiftwatch.decision.rules import in_force
from shiftwatch.errors import SettingsError, ShiftwatchError, StoreError
from shiftwatch.results.audit import Alert, Audit
from shiftwatch.results.history import AlertEvent
from shiftwatch.settings import AlertRules, Switch

log = logging.getLogger(__name__)
FAILURES = {
    "missing_batch": ("The batch has no rows, so the model was not checked.", "Check what loads the predictions."),
    "failed_audit": ("The audit failed, so the model was not checked.", "Fix the cause, then run the job again."),
}


class JobAlerts:
    """Hold the job's lock around `observe`, `observe_failure` and `deliver`. Reading needs none."""

    def __init__(self, folder: Path, job: str, rules: AlertRules, channels: Sequence[Channel]) -> None:
        self._path = folder / "alerts.json"
        self._job = job
        self._rules = rules
        self._in_force = in_force(rules)
        self._channels = by_name(channels)

    def observe(self, audit: Audit, *, order: str, link: str, quiet: bool) -> tuple[Alert, ...]:
        """Take in an audit, and return the alerts that fire for its batch. Repeating it changes nothing.

        `order` sorts batches, and `quiet` marks a backfill.
        """
        annotations = annotations_of(audit, audit.run.batch if audit.run else order, link)
        return self._record(
            load(self._path),
            judge(audit),
            Evaluation(order, annotations, timestamp(), quiet, provisional_floors(audit)),
        )

    def observe_failure(
        self,
        batch: str,
        *,
        order: str,
        rule: Literal["missing_batch", "failed_audit"],
        message: str,
        quiet: bool,
        link: str = "",
    ) -> tuple[Alert, ...]:
        """Take in a batch that could not be audited. It says nothing of any other rule."""
        switch: Switch = getattr(self._rules, rule)
        judgement: Judgement = {} if switch.severity == "off" else {rule: Alert(rule, switch.severity, clip(message))}
        annotations = Annotations(batch, *FAILURES[rule], link)
        return self._record(load(self._path), judgement, Evaluation(order, annotations, timestamp(), quiet))

    def deliver(self) -> int:
        """Send the outbox, and remind Alertmanager of what fires. Returns the number of messages still waiting."""
        state = load(self._path)
        if not any(stored.outbox or stored.notified for stored in state.channels.values()):
            return 0
        self._send(state, lambda: save(state, self._path))
        save(state, self._path)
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
        return worst_first(firing.alert for firing in load(self._path).firing.values())

    def events(self) -> tuple[AlertEvent, ...]:
        """Oldest first. An event is `delivered` unless a message about it waits, or was given up."""
        state = load(self._path)
        return tuple(with_delivery(state.events, self._waiting(state)))

    def undelivered(self) -> int:
        return len(self._waiting(load(self._path)))

    def _record(self, state: State, judgement: Judgement, evaluation: Evaluation) -> tuple[Alert, ...]:
        retire(state, self._in_force, evaluation)
        tracked = [
            track(state, rule, alert, self._in_force[rule].for_batches, evaluation)
            for rule, alert in judgement.items()
            if rule in self._in_force
        ]
        due = worst_first(filter(None, tracked))
        if not evaluation.quiet:
            self._forget_removed_channels(state)
            for outbox in self._outboxes(state):
                outbox.catch_up(evaluation)
        try:
            save(state, self._path)
        except StoreError:
            if not evaluation.quiet:
                self._send(state, lambda: None)  # a full disk is just when someone must be notified
            raise
        return due

    def _send(self, state: State, checkpoint: Callable[[], None]) -> None:
        for outbox in self._outboxes(state):
            outbox.send(checkpoint)

    def _outboxes(self, state: State) -> list[Outbox]:
        return [Outbox(state, self._job, name, channel) for name, channel in self._channels.items()]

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
