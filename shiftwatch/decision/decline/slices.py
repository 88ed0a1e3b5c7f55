"""Which slices of a batch are degraded."""

import numpy as np
from msgspec.structs import replace

from shiftwatch.decision.decline.course import Course
from shiftwatch.decision.decline.drops import drop_of, material, promised, size_of
from shiftwatch.decision.ordinary import FEWEST_NIGHTS, HIGH_QUANTILE, Ordinary
from shiftwatch.decision.rules import levels_that_matter
from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.details import Segment
from shiftwatch.settings import AlertRules

WORST_SLICE = 2  # times the cost of the worst slice of an ordinary night, since every real night has one
WIDEST_SLICE = 0.5  # of the batch; where nights differ, a wider one is left to the test of the whole


def mark_segments(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, course: Course | None
) -> tuple[Segment, ...]:
    """A slice that the search found is shown only where row noise does not explain it."""
    if not (metric := measured.primary):
        return ()
    least = min(levels_that_matter(rules, "gap"))
    noise = course.noise("gap", course.primary) if course else None
    bar = _unusual_cost(ordinary, least) if course and (ordinary.differ or (noise and noise.spread)) else None
    drops = [drop_of(metric, s.gap, promised(s.observed, s.gap), s.gap_p_value) for s in measured.segments]

    def is_unusual(segment: Segment) -> bool:
        return bar is None or (_cost(metric, segment) >= bar and segment.production_share <= WIDEST_SLICE)

    marked = (
        replace(segment, degraded=sure and is_unusual(segment))
        for segment, sure in zip(measured.segments, material(drops, least), strict=True)
        if sure or not segment.found
    )
    return tuple(sorted(marked, key=lambda segment: (not segment.degraded, not segment.found)))


def _unusual_cost(ordinary: Ordinary, least: float) -> float:
    """A storm spoils one slice of one night. A fault was there the night before, too."""
    earlier = ordinary.figures(_worst_cost, "gap")[:-1]
    if len(earlier) < FEWEST_NIGHTS:
        return np.inf
    bar = max(least, WORST_SLICE * float(np.quantile(earlier, HIGH_QUANTILE)))
    last = next(cost for night in reversed(ordinary.nights) if (cost := _worst_cost(night)) is not None)
    return bar if last >= bar else np.inf


def _worst_cost(night: Measurements) -> float | None:
    if not (metric := night.primary) or metric.gap.value is None:
        return None
    return max((_cost(metric, segment) for segment in night.segments), default=0)


def _cost(metric: Metric, segment: Segment) -> float:
    """Of a slice's gap, to the whole batch."""
    return size_of(metric, segment.gap.value, metric.expected.value) * segment.production_share
