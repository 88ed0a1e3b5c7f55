"""The section on features: what is broken or unusual first, then the rest."""

from msgspec.structs import replace

from shiftwatch.formatting import counted, show_p, show_psi, show_signed, width_of
from shiftwatch.report.axis import Axis
from shiftwatch.report.blocks import Flag, Legend, Panel, Panels, Section
from shiftwatch.report.charts import Bar, Span, Strip, band, mark, overlay, thumbnail, whole_percent
from shiftwatch.report.findings import ColumnState, flagged_features, has_shift, moved_as_usual
from shiftwatch.report.glossary import TERMS
from shiftwatch.report.sections.overview import broken_features
from shiftwatch.report.tables import Cell, Column, Row, table, undefined_cell, with_minus
from shiftwatch.report.wording import show_range
from shiftwatch.results.audit import Audit, Range
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.features import FeatureDrift

_FEATURED = 2
_SHORTEST_PSI_AXIS = 0.25  # the customary mark of a major move, so that noise never fills a row's plot
_SERIES = (
    ("validation wide", "Validation"),
    ("production narrow", "Production: this batch"),
    ("reweighted tick", "Reweighted: validation, weighted to look like production"),
)


def features(audit: Audit) -> Section | None:
    if not audit.features:
        return None
    flagged, primary = flagged_features(audit), audit.primary
    columns = [
        Column("Feature", kind="text"),
        Column("Distribution", kind="chart"),
        Column("PSI", TERMS["PSI"]),
        Column(
            "Ordinary PSI",
            "The band holds 95% of ordinary batches, less their row noise. The dot is this batch.",
            "chart",
        ),
        Column("Share of shift", "How much of the classifier's power to tell the two sets apart comes from it."),
        Column("PSI reweighted", "What is left after reweighting, outside unknown territory. Near 0 is good."),
        Column("Effect", f"The change in {primary.title if primary else 'the metric'} due to its shift, if it moved."),
    ]
    shared = has_shift(audit) and any(feature.importance for feature in audit.features)
    named = {feature.name for feature, _ in flagged}
    ordered = [*flagged, *((feature, None) for feature in audit.features if feature.name not in named)]
    rows = [_row(feature, state, audit, shared) for feature, state in ordered]
    drawn = broken_features(audit)
    featured = Panels([_panel(feature, state) for feature, state in flagged if feature not in drawn][:_FEATURED])
    legend = Legend(_SERIES if audit.features[0].histogram.reweighted else _SERIES[:2])
    blocks = [featured if audit.metrics else None, legend, table("features", columns, rows, sortable=True)]
    return Section("features", "Features", f"{_lead(audit)} Select a feature to see its distribution.", blocks)


def _lead(audit: Audit) -> str:
    states, total = [state for _, state in flagged_features(audit)], counted(len(audit.features), "feature")
    if audit.shift.auc is None and not states:
        return "There are too few rows to tell drift from chance."
    moved = "moved far more than in ordinary batches" if audit.ordinary else "drifted far, and beyond chance"
    verbs: dict[ColumnState, str] = {"broken": "broke", "unusual": moved, "accepted": "changed as was accepted"}
    counts = ", ".join(f"{states.count(state)} {verb}" for state, verb in verbs.items() if state in states)
    lead = f"Of {total}, {counts or f'none {moved}'}."
    if usual := len(moved_as_usual(audit)):
        lead += f" For {counted(usual, 'feature')}, a large distance from validation is ordinary."
    return lead


def _flag(state: ColumnState, name: str, audit: Audit) -> Flag:
    if state != "unusual":
        return Flag(state.title(), "bad" if state == "broken" else "info")
    alerted = any(alert.rule == "psi" and alert.subject == name for alert in audit.alerts)
    return Flag("Unusual" if audit.ordinary else "Drifted", "warn" if alerted else "info")


def _row(feature: FeatureDrift, state: ColumnState | None, audit: Audit, shared: bool) -> Row:
    chart, primary = overlay(feature.histogram), audit.primary
    after, effect, share = undefined_cell("Validation could not be reweighted to resemble the batch."), Cell(), Cell()
    if feature.psi_reweighted is not None:
        after = Cell(show_psi(feature.psi_reweighted), order=feature.psi_reweighted)
    if shared:
        share = Cell(whole_percent(feature.importance), "", feature.importance, Bar(round(100 * feature.importance)))
    if (shared or feature.drifted) and primary and feature.metric_effect is not None:
        size = with_minus(show_signed(feature.metric_effect, primary.scale, width_of(primary.change)))
        effect = Cell(size + (" points" if primary.scale == "share" else ""), order=feature.metric_effect)
    remarks = ["Describes the batch, not its rows." if feature.batch_level and not state else "", feature.note]
    cells = [
        Cell(feature.name, " ".join(filter(None, remarks)), block=state and _flag(state, feature.name, audit)),
        Cell(block=thumbnail(chart)),
        Cell(show_psi(feature.psi), order=feature.psi),
        _ordinary(feature.psi, audit.ordinary.psi.get(feature.name) if audit.ordinary else None),
        share,
        after,
        effect,
    ]
    return Row(cells, Panel("", f"Share of rows at each value. Against no change, {show_p(feature.p_value)}.", [chart]))


def _ordinary(psi: float, usual: Range | None) -> Cell:
    if usual is None:
        return Cell()
    axis = Axis(0, 1.1 * max(psi, usual.high, _SHORTEST_PSI_AXIS))
    strip = Strip(mark("observed", Estimate(psi, None, None), axis), Span("track", 0, 100), band=band(usual, axis))
    return Cell(detail=show_range(usual, show_psi), block=strip)


def _panel(feature: FeatureDrift, state: ColumnState) -> Panel:
    histogram, after = feature.histogram, ""
    if state == "broken":
        histogram = replace(histogram, reweighted=None)
    elif feature.psi_reweighted is not None:
        after = f", and {show_psi(feature.psi_reweighted)} once reweighted"
    caption = f"Share of rows at each value. PSI {show_psi(feature.psi)}{after}. {feature.note or ''}"
    return Panel(feature.name, caption, [overlay(histogram)])
