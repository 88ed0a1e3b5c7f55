"""A job's batches along one time axis: verdicts, shift AUC, the primary metric and PSI."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import groupby

from shiftwatch.formatting import show_estimate
from shiftwatch.report.axis import Axis, Tick, axis_over, extent
from shiftwatch.report.blocks import Legend, Note, Panel
from shiftwatch.report.charts import Plot, Point, Scale, Series, from_top, line, shorten
from shiftwatch.report.templating import Block
from shiftwatch.report.wording import HEADLINES, Headline, headline
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import BatchSummary, JobHistory

Batches = Sequence[BatchSummary]
_MOST_APART = 90  # batches that can still be drawn one by one
_MOST_FEATURES = 20  # rows of the heat map; the rest share one
_PSI_STEPS = (0.1, 0.25, 1.0)  # the customary moderate and major, and one shade beyond
_PSI_LEGEND = (
    ("heat0", "Under 0.1"),
    ("heat1", "0.1 to 0.25, moderate"),
    ("heat2", "0.25 to 1, major"),
    ("heat3", "Over 1"),
    ("absent", "Not measured"),
)


@dataclass
class Links(Block):
    """An invisible column over each batch, which opens its report."""

    columns: Sequence[tuple[str, str]]  # link, tooltip


@dataclass
class HeatMap(Block):
    count: int
    rows: Sequence[tuple[str, dict[str, str]]]  # name, then a path for each style
    scale: Scale
    links: Links


def headline_for(batch: BatchSummary) -> Headline:
    return headline(batch.verdict, judged=batch.expected is not None and batch.expected.value is not None)


def relative(path: str) -> str:
    """No name can make this an address elsewhere."""
    return f"./{path}"


def timeline(batches: Batches, history: JobHistory) -> list[Block | None]:
    return [_verdict_panel(batches), _metric_panel(batches), _auc_panel(batches, history), _psi_panel(batches)]


def _verdict_panel(batches: Batches) -> Panel:
    """A row for each verdict, so that position tells them apart as well as colour."""
    verdicts = [headline_for(batch) for batch in batches]
    order = {headline_for(batch): list(HEADLINES).index(batch.verdict) for batch in batches}
    rows = [
        (row.label, _runs([row.tone if each == row else "heat0" for each in verdicts]))
        for row in sorted(order, key=order.__getitem__)
    ]
    return Panel("Verdicts", "", [HeatMap(len(batches), rows, _dates(batches), _links(batches, [""] * len(batches)))])


def _metric_panel(batches: Batches) -> Panel | None:
    last = next((batch for batch in reversed(batches) if batch.metric), None)
    if last is None or last.scale is None:
        return None
    # A job's primary metric can be changed, and two metrics must not share an axis.
    levels: dict[str, list[Estimate | None]] = {
        name: [getattr(batch, name) if batch.metric == last.metric else None for batch in batches]
        for name in ("validation", "expected", "forecast", "observed")
    }
    levels = {name: row for name, row in levels.items() if any(each and each.value is not None for each in row)}
    if not levels:
        return None
    values = [each.value for row in levels.values() for each in row if each]
    axis = axis_over([*values, *extent(*levels.get("expected", ()))])
    series = [_series(name, row, axis, band=name == "expected") for name, row in levels.items()]
    meanings = {
        "validation": "Validation",
        "expected": "Expected for the batch's mix of rows, with its 95% band",
        "forecast": "Forecast from recent labels",
        "observed": "Observed on the batch's labels",
    }
    tips = [
        "".join(f"\n{name} {show_estimate(each, last.scale)}" for name, row in levels.items() if (each := row[index]))
        for index in range(len(batches))
    ]
    legend = Legend([("validation rule" if name == "validation" else name, meanings[name]) for name in levels])
    title = last.metric_title or "Metric"
    plot = Plot(f"{title} by batch", _dates(batches), axis.ticks(last.scale, 7), series, links=_links(batches, tips))
    caption = "Where observed strays far from the band, the data mix does not explain the change."
    if "observed" not in levels:
        caption = "These batches have no labels yet, so nothing is observed."
    if any(batch.unknown_share for batch in batches):
        caption += " Rows in unknown territory are left out."
    return Panel(title, caption, [legend, plot])


def _auc_panel(batches: Batches, history: JobHistory) -> Panel:
    caption = "How well a classifier tells each batch from validation, with its 95% band: 0.5 is no shift."
    aucs = [batch.auc for batch in batches]
    if all(auc.value is None for auc in aucs):
        return Panel("Shift AUC", "", [Note("Undefined: no batch had enough rows or features to measure a shift.")])
    axis = Axis(min(0.47, axis_over(extent(*aucs)).low), 1.02)
    named = (("warning", history.auc_warning), ("critical", history.auc_critical))
    levels = [Tick(axis.at(level), f"{name} {level:g}") for name, level in named if level is not None]
    links = _links(batches, [f"\nshift AUC {show_estimate(auc, 'unit')}" for auc in aucs])
    series = [_series("observed", aucs, axis, band=True)]
    plot = Plot("Shift AUC by batch", _dates(batches), axis.ticks("unit", 6), series, levels=levels, links=links)
    return Panel("Shift AUC", caption, [plot])


def _series(style: str, estimates: Sequence[Estimate | None], axis: Axis, *, band: bool) -> Series:
    step = 100 / len(estimates)
    points: list[Point | None] = [
        (round((index + 0.5) * step, 2), from_top(axis, each.value)) if each and each.value is not None else None
        for index, each in enumerate(estimates)
    ]
    padded = [None, *points, None]
    few = len(points) <= _MOST_APART and style != "validation"
    # A point with no neighbour has no line to show it.
    dots = [point for i, point in enumerate(points) if point and (few or not (padded[i] or padded[i + 2]))]
    boxes = (
        f"M{index * step:.2f} {from_top(axis, each.high):g}H{(index + 1) * step:.2f}"
        f"V{from_top(axis, each.low):g}H{index * step:.2f}z"
        for index, each in enumerate(estimates)
        if band and each and each.low is not None and each.high is not None
    )
    return Series(style, line(points), "".join(boxes), dots)


def _psi_panel(batches: Batches) -> Panel | None:
    peaks: dict[str, float] = {}
    for batch in batches:
        for name, psi in batch.psi.items():
            if psi >= peaks.get(name, 0.0):
                peaks[name] = psi
    if not peaks:
        return None
    names = nlargest(_MOST_FEATURES, peaks, key=peaks.__getitem__)
    rows = [(name, _cells([batch.psi.get(name) for batch in batches])) for name in names]
    if others := peaks.keys() - names:
        highest = [max((batch.psi[name] for name in others & batch.psi.keys()), default=None) for batch in batches]
        rows.append((f"Highest of the other {len(others):,}", _cells(highest)))
    tips = [f"\nmoved most: {max(batch.psi, key=batch.psi.__getitem__)}" if batch.psi else "" for batch in batches]
    caption = "PSI, the population stability index, is how far a feature moved from validation. Highest first."
    heat = HeatMap(len(batches), rows, _dates(batches), _links(batches, tips))
    return Panel("Feature drift", caption, [Legend(_PSI_LEGEND), heat])


def _cells(values: Sequence[float | None]) -> dict[str, str]:
    return _runs(["absent" if psi is None else f"heat{bisect_right(_PSI_STEPS, psi)}" for psi in values])


def _runs(styles: Sequence[str]) -> dict[str, str]:
    """A path for each style. Where cells are too many to tell apart, like neighbours are drawn as one."""
    paths: dict[str, str] = {}
    start = 0
    for style, run in groupby(styles):
        length = len(list(run))
        boxes = [(start, float(length))]
        if len(styles) <= _MOST_APART:
            boxes = [(cell, 1 - len(styles) / 500) for cell in range(start, start + length)]
        paths[style] = paths.get(style, "") + "".join(f"M{left} 0h{width:g}v1H{left}z" for left, width in boxes)
        start += length
    return paths


def _links(batches: Batches, tips: Sequence[str]) -> Links:
    pairs = zip(batches, tips, strict=True)
    return Links([(relative(each.report), f"{each.batch}: {headline_for(each).label}{tip}") for each, tip in pairs])


def _dates(batches: Batches) -> Scale:
    count = len(batches)
    chosen = range(count - 1, -1, -math.ceil(count / 5))[::-1]
    return Scale([Tick(round(100 * (i + 0.5) / count, 2), shorten(batches[i].batch, 16)) for i in chosen], "dates")
