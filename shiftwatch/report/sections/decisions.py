"""The sections that inform a decision: recalibrate, move the threshold, or promote a challenger."""

from shiftwatch.formatting import show, show_estimate, show_p, show_score
from shiftwatch.report.axis import Axis, axis_over
from shiftwatch.report.blocks import Flag, Legend, Panel, Panels, Section
from shiftwatch.report.charts import Plot, Scale, Series, line, place
from shiftwatch.report.tables import Cell, Column, Row, Table, estimate_cell, table
from shiftwatch.results.audit import Audit
from shiftwatch.results.details import Calibration, Challenger, Reliability, Threshold

OUTCOMES = {
    "better": Flag("Better", "good"),
    "worse": Flag("Worse", "warn"),
    "unclear": Flag("No clear difference", "unsure"),
}
_METHODS = {
    "platt": ("Platt scaling", "A logistic curve fitted to the scores."),
    "isotonic": ("Isotonic regression", "A rising step function fitted to the scores."),
    "prior_correction": ("Prior correction", "Undoes the undersampling of negatives in training."),
}
_LABEL_SOURCES = {"observed": "the batch's labels", "expected": "the estimate made without the batch's labels"}


def calibration(audit: Audit) -> Section | None:
    found = audit.calibration
    curves = [curve for curve in found.curves if curve.basis != "ipw" and curve.points] if found else []
    if found is None or not curves:
        return None
    lead = "A calibrated model is right 80% of the time when it says 80%."
    if found.top_class:
        lead += " Each row counts by its highest score."
    if found.recalibrations:
        helpful = [_METHODS[each.method][0] for each in found.recalibrations if each.helps]
        finding = f"{helpful[0]} would improve the scores" if helpful else "Recalibration would not clearly help"
        lead = f"{finding}, judging by {_LABEL_SOURCES[found.basis]}. {lead}"
    legend = Legend([*((curve.basis, curve.basis.title()) for curve in curves), ("guide", "Perfect calibration")])
    panels = [
        Panel("Reliability", "", [legend, _reliability(curves)]),
        Panel("Calibration error", "", [_errors(curves), _remedies(found)]),
    ]
    return Section("calibration", "Calibration", lead, [Panels(panels)])


def _reliability(curves: list[Reliability]) -> Plot:
    ends = [value for curve in curves for point in curve.points for value in (point.score, point.rate)]
    low, high = axis_over(ends)
    axis = Axis(max(low, 0.0), min(high, 1.0))
    series = [Series("guide", line([(0, 100), (100, 0)]))]
    for curve in curves:
        points = place(axis, axis, [(point.score, point.rate) for point in curve.points])
        series.append(Series(curve.basis, line(points), dots=points))
    ticks = axis.ticks("share")
    return Plot("Reliability", Scale(ticks), ticks, series, "Probability that the model gave", "How often it came true")


def _errors(curves: list[Reliability]) -> Table:
    columns = [
        Column("Estimate", kind="text"),
        Column("ECE", "Expected calibration error: the mean distance of a curve from the diagonal."),
        Column("Noise floor", "The ECE that a perfectly calibrated model would show on this many rows."),
    ]
    rows = [
        Row([Cell(curve.basis.title()), Cell(show(curve.ece, "unit")), Cell(show(curve.ece_noise_floor, "unit"))])
        for curve in curves
    ]
    return table("calibration errors", columns, rows)


def _remedies(found: Calibration) -> Table | None:
    columns = [
        Column("Recalibration", kind="text"),
        Column("Brier change", "The change in squared error, on rows that did not fit the method. Negative is better."),
    ]
    rows = [
        Row(
            [
                Cell(
                    _METHODS[each.method][0],
                    f"{_METHODS[each.method][1]} {each.formula or ''}",
                    block=Flag("Helps", "good") if each.helps else None,
                ),
                estimate_cell(each.brier_change, "unit", signed=True),
            ]
        )
        for each in found.recalibrations
    ]
    return table("recalibrations", columns, rows) if rows else None


def threshold(audit: Audit) -> Section | None:
    found = audit.threshold
    if found is None:
        return None
    lead = "Keep the present rule: no other threshold is clearly cheaper"
    if found.saving.value is None:
        lead = f"The saving from another threshold is {show_estimate(found.saving, 'loss')}"
    elif found.saving.low is not None and found.saving.low > 0:
        lead = f"A threshold of {show_score(found.best)} would save {show_estimate(found.saving, 'loss')} per row"
    present = "The prediction column" if found.current is None else show_score(found.current)
    rows = [
        Row([Cell("Present"), Cell(present), estimate_cell(found.current_cost, "loss")]),
        Row([Cell("Best"), Cell(show_score(found.best)), estimate_cell(found.best_cost, "loss")]),
    ]
    columns = [
        Column("Rule", kind="text"),
        Column("Threshold", "Scores at or above it predict the positive class."),
        Column("Cost per row", "From your costs, on rows that did not choose the threshold. A gain is negative."),
    ]
    theory = ""
    if found.if_calibrated is not None:
        theory = f"With perfectly calibrated scores, the best threshold would be {show_score(found.if_calibrated)}."
    panels = [*_cost_curve(found), Panel("Present and best", theory, [table("thresholds", columns, rows)])]
    return Section("threshold", "Threshold", f"{lead}, judging by {_LABEL_SOURCES[found.basis]}.", [Panels(panels)])


def _cost_curve(found: Threshold) -> list[Panel]:
    if len(found.curve) < 2:
        return []
    x = axis_over([found.current, found.best, *(at for at, _ in found.curve)], margin=0.02)
    y = axis_over(cost for _, cost in found.curve)
    series = [Series(found.basis, line(place(x, y, sorted(found.curve))))]
    legend = []
    for style, title, at in (("guide", "Present", found.current), ("forecast", "Best", found.best)):
        if at is not None:
            series.append(Series(style, line([(x.at(at), 0), (x.at(at), 100)])))
            legend.append((f"{style} rule", f"{title} threshold"))
    plot = Plot("Cost by threshold", Scale(x.ticks("unit")), y.ticks("loss"), series, "Threshold", "Cost per row")
    return [Panel("Cost by threshold", "", [Legend(legend), plot])]


def challengers(audit: Audit) -> Section | None:
    metric = audit.metrics.get(audit.challengers[0].metric) if audit.challengers else None
    if metric is None:
        return None
    better = [each.name for each in audit.challengers if each.outcome == "better"]
    lead = f"{', '.join(better) or 'No challenger'} clearly beat the deployed model on {metric.title}"
    columns = [
        Column("Challenger", kind="text"),
        Column("Expected", "Its value for this batch's mix of rows, estimated without labels."),
        Column("Expected difference", "Challenger minus the deployed model, on the same rows."),
        Column("Observed", "Its value on the batch's own labels."),
        Column("Observed difference"),
        Column("Wins to losses", "Rows that only it got right, to those only the deployed model did (McNemar's test)."),
    ]
    rows = [_challenger_row(each, metric.scale) for each in audit.challengers]
    if compared := [each for each in audit.challengers if each.p_value is not None]:
        lead += f", judging by {_LABEL_SOURCES[compared[0].basis]}. A p under 0.05 is unlikely to be chance."
    else:
        lead = f"No challenger could be compared with the deployed model on {metric.title}."
    return Section("challengers", "Challengers", lead, [table("challengers", columns, rows, sortable=True)])


def _challenger_row(each: Challenger, scale: str) -> Row:
    duel, test = Cell(), each.mcnemar
    if test:
        wins, losses = test.only_challenger_right, test.only_champion_right
        duel = Cell(f"{wins:,} to {losses:,}", show_p(test.p_value), wins - losses)
    remarks = [] if each.p_value is None else [show_p(each.p_value)]
    if each.scored_share < 1:
        remarks.append(f"on the {show(each.scored_share, 'share')} of rows that it scored")
    outcome = Flag("Not compared", "unsure") if each.p_value is None else OUTCOMES[each.outcome]
    return Row(
        [
            Cell(each.name, ", ".join(remarks), block=outcome),
            estimate_cell(each.expected, scale),
            estimate_cell(each.expected_difference, scale, signed=True),
            estimate_cell(each.observed, scale),
            estimate_cell(each.observed_difference, scale, signed=True),
            duel,
        ]
    )
