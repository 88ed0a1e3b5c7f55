"""What each channel is owed, and sending it in order."""

import logging
import time
from collections.abc import Callable, Iterable
from uuid import uuid4

from msgspec.structs import replace

from shiftwatch.alerts.channels import Channel
from shiftwatch.alerts.channels.alertmanager import Alertmanager
from shiftwatch.alerts.notification import Annotations, Notification, Status, timestamp
from shiftwatch.alerts.retry import DeliveryError
from shiftwatch.alerts.state import RANK, ChannelState, Incident, QueuedMessage, State
from shiftwatch.alerts.tracking import Evaluation
from shiftwatch.results.audit import Alert
from shiftwatch.results.history import AlertEvent

log = logging.getLogger(__name__)
MESSAGES_KEPT = 100  # bounds the state while a channel is down
MOST_REFUSALS = 3  # one refusal may be the receiver's passing fault


def worst_first(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (-RANK[alert.severity], alert.rule)))


def with_delivery(events: Iterable[AlertEvent], unsent: Iterable[QueuedMessage]) -> list[AlertEvent]:
    """The events, with those that these messages are about marked as not delivered."""
    notifications = [message.notification for message in unsent if not message.reminder]
    keys = {
        (notification.annotations.batch, notification.status, a.rule, a.severity)
        for notification in notifications
        for a in notification.alerts
    }
    return [replace(e, delivered=False) if (e.batch, e.status, e.rule, e.severity) in keys else e for e in events]


class Outbox:
    """One channel's part of a job's state."""

    def __init__(self, state: State, job: str, name: str, channel: Channel) -> None:
        self.state, self.job, self.name, self.channel = state, job, name, channel
        self.stored = state.channels.setdefault(name, ChannelState())

    def catch_up(self, evaluation: Evaluation) -> None:
        """Queue the difference between what fires and what the channel was notified of.

        What a backfill left firing is sent by the first live run to reach its batch, unless that run ends it.
        """
        notified, least = self.stored.notified, RANK[self.channel.severity]
        heard = {rule: firing for rule, firing in self.state.firing.items() if RANK[firing.alert.severity] >= least}
        # Resolutions go first, so that the last message of a run never says "resolved" over a new alert.
        if ended := [notified.pop(rule).alert for rule in list(notified) if rule not in heard]:
            self._queue("resolved", evaluation.annotations, ended)
        news = []
        for rule, firing in heard.items():
            if RANK[firing.alert.severity] > RANK[notified[rule].alert.severity if rule in notified else None]:
                if firing.quiet and evaluation.order < firing.order:
                    continue
                news.append(firing)
            notified[rule] = firing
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
            self.channel.send(message.notification)
        except DeliveryError as error:
            message.refusals = message.refusals + 1 if error.refused else 0
            self.stored.not_before = time.time() + error.retry_after if error.retry_after else 0
            self._log(logging.ERROR, "alert_undelivered", f"an alert to {self.name} is undelivered: {error}")
            return False
        if not message.reminder:
            self._log(logging.INFO, "alert_sent", f"sent {message.notification.title!r} to {self.name}.")
        return True

    def _queue_firing(self, firings: list[Incident]) -> None:
        batches = {(firing.annotations.batch, firing.annotations.revision): firing.annotations for firing in firings}
        for key, annotations in batches.items():
            self._queue(
                "firing",
                annotations,
                [f.alert for f in firings if (f.annotations.batch, f.annotations.revision) == key],
            )

    def _queue(self, status: Status, annotations: Annotations, alerts: list[Alert]) -> None:
        firing = worst_first(firing.alert for firing in self.state.firing.values())
        notification = Notification(
            uuid4().hex, timestamp(), self.job, status, annotations, worst_first(alerts), firing
        )
        self.stored.outbox.append(QueuedMessage(notification))
        if len(self.stored.outbox) > MESSAGES_KEPT and (stale := self._oldest_overtaken()):
            self._abandon(stale, "the outbox is full and later messages overtake it")

    def _oldest_overtaken(self) -> QueuedMessage | None:
        last_word = {
            alert.rule: message.notification.id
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
