"""Reading a job's past. Takes no lock and imports no modelling library."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import field
from msgspec.structs import replace

from shiftwatch.alerts.job_alerts import JobAlerts
from shiftwatch.nightly.cron import times_after
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.entry import Entry
from shiftwatch.nightly.store.folders import Store, Versioned
from shiftwatch.results.audit import Audit
from shiftwatch.results.history import EVENTS_SHOWN, AlertEvent, ChallengerRanking, JobHistory, JobStatus


class LastRun(Versioned, frozen=True, kw_only=True):
    at: str
    failure: str | None = None
    order: str = ""  # of the batch that it was for


class StoredRanking(Versioned, frozen=True, kw_only=True):
    ranking: ChallengerRanking | None = field(name="contest")


def store_of(job: Job) -> Store:
    return Store(job.output, job.name, None if job.source.batch_column else job.timezone)


def alerts_of(job: Job) -> JobAlerts:
    return JobAlerts(store_of(job).state / "alerts", job.name, job.alerts, job.notify, str(job.path))


def link_to(job: Job, page: str) -> str:
    folder = store_of(job).folder
    if job.public_url:
        return f"{job.public_url.rstrip('/')}/{folder.name}/{page}"
    return (folder / page).resolve().as_uri()


def latest_audit(job: Job, batch: str) -> Audit | None:
    store = store_of(job)
    entry = store.latest(batch)
    return store.audit(entry) if entry else None


def job_status(job: Job) -> JobStatus:
    return _status(job, store_of(job).entries(job.late_label_batches + 1), alerts_of(job))


def job_history(job: Job, last: int | None = None) -> JobHistory:
    store, alerts = store_of(job), alerts_of(job)
    entries, stored = store.entries(last), store.recall("contest", StoredRanking)
    return JobHistory(
        status=_status(job, entries, alerts),
        batches=tuple(entry.summary for entry in entries),
        events=_with_reports(store, alerts.events()),
        auc_warning=job.alerts.shift_auc.warning,
        auc_critical=job.alerts.shift_auc.critical,
        ranking=stored.ranking if stored else None,
    )


def _with_reports(store: Store, events: Sequence[AlertEvent]) -> tuple[AlertEvent, ...]:
    def with_report(event: AlertEvent) -> AlertEvent:
        report = f"audits/{store.batch_folder(event.batch).name}/{event.revision}/report.html"
        return replace(event, report=report) if (store.folder / report).exists() else event

    return (*events[:-EVENTS_SHOWN], *map(with_report, events[-EVENTS_SHOWN:]))


def _status(job: Job, entries: Sequence[Entry], alerts: JobAlerts) -> JobStatus:
    store = store_of(job)
    latest = entries[-1].summary if entries else None
    run = store.recall("last-run", LastRun) or (LastRun(at=latest.audited_at) if latest else None)
    batches = [entry.summary for entry in reversed(entries)]
    observed = next(
        (batch for batch in batches if (seen := batch.overall or batch.observed) and seen.value is not None), None
    )
    return JobStatus(
        name=job.name,
        folder=store.folder.name,
        schedule=job.schedule,
        timezone=job.timezone,
        latest=latest,
        last_run=run.at if run else None,
        overdue_after=_overdue_after(job, run.at) if run else None,
        failure=(run and run.failure) or alerts.damage(),
        firing=alerts.firing(),
        undelivered=alerts.undelivered(),
        acknowledged=alerts.acknowledged(),
        shown_by=alerts.shown_by(),
        file=str(job.path),
        observed=observed,
        observed_age=batches.index(observed) if observed else None,
    )


def _overdue_after(job: Job, last_run: str) -> str | None:
    if job.schedule is None:
        return None
    due = next(times_after(job.schedule, job.zone, datetime.fromisoformat(last_run)))
    return (due + timedelta(minutes=job.time_limit_minutes)).isoformat(timespec="seconds")
