"""Each version of the model that scored the batch."""

from shiftwatch.formatting import percent
from shiftwatch.report.blocks import Flag, Section
from shiftwatch.report.tables import Cell, Column, Row, estimate_cell, table
from shiftwatch.report.wording import headline_of, observed_of
from shiftwatch.results.audit import Audit
from shiftwatch.results.estimate import Estimate


def versions(audit: Audit) -> Section | None:
    if not (audit.versions or audit.unvalidated):
        return None
    columns = [
        Column("Version", kind="text"),
        Column("Verdict", kind="text"),
        Column("Rows"),
        Column("Validation", "On that version's own validation rows."),
        Column("Forecast"),
        Column("Expected", "For the mix of rows that the version scored."),
        Column("Observed"),
        Column("Shift AUC"),
    ]
    rows = [_row(each, audit) for each in audit.versions]
    for name, count in audit.unvalidated.items():
        cells = [Cell(name), Cell(block=Flag("No validation rows", "unsure")), _size(count, audit)]
        rows.append(Row(cells + [Cell()] * (len(columns) - len(cells))))
    lead = "Each version is judged by its own validation rows."
    if audit.primary:
        lead += f" The figures are of {audit.primary.title}."
    if audit.version:
        lead += f" The rest of this report describes version {audit.version}."
    return Section("versions", "Model versions", lead, [table("versions", columns, rows)])


def _size(rows: int, audit: Audit) -> Cell:
    return Cell(f"{rows:,}", f"{percent(rows / audit.rows.production)} of the batch")


def _row(version: Audit, whole: Audit) -> Row:
    headline, shift, figures = headline_of(version), version.shift, [Cell()] * 4
    if metric := version.primary:
        levels = (metric.validation, metric.forecast, metric.expected, observed_of(metric))
        figures = [estimate_cell(each, metric.scale) if each else Cell() for each in levels]
    return Row(
        [
            Cell(version.version or ""),
            Cell(block=Flag(headline.label, headline.tone)),
            _size(version.rows.production, whole),
            *figures,
            estimate_cell(Estimate(shift.auc, shift.low, shift.high), "unit"),
        ]
    )
