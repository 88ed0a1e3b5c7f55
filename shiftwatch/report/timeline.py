"""A job's batches along one time axis: verdicts, the primary metric, shift AUC and features."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from heapq import nlargest
from itertools import groupby, pairwise

from shiftwatch.formatting import show, show_estimate
from shiftwatch.report.axis import Axis, Tick, axis_over, extent
from shiftwatch.report.blocks import Legend, Note, Panel
from shiftwatch.report.charts import Plot, Point, Scale, Series, from_top, line, shorten
from shiftwatch.report.findings import ColumnState, column_states
from shiftwatch.report.templating import Block
from shiftwatch.report.wording import headline_of, known_rows_only, show_range
from shiftwatch.results.audit import WORST_FIRST, OrdinaryRanges, Range
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import BatchSummary, JobHistory

Slots = Sequence[BatchSummary | None]  # None where a batch is missing
_MOST_APART = 90  # batches that can still be drawn one by one
_MOST_FEATURES = 20  # rows of the heat map; the rest share one
_WIDEST_GAP = 14  # missing batches, so that a long pause does not squeeze the rest
_LABEL_WIDTH = 25  # percent of a chart
_PSI_STEPS = (0.1, 0.25)  # the customary moderate and major
_FEATURE_LEGEND = {  # worst first
    "broken": "Broken",
    "unusual": "Unusual",
    "accepted": "Accepted",
    "heat2": "No finding, PSI over 0.25",
    "heat1": "No finding, PSI 0.1 to 0.25",
    "heat0": "PSI under 0.1",
    "absent": "Not measured",
}
_LEVELS = {
    "validation": "Validation",
    "expected": "Expected for the batch's mix of rows, with its 95% band",
    "forecast": "Forecast, before the batch's labels",
    "observed": "Observed on all labelled rows",
}
_ORDINARY = ("ordinary", "Ordinary range, as known at each batch")


@dataclass
class Links(Block):
    """An invisible column over each batch, which opens its report."""

    columns: Sequence[tuple[str, Sequence[str]]]  # link, the tooltip's lines


@dataclass
class HeatMap(Block):
    count: int
    rows: Sequence[tuple[str, dict[str, str]]]  # name, then a path for each style
    scale: Scale
    links: Links


def relative(path: str) -> str:
    """No name can make this an address elsewhere."""
    return f"./{path}"


def timeline(batches: Sequence[BatchSummary], history: JobHistory) -> list[Block | None]:
    slots = _with_gaps(batches)
    return [_verdict_panel(slots), _metric_panel(slots), _auc_panel(slots, history), _feature_panel(slots)]


def _with_gaps(batches: Sequence[BatchSummary]) -> Slots:
    slots: list[BatchSummary | None] = [batches[0]]
    for before, after in pairwise(batches):
        if before.start and before.end and after.start:
            start, end, following = map(datetime.fromisoformat, (before.start, before.end, after.start))
            slots += [None] * min(round((following - end) / (end - start)), _WIDEST_GAP)
        slots.append(after)
    return slots


def _verdict_panel(slots: Slots) -> Panel:
    """A row for each verdict, so that position tells them apart as well as colour."""
    verdicts = [headline_of(batch) if batch else None for batch in slots]
    order = {headline_of(batch).label: WORST_FIRST.index(batch.verdict) for batch in slots if batch}
    rows = [
        (label, _runs([each and (each.tone if each.label == label else "heat0") for each in verdicts]))
        for label in sorted(order, key=order.__getitem__)
    ]
    caption = "A gap is a batch with no audit." if None in slots else ""
    return Panel("Verdicts", caption, [HeatMap(len(slots), rows, _dates(slots), _links(slots, lambda _: []))])


def _levels(batch: BatchSummary) -> dict[str, Estimate | None]:
    return {name: getattr(batch, name) for name in _LEVELS} | {"observed": batch.overall or batch.observed}


def _metric_panel(slots: Slots) -> Panel | None:
    last = next((batch for batch in reversed(slots) if batch and batch.metric), None)
    if last is None or (scale := last.scale) is None:
        return None
    # A job's primary metric can be changed, and two metrics must not share an axis.
    alike = [batch if batch and batch.metric == last.metric else None for batch in slots]
    levels = {name: [_levels(batch)[name] if batch else None for batch in alike] for name in _LEVELS}
    levels = {name: row for name, row in levels.items() if any(each and each.value is not None for each in row)}
    if not levels:
        return None
    usual = _ranges(alike, lambda ordinary: ordinary.observed)
    values = [each.value for row in levels.values() for each in row if each]
    ends = [end for each in usual if each for end in (each.low, each.high)]
    axis = axis_over([*values, *ends, *extent(*levels.get("expected", ()))])
    series = [Series("ordinary", band=_boxes(usual, axis))]
    series += [_series(name, row, axis, band=name == "expected") for name, row in levels.items()]

    def tip(batch: BatchSummary) -> list[str]:
        if batch.metric != last.metric:
            return []
        known = ("expected",) if batch.overall else ("expected", "observed")
        lines = [
            f"{name} {show_estimate(each, scale)}"
            + (", known rows only" if known_rows_only(batch) and name in known else "")
            for name, each in _levels(batch).items()
            if each and name in levels
        ]
        usual = batch.ordinary.observed if batch.ordinary else None
        return lines + ([f"ordinary {show_range(usual, lambda at: show(at, scale))}"] if usual else [])

    keys = [("validation rule" if name == "validation" else name, _LEVELS[name]) for name in levels]
    title = last.metric_title or "Metric"
    plot = Plot(
        f"{title} by batch",
        _dates(slots),
        axis.ticks(scale, 7),
        series,
        links=_links(slots, tip),
        events=_releases(slots),
    )
    caption = "Where observed strays far from expected, the data mix does not explain the change."
    if "observed" not in levels:
        caption = "These batches have no labels yet, so nothing is observed."
    if any(batch and known_rows_only(batch) for batch in slots):
        caption += " Expected leaves out rows in unknown territory."
    return Panel(title, caption, [Legend([*keys, _ORDINARY] if any(usual) else keys), plot])


def _auc_panel(slots: Slots, history: JobHistory) -> Panel:
    caption = "How well a classifier tells each batch from validation, with its 95% band: 0.5 is no shift."
    aucs, latest = [batch.auc if batch else None for batch in slots], slots[-1]
    if all(auc is None or auc.value is None for auc in aucs):
        return Panel("Shift AUC", "", [Note("Undefined: no batch had enough rows or features to measure a shift.")])
    axis = Axis(min(0.47, axis_over(extent(*aucs)).low), 1.02)
    named = (("warning", history.auc_warning), ("critical", history.auc_critical))
    in_force = latest and latest.auc_has_levels
    levels = [Tick(axis.at(level), f"{name} {level:g}") for name, level in named if level is not None and in_force]
    links = _links(slots, lambda batch: [f"shift AUC {show_estimate(batch.auc, 'unit')}"])
    usual = _ranges(slots, lambda ordinary: ordinary.shift_auc)
    series = [Series("ordinary", band=_boxes(usual, axis)), _series("observed", aucs, axis, band=True)]
    plot = Plot(
        "Shift AUC by batch",
        _dates(slots),
        axis.ticks("unit", 6),
        series,
        levels=levels,
        links=links,
        events=_releases(slots),
    )
    return Panel("Shift AUC", caption, [Legend([_ORDINARY]) if any(usual) else None, plot])


def _releases(slots: Slots) -> list[Tick]:
    """A line before each batch that has one. A label is left out where it would run into the next."""
    marks = [(100 * at / len(slots), batch.release) for at, batch in enumerate(slots) if batch and batch.release]
    return [
        Tick(round(at, 2), f"Release: {shorten([name], 16)[0]}" if following - at > _LABEL_WIDTH else "")
        for (at, name), (following, _) in pairwise([*marks, (math.inf, "")])
    ]


def _ranges(slots: Slots, pick: Callable[[OrdinaryRanges], Range | None]) -> list[Range | None]:
    return [pick(batch.ordinary) if batch and batch.ordinary else None for batch in slots]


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
    return Series(style, line(points), _boxes(estimates, axis) if band else "", dots)


def _boxes(ranges: Sequence[Estimate | Range | None], axis: Axis) -> str:
    step = 100 / len(ranges)
    return "".join(
        f"M{index * step:.2f} {from_top(axis, each.high):g}H{(index + 1) * step:.2f}"
        f"V{from_top(axis, each.low):g}H{index * step:.2f}z"
        for index, each in enumerate(ranges)
        if each and each.low is not None and each.high is not None
    )


def _feature_panel(slots: Slots) -> Panel | None:
    """Colour is for findings. A feature that is far from validation on every night stays grey."""
    states: dict[str, dict[str, ColumnState]] = {batch.batch: column_states(batch) for batch in slots if batch}
    named = Counter(name for found in states.values() for name in found)
    peaks = dict.fromkeys(named, 0.0)
    for batch in filter(None, slots):
        peaks |= {name: psi for name, psi in batch.psi.items() if psi >= peaks.get(name, 0.0)}
    if not peaks:
        return None

    def style(batch: BatchSummary, names: set[str]) -> str:
        if found := [state for name, state in states[batch.batch].items() if name in names]:
            return found[0]
        psi = max((batch.psi[name] for name in names & batch.psi.keys()), default=None)
        return "absent" if psi is None else f"heat{bisect_right(_PSI_STEPS, psi)}"

    def tip(batch: BatchSummary) -> list[str]:
        return [f"{name}: {state}" for name, state in states[batch.batch].items()][:_MOST_FEATURES]

    shown = nlargest(_MOST_FEATURES, peaks, key=lambda name: (named[name], peaks[name]))
    groups = [(name, {name}) for name in shown]
    if others := peaks.keys() - shown:
        groups.append((f"Highest of the other {len(others):,}", others))
    rows = [(title, _runs([style(batch, names) if batch else None for batch in slots])) for title, names in groups]
    legend = Legend([key for key in _FEATURE_LEGEND.items() if any(key[0] in paths for _, paths in rows)])
    caption = "Colour marks a finding. Grey is the distance from validation (PSI), which ordinary batches have too."
    return Panel("Features", caption, [legend, HeatMap(len(slots), rows, _dates(slots), _links(slots, tip))])


def _runs(styles: Sequence[str | None]) -> dict[str, str]:
    """A path for each style. Where cells are too many to tell apart, like neighbours are drawn as one."""
    paths: dict[str, str] = {}
    start = 0
    for style, run in groupby(styles):
        length = len(list(run))
        boxes = [(start, float(length))]
        if len(styles) <= _MOST_APART:
            boxes = [(cell, 1 - len(styles) / 500) for cell in range(start, start + length)]
        if style:
            paths[style] = paths.get(style, "") + "".join(f"M{left} 0h{width:g}v1H{left}z" for left, width in boxes)
        start += length
    return paths


def _title(batch: BatchSummary) -> str:
    return f"{batch.batch}: {headline_of(batch).label}" + (f", release: {batch.release}" if batch.release else "")


def _links(slots: Slots, tip: Callable[[BatchSummary], list[str]]) -> Links:
    return Links([(relative(batch.report), [_title(batch), *tip(batch)]) if batch else ("", []) for batch in slots])


def _dates(slots: Slots) -> Scale:
    count = len(slots)
    chosen = {at: batch.batch for at in range(count - 1, -1, -math.ceil(count / 5))[::-1] if (batch := slots[at])}
    labels = zip(chosen, shorten(list(chosen.values()), 16), strict=True)
    return Scale([Tick(round(100 * (at + 0.5) / count, 2), label) for at, label in labels], "dates")
