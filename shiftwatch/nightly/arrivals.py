"""When a batch column's next value is late. Its values say nothing of time, so the job's period and schedule do."""

from datetime import datetime, timedelta

from shiftwatch.nightly.attempts import Failure
from shiftwatch.nightly.batches import AFTER, INSTANT, Batch, Clock
from shiftwatch.nightly.cron import last_time, times_after
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.history import store_of


def next_value_due(job: Job, seen: datetime) -> datetime:
    """The last scheduled run of the period after `seen`'s, so that a job may look more often than values come."""
    clock = Clock(job.period, job.zone)
    if job.schedule is None:
        return clock.end_of(clock.end_of(seen))
    if seen - last_time(job.schedule, job.zone, seen) > timedelta(minutes=job.time_limit_minutes):
        seen = next(times_after(job.schedule, job.zone, seen))  # a run by hand took the value that this one was for
    start = clock.end_of(seen)
    end = clock.end_of(start)
    first = next(times_after(job.schedule, job.zone, start - INSTANT))
    return max(first, last_time(job.schedule, job.zone, end - INSTANT))


def overdue(job: Job, newest: Batch, now: datetime) -> Failure | None:
    """The missing batch, if `newest` has been the greatest value for too long."""
    if job.source.batch_column is None or job.alerts.missing_batch.severity == "off":
        return None
    if (first := store_of(job).first(newest.name)) is None:
        return None
    seen = datetime.fromisoformat(first.summary.audited_at)
    if now < next_value_due(job, seen):
        return None
    # One place for each period that passes, so that `for_batches` can count them.
    order = f"{newest.order}{AFTER}{Clock(job.period, job.zone).last_full(now).order}"
    message = (
        f"{job.source.batch_column!r} has had no value after {newest.name}, which was first audited on "
        f"{seen.astimezone(job.zone):%Y-%m-%d at %H:%M}. Check that the next batch was loaded. "
        f"If batches come less often than each {job.period}, set period."
    )
    return Failure(Batch(f"after {newest.name}", order), message, missing=True)
