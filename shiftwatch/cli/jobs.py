"""`shiftwatch run`, `backfill` and `serve`."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from shiftwatch.alerts.channels.base import check_url
from shiftwatch.cli.status import (
    FAILED,
    QUIET,
    UNDELIVERED,
    alert_status,
    echo,
    fail,
    fail_on_option,
    job_argument,
    scheduler_option,
    worst,
)
from shiftwatch.errors import SettingsError
from shiftwatch.nightly.job import Job, job_files, load_job
from shiftwatch.nightly.store.faults import Fault, likely_output
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.pages import check_ownership, show_fault
from shiftwatch.report.text import terminal_summary
from shiftwatch.runtime.logs import explain, log_as_json, log_as_text
from shiftwatch.runtime.startup import collect_less_garbage, tune_process

if TYPE_CHECKING:
    from shiftwatch.nightly.recorder import Result
    from shiftwatch.nightly.runner import Report

MOST_NAMED = 10
TOKEN = "SHIFTWATCH_TOKEN"
jobs_argument = click.argument(
    "paths", metavar="JOB.toml...|DIR", nargs=-1, required=True, type=click.Path(path_type=Path)
)
parallel_option = click.option(
    "--parallel",
    type=click.IntRange(min=1),
    default=max(2, min(8, (os.cpu_count() or 1) // 2)),  # never one, or a hung job would hold up the rest
    help="The most jobs to run at once.  [default: half the cores, from 2 to 8]",
)


@click.command(short_help="Audit each job's latest batch. This is what cron calls.")
@jobs_argument
@click.option("--date", metavar="DAY", help="The batch to audit. By default, the last full one.")
@click.option("--catch-up", is_flag=True, help="Also audit the batches since the newest one in the store.")
@fail_on_option
@parallel_option
@scheduler_option
@click.pass_context
def run(
    ctx: click.Context,
    paths: tuple[Path, ...],
    date: str | None,
    catch_up: bool,
    fail_on: str,
    parallel: int,
    scheduler: str | None,
) -> None:
    """Audit a batch of each job, store it and send its alerts. A rerun on the same data does nothing new."""
    collect_less_garbage()
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from shiftwatch.nightly.runner import Plan
    from shiftwatch.nightly.supervisor import supervise

    if date and catch_up:
        raise click.UsageError("--catch-up runs to the last full batch. For a span of dates, use `backfill`.")
    log_as_text()
    jobs, refused = _load(paths)
    for fault in refused:
        fail(fault.cause)
    log_as_text(_secrets(jobs))
    alone, stop = len(jobs) == 1, threading.Event()
    plan = Plan(date=date, catch_up=catch_up, scheduler=scheduler, by_parts=alone, progress=alone)

    def status_of(job: Job, report: Callable[[], "Report"]) -> int:
        try:
            return _print_report(job, report(), fail_on)
        except Exception as error:  # noqa: BLE001 (the other jobs go on)
            fail(f"{job.name}: {explain(error, job.secrets)}")
            return FAILED

    pool = ThreadPoolExecutor(parallel)
    try:
        if alone:  # with no thread, its process can be forked
            statuses = [status_of(jobs[0], lambda: supervise(jobs[0], plan, stop))]
        else:
            running = {pool.submit(supervise, job, plan, stop): job for job in jobs}
            statuses = [status_of(running[future], future.result) for future in as_completed(running)]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    ctx.exit(FAILED if refused else worst(statuses))


def _print_report(job: Job, report: "Report", fail_on: str) -> int:
    *earlier, newest = report.results
    for result in (*earlier, *report.revisited):
        if result.entry:
            echo(f"{_heading(job, result)}: {result.entry.summary.verdict}. {result.message}")
    if newest.entry:
        store = store_of(job)
        audit = store.audit(newest.entry)
        if newest.state == "unchanged" or newest.entry.summary.revision > 1:
            echo(f"{_heading(job, newest)}.")
        echo(terminal_summary(audit))
        for alert in {alert.key: alert for alert in report.firing}.values():
            if known := report.acknowledged.get(alert.key):
                echo(f"{alert.key} is {known}")
            elif not any(shown.rule == alert.rule and shown.message in alert.message for shown in audit.alerts):
                night = f" In {batch}:" if (batch := report.shown_by.get(alert.key)) else ""
                echo(f"Also firing, {alert.severity}: {alert.key}.{night} {alert.message}")
        echo(f"Report: {store.folder / newest.entry.summary.report}")
    _print_failures(job, report.failures)
    if report.undelivered:
        fail(f"{job.name}: undelivered alerts: {report.undelivered}. They stay in the outbox for the next run.")
    delivery = UNDELIVERED if report.undelivered else QUIET
    unknown = (alert for alert in report.firing if alert.key not in report.acknowledged)
    return worst([FAILED if report.failures else QUIET, delivery, alert_status(unknown, fail_on)])


def _heading(job: Job, result: "Result") -> str:
    revision = result.entry.summary.revision if result.entry else 1
    unchanged = ", unchanged since it was audited" if result.state == "unchanged" else ""
    return f"{job.name}, batch {result.batch}{f', revision {revision}' if revision > 1 else ''}{unchanged}"


def _print_failures(job: Job, failures: Sequence["Result"]) -> None:
    """One line a cause. Each empty batch has its own dates in its message, but they are one cause."""
    causes: dict[str, list[Result]] = {}
    for result in failures:
        causes.setdefault("" if result.state == "missing" else result.message, []).append(result)
    for first, *rest in causes.values():
        others = f" and {len(rest)} more ({_first_few([result.batch for result in rest])})" if rest else ""
        fail(f"{job.name}, batch {first.batch}{others}: {first.message}")


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= MOST_NAMED else [*names[: MOST_NAMED - 1], "...", names[-1]])


@click.command(short_help="Audit a span of past batches, paging no one.")
@job_argument
@click.option("--from", "first", metavar="DAY", required=True, help="The first batch.")
@click.option("--to", "last", metavar="DAY", required=True, help="The last batch, included.")
@click.option("--evidently", is_flag=True, help="Also write Evidently's drift report for each new audit.")
@fail_on_option
@scheduler_option
@click.pass_context
def backfill(
    ctx: click.Context, path: Path, first: str, last: str, evidently: bool, fail_on: str, scheduler: str | None
) -> None:
    """Audit every batch of a span. It sends no alert, and picks up where it stopped if you run it again."""
    from shiftwatch.nightly.backfill import backfill as fill

    job = load_job(path)
    log_as_text(job.secrets)
    check_ownership(job)
    tune_process()
    try:
        results = fill(job, first, last, evidently=evidently, scheduler=scheduler)
    except Exception as error:  # noqa: BLE001 (its text may hold a secret)
        raise click.ClickException(explain(error, job.secrets)) from None
    failures = [result for result in results if result.entry is None]
    _print_failures(job, failures)
    states = Counter(result.state for result in results)
    verdicts = Counter(result.entry.summary.verdict for result in results if result.entry)
    for title, counts in (("Batches", states.most_common()), ("Verdicts", verdicts.most_common())):
        echo(f"{title}: {', '.join(f'{count} {name}' for name, count in counts) or 'none'}.")
    echo(f"History: {store_of(job).folder / 'index.html'}")
    ctx.exit(FAILED if failures else alert_status((alert for r in results for alert in r.alerts), fail_on))


@click.command(short_help="Run jobs on their schedules, and serve their reports and metrics.")
@jobs_argument
@click.option("--host", default="127.0.0.1", show_default=True, help=f"Any but loopback needs ${TOKEN}.")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="The port to listen on.")
@click.option(
    "--public-url", metavar="URL", envvar="SHIFTWATCH_PUBLIC_URL", help="Where people reach it, for links in alerts."
)
@parallel_option
@scheduler_option
def serve(
    paths: tuple[Path, ...], host: str, port: int, public_url: str | None, parallel: int, scheduler: str | None
) -> None:
    """Run jobs on their schedules, catching up on missed nights. Serve the reports, /api, /metrics and /healthz."""
    import logging

    from shiftwatch.server.access import check_exposure
    from shiftwatch.server.app import serve_http
    from shiftwatch.server.scheduler import Scheduler

    token = os.environ.get(TOKEN) or None
    check_exposure(host, token)
    if public_url:
        check_url(public_url, "--public-url")
    log_as_json({})
    jobs, refused = _load(paths)
    if not jobs:
        raise SettingsError(" ".join(fault.cause for fault in refused))
    log_as_json(_secrets(jobs) | ({token: f"${{{TOKEN}}}"} if token else {}))
    for fault in refused:
        logging.getLogger(__name__).error("%s", fault.cause, extra={"event": "job_refused"})
    jobs = [replace(job, public_url=job.public_url or public_url) for job in jobs]
    daemon = Scheduler(jobs, parallel, scheduler)
    try:
        serve_http(jobs, host, port, token, daemon.healthy, refused, daemon.start)
    finally:
        daemon.stop()


def _load(paths: Sequence[Path]) -> tuple[list[Job], list[Fault]]:
    """The jobs that load, and why the others do not. One bad file stops no other job, and stays on the index."""
    jobs, refused = dict[Path, Job](), []
    for file in job_files(paths):
        try:
            job = load_job(file)
            check_ownership(job)
            with suppress(OSError):  # so that a job whose name differs only in case takes another folder
                store_of(job).folder.mkdir(parents=True, exist_ok=True)
            if (twin := jobs.setdefault(store_of(job).folder.resolve(), job)) is not job:
                raise SettingsError(f"{file}: {twin.path} has the same name and output. Give each job its own name.")
        except SettingsError as error:
            refused.append(Fault(file=str(file.absolute()), cause=explain(error)))
            show_fault(likely_output(file), file.absolute(), explain(error))
    return list(jobs.values()), refused


def _secrets(jobs: Sequence[Job]) -> dict[str, str]:
    return {value: name for job in jobs for value, name in job.secrets.items()}
