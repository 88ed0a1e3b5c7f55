"""`shiftwatch history`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import msgspec

from shiftwatch.cli.status import job_argument
from shiftwatch.formatting import show, width_of
from shiftwatch.nightly.job import Job, load_job
from shiftwatch.nightly.store.history import job_history, store_of
from shiftwatch.report.wording import known_rows_only
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import BatchSummary, ChallengerRanking, JobHistory
from shiftwatch.runtime.logs import log_as_text

HEADINGS = (
    "batch",
    "rev",
    "verdict",
    "rows",
    "labelled",
    "shift AUC",
    "metric",
    "forecast",
    "expected",
    "observed",
    "alerts",
)


@click.command(short_help="List a job's audits.")
@job_argument
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of the audits themselves.")
@click.option("--sql", is_flag=True, help="Print SQL that creates DuckDB views over the audits.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the newest N batches.")
def history(path: Path, as_json: bool, sql: bool, last: int | None) -> None:
    """List the latest revision of each batch, oldest first."""
    if as_json and sql:
        raise click.UsageError("--json and --sql both print to stdout. Choose one.")
    job = load_job(path, read_only=True)
    log_as_text(job.secrets)
    if sql:
        click.echo(store_of(job).views())
    elif as_json:
        _print_audits(job, last)
    else:
        click.echo("\n".join(_describe(job_history(job, last))))


def _print_audits(job: Job, last: int | None) -> None:
    """One at a time, and without decoding their insides, so that years of audits take little time or memory."""
    store = store_of(job)
    click.echo("[", nl=False)
    for place, entry in enumerate(store.entries(last)):
        audit = {"batch": entry.batch, "revision": entry.summary.revision, **store.read(entry, dict[str, msgspec.Raw])}
        click.echo((b",\n" if place else b"") + msgspec.json.encode(audit), nl=False)
    click.echo("]")


def _describe(past: JobHistory) -> Iterator[str]:
    if past.batches:
        yield from table([HEADINGS, *map(_row, past.batches)])
    else:
        yield f"{past.status.name} has no audit yet. Make one with `shiftwatch run` or `shiftwatch backfill`."
    if past.ranking:
        yield from _ranking(past.ranking)
    if past.status.failure:
        yield f"The last run failed: {past.status.failure}"
    for alert in past.status.firing:
        known = past.status.acknowledged.get(alert.key)
        yield f"Firing, {alert.severity}: {alert.key}. {alert.message}" + (f" It is {known}" if known else "")
    if past.status.undelivered:
        yield f"Undelivered alerts: {past.status.undelivered}."


def _row(batch: BatchSummary) -> tuple[str, ...]:
    counts = (f"{batch.rows:,}", f"{batch.labelled:,}")
    scale, known = batch.scale or "unit", known_rows_only(batch)
    metric = (
        batch.metric or "-",
        _value(batch.forecast, scale),
        _value(batch.expected, scale, known),
        _value(batch.overall or batch.observed, scale, known and not batch.overall),
    )
    alerts = ", ".join(dict.fromkeys(alert.rule for alert in batch.alerts))
    return (batch.batch, str(batch.revision), batch.verdict, *counts, _value(batch.auc), *metric, alerts)


def _value(estimate: Estimate | None, scale: str = "unit", known_rows: bool = False) -> str:
    if estimate is None or estimate.value is None:
        return "-"
    return show(estimate.value, scale, width_of(estimate)) + (" (known rows)" if known_rows else "")


def _ranking(ranking: ChallengerRanking) -> Iterator[str]:
    friedman = "" if ranking.friedman_p_value is None else f" (Friedman p = {ranking.friedman_p_value:.2g})"
    yield f"\nChallengers against the champion, by observed {ranking.metric}{friedman}:"
    for each in ranking.standings:
        p_value = "" if each.p_value is None else f", Wilcoxon p = {each.p_value:.2g} after Holm's correction"
        record = f"won {each.wins} of {each.batches} batches, median difference {each.median_difference:+.3g}"
        yield f"  {each.name}: {each.outcome}; {record}{p_value}"


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
