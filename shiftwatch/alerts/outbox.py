"""What each channel is owed, and sending it in order."""

import logging
import time
from collections.abc import Callable, Iterable
from uuid import uuid4

from msgspec.structs import replace

from shiftwatch.alerts.channels import Alertmanager, Channel
from shiftwatch.alerts.notice import Brief, Notice, Status, timestamp
from shiftwatch.alerts.retry import DeliveryError
from shiftwatch.alerts.state import RANK, Firing, Mailbox, QueuedMessage, State
from shiftwatch.alerts.tracking import Sighting
from shiftwatch.results.audit import Alert
from shiftwatch.results.history import AlertEvent

log = logging.getLogger(__name__)
LETTERS_KEPT = 100
MOST_REFUSALS = 3


def worst_first(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (-RANK[alert.severity], alert.rule)))


def with_delivery(events: Iterable[AlertEvent], unsent: Iterable[QueuedMessage]) -> list[AlertEvent]:
    """The events, with those that these letters tell of marked as not delivered."""
    notices = [letter.notice for letter in unsent if not letter.reminder]
    keys = {(notice.brief.batch, notice.status, a.rule, a.severity) for notice in notices for a in notice.alerts}
    return [replace(e, delivered=False) if (e.batch, e.status, e.rule, e.severity) in keys else e for e in events]


class Outbox:
    """One channel's mailbox in a job's state."""

    def __init__(self, state: State, job: str, name: str, channel: Channel) -> None:
        self.state, self.job, self.name, self.channel = state, job, name, channel
        self.box = state.mailboxes.setdefault(name, Mailbox())

    def catch_up(self, seen: Sighting) -> None:
        """Queue the difference between what fires and what the channel was told.

        What a backfill left firing is told by the first live run to reach its batch, unless that run ends it.
        """
        told, least = self.box.told, RANK[self.channel.severity]
        heard = {rule: firing for rule, firing in self.state.firing.items() if RANK[firing.alert.severity] >= least}
        # Resolutions go first, so that the last message of a run never says "resolved" over a new alert.
        if ended := [told.pop(rule).alert for rule in list(told) if rule not in heard]:
            self._queue("resolved", seen.brief, ended)
        news = []
        for rule, firing in heard.items():
            if RANK[firing.alert.severity] > RANK[told[rule].alert.severity if rule in told else None]:
                if firing.quiet and seen.order < firing.order:
                    continue
                news.append(firing)
            told[rule] = firing
        self._queue_firing(news)

    def send(self, checkpoint: Callable[[], None]) -> None:
        """Send until a letter fails. A crash before the checkpoint repeats one letter, and never loses it."""
        if isinstance(self.channel, Alertmanager) and not self.box.outbox:
            self._queue_firing(list(self.box.told.values()))  # it forgets its alerts when it restarts
            for letter in self.box.outbox:
                letter.reminder = True
        if self.box.outbox and time.time() < self.box.not_before:
            self._log(logging.WARNING, "alert_undelivered", f"{self.name} asked for a pause, so its alerts wait.")
            return
        refused: list[QueuedMessage] = []
        for letter in list(self.box.outbox):
            if self._attempt(letter):
                self.box.outbox.remove(letter)
                # The channel works, so the fault is in those letters, and they must not hold up the rest for ever.
                while refused:
                    self._abandon(refused.pop(), "the channel refuses it and accepts others")
                if not letter.reminder:
                    checkpoint()
            elif letter.refusals >= MOST_REFUSALS:
                refused.append(letter)
            else:
                return

    def _attempt(self, letter: QueuedMessage) -> bool:
        from shiftwatch.alerts.sending import send

        try:
            send(self.channel, letter.notice)
        except DeliveryError as error:
            letter.refusals = letter.refusals + 1 if error.refused else 0
            self.box.not_before = time.time() + error.retry_after if error.retry_after else 0
            self._log(logging.ERROR, "alert_undelivered", f"an alert to {self.name} is undelivered: {error}")
            return False
        if not letter.reminder:
            self._log(logging.INFO, "alert_sent", f"sent {letter.notice.title!r} to {self.name}.")
        return True

    def _queue_firing(self, firings: list[Firing]) -> None:
        briefs = {(firing.brief.batch, firing.brief.revision): firing.brief for firing in firings}
        for key, brief in briefs.items():
            self._queue("firing", brief, [f.alert for f in firings if (f.brief.batch, f.brief.revision) == key])

    def _queue(self, status: Status, brief: Brief, alerts: list[Alert]) -> None:
        firing = worst_first(firing.alert for firing in self.state.firing.values())
        notice = Notice(uuid4().hex, timestamp(), self.job, status, brief, worst_first(alerts), firing)
        self.box.outbox.append(QueuedMessage(notice))
        if len(self.box.outbox) > LETTERS_KEPT and (stale := self._oldest_overtaken()):
            self._abandon(stale, "the outbox is full and later messages overtake it")

    def _oldest_overtaken(self) -> QueuedMessage | None:
        last_word = {alert.rule: letter.notice.id for letter in self.box.outbox for alert in letter.notice.alerts}
        return next((letter for letter in self.box.outbox if letter.notice.id not in last_word.values()), None)

    def _abandon(self, letter: QueuedMessage, reason: str) -> None:
        self.box.outbox.remove(letter)
        self.state.events = with_delivery(self.state.events, [letter])
        self._log(logging.ERROR, "alert_abandoned", f"gave up on {letter.notice.title!r} to {self.name}: {reason}.")

    def _log(self, level: int, event: str, message: str) -> None:
        log.log(level, "%s: %s", self.job, message, extra={"event": event, "job": self.job})
