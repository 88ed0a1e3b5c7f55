"""The first screen's numbers: the waterfall from validation to observed, and the tiles under it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shiftwatch.formatting import counted, show, show_change, show_count, show_p, width_of
from shiftwatch.report import glossary
from shiftwatch.report.axis import Axis, Tick, axis_over, extent
from shiftwatch.report.blocks import Flag, Panel, severity_flag
from shiftwatch.report.charts import Bar, Scale, Span, Strip, mark, overlay
from shiftwatch.report.tables import Cell, estimate_cell, undefined_cell
from shiftwatch.report.templating import Block
from shiftwatch.results.audit import Audit, Decomposition, Metric
from shiftwatch.results.estimate import Estimate


class Step(NamedTuple):
    title: str
    meaning: str
    estimate: Estimate
    style: str = ""  # of a level; a change has none
    start: float = 0.0  # where a change begins
    harmful: bool = True  # False where the verdict found a loss too small or too unsure to act on


@dataclass
class Waterfall(Block):
    title: str
    caption: str
    steps: Sequence[tuple[Step, Strip, Cell]]
    scale: Scale


@dataclass
class Tile(Block):
    title: str
    figure: Cell
    meaning: str
    charts: Sequence[Block] = ()
    flag: Flag | None = None


def lead_chart(audit: Audit) -> Block | None:
    """The waterfall or, with no metric to follow, the feature that moved most."""
    parts = audit.decomposition
    name = parts.metric if parts else audit.verdict.metric or audit.primary_metric
    if name and name in audit.metrics:
        return _waterfall(name, audit)
    moved = next((feature for feature in audit.features if feature.drifted), None)
    if moved is None:
        return None
    caption = "Share of rows at each value. Reweighted is validation, weighted to look like production."
    return Panel(f"The main change: {moved.name}", caption, [overlay(moved.histogram)])


def tiles(audit: Audit) -> list[Tile]:
    found = {"shift_auc": _auc_tile(audit), "ess": _ess_tile(audit), "unknown_share": _unknown_tile(audit)}
    for alert in audit.alerts:
        if alert.rule in found:
            found[alert.rule].flag = severity_flag(alert.severity)
    return [*found.values(), *_power_tiles(audit)]


def _waterfall(name: str, audit: Audit) -> Waterfall:
    metric = audit.metrics[name]
    steps = _steps(metric, audit.decomposition, audit.overlap.unknown_share)
    axis = axis_over(end + step.start for step in steps for end in extent(step.estimate) if end is not None)
    width = width_of(*(step.estimate for step in steps if step.style))
    drawn = [_draw(step, axis, name, metric, width) for step in steps]
    caption = "Thin lines and small figures are 95% intervals."
    if any(strip.bar and strip.bar.style == "noise" for _, strip, _ in drawn):
        caption += " A grey bar is too small or too unsure to act on."
    if 0 < audit.rows.labelled < audit.rows.production and any(step.title == "Model" for step in steps):
        caption += f" All but validation cover the {counted(audit.rows.labelled, 'labelled row')}."
    title = f"{metric.title}, from validation to this batch"
    return Waterfall(
        title,
        f"{glossary.meaning(name)} {glossary.direction(name, metric)} {caption}",
        drawn,
        Scale(axis.ticks(metric.scale, 4)),
    )


def _steps(metric: Metric, parts: Decomposition | None, unknown_share: float) -> list[Step]:
    validation = Step("Validation", "as first measured", metric.validation, "validation")
    expected = Step("Expected", "for this mix of rows", metric.expected, "expected")
    observed = Step("Observed", "from the batch's labels", parts.observed if parts else metric.observed, "observed")
    forecast = [Step("Forecast", "from recent labels", metric.forecast, "forecast")] if metric.forecast else []
    if parts is None or parts.validation.value is None or parts.data_mix.value is None:
        return [validation, expected, observed, *forecast]
    reached = parts.validation.value + parts.data_mix.value
    mix = Step("Data mix", "easier or harder rows", parts.data_mix, start=parts.validation.value, harmful=metric.harmed)
    steps = [validation, mix]
    # With partial labels the steps cover the labelled rows alone, and do not pass through the batch's expected value.
    if metric.expected.value is not None and math.isclose(reached, metric.expected.value, rel_tol=1e-6):
        steps.append(expected)
    if parts.model.value is None:
        return [*steps, observed, *forecast]
    steps.append(Step("Model", "beyond the data mix", parts.model, start=reached, harmful=metric.degraded))
    if unknown_share > 0 or parts.unknown_territory.value:
        start = reached + parts.model.value
        steps.append(Step("Unknown territory", "rows unlike validation", parts.unknown_territory, start=start))
    return [*steps, observed]


def _draw(step: Step, axis: Axis, name: str, metric: Metric, width: float | None) -> tuple[Step, Strip, Cell]:
    change = step.estimate
    figure = estimate_cell(change, metric.scale, width, signed=not step.style)
    if step.style or change.value is None:
        return step, Strip(mark(step.style, change, axis)), figure
    style, loss = "noise", "worse" if step.harmful else "noise"
    if change.low is not None and change.high is not None and (change.low > 0 or change.high < 0):
        style = "better" if glossary.improves(name, metric, step.start, step.start + change.value) else loss
    left, right = sorted((axis.at(step.start), axis.at(step.start + change.value)))
    return step, Strip(mark("change", change, axis, step.start), Span(style, left, round(right - left, 2))), figure


def _auc_tile(audit: Audit) -> Tile:
    shift = audit.shift
    meaning = "How well a classifier tells the batch from validation: 0.5 is no shift, 1 is no overlap."
    if shift.auc is None:
        return Tile("Shift AUC", undefined_cell("Too few rows, or no feature, to measure a shift."), meaning)
    estimate = Estimate(shift.auc, shift.low, shift.high)
    axis = Axis(min(0.5, shift.low or 0.5), 1.0)
    levels = {name: at for name, at in (("warning", shift.warning), ("critical", shift.critical)) if at is not None}
    ticks = [Tick(axis.at(level), f"{name} {level:g}") for name, level in levels.items()]
    if len(ticks) == 2 and abs(ticks[1].at - ticks[0].at) < 40:  # no room for both names
        ticks = [Tick(axis.at(level), f"{level:g}") for level in levels.values()]
        meaning += " The marks are the warning and critical levels."
    meaning += " Alerts go by the low end of its interval." if levels else ""
    ticks = ticks or [Tick(axis.at(0.5), "0.5"), Tick(100, "1")]
    figure = estimate_cell(estimate, "unit")
    if shift.p_value is not None:
        figure = figure._replace(detail=f"{figure.detail}, {show_p(shift.p_value)}")
    gauge = Strip(mark("observed", estimate, axis), Span("track", 0, 100), [tick.at for tick in ticks])
    return Tile("Shift AUC", figure, meaning, [gauge, Scale(ticks)])


def _ess_tile(audit: Audit) -> Tile:
    title, weights = "Effective sample (ESS)", audit.weights
    meaning = "How many rows validation is worth once reweighted to look like the batch. Fewer means wider intervals."
    if weights.ess is None or weights.ess_share is None:
        return Tile(title, undefined_cell("Validation could not be reweighted to resemble the batch."), meaning)
    detail = f"{show(weights.ess_share, 'share', 1.0)} of validation"
    return Tile(title, Cell(show_count(weights.ess), detail), meaning, [Bar(round(100 * weights.ess_share))])


def _unknown_tile(audit: Audit) -> Tile:
    title, share = "Unknown territory", audit.overlap.unknown_share
    meaning = "Rows unlike anything in validation. Nothing says how the model does on them, so they are set apart."
    if audit.shift.auc is None and share == 0:
        return Tile(title, undefined_cell("Too few rows, or no feature, to look for it."), meaning)
    figure = Cell(show(share, "share") if share else "0%", "of the batch")
    return Tile(title, figure, meaning, [Bar(round(100 * share))])


def _power_tiles(audit: Audit) -> list[Tile]:
    power = audit.power
    if power is None or power.metric not in audit.metrics:
        return []
    title, metric = "Smallest visible decline", audit.metrics[power.metric]
    target = show_change(power.target_drop, metric.scale)
    if metric.is_loss and metric.expected.value:
        target += f" ({power.target_drop / abs(metric.expected.value):.0%} of expected)"
    needs = f"To catch a decline of {target}, the validation set must be larger."
    if power.labels_needed is not None:
        labels = show(power.labels_needed, "loss", interval_width=power.labels_needed)
        needs = f"Catching a decline of {target} takes about {labels} labels."
    if power.smallest_drop is None:
        return [Tile(title, undefined_cell("It takes labels to see a decline."), needs)]
    figure = Cell(show_change(power.smallest_drop, metric.scale, power.smallest_drop / 3), f"in {metric.title}")
    return [Tile(title, figure, f"One this large is caught four times in five. {needs}")]
