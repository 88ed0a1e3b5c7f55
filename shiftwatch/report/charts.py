"""The charts. Every position is a percentage, and every colour comes with a shape or a word."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from shiftwatch.formatting import show
from shiftwatch.report.axis import Axis, Tick, axis_over, extent
from shiftwatch.report.templating import Block
from shiftwatch.results.audit import Range
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.features import Histogram

_MOST_BINS = 24  # rows of a chart that fit a screen; the smallest bins are pooled
_LONGEST_LABEL = 60
_THINNEST_BAND = 1.5  # percent of a chart, so that a range of one value shows
Point = tuple[float, float]


class Mark(NamedTuple):
    style: str
    at: float
    low: float
    high: float


class Span(NamedTuple):
    style: str
    start: float
    length: float


@dataclass
class Strip(Block):
    """Values with their intervals, a line each, and perhaps a bar behind them."""

    marks: Sequence[Mark] = ()
    bar: Span | None = None
    rules: Sequence[float] = ()
    band: Span | None = None  # the ordinary range


@dataclass
class Scale(Block):
    ticks: Sequence[Tick]
    style: str = ""


@dataclass
class Bar(Block):
    length: int


@dataclass
class Overlay(Block):
    """A distribution, a row for each bin."""

    heading: str
    series: Sequence[tuple[str, str]]  # style, title
    bins: Sequence[tuple[str, Sequence[int], Sequence[str]]]  # label, bar lengths, shares


@dataclass
class Thumbnail(Block):
    bins: int
    validation: str
    production: str
    reweighted: str


class Series(NamedTuple):
    style: str
    line: str = ""
    band: str = ""
    dots: Sequence[Point] = ()


@dataclass
class Plot(Block):
    description: str
    x: Scale
    y: Sequence[Tick]
    series: Sequence[Series]
    x_title: str = ""
    y_title: str = ""
    levels: Sequence[Tick] = ()  # labelled thresholds
    links: Block | None = None
    events: Sequence[Tick] = ()  # labelled places along the x axis


@dataclass
class Grid(Block):
    """A confusion matrix."""

    heads: Sequence[str]
    rows: Sequence[tuple[str, Sequence[tuple[str, int]]]]  # name, then the text and shade of each cell


def mark(style: str, estimate: Estimate, axis: Axis, offset: float = 0.0) -> list[Mark]:
    """One mark, or none for an undefined estimate."""
    if estimate.value is None:
        return []
    ends = (estimate.value if end is None else end for end in (estimate.value, estimate.low, estimate.high))
    return [Mark(style, *(axis.at(end + offset) for end in ends))]


def band(usual: Range | None, axis: Axis, offset: float = 0.0) -> Span | None:
    if usual is None:
        return None
    low, high = axis.at(usual.low + offset), axis.at(usual.high + offset)
    return Span("ordinary", min(low, 100 - _THINNEST_BAND), round(max(high - low, _THINNEST_BAND), 2))


def interval_plot(estimates: dict[str, Estimate], axis: Axis | None = None) -> Strip | None:
    axis = axis or axis_over(extent(*estimates.values()))
    marks = [each for style, estimate in estimates.items() for each in mark(style, estimate, axis)]
    return Strip(marks) if marks else None


def bars(heading: str, labels: Sequence[str], shares: dict[str, Sequence[float]]) -> Overlay:
    """`shares` is keyed by style: validation, then production, then reweighted."""
    bins = [(label, row) for label, *row in zip(labels, *shares.values(), strict=True) if any(row)]
    if len(bins) > _MOST_BINS:
        largest = set(sorted(range(len(bins)), key=lambda index: -max(bins[index][1]))[: _MOST_BINS - 1])
        rest = [row for index, (_, row) in enumerate(bins) if index not in largest]
        pooled = (f"({len(rest)} smaller bins)", [sum(column) for column in zip(*rest, strict=True)])
        bins = [*(bins[index] for index in sorted(largest)), pooled]
    top = max((max(row) for _, row in bins), default=1.0)
    rows = [
        (label, [round(100 * share / top) for share in row], [whole_percent(share) for share in row])
        for label, (_, row) in zip(shorten([label for label, _ in bins]), bins, strict=True)
    ]
    return Overlay(heading, [(style, style.title()) for style in shares], rows)


def overlay(histogram: Histogram, heading: str = "Value") -> Overlay:
    shares: dict[str, Sequence[float]] = {"validation": histogram.validation, "production": histogram.production}
    if histogram.reweighted:
        shares["reweighted"] = histogram.reweighted
    return bars(heading, histogram.bins, shares)


def thumbnail(chart: Overlay) -> Thumbnail:
    def steps(series: int, step: str) -> str:
        heights = [100 - lengths[series] for _, lengths, _ in chart.bins if series < len(lengths)]
        return "".join(step.format(x=10 * index, y=height) for index, height in enumerate(heights))

    return Thumbnail(len(chart.bins), steps(0, "M{x} 100V{y}"), steps(1, "M{x} 100V{y}"), steps(2, "M{x} {y}m-4 0h8"))


def line(points: Sequence[Point | None]) -> str:
    """A path that breaks where a point is missing.

    >>> line([(0, 1), (2, 3), None, (4, 5)])
    'M0 1 2 3M4 5'
    """
    runs = (run for present, run in groupby(points, key=lambda point: point is not None) if present)
    return "".join("M" + " ".join(f"{point[0]:g} {point[1]:g}" for point in run if point) for run in runs)


def place(x: Axis, y: Axis, points: Sequence[Point]) -> list[Point]:
    return [(x.at(across), from_top(y, up)) for across, up in points]


def from_top(axis: Axis, value: float) -> float:
    return round(100 - axis.at(value), 1)


def whole_percent(share: float) -> str:
    return show(share, "share", interval_width=1.0)


def shorten(labels: Sequence[str], most: int = _LONGEST_LABEL) -> list[str]:
    """Cuts the middle, since long names tend to differ at their ends. Names that would then look alike stay whole.

    >>> shorten(["north-east wing", "ward one, day", "ward two, day"], 8)
    ['nort…ing', 'ward one, day', 'ward two, day']
    """
    cut = [label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}" for label in labels]
    alike = Counter(cut)
    return [short if alike[short] == 1 else label for label, short in zip(labels, cut, strict=True)]
