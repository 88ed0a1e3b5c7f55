"""The report of one audit, as one HTML file."""

from shiftwatch.formatting import counted
from shiftwatch.report.blocks import Findings, Flag, severity_flag
from shiftwatch.report.findings import compared_with, other_findings, standing, verdict_finding
from shiftwatch.report.labelling import labelling_advice
from shiftwatch.report.sections import data as data_sections
from shiftwatch.report.sections import decisions as decision_sections
from shiftwatch.report.sections import model as model_sections
from shiftwatch.report.sections.features import features
from shiftwatch.report.sections.golden import golden
from shiftwatch.report.sections.overview import cost_of_fault, lead_chart
from shiftwatch.report.sections.remedy import remedy
from shiftwatch.report.sections.tiles import tiles
from shiftwatch.report.sections.versions import versions
from shiftwatch.report.templating import render_page
from shiftwatch.report.wording import headline_of, known_rows_only, show_time
from shiftwatch.results.audit import Audit

_SECTIONS = (
    golden,
    versions,
    remedy,
    features,
    data_sections.unknown_territory,
    model_sections.metrics,
    model_sections.segments,
    model_sections.classes,
    decision_sections.calibration,
    decision_sections.threshold,
    decision_sections.challengers,
    data_sections.model_outputs,
    data_sections.reweighting,
    data_sections.quality,
    data_sections.columns,
    data_sections.settings,
    data_sections.glossary,
)
_WITH_ESTIMATES = ("metrics", "segments", "classes", "calibration", "threshold", "challengers")


def render_report(audit: Audit, *, job_page: str | None = None, evidently: str | None = None) -> str:
    """`job_page` and `evidently` are links, relative to the report."""
    headline = headline_of(audit)
    sections = [section for build in _SECTIONS if (section := build(audit))]
    for section in sections:
        if section.anchor in _WITH_ESTIMATES and known_rows_only(audit):
            section.lead += (
                " Observed figures cover all labelled rows. Expected ones and gaps cover the known rows only."
            )
    if audit.verdict.code == "bad_data":
        sections.sort(key=lambda section: section.anchor != "quality")
    place = f"{audit.run.job}, {audit.run.batch}" if audit.run else "Audit"
    leading = verdict_finding(audit)
    links = [("Job history", job_page), ("Evidently report", evidently)]
    return render_page(
        "report.html",
        revision=audit.run.revision if audit.run and job_page else None,
        title=f"{headline.label}: {place}",
        place=place,
        links=[(text, link) for text, link in links if link],
        headline=headline,
        flag=Flag(headline.label, headline.tone),
        verdict=audit.verdict,
        severity=severity_flag(standing(leading)) if leading else "",
        findings=_findings(audit),
        cost=cost_of_fault(audit),
        compared=compared_with(audit),
        chart=lead_chart(audit),
        tiles=tiles(audit),
        labelling=labelling_advice(audit),
        scope=_scope(audit),
        notes=audit.notes,
        sections=sections,
        footer=_footer(audit),
    )


def _findings(audit: Audit) -> Findings:
    lines = [(severity_flag(standing(each)), each.message) for each in other_findings(audit)]
    title = "Also in this batch" if verdict_finding(audit) else "In this batch"
    return Findings(title, lines, "" if audit.alerts else "This batch raises no alert.")


def _scope(audit: Audit) -> str:
    rows = audit.rows
    labelled = "all" if rows.labelled == rows.production else f"{rows.labelled:,}" if rows.labelled else "none"
    scope = (
        f"This batch has {counted(rows.production, 'production row')}, {labelled} labelled. Validation has "
        f"{counted(rows.validation, 'row')}, on which the model was first measured."
    )
    if rows.sampled:
        scope += f" The audit's models were fitted on a sample of {rows.sampled:,} production rows."
    return scope


def _footer(audit: Audit) -> str:
    run, made = audit.run, f"Made by shiftwatch {audit.provenance.version}"
    holds = "It holds aggregates" + (
        ", and the golden examples that failed." if audit.golden and audit.golden.misses else " only."
    )
    if run is None:
        return f"{made}. {holds}"
    period = f" The batch runs from {show_time(run.start)} to {show_time(run.end)}." if run.start and run.end else ""
    return f"{made} on {show_time(run.audited_at)}, as revision {run.revision}.{period} {holds}"
