"""The sections about the data: features, unknown territory, weights, quality, and how the audit was made."""

import json
from typing import get_type_hints

from shiftwatch.formatting import counted, show, show_p, show_psi, show_signed, width_of
from shiftwatch.report.blocks import Code, Flag, Legend, Note, Panel, Panels, Section
from shiftwatch.report.charts import Bar, bars, overlay, thumbnail, whole_percent
from shiftwatch.report.tables import (
    ROWS_AT_FIRST,
    Cell,
    Column,
    Row,
    Table,
    table,
    text_table,
    undefined_cell,
    with_minus,
)
from shiftwatch.results.audit import Audit, Metric, Region, ScoreShift
from shiftwatch.results.features import FeatureDrift
from shiftwatch.settings import AuditSettings

_FEATURED = 2
_SERIES = (
    ("validation wide", "Validation"),
    ("production narrow", "Production: this batch"),
    ("reweighted tick", "Reweighted: validation, weighted to look like production"),
)


def features(audit: Audit) -> Section | None:
    if not audit.features:
        return None
    drifted = [feature for feature in audit.features if feature.drifted]
    lead = f"{len(drifted) or 'None'} of {counted(len(audit.features), 'feature')} drifted"
    lead += ", meaning a move that is both large and beyond chance."
    if audit.shift.auc is None and not drifted:
        lead = "There are too few rows to tell drift from chance."
    lead += " Select a feature to see its distribution."
    primary = audit.metrics.get(audit.primary_metric or "")
    columns = [
        Column("Feature", kind="text"),
        Column("Distribution", kind="chart"),
        Column("Share of shift", "How much of the classifier's power to tell the two sets apart comes from it."),
        Column("PSI", "Population stability index: how far it moved. 0.1 is moderate, 0.25 is major."),
        Column("PSI reweighted", "What is left after reweighting, outside unknown territory. Near 0 is good."),
        Column("Effect", f"The change in {primary.title if primary else 'the metric'} due to its shift, if it moved."),
    ]
    shared = any(feature.importance for feature in audit.features)
    rows = [_feature_row(feature, primary, shared) for feature in audit.features]
    featured = [Panel(each.name, _feature_caption(each), [overlay(each.histogram)]) for each in drifted[:_FEATURED]]
    legend = Legend(_SERIES if audit.features[0].histogram.reweighted else _SERIES[:2])
    listed = table("features", columns, rows, sortable=True)
    return Section("features", "Features", lead, [Panels(featured) if audit.metrics else None, legend, listed])


def _feature_row(feature: FeatureDrift, primary: Metric | None, shared: bool) -> Row:
    chart = overlay(feature.histogram)
    after, effect = undefined_cell("Validation could not be reweighted to resemble the batch."), Cell()
    if feature.psi_reweighted is not None:
        after = Cell(show_psi(feature.psi_reweighted), order=feature.psi_reweighted)
    if primary and feature.metric_effect is not None:
        size = with_minus(show_signed(feature.metric_effect, primary.scale, width_of(primary.change)))
        effect = Cell(size + (" points" if primary.scale == "share" else ""), order=feature.metric_effect)
    share = Cell(whole_percent(feature.importance), "", feature.importance, Bar(round(100 * feature.importance)))
    cells = [
        Cell(feature.name, feature.note or "", block=Flag("Drifted", "warn") if feature.drifted else None),
        Cell(block=thumbnail(chart)),
        share if shared else Cell(),
        Cell(show_psi(feature.psi), order=feature.psi),
        after,
        effect,
    ]
    return Row(cells, Panel("", f"Share of rows at each value. Against no change, {show_p(feature.p_value)}.", [chart]))


def _feature_caption(feature: FeatureDrift) -> str:
    after = "" if feature.psi_reweighted is None else f", and {show_psi(feature.psi_reweighted)} once reweighted"
    return f"Share of rows at each value. PSI {show_psi(feature.psi)}{after}. {feature.note or ''}"


def unknown_territory(audit: Audit) -> Section | None:
    overlap = audit.overlap
    if not overlap.regions and not overlap.unknown_share:
        return None
    lead = (
        f"{show(overlap.unknown_share, 'share')} of the batch is unlike anything in validation, so no reweighting "
        "can speak for it. Label some of these rows and add them to the validation set."
    )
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
    return Section("outputs", "Model outputs", _outputs_finding(outputs), [panel])


def _outputs_finding(outputs: ScoreShift) -> str:
    if outputs.unexplained:
        return "The model's outputs moved more than its inputs explain. Check the model version and the serving path."
    if outputs.p_value is None:
        return "It could not be tested whether the model's outputs moved more than its inputs explain."
    return "The model's outputs moved no more than its inputs explain. This check needs no labels."


def quality(audit: Audit) -> Section:
    if not audit.quality:
        lead = "The checks for nulls, infinities, new levels, odd values, duplicates and schema changes found nothing."
        if audit.shift.auc is None:
            lead += " With so little data, they could miss a fault."
        return Section("quality", "Data quality", lead)
    findings = sorted(audit.quality, key=lambda finding: not finding.broken)
    broken = sum(finding.broken for finding in findings)
    lead = f"{counted(len(findings), 'finding')}; {broken or 'none'} serious enough to call the data broken."
    rows = [
        Row(
            [
                Cell(each.column or "All rows", block=Flag("Broken", "bad") if each.broken else None),
                Cell(each.message.removeprefix(f"{each.column!r}: ")),
            ]
        )
        for each in findings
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
