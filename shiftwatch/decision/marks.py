"""Marks the measurements that are large, beyond chance and unusual. Findings and the report's flags read the marks."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from shiftwatch.decision.decline.course import Course
from shiftwatch.decision.decline.drops import change_of, drop_of, gap_of, material, promised
from shiftwatch.decision.ordinary import FEWEST_NIGHTS, MODERATE_PSI, Ordinary
from shiftwatch.decision.rules import levels_that_matter
from shiftwatch.results.audit import Measurements, Metric, ScoreShift
from shiftwatch.results.details import Segment
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.settings import AlertRules

SURELY_BETTER = 0.975  # the one-sided p-value beyond which a 95% interval shows a gain
OUTPUT_SIGNIFICANCE = 1e-3  # stricter than the rest: weights leave traces of a shift in the outputs
SMALLEST_OUTPUT_PSI = 0.03  # beyond what noise and those traces give
WORST_SLICE = 2  # times the cost of the worst slice of an ordinary night, since every real night has one

Courses = Mapping[str, Course]  # by rule, for those that adapt


def mark(measured: Measurements, ordinary: Ordinary, rules: AlertRules, courses: Courses) -> Measurements:
    fixed = not (ordinary.differ and rules.shift_auc.adaptive)
    return replace(
        measured,
        shift=replace(
            measured.shift, **{at: getattr(rules.shift_auc, at) if fixed else None for at in ("warning", "critical")}
        ),
        metrics=_metrics(measured.metrics, rules, courses),
        segments=_segments(measured, ordinary, rules, courses.get("gap")),
        score_shift=measured.score_shift and _outputs(measured.score_shift, ordinary),
        features=tuple(
            replace(feature, drifted=feature.psi >= MODERATE_PSI and feature.p_value < SIGNIFICANCE)
            for feature in measured.features
        ),
    )


def _metrics(metrics: dict[str, Metric], rules: AlertRules, courses: Courses) -> dict[str, Metric]:
    judged = {name: metric for name, metric in metrics.items() if metric.judged}
    if not judged:
        return metrics
    # F1 and ROC AUC can fall with the class mix where every row is served better, so a surely better primary
    # metric outranks them.
    better = change_of(next(iter(judged.values()))).p_value > SURELY_BETTER
    drops = {
        "gap": {name: gap_of(metric) for name, metric in judged.items()},
        "expected_drop": {name: change_of(metric) for name, metric in judged.items() if metric.is_loss or not better},
    }
    marked = {
        (rule, name)
        for rule, by_name in drops.items()
        for name, large in zip(
            by_name, material(list(by_name.values()), min(levels_that_matter(rules, rule))), strict=True
        )
        if large and (rule not in courses or courses[rule].is_unusual(name))
    }
    return {
        name: replace(metric, degraded=("gap", name) in marked, harmed=("expected_drop", name) in marked)
        for name, metric in metrics.items()
    }


def _segments(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, course: Course | None
) -> tuple[Segment, ...]:
    """A slice that the search found is shown only where row noise does not explain it."""
    if not (metric := measured.primary):
        return ()
    least, usual = min(levels_that_matter(rules, "gap")), 0.0
    if course and (ordinary.differ or any(noise.spread for noise in course.noise.values())):
        worst = ordinary.figures(
            lambda n: (
                max((_cost(n.primary, s) for s in n.segments), default=0)
                if n.primary and n.primary.gap.value is not None
                else None
            ),
            "gap",
        )
        usual = max(least, WORST_SLICE * max(worst)) if len(worst) >= FEWEST_NIGHTS else np.inf
    large = material(
        [drop_of(metric, s.gap, promised(s.observed, s.gap), s.gap_p_value) for s in measured.segments], least
    )
    marked = (
        replace(segment, degraded=sure and _cost(metric, segment) >= usual)
        for segment, sure in zip(measured.segments, large, strict=True)
        if sure or not segment.found
    )
    return tuple(sorted(marked, key=lambda segment: (not segment.degraded, not segment.found)))


def _cost(metric: Metric, segment: Segment) -> float:
    """Of a slice's gap, to the whole batch."""
    return drop_of(metric, segment.gap, metric.expected.value, None).size * segment.production_share


def _outputs(outputs: ScoreShift, ordinary: Ordinary) -> ScoreShift:
    if not outputs.tests:  # none could be made, or the audit is older than they are
        return outputs

    def is_unusual(at: int) -> bool:
        """A season that validation lacks strains a test a little more each night, and a fault all at once."""
        usual = ordinary.figures(
            lambda n: s.tests[at].excess_psi if (s := n.score_shift) and len(s.tests) == len(outputs.tests) else None
        )
        high = max(usual) + (max(usual) - float(np.median(usual))) if ordinary.differ and usual else 0
        return outputs.tests[at].excess_psi > max(high, 0) + SMALLEST_OUTPUT_PSI

    return replace(
        outputs,
        unexplained=any(t.p_value < OUTPUT_SIGNIFICANCE and is_unusual(at) for at, t in enumerate(outputs.tests)),
    )
