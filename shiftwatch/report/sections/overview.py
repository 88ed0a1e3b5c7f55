"""The first screen's chart: the broken columns, or the waterfall from validation to observed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from shiftwatch.formatting import counted, show, width_of
from shiftwatch.report import glossary
from shiftwatch.report.axis import Axis, axis_over, extent
from shiftwatch.report.blocks import Panel, Panels
from shiftwatch.report.charts import Scale, Span, Strip, band, mark, overlay
from shiftwatch.report.findings import flagged_features
from shiftwatch.report.tables import Cell, estimate_cell, with_minus
from shiftwatch.report.templating import Block
from shiftwatch.report.wording import extrapolation, known_rows_only, observed_of, show_range
from shiftwatch.results.audit import Audit, Metric, Range
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.features import FeatureDrift

_MOST_BROKEN = 2  # histograms that fit the first screen, and as many as a swap has


class Step(NamedTuple):
    title: str
    meaning: str
    estimate: Estimate
    style: str = ""  # of a level; a change has none
    start: float = 0.0  # where a change begins
    harmful: bool = True  # False where the verdict found a loss too small or too unsure to act on
    usual: Range | None = None


@dataclass
class Waterfall(Block):
    title: str
    caption: str
    steps: Sequence[tuple[Step, Strip, Cell]]
    scale: Scale
    ordinary: str
    caveat: str


def broken_features(audit: Audit) -> list[FeatureDrift]:
    """Those that the first screen draws."""
    return [feature for feature, state in flagged_features(audit) if state == "broken"][:_MOST_BROKEN]


def lead_chart(audit: Audit) -> Block | None:
    """The broken features; else the waterfall; or, with no metric to follow, the most unusual feature."""
    if broken := broken_features(audit):
        return Panels([_histogram("Broken", feature) for feature in broken])
    if chart := waterfall(audit):
        return chart
    return next((_histogram("The main change", feature) for feature, _ in flagged_features(audit)), None)


def cost_of_fault(audit: Audit) -> str:
    """Where broken features take the waterfall's place, the metric stays on the first screen in a line."""
    if not broken_features(audit) or not (metric := audit.primary):
        return ""
    levels = {"forecast": metric.forecast, "observed": observed_of(metric), "in validation": metric.validation}
    figures = [
        f"{with_minus(show(each.value, metric.scale, width_of(each)))} {name}"
        for name, each in levels.items()
        if each and each.value is not None
    ]
    return f"{metric.title}: {', '.join(figures)}. {extrapolation(audit)}" if len(figures) > 1 else ""


def _histogram(title: str, feature: FeatureDrift) -> Panel:
    chart = overlay(replace(feature.histogram, reweighted=None))
    return Panel(f"{title}: {feature.name}", "Share of rows at each value.", [chart])


def waterfall(audit: Audit) -> Waterfall | None:
    parts = audit.decomposition
    name = (parts.metric if parts else audit.verdict.metric or audit.primary_metric) or ""
    if (metric := audit.metrics.get(name)) is None:
        return None
    steps = _steps(metric, audit)
    if (usual := audit.ordinary) and name == audit.primary_metric:
        ranges = {
            "Forecast": usual.observed,
            "Expected": usual.expected,
            "Model": usual.gap,
            "Observed": usual.observed,
        }
        steps = [step._replace(usual=ranges.get(step.title)) for step in steps]
    axis = axis_over(end + step.start for step in steps for end in _ends(step) if end is not None)
    width = width_of(*(step.estimate for step in steps if step.style))
    drawn = [_draw(step, axis, name, metric, width) for step in steps]
    caption = "Thin lines and small figures are 95% intervals."
    if any(strip.bar and strip.bar.style == "noise" for _, strip, _ in drawn):
        caption += " A grey bar is too small or too unsure to act on."
    if 0 < audit.rows.observed_share < 1 and any(step.title == "Model" for step in steps):
        caption += f" The steps from validation cover the {counted(audit.rows.labelled, 'labelled row')}."
    levels = {
        "expected" if step.style == "expected" else "observed": show_range(
            step.usual, lambda at: with_minus(show(at, metric.scale, width))
        )
        for step in steps
        if step.style and step.usual and step.estimate.value is not None
    }
    return Waterfall(
        f"{metric.title}, from validation to this batch",
        f"{glossary.meaning(name)} {glossary.direction(name, metric)} {caption}",
        drawn,
        Scale(axis.ticks(metric.scale, 4)),
        ", ".join(f"{level} {text}" for level, text in sorted(levels.items())),
        extrapolation(audit),
    )


def _ends(step: Step) -> list[float | None]:
    usual = step.usual if step.estimate.value is not None else None
    return extent(step.estimate) + ([usual.low, usual.high] if usual else [])


def _steps(metric: Metric, audit: Audit) -> list[Step]:
    parts = audit.decomposition
    steps = [Step("Validation", "as first measured", metric.validation, "validation")]
    if metric.forecast:
        steps.insert(0, Step("Forecast", "before the batch's labels", metric.forecast, "forecast"))
    known = "for the known rows only" if known_rows_only(audit) else "for this mix of rows"
    expected = Step("Expected", known, metric.expected, "expected")
    labelled = "from the picked rows" if audit.rows.picked else "on all labelled rows"
    observed = Step("Observed", labelled, parts.observed if parts else observed_of(metric), "observed")
    if parts is None or parts.validation.value is None or parts.data_mix.value is None:
        return [*steps, expected, observed]
    reached = parts.validation.value + parts.data_mix.value
    steps.append(
        Step("Data mix", "easier or harder rows", parts.data_mix, start=parts.validation.value, harmful=metric.harmed)
    )
    # With partial labels the steps cover the labelled rows alone, and do not pass through the batch's expected value.
    if metric.expected.value is not None and math.isclose(reached, metric.expected.value, rel_tol=1e-6):
        steps.append(expected)
    if parts.model.value is None:
        return [*steps, observed]
    steps.append(Step("Model", "beyond the data mix", parts.model, start=reached, harmful=metric.degraded))
    if known_rows_only(audit) or parts.unknown_territory.value:
        start = reached + parts.model.value
        steps.append(Step("Unknown territory", "rows unlike validation", parts.unknown_territory, start=start))
    return [*steps, observed]


def _draw(step: Step, axis: Axis, name: str, metric: Metric, width: float | None) -> tuple[Step, Strip, Cell]:
    change, usual = step.estimate, band(step.usual, axis, step.start)
    figure = estimate_cell(change, metric.scale, width, signed=not step.style)
    if step.style or change.value is None:
        return step, Strip(mark(step.style, change, axis), band=usual), figure
    style, loss = "noise", "worse" if step.harmful else "noise"
    if change.low is not None and change.high is not None and (change.low > 0 or change.high < 0):
        style = "better" if glossary.improves(name, metric, step.start, step.start + change.value) else loss
    left, right = sorted((axis.at(step.start), axis.at(step.start + change.value)))
    bar = Span(style, left, round(right - left, 2))
    return step, Strip(mark("change", change, axis, step.start), bar, band=usual), figure
