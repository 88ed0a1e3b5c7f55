"""A job's alert log."""

from shiftwatch.report.blocks import Flag, Section, severity_flag
from shiftwatch.report.tables import Cell, Column, Row, table
from shiftwatch.report.timeline import relative
from shiftwatch.report.wording import rule_title, show_time
from shiftwatch.results.history import AlertEvent, JobHistory


def alert_log(history: JobHistory, most: int) -> Section:
    if not history.events:
        return Section("log", "Alert log", "No alert has been logged for this job.")
    reports = {batch.batch: relative(batch.report) for batch in history.batches}
    events = history.events[::-1][:most]
    rows = [
        _event_row(
            event, relative(event.report) if event.report else reports.get(event.batch, ""), history.status.timezone
        )
        for event in events
    ]
    columns = [Column(title, kind="text") for title in ("Batch", "State", "Alert")]
    lead = "Each time an alert started, worsened or resolved, newest first."
    if len(events) < len(history.events):
        lead += f" These are the last {len(events):,} of {len(history.events):,}."
    return Section("log", "Alert log", lead, [table("alerts", columns, rows, sortable=True)])


def _event_row(event: AlertEvent, report: str, timezone: str) -> Row:
    flag = severity_flag(event.severity) if event.status == "firing" else Flag("Resolved", "good")
    revision = f"Revision {event.revision}" if (event.revision or 1) > 1 else ""
    return Row(
        [
            Cell(event.batch, show_time(event.at, timezone), link=report, aside=revision),
            Cell(detail="" if event.delivered else "Not sent", block=flag),
            Cell(rule_title(event.rule), event.message),
        ]
    )
