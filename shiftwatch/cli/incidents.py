"""`shiftwatch ack` and `accept`."""

import getpass
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
from msgspec.structs import replace

from shiftwatch.cli.status import UNDELIVERED, echo, fail, job_argument
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.store.history import alerts_of, store_of
from shiftwatch.nightly.store.pages import check_ownership, refresh_pages
from shiftwatch.results.history import Acknowledgement
from shiftwatch.runtime.logs import log_as_text

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def incident_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--by", default=getpass.getuser, metavar="NAME", help="Who says so.  [default: your login name]"),
        click.option("--note", required=True, metavar="TEXT", help="Why, for whoever reads the alert next."),
        click.option("--subject", help="Only incidents about this column, metric, segment or batch."),
        click.option("--rule", help="Only incidents of this rule."),
    ):
        command = option(command)
    return job_argument(command)


@click.command(short_help="Quiet a job's open incidents for a time.")
@incident_options
@click.option("--for", "span", required=True, metavar="TIME", help="How long, as in 90m, 12h, 7d or 2w.")
def ack(path: Path, rule: str | None, subject: str | None, note: str, by: str, span: str) -> None:
    """The incidents stay on the pages, but no longer count for the exit status. Each speaks again if it worsens."""
    if not (length := re.fullmatch(r"([1-9]\d{0,3})([mhdw])", span)):
        raise click.BadParameter("Give a whole number and a unit, as in 90m, 12h, 7d or 2w.", param_hint="--for")
    until = datetime.now(UTC) + timedelta(**{UNITS[length[2]]: int(length[1])})
    known = Acknowledgement(by, note, until.isoformat(timespec="seconds"))
    job = load_job(path, read_only=True)
    log_as_text(job.secrets)
    check_ownership(job)
    with store_of(job).lock(job.time_limit_seconds):
        for alert in alerts_of(job).acknowledge(rule, subject, known):
            echo(f"{alert.key} is {known}")
        refresh_pages(job)


@click.command(short_help="Say that a change is intended, so that it is ordinary from now on.")
@incident_options
@click.option("--former-name", metavar="NAME", help="Resolve the incidents that the job had before it was renamed.")
@click.pass_context
def accept(
    ctx: click.Context,
    /,
    path: Path,
    rule: str | None,
    subject: str | None,
    note: str,
    by: str,
    former_name: str | None,
) -> None:
    """Resolve a job's open incidents, and count the batches that showed them as ordinary."""
    job = load_job(path)
    if former_name and not store_of(job := replace(job, name=former_name)).state.exists():
        raise click.BadParameter(f"{job.output} holds no job of that name.", param_hint="--former-name")
    log_as_text(job.secrets)
    check_ownership(job)
    alerts = alerts_of(job)
    with store_of(job).lock(job.time_limit_seconds):
        last = next(((entry.order, entry.batch) for entry in store_of(job).entries(1)), ("", ""))
        for alert in alerts.accept(rule, subject, by, note, last):
            echo(f"{alert.key} is accepted.")
        undelivered = alerts.deliver()
        refresh_pages(job)
    if undelivered:
        fail(f"{job.name}: undelivered alerts: {undelivered}. They stay in the outbox for the next run.")
        ctx.exit(UNDELIVERED)
