"""The sections about the data: unknown territory, weights, quality, and how the audit was made."""

import json
from typing import get_type_hints

from shiftwatch.formatting import counted, show, show_psi
from shiftwatch.report.blocks import Code, Flag, Note, Panel, Panels, Section
from shiftwatch.report.charts import bars, overlay
from shiftwatch.report.findings import column_states, findings_of
from shiftwatch.report.glossary import TERMS
from shiftwatch.report.tables import ROWS_AT_FIRST, Cell, Column, Row, Table, table, text_table
from shiftwatch.results.audit import Audit, Region, ScoreShift
from shiftwatch.settings import AuditSettings


def unknown_territory(audit: Audit) -> Section | None:
    overlap = audit.overlap
    if not overlap.regions and not overlap.unknown_share:
        return None
    lead = (
        f"{show(overlap.unknown_share, 'share')} of the batch is unlike anything in validation, so no reweighting "
        "can speak for it. "
    )
    if "broken" in column_states(audit).values():
        lead += "A broken column can cause this, so fix it first."
    else:
        lead += "Label some of these rows and add them to the validation set."
    if overlap.diffuse_share:
        lead += f" For {show(overlap.diffuse_share, 'share')} of the batch, no short rule describes what is new."
    shared = Note("A row can match more than one region.") if len(overlap.regions) > 1 else None
    regions = Panels([_region(region) for region in overlap.regions])
    return Section("unknown", "Unknown territory", lead, [regions, shared])


def _region(region: Region) -> Panel:
    caption = (
        f"{counted(region.production_rows, 'row')} of the batch ({show(region.share, 'share')}), against "
        f"{region.validation_rows:,} in validation. To find them, put this after WHERE:"
    )
    return Panel(region.description, caption, [Code(region.sql, "SQL")])


def reweighting(audit: Audit) -> Section | None:
    shift, weights = audit.shift, audit.weights
    panels = []
    if shift.propensity:
        caption = "The classifier's probability that a row is from production. With no shift, the two sides match."
        panels.append(Panel("Propensity", caption, [overlay(shift.propensity, "Propensity")]))
    if weights.bins and weights.max is not None:
        caption = f"How many times each validation row counts. The mean is 1 and the largest {weights.max:,.1f}."
        if weights.clipped_at is not None and weights.clipped_share:
            caption += f" {show(weights.clipped_share, 'share')} of rows were capped at {weights.clipped_at:,.1f}."
        panels.append(Panel("Weights", caption, [bars("Weight", weights.bins, {"validation": weights.shares})]))
    if not panels:
        return None
    lead = f"A classifier ({shift.learner}) tells the batch from validation, and its odds become the weights."
    if shift.auc_reweighted is not None:
        lead += f" After reweighting, the shift AUC is {shift.auc_reweighted:.2f}; 0.5 is a perfect match."
    return Section("weights", "Reweighting", lead, [Panels(panels)])


def model_outputs(audit: Audit) -> Section | None:
    outputs = audit.score_shift
    if outputs is None:
        return None
    caption = f"Share of rows at each value. PSI, the size of the move, is {show_psi(outputs.psi)}"
    if outputs.psi_reweighted is not None:
        caption += f", and {show_psi(outputs.psi_reweighted)} once reweighted"
    panel = Panel("", f"{caption}; 0.1 is moderate.", [overlay(outputs.histogram, "Output")])
    return Section("outputs", "Model outputs", _outputs_finding(outputs, audit), [panel])


def _outputs_finding(outputs: ScoreShift, audit: Audit) -> str:
    columns = {audit.provenance.settings.get(role) for role in ("score", "prediction")} - {None}
    if faults := [each.message for each in findings_of(audit) if each.subject in columns]:
        return " ".join(dict.fromkeys(faults))
    if outputs.unexplained:
        return "The model's outputs moved more than its inputs explain. Check the model version and the serving path."
    if outputs.p_value is None:
        return "It could not be tested whether the model's outputs moved more than its inputs explain."
    return "The model's outputs moved no more than its inputs explain. This check needs no labels."


def quality(audit: Audit) -> Section:
    """The faults that the decision named, then the remarks of the checks."""
    faults = [each for each in findings_of(audit) if each.cause == "bad_data"]
    found: dict[str, tuple[str | None, Flag]] = {
        each.message: (
            ", ".join(same.subject for same in faults if same.subject and same.message == each.message),
            Flag("Broken", "bad") if each.accepted is None else Flag("Accepted", "info"),
        )
        for each in faults
    }
    found |= {i.message: (i.column, Flag("Broken", "bad")) for i in audit.quality if i.broken and not audit.findings}
    rest = [(each.message, (each.column, None)) for each in audit.quality if each.message not in found]
    if not found and not rest:
        lead = "The checks for nulls, infinities, new levels, odd values, duplicates and schema changes found nothing."
        if audit.shift.auc is None:
            lead += " With so little data, they could miss a fault."
        return Section("quality", "Data quality", lead)
    broken = sum(flag.tone == "bad" for _, flag in found.values())
    lead = f"{counted(len(found) + len(rest), 'finding')}; {broken or 'none'} serious enough to call the data broken."
    rows = [
        Row([Cell(column or "All rows", block=flag), Cell(message.removeprefix(f"{column!r}: "))])
        for message, (column, flag) in (*found.items(), *rest)
    ]
    columns = [Column("Column", kind="text"), Column("Finding", kind="text")]
    return Section(
        "quality", "Data quality", lead, [table("findings", columns, rows, sortable=len(rows) > ROWS_AT_FIRST)]
    )


def columns(audit: Audit) -> Section:
    rows = [(each.name, "Left out", each.reason) for each in audit.left_out]
    rows += [(each.name, "Converted", each.how) for each in audit.converted]
    left_out = counted(len(audit.left_out), "column") if audit.left_out else "no column"
    lead = f"The audit compared {counted(len(audit.features), 'feature')} and left out {left_out}."
    listed = text_table("columns", ("Column", "Treatment", "Reason"), rows) if rows else None
    return Section("columns", "Columns", lead, [listed])


def glossary(audit: Audit) -> Section:
    terms = text_table("terms", ("Term", "Meaning"), list(TERMS.items()))
    return Section("glossary", "Glossary", "What the terms of reports and alerts mean.", [terms])


def settings(audit: Audit) -> Section:
    origin = audit.provenance
    sources = [
        ("Validation", origin.validation_source, origin.validation_fingerprint[:16]),
        ("Production", origin.production_source, origin.production_fingerprint[:16]),
    ]
    lead = f"The same data and settings give the same result in shiftwatch {origin.version}."
    defaults = AuditSettings().record()
    chosen = {name: value for name, value in origin.settings.items() if value != defaults.get(name)}
    keywords = "".join(f", {name}={value!r}" for name, value in chosen.items())
    command = origin.command or f"shiftwatch.audit(validation, production{keywords})"
    blocks = [
        Panel("Repeat this audit", "", [Code(command, "command")]),
        text_table("sources", ("Data", "Source", "Fingerprint of its contents"), sources),
        _settings_table(chosen, origin.settings),
    ]
    return Section("settings", "Settings", lead, blocks)


def _settings_table(chosen: dict[str, object], values: dict[str, object]) -> Table:
    """Those that the user chose come first; the defaults wait behind a button."""
    hints = get_type_hints(AuditSettings, include_extras=True)
    meanings = {name: hint.__metadata__[-1].description for name, hint in hints.items()}
    shown = chosen | {name: value for name, value in values.items() if value not in (None, [], {})}
    rows = [
        Row([Cell(name), Cell(json.dumps(value, ensure_ascii=False)), Cell(meanings.get(name, ""))])
        for name, value in shown.items()
    ]
    titles = [Column(title, kind="text") for title in ("Setting", "Value", "Meaning")]
    return table("settings", titles, rows, limit=max(len(chosen), 1))
