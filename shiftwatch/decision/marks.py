"""Marks the measurements that are large, beyond chance and unusual. Findings and the report's flags read the marks."""

from collections.abc import Mapping

from msgspec.structs import replace

from shiftwatch.decision.decline.course import Course
from shiftwatch.decision.decline.drops import change_of, gap_of, material
from shiftwatch.decision.decline.slices import mark_segments
from shiftwatch.decision.faults.outputs import mark_outputs
from shiftwatch.decision.ordinary import MODERATE_PSI, Ordinary
from shiftwatch.decision.rules import levels_that_matter
from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.settings import AlertRules

SURELY_BETTER = 0.975  # the one-sided p-value beyond which a 95% interval shows a gain

Courses = Mapping[str, Course]  # by rule, for those that adapt


def mark(measured: Measurements, ordinary: Ordinary, rules: AlertRules, courses: Courses) -> Measurements:
    fixed = not (ordinary.differ and rules.shift_auc.adaptive)
    return replace(
        measured,
        shift=replace(
            measured.shift, **{at: getattr(rules.shift_auc, at) if fixed else None for at in ("warning", "critical")}
        ),
        metrics=_metrics(measured.metrics, rules, courses),
        segments=mark_segments(measured, ordinary, rules, courses.get("gap")),
        score_shift=measured.score_shift and mark_outputs(measured.score_shift, ordinary),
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
