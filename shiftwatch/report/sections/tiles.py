"""The tiles under the verdict: each a figure, with its ordinary range behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shiftwatch.formatting import show, show_change, show_count, show_p
from shiftwatch.report.axis import Axis, Tick
from shiftwatch.report.blocks import Flag, severity_flag
from shiftwatch.report.charts import Scale, Span, Strip, band, mark
from shiftwatch.report.glossary import TERMS
from shiftwatch.report.tables import Cell, estimate_cell, undefined_cell
from shiftwatch.report.templating import Block
from shiftwatch.report.wording import show_range
from shiftwatch.results.audit import Audit, Range
from shiftwatch.results.estimate import Estimate


@dataclass
class Tile(Block):
    title: str
    figure: Cell
    meaning: str
    charts: Sequence[Block] = ()
    ordinary: str = ""
    flag: Flag | None = None


def tiles(audit: Audit) -> list[Tile]:
    found = {"shift_auc": _auc_tile(audit), "ess": _ess_tile(audit), "unknown_share": _unknown_tile(audit)}
    for alert in audit.alerts:
        if alert.rule in found:
            found[alert.rule].flag = severity_flag(alert.severity)
    return [*found.values(), *_power_tiles(audit)]


def _gauge(estimate: Estimate, axis: Axis, usual: Range | None, rules: Sequence[float] = ()) -> Strip:
    return Strip(mark("observed", estimate, axis), Span("track", 0, 100), rules, band(usual, axis))


def _ordinary(usual: Range | None, write: Callable[[float], str]) -> str:
    return show_range(usual, write) if usual else ""


def _auc_tile(audit: Audit) -> Tile:
    shift, usual = audit.shift, audit.ordinary.shift_auc if audit.ordinary else None
    meaning = TERMS["Shift AUC"]
    if shift.auc is None:
        return Tile("Shift AUC", undefined_cell("Too few rows, or no feature, to measure a shift."), meaning)
    estimate = Estimate(shift.auc, shift.low, shift.high)
    axis = Axis(min(0.5, shift.low or 0.5), 1.0)
    levels = {name: at for name, at in (("warning", shift.warning), ("critical", shift.critical)) if at is not None}
    ticks = [Tick(axis.at(level), f"{name} {level:g}") for name, level in levels.items()]
    if len(ticks) == 2 and abs(ticks[1].at - ticks[0].at) < 40:  # no room for both names
        ticks = [Tick(axis.at(level), f"{level:g}") for level in levels.values()]
        meaning += " The marks are the warning and critical levels."
    if levels:
        meaning += " Alerts go by the low end of its interval."
    elif audit.ordinary:
        meaning += " By itself it raises no alert."
    figure = estimate_cell(estimate, "unit")
    if shift.p_value is not None:
        figure = figure._replace(detail=f"{figure.detail}, {show_p(shift.p_value)}")
    gauge = _gauge(estimate, axis, usual, [tick.at for tick in ticks])
    scale = Scale(ticks or [Tick(axis.at(0.5), "0.5"), Tick(100, "1")])
    return Tile("Shift AUC", figure, meaning, [gauge, scale], _ordinary(usual, "{:.2f}".format))


def _ess_tile(audit: Audit) -> Tile:
    title, weights, rows = "Effective sample (ESS)", audit.weights, audit.rows.validation
    meaning = TERMS[title]
    if weights.ess is None or weights.ess_share is None:
        return Tile(title, undefined_cell("Validation could not be reweighted to resemble the batch."), meaning)
    usual = audit.ordinary.ess if audit.ordinary else None
    figure = Cell(show_count(weights.ess), f"{show(weights.ess_share, 'share', 1.0)} of validation")
    gauge = _gauge(Estimate(weights.ess, None, None), Axis(0, rows), usual)
    scale = Scale([Tick(0, "0"), Tick(100, show_count(rows))])
    return Tile(title, figure, meaning, [gauge, scale], _ordinary(usual, show_count))


def _unknown_tile(audit: Audit) -> Tile:
    title, share = "Unknown territory", audit.overlap.unknown_share
    meaning = TERMS[title]
    meaning += " The estimate extrapolates." if audit.overlap.extrapolated_share else " They are set apart."
    if audit.shift.auc is None and share == 0:
        return Tile(title, undefined_cell("Too few rows, or no feature, to look for it."), meaning)

    def write(value: float) -> str:
        return show(value, "share") if value else "0%"

    usual = audit.ordinary.unknown_share if audit.ordinary else None
    charts = [_gauge(Estimate(share, None, None), Axis(0, 1), usual), Scale([Tick(0, "0%"), Tick(100, "100%")])]
    return Tile(title, Cell(write(share), "of the batch"), meaning, charts, _ordinary(usual, write))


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
