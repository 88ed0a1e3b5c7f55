"""`serve`: the jobs on their schedules, beside the web server."""

import logging
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from shiftwatch.service.cron import last_time, times_after
from shiftwatch.service.history import desk_of, store_of
from shiftwatch.service.job import Job
from shiftwatch.service.logs import explain
from shiftwatch.service.pages import refresh_pages
from shiftwatch.service.runner import Plan, Report, deliver
from shiftwatch.service.store import BusyError
from shiftwatch.service.supervisor import StoppedError, supervise

log = logging.getLogger(__name__)
OUTBOX_SECONDS = 60


class Crontab(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger numbers weekdays from Monday, and runs twice in autumn's repeated hour."""

    def __init__(self, schedule: str, zone: ZoneInfo) -> None:
        self.schedule, self.zone = schedule, zone

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        return next(times_after(self.schedule, self.zone, previous_fire_time or now), None)


class Daemon:
    def __init__(self, jobs: Sequence[Job], parallel: int, cluster: str | None = None) -> None:
        self.jobs, self.cluster, self.stopping = jobs, cluster, threading.Event()
        self.scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(parallel), "outbox": ThreadPoolExecutor(parallel)},
            job_defaults={"coalesce": True, "misfire_grace_time": None, "max_instances": 1},
            timezone=UTC,
        )

    def start(self) -> None:
        for job in self.jobs:
            self._look_after(job, draw=True)
            self.scheduler.add_job(
                self._look_after,
                "interval",
                [job],
                seconds=OUTBOX_SECONDS,
                name=f"{job.name} outbox",
                executor="outbox",
            )
            if job.schedule is None:
                log.warning("The job has no schedule, so only its pages are served.", extra={"job": job.name})
                continue
            # The first run is at once. It audits the nights that were missed, and does nothing new if none was.
            trigger = Crontab(job.schedule, job.zone)
            self.scheduler.add_job(self._run, trigger, [job, job.schedule], name=job.name, next_run_time=_now())
        self.scheduler.start()
        log.info("Started, with %d jobs.", len(self.jobs), extra={"event": "started"})

    def stop(self) -> None:
        self.stopping.set()
        if self.scheduler.running:
            self.scheduler.shutdown()
        log.info("Stopped.", extra={"event": "stopped"})

    def healthy(self) -> bool:
        return bool(self.scheduler.running and self.scheduler._thread.is_alive())

    def _run(self, job: Job, schedule: str) -> None:
        if self.stopping.is_set():
            return
        # As of the scheduled time: at midnight, a job set for 02:30 may not have its rows yet.
        due = last_time(schedule, job.zone, _now())
        plan = Plan(now=due, catch_up=True, scheduler=self.cluster, by_parts=len(self.jobs) == 1)
        log.info("The run has started.", extra={"event": "run_started", "job": job.name})
        try:
            _log_report(job, supervise(job, plan, self.stopping, json_logs=True), schedule)
        except StoppedError as error:
            log.info("%s", error, extra={"event": "run_stopped", "job": job.name})
        except Exception as error:  # noqa: BLE001 (the other jobs go on)
            log.error("%s", explain(error, job.secrets), extra={"event": "run_failed", "job": job.name})

    def _look_after(self, job: Job, *, draw: bool = False) -> None:
        """Draw the pages at the start. After that, try the outbox, and draw them again if it changed."""
        try:
            with store_of(job).lock(0):
                waiting = desk_of(job).undelivered()
                if draw or deliver(job) != waiting:
                    refresh_pages(job)
        except BusyError:
            pass  # a run is under way, and does both when it ends
        except Exception as error:  # noqa: BLE001
            log.error("%s", explain(error, job.secrets), extra={"event": "outbox_failed", "job": job.name})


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
