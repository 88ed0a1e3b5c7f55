"""Marks the measurements that are large, beyond chance and unusual. Findings and the report's flags read the marks."""

from collections.abc import Mapping

from msgspec.structs import replace

from shiftwatch.decision.decline.course import Course
from shiftwatch.decision.decline.drops import change_of, gap_of, least_error, material
from shiftwatch.decision.decline.noise import SUDDEN_BY_ROWS
from shiftwatch.decision.decline.slices import mark_segments
from shiftwatch.decision.faults.outputs import mark_outputs
from shiftwatch.decision.models.remedy import advised
from shiftwatch.decision.ordinary import MODERATE_PSI, Ordinary
from shiftwatch.decision.rules import levels_that_matter
from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.settings import AlertRules

SURELY_BETTER = 0.975  # the one-sided p-value beyond which a 95% interval shows a gain
MOSTLY_EXTRAPOLATED = 0.5  # of the batch

Courses = Mapping[str, Course]  # by rule, for those that adapt


def mark(measured: Measurements, ordinary: Ordinary, rules: AlertRules, courses: Courses) -> Measurements:
    extrapolated = measured.overlap.extrapolated_share > MOSTLY_EXTRAPOLATED
    fixed = not (ordinary.differ and rules.shift_auc.adaptive)
    return replace(
        measured,
        shift=replace(
            measured.shift, **{at: getattr(rules.shift_auc, at) if fixed else None for at in ("warning", "critical")}
        ),
        metrics=_metrics(measured, rules, courses, guessed=extrapolated and not ordinary.differ),
        remedy=advised(measured),
        segments=mark_segments(measured, ordinary, rules, courses.get("gap")),
        score_shift=measured.score_shift and mark_outputs(measured.score_shift, ordinary),
        features=tuple(
            replace(feature, drifted=feature.psi >= MODERATE_PSI and feature.p_value < SIGNIFICANCE)
            for feature in measured.features
        ),
    )


def _metrics(measured: Measurements, rules: AlertRules, courses: Courses, guessed: bool) -> dict[str, Metric]:
    """`guessed`: the estimate is an extrapolation, and no ordinary night shows how far off those are."""
    metrics, labelled = measured.metrics, measured.rows.labelled
    judged = {name: metric for name, metric in metrics.items() if metric.judged}
    differ = "expected_drop" in courses and courses["expected_drop"].ordinary.differ
    if not judged:
        return metrics
    # F1 and ROC AUC can fall with the class mix where every row is served better, so a surely better primary
    # metric outranks them. Where nights differ, so does the class mix.
    primary = next(iter(judged))
    better = change_of(judged[primary]).p_value > SURELY_BETTER
    drops = {
        "gap": {name: gap_of(metric) for name, metric in judged.items()},
        "expected_drop": {
            name: change_of(metric)
            for name, metric in judged.items()
            if metric.is_loss or not (better or (differ and name != primary))
        },
    }
    marked = {
        (rule, name)
        for rule, by_name in drops.items()
        for name, large in zip(
            by_name, material(list(by_name.values()), min(levels_that_matter(rules, rule))), strict=True
        )
        if large and not guessed and (rule not in courses or courses[rule].is_unusual(name))
    }
    marked -= {
        ("gap", name)
        for name, metric in judged.items()
        if abs(metric.gap.value or 0) < SUDDEN_BY_ROWS * least_error(measured, metric, labelled)
    }
    return {
        name: replace(metric, degraded=("gap", name) in marked, harmed=("expected_drop", name) in marked)
        for name, metric in metrics.items()
    }
