"""The stored audits decided again under the job's present rules. Nothing is sent and nothing is written."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from shiftwatch.alerts.channels.webhook import Webhook
from shiftwatch.alerts.job_alerts import JobAlerts
from shiftwatch.alerts.notification import Notification
from shiftwatch.alerts.state import State
from shiftwatch.decision.models.versions import decide_versions
from shiftwatch.errors import SettingsError
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.history import alerts_of, link_to, store_of
from shiftwatch.nightly.store.past import Past
from shiftwatch.results.audit import Alert, Audit


class Replayed(NamedTuple):
    audit: Audit
    firing: tuple[Alert, ...]  # for its batch
    messages: list[Notification]


class _DryRun(JobAlerts):
    """Keeps its state in memory, with one channel that hears of everything and is never sent to."""

    def __init__(self, job: Job) -> None:
        channel = Webhook(url="https://backtest.invalid")
        super().__init__(store_of(job).state, job.name, job.alerts, [channel], str(job.path))
        self._state = State()

    def _load(self) -> State:
        return self._state

    _read = _load

    def _save(self, state: State) -> None:
        pass

    def take_messages(self) -> list[Notification]:
        (channel,) = self._state.channels.values()
        queued, channel.outbox = channel.outbox, []
        return [message.notification for message in queued]


def backtest(job: Job) -> Iterator[Replayed]:
    """Each revision, in the order in which they were made. It sees only what was known by then."""
    store, past, alerts = store_of(job), Past(job, places=()), _DryRun(job)
    periods, spans, applied = cache(store.periods), alerts_of(job).accepted(), 0
    for entry in store.revisions():
        made = [span for span in spans if span.at <= entry.made_at]
        for span in made[applied:]:
            with suppress(SettingsError):  # under these rules no such incident is open
                alerts.accept(span.rule, next(iter(span.subjects), None), span.by, span.note, (span.last, span.batch))
        applied = len(made)
        history = past.history(entry.order, entry.summary.revision, periods(entry.periods), made)
        audit = decide_versions(store.audit(entry), history, job.alerts)
        past.add(entry, audit)
        firing = alerts.observe(audit, order=entry.order, link=link_to(job, entry.summary.report), quiet=False)
        yield Replayed(audit, firing, alerts.take_messages())
