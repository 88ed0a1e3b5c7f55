"""`serve`: the jobs on their schedules, beside the web server."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.blocking import BlockingScheduler
from apscheduler.triggers.base import BaseTrigger
from msgspec.structs import replace

from shiftwatch.nightly.cron import last_time, times_after
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.runner import Plan, Report, deliver
from shiftwatch.nightly.store.folders import BusyError
from shiftwatch.nightly.store.history import alerts_of, store_of
from shiftwatch.nightly.store.pages import refresh_index, refresh_job_page, refresh_pages
from shiftwatch.nightly.supervisor import StoppedError, supervise
from shiftwatch.runtime.logs import explain

log = logging.getLogger(__name__)
OUTBOX_SECONDS = 60  # as often as Prometheus repeats its alerts to Alertmanager


class Crontab(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger numbers weekdays from Monday, and runs twice in autumn's repeated hour."""

    def __init__(self, schedule: str, zone: ZoneInfo) -> None:
        self.schedule, self.zone = schedule, zone

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        return next(times_after(self.schedule, self.zone, previous_fire_time or now), None)


class Scheduler:
    def __init__(self, jobs: Sequence[Job], parallel: int, cluster: str | None = None) -> None:
        self.jobs, self.cluster, self.stopping = jobs, cluster, threading.Event()
        self.scheduler = BlockingScheduler(
            executors={"default": ThreadPoolExecutor(parallel), "outbox": ThreadPoolExecutor(parallel)},
            job_defaults={"coalesce": True, "misfire_grace_time": None, "max_instances": 1},
            timezone=UTC,
        )
        self.loop = threading.Thread(target=self.scheduler.start, daemon=True)

    def start(self, address: str | None = None) -> None:
        """`address` is where the pages are served, for the links of jobs that have no `public_url`."""
        self.jobs = [replace(job, public_url=job.public_url or address) for job in self.jobs]
        for job in self.jobs:
            with _upkeep(job), store_of(job).lock(0):
                refresh_job_page(job)
            self._schedule(job)
        for job in {job.output: job for job in self.jobs}.values():
            with _upkeep(job):
                refresh_index(job.output)
        self.loop.start()
        log.info("Started, with %d jobs.", len(self.jobs), extra={"event": "started"})

    def stop(self) -> None:
        self.stopping.set()
        if self.scheduler.running:
            self.scheduler.shutdown()
        log.info("Stopped.", extra={"event": "stopped"})

    def healthy(self) -> bool:
        return self.loop.is_alive() and not self.stopping.is_set()

    def _schedule(self, job: Job) -> None:
        add = self.scheduler.add_job
        add(self._retry_outbox, "interval", [job], seconds=OUTBOX_SECONDS, name=f"{job.name} outbox", executor="outbox")
        if job.schedule is None:
            log.warning("The job has no schedule, so only its pages are served.", extra={"job": job.name})
        else:  # the first run is at once: it audits the nights that were missed, and does nothing new if none was
            add(self._fire, Crontab(job.schedule, job.zone), [job, job.schedule], name=job.name, next_run_time=_now())

    def _fire(self, job: Job, schedule: str) -> None:
        # As of the scheduled time: at midnight, a job set for 02:30 may not have its rows yet.
        due = last_time(schedule, job.zone, _now())
        self._run(job, schedule, due)
        if (passed := last_time(schedule, job.zone, _now())) > due:  # the scheduler skips a job that is still running
            self._run(job, schedule, passed)

    def _run(self, job: Job, schedule: str, due: datetime) -> None:
        if self.stopping.is_set():
            return
        plan = Plan(now=due, catch_up=True, scheduler=self.cluster, by_parts=len(self.jobs) == 1)
        log.info("The run has started.", extra={"event": "run_started", "job": job.name})
        try:
            _log_report(job, supervise(job, plan, self.stopping, json_logs=True), schedule)
        except StoppedError as error:
            log.info("%s", error, extra={"event": "run_stopped", "job": job.name})
        except Exception as error:  # noqa: BLE001 (the other jobs go on)
            log.error("%s", explain(error, job.secrets), extra={"event": "run_failed", "job": job.name})

    def _retry_outbox(self, job: Job) -> None:
        if job.notify and not self.stopping.is_set():
            with _upkeep(job), store_of(job).lock(0):
                if alerts_of(job).undelivered() != deliver(job):
                    refresh_pages(job)


@contextmanager
def _upkeep(job: Job) -> Iterator[None]:
    """Work between runs, whose failure stops nothing."""
    try:
        yield
    except BusyError:
        pass  # a run is under way, and does the same when it ends
    except Exception as error:  # noqa: BLE001
        log.error("%s", explain(error, job.secrets), extra={"event": "upkeep_failed", "job": job.name})


def _log_report(job: Job, report: Report, schedule: str) -> None:
    for result in (*report.results, *report.revisited):
        fields: dict[str, object] = {"event": f"batch_{result.state}", "job": job.name, "batch": result.batch}
        if result.entry:
            summary = result.entry.summary
            fields |= {"revision": summary.revision, "verdict": summary.verdict, "report": summary.report}
        log.log(logging.INFO if result.entry else logging.ERROR, "%s", result.message, extra=fields)
    following = next(times_after(schedule, job.zone, _now())).isoformat()
    fields = {"event": "run_ended", "job": job.name, "undelivered": report.undelivered, "next_run": following}
    level = logging.ERROR if report.undelivered else logging.INFO
    log.log(level, "The run has ended, with %d alerts undelivered.", report.undelivered, extra=fields)


def _now() -> datetime:
    return datetime.now(UTC)
