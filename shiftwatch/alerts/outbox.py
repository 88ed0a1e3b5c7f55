"""What each channel is owed, and sending it in order."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from uuid import uuid4

from msgspec.structs import replace

from shiftwatch.alerts.channels import Channel
from shiftwatch.alerts.channels.alertmanager import Alertmanager
from shiftwatch.alerts.notification import Annotations, Notification, Status, timestamp
from shiftwatch.alerts.retry import DeliveryError
from shiftwatch.alerts.state import RANK, ChannelState, Incident, QueuedMessage, State
from shiftwatch.alerts.tracking import Evaluation
from shiftwatch.results.audit import Alert, incident_key
from shiftwatch.results.history import AlertEvent, ack_command

log = logging.getLogger(__name__)
MESSAGES_KEPT = 100  # bounds the state while a channel is down
MOST_REFUSALS = 3  # one refusal may be the receiver's passing fault


def worst_first(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (-RANK[alert.severity], alert.key)))


def with_delivery(events: Iterable[AlertEvent], unsent: Iterable[QueuedMessage]) -> list[AlertEvent]:
    """The events, with those that these messages are about marked as not delivered."""
    notifications = [message.notification for message in unsent if not message.reminder]
    keys = {
        (notification.annotations.batch, notification.status, a.key, a.severity)
        for notification in notifications
        for a in notification.alerts
    }
    return [
        replace(e, delivered=False) if (e.batch, e.status, incident_key(e.rule, e.subject), e.severity) in keys else e
        for e in events
    ]


class Outbox:
    """One channel's part of a job's state."""

    def __init__(self, state: State, job: str, file: str, name: str, channel: Channel) -> None:
        self.state, self.job, self.file, self.name, self.channel = state, job, file, name, channel
        self.stored = state.channels.setdefault(name, ChannelState())
        if isinstance(channel, Alertmanager) and self.stored.active is None:  # also in state that 0.1 wrote
            self.stored.active = {key: channel.labels_of(job, each.alert) for key, each in self.stored.notified.items()}

    def catch_up(self, evaluation: Evaluation, again: Collection[str] = ()) -> None:
        """Queue the difference between what fires and what the channel was notified of, and the keys in `again`.

        What a backfill left firing is sent by the first live run to reach its batch, unless that run ends it.
        """
        notified, least = self.stored.notified, RANK[self.channel.severity]
        heard = {key: each for key, each in self.state.firing.items() if RANK[each.alert.severity] >= least}
        # Resolutions go first, so that the last message of a run never says "resolved" over a new alert.
        if ended := [notified.pop(key).alert for key in list(notified) if key not in heard]:
            self._queue("resolved", evaluation.annotations, ended)
        news = []
        for key, incident in heard.items():
            known = notified[key].alert.severity if key in notified and key not in again else None
            if RANK[incident.alert.severity] > RANK[known] or incident.turns > notified[key].turns:
                if incident.acknowledged or (incident.quiet and evaluation.order < incident.order):
                    continue
                news.append(incident)
            notified[key] = incident
        self._queue_firing(news)

    def send(self, checkpoint: Callable[[], None]) -> None:
        """Send until a message fails. A crash before the checkpoint repeats one message, and never loses it."""
        if isinstance(self.channel, Alertmanager) and not self.stored.outbox:
            self._queue_firing(list(self.stored.notified.values()))  # it forgets its alerts when it restarts
            for message in self.stored.outbox:
                message.reminder = True
        if self.stored.outbox and time.time() < self.stored.not_before:
            self._log(logging.WARNING, "alert_undelivered", f"{self.name} asked for a pause, so its alerts wait.")
            return
        refused: list[QueuedMessage] = []
        for message in list(self.stored.outbox):
            if self._attempt(message):
                self.stored.outbox.remove(message)
                # The channel works, so the fault is in those messages, and they must not hold up the rest for ever.
                while refused:
                    self._abandon(refused.pop(), "the channel refuses it and accepts others")
                if not message.reminder:
                    checkpoint()
            elif message.refusals >= MOST_REFUSALS:
                refused.append(message)
            else:
                return

    def _attempt(self, message: QueuedMessage) -> bool:
        try:
            if isinstance(self.channel, Alertmanager):
                self.channel.send(message.notification, self.stored.active)
            else:
                self.channel.send(message.notification)
        except DeliveryError as error:
            message.refusals = message.refusals + 1 if error.refused else 0
            self.stored.not_before = time.time() + error.retry_after if error.retry_after else 0
            self._log(logging.ERROR, "alert_undelivered", f"an alert to {self.name} is undelivered: {error}")
            return False
        if not message.reminder:
            self._log(logging.INFO, "alert_sent", f"sent {message.notification.title!r} to {self.name}.")
        return True

    def _queue_firing(self, incidents: list[Incident]) -> None:
        """One message for each batch, which leads with the first of these that the batch found."""
        batches: dict[tuple[str, int | None], list[Incident]] = {}
        for incident in sorted(incidents, key=lambda each: (each.order, each.place)):
            batches.setdefault((incident.annotations.batch, incident.annotations.revision), []).append(incident)
        for together in batches.values():
            self._queue("firing", together[0].annotations, [incident.alert for incident in together])

    def _queue(self, status: Status, annotations: Annotations, alerts: list[Alert]) -> None:
        notification = Notification(
            id=uuid4().hex,
            at=timestamp(),
            job=self.job,
            status=status,
            annotations=annotations,
            alerts=worst_first(alerts),
            firing=worst_first(incident.alert for incident in self.state.firing.values()),
            acknowledged=self.state.acknowledged,
            ack_command=ack_command(self.file, alerts) if status == "firing" else "",
        )
        self.stored.outbox.append(QueuedMessage(notification))
        if len(self.stored.outbox) > MESSAGES_KEPT and (stale := self._oldest_overtaken()):
            self._abandon(stale, "the outbox is full and later messages overtake it")

    def _oldest_overtaken(self) -> QueuedMessage | None:
        last_word = {
            alert.key: message.notification.id
            for message in self.stored.outbox
            for alert in message.notification.alerts
        }
        return next(
            (message for message in self.stored.outbox if message.notification.id not in last_word.values()), None
        )

    def _abandon(self, message: QueuedMessage, reason: str) -> None:
        self.stored.outbox.remove(message)
        self.state.events = with_delivery(self.state.events, [message])
        self._log(
            logging.ERROR, "alert_abandoned", f"gave up on {message.notification.title!r} to {self.name}: {reason}."
        )

    def _log(self, level: int, event: str, message: str) -> None:
        log.log(level, "%s: %s", self.job, message, extra={"event": event, "job": self.job})
