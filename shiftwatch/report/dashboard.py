"""The static pages over many audits: one for each job, and the index of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from shiftwatch.formatting import counted, show, show_p
from shiftwatch.report.blocks import Code, Findings, Flag, Section, severity_flag
from shiftwatch.report.findings import standing
from shiftwatch.report.sections.alert_log import alert_log
from shiftwatch.report.sections.decisions import OUTCOMES
from shiftwatch.report.tables import Cell, Column, Row, estimate_cell, table
from shiftwatch.report.templating import Block, render_page
from shiftwatch.report.timeline import relative, timeline
from shiftwatch.report.wording import (
    Headline,
    headline_of,
    known_rows_only,
    rule_title,
    show_time,
    worst_first,
)
from shiftwatch.results.audit import QUIET_VERDICTS, WORST_FIRST
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import EVENTS_SHOWN, BatchSummary, JobHistory, JobStatus, ack_command

_RECENT_BATCHES = 45  # few enough to select one by one
_MOST_BYTES = 500_000  # opens at once on a phone
_NO_AUDIT = Headline("No batch has been audited yet", "No audit yet", "unsure")


@dataclass
class Health(Block):
    """Whether the job itself works. The page's script reveals `stopped` too, as a stopped job rewrites no page."""

    overdue_after: str | None
    due: str
    stopped: bool
    faults: Sequence[tuple[Flag, str]]


@dataclass
class LinkList(Block):
    links: Sequence[tuple[str, str]]  # name, path


def render_job_page(history: JobHistory, now: datetime) -> str:
    """Where findings are many and long, the charts and the alert log reach less far back."""
    for divisor in (1, 2, 4, 8):
        page = _job_page(history, now, max(_RECENT_BATCHES, len(history.batches)) // divisor, EVENTS_SHOWN // divisor)
        if len(page.encode()) < _MOST_BYTES:
            break
    return page


def _job_page(history: JobHistory, now: datetime, charted: int, logged: int) -> str:
    status, latest = history.status, history.status.latest
    headline = _headline(status)
    sections = [
        _acknowledging(status),
        *_charts(history, history.batches[-charted:]),
        alert_log(history, logged),
        _contest(history),
        _batches(history.batches),
        _older(history),
    ]
    schedule = f" Schedule: {status.schedule} ({status.timezone})." if status.schedule else ""
    return render_page(
        "job.html",
        title=f"{status.name}: job history",
        place=status.name,
        links=[*[("Compare two batches", "compare.html")] * (len(history.batches) > 1), ("All jobs", "../index.html")],
        headline=headline,
        flag=Flag(headline.label, headline.tone),
        latest=latest,
        summary=""
        if not latest or any(latest.summary.startswith(a.message) for a in status.firing)
        else latest.summary,
        report=relative(latest.report) if latest else "",
        health=_health(status, now),
        alerts=_firing(status),
        scope=f"Last run: {_last_run(status)}.{schedule}",
        sections=[section for section in sections if section],
        footer=f"Written by shiftwatch on {show_time(now.isoformat(), status.timezone)}.",
    )


def render_older_page(job: str, title: str, batches: Sequence[BatchSummary]) -> str:
    return _older_page(job, title, _batches(batches))


def render_older_links(job: str, title: str, reports: Sequence[tuple[str, str]]) -> str:
    """`reports` holds the name of each batch and the path of its first report, oldest first."""
    lead = "Newest first. Each link opens the batch's first revision. A later run adds the verdicts and figures."
    return _older_page(job, title, Section("batches", "Batches", lead, [LinkList(reports[::-1])]))


def _older_page(job: str, title: str, section: Section | None) -> str:
    return render_page(
        "older.html",
        title=f"{job}: {title}",
        place=job,
        links=[("This job", "index.html"), ("All jobs", "../index.html")],
        section=section or "",
        footer="Written by shiftwatch.",
    )


def render_index(jobs: Sequence[JobStatus], now: datetime) -> str:
    ranked = sorted(jobs, key=lambda job: _rank(job, now))
    columns = [
        Column("Job", kind="text"),
        Column("Latest verdict", kind="text"),
        Column("Firing alerts", kind="text"),
        Column("Shift AUC", "How well a classifier tells the batch from validation: 0.5 is no shift."),
    ]
    return render_page(
        "index.html",
        title="All jobs",
        place="All jobs",
        links=[],
        count=len(jobs),
        troubled=sum(_needs_attention(job, now) for job in jobs),
        table=table("jobs", columns, [_job_row(job, now) for job in ranked], sortable=True, limit=100),
        footer=f"Written by shiftwatch on {show_time(now.isoformat())}.",
    )


def _headline(job: JobStatus) -> Headline:
    """Labels come late, so the latest batch is often quiet while an earlier one's alert fires."""
    headline = headline_of(job.latest) if job.latest else _NO_AUDIT
    if job.latest and job.firing and not job.latest.alerts and job.latest.verdict in QUIET_VERDICTS:
        worst = severity_flag(worst_first(job.firing)[0].severity)
        return Headline("The latest batch is quiet, but an alert is still firing", worst.text, worst.tone)
    return headline


def _firing(job: JobStatus) -> Findings:
    lines = []
    for alert in worst_first(job.firing):
        known = job.acknowledged.get(alert.key)
        batch = job.shown_by.get(alert.key)
        night = f"In {batch}: " if batch and job.latest and batch != job.latest.batch else ""
        lines.append((severity_flag(alert.severity), night + alert.message + (f" It is {known}" if known else "")))
    accepted = [each for each in job.latest.findings if each.accepted is not None] if job.latest else []
    lines += [(severity_flag(standing(each)), each.message) for each in accepted]
    return Findings("Firing alerts" if job.firing else "Accepted", lines, "" if job.firing else "No alert is firing.")


def _acknowledging(job: JobStatus) -> Section | None:
    commands = [Code(ack_command(job.file, [a]), "command") for a in job.firing if a.key not in job.acknowledged]
    lead = "To quiet a known fault, copy its command. For an intended change, write accept and leave out --for."
    return Section("ack", "Known already?", lead, commands) if commands else None


def _stopped(job: JobStatus, now: datetime) -> bool:
    return job.overdue_after is not None and now.timestamp() > datetime.fromisoformat(job.overdue_after).timestamp()


def _needs_attention(job: JobStatus, now: datetime) -> bool:
    healthy = job.latest is not None and headline_of(job.latest).tone in ("good", "info")
    return bool(_stopped(job, now) or job.failure or job.undelivered or job.firing or not healthy)


def _rank(job: JobStatus, now: datetime) -> tuple[object, ...]:
    critical = any(alert.severity == "critical" for alert in job.firing)
    worst = (_stopped(job, now), job.failure, critical, job.undelivered, job.firing, _needs_attention(job, now))
    verdict = WORST_FIRST.index(job.latest.verdict if job.latest else "inconclusive")
    return (*(not sign for sign in worst), verdict, job.name.casefold())


def _health(job: JobStatus, now: datetime) -> Health:
    faults = [(Flag("Last run failed", "bad"), job.failure)] if job.failure else []
    if job.undelivered:
        faults.append((Flag("Not delivered", "bad"), f"{counted(job.undelivered, 'alert message')} could not be sent."))
    due = show_time(job.overdue_after, job.timezone) if job.overdue_after else ""
    return Health(job.overdue_after, due, _stopped(job, now), faults)


def _last_run(job: JobStatus) -> str:
    return show_time(job.last_run, job.timezone) if job.last_run else "never"


def _job_row(job: JobStatus, now: datetime) -> Row:
    folder, latest = job.folder.rstrip("/"), job.latest
    page = relative(f"{folder}/index.html") if folder else ""
    name = Cell(job.name, f"Last run: {_last_run(job)}", block=_health(job, now), link=page)
    alerts = Cell("None")
    if firing := worst_first(job.firing):
        rules = ", ".join(dict.fromkeys(rule_title(alert.rule) for alert in firing))
        rules += f" ({len(job.acknowledged)} acknowledged)" if job.acknowledged else ""
        alerts = Cell(detail=rules, block=severity_flag(firing[0].severity))
    if latest is None:
        return Row([name, Cell(block=Flag(_NO_AUDIT.label, _NO_AUDIT.tone)), alerts, Cell()])
    verdict = Cell(latest.batch, latest.summary, block=_flag(latest), link=relative(f"{folder}/{latest.report}"))
    return Row([name, verdict, alerts, estimate_cell(latest.auc, "unit")])


def _flag(batch: BatchSummary) -> Flag:
    headline = headline_of(batch)
    return Flag(headline.label, headline.tone)


def _charts(history: JobHistory, batches: Sequence[BatchSummary]) -> list[Section]:
    if not batches:
        return []
    lead = "Oldest on the left. Select a point to open that batch's report."
    recent = batches[-_RECENT_BATCHES:]
    sections = [Section("recent", f"Last {counted(len(recent), 'batch', 'batches')}", lead, timeline(recent, history))]
    if len(batches) > len(recent):
        sections.append(Section("all", f"Last {len(batches):,} batches", lead, timeline(batches, history)))
    return sections


def _contest(history: JobHistory) -> Section | None:
    contest = history.ranking
    if contest is None or not contest.standings:
        return None
    known = next((batch for batch in history.batches if batch.metric == contest.metric), None)
    scale = (known and known.scale) or "loss"
    columns = [
        Column("Challenger", kind="text"),
        Column("Batches won"),
        Column("Median difference", "Challenger minus the deployed model, in a typical batch."),
        Column("Chance", "Wilcoxon's test, corrected across challengers. Under 0.05 is unlikely to be luck."),
    ]
    rows = [
        Row(
            [
                Cell(each.name, block=OUTCOMES[each.outcome]),
                Cell(f"{each.wins:,} of {each.batches:,}"),
                estimate_cell(Estimate(each.median_difference, None, None), scale, signed=True),
                Cell("undefined", "Too few batches.") if each.p_value is None else Cell(show_p(each.p_value)),
            ]
        )
        for each in contest.standings
    ]
    lead = f"Other models against the deployed one on {known.metric_title if known else contest.metric}, over batches."
    if contest.friedman_p_value is not None:
        lead += f" Friedman's test that all are alike gives {show_p(contest.friedman_p_value)}."
    return Section("challengers", "Challengers", lead, [table("challengers", columns, rows)])


def _batches(batches: Sequence[BatchSummary]) -> Section | None:
    if not batches:
        return None
    columns = [
        Column("Batch", kind="text"),
        Column("Verdict", kind="text"),
        Column("Rows"),
        Column("Shift AUC"),
        Column("Unknown", "The share of rows unlike anything in validation."),
        Column("Forecast", "The likely value, from how far earlier labels lay from the estimate."),
        Column("Expected", f"{batches[-1].metric_title} for the batch's mix of rows, estimated without its labels."),
        Column("Observed", "The same, measured on all its labelled rows."),
    ]
    rows = [_batch_row(batch, batches[-1].metric) for batch in reversed(batches)]
    lead = "Newest first. Small figures are 95% intervals."
    return Section("batches", "Batches", lead, [table("batches", columns, rows, sortable=True)])


def _older(history: JobHistory) -> Section | None:
    if not history.older:
        return None
    return Section("older", "Older batches", "Newest first.", [LinkList(history.older[::-1])])


def _of_known_rows(cell: Cell) -> Cell:
    return cell if cell.order is None else cell._replace(aside="known rows only")


def _batch_row(batch: BatchSummary, metric: str | None) -> Row:
    remarks = [f"Revision {batch.revision}"] if batch.revision > 1 else []
    remarks += [f"Figures of version {batch.version}"] if batch.version else []
    remarks += [f"Release: {batch.release}"] if batch.release else []
    if batch.metric_title and batch.metric != metric:
        remarks.append(f"Judged on {batch.metric_title}")
    unknown = Cell(show(batch.unknown_share, "share"), order=batch.unknown_share)
    levels = (batch.forecast, batch.expected, batch.overall or batch.observed)
    forecast, expected, observed = (estimate_cell(each, batch.scale or "") if each else Cell() for each in levels)
    if known_rows_only(batch):
        expected = _of_known_rows(expected)
        observed = observed if batch.overall else _of_known_rows(observed)
    return Row(
        [
            Cell(batch.batch, ". ".join(remarks), link=relative(batch.report)),
            Cell(block=_flag(batch)),
            Cell(f"{batch.rows:,}", f"{batch.labelled:,} labelled", batch.rows),
            auc := estimate_cell(batch.auc, "unit"),
            auc if auc.undefined and not batch.unknown_share else unknown,
            forecast,
            expected,
            observed,
        ]
    )
