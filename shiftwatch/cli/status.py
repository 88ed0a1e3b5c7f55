"""Exit statuses, and the options that several commands share."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from shiftwatch.results.audit import Alert

QUIET, FAILED, FIRING, UNDELIVERED = 0, 1, 3, 4
FAILING_SEVERITIES = {"warning": ("warning", "critical"), "critical": ("critical",), "never": ()}

job_argument = click.argument("path", metavar="JOB.toml", type=click.Path(path_type=Path))
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(list(FAILING_SEVERITIES)),
    default="warning",
    show_default=True,
    help="The least severity of alert that gives exit status 3.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster whose scheduler is at this address."
)


def alert_status(alerts: Iterable[Alert], fail_on: str) -> int:
    return FIRING if any(alert.severity in FAILING_SEVERITIES[fail_on] for alert in alerts) else QUIET


def worst(statuses: Iterable[int]) -> int:
    return max(statuses, key=(QUIET, FIRING, UNDELIVERED, FAILED).index, default=QUIET)


def echo(message: str | bytes, *, err: bool = False) -> None:
    """A reader that has left, as `head` does, stops no work and changes no exit status."""
    try:
        click.echo(message, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def fail(message: str) -> None:
    echo(f"Error: {message}", err=True)
