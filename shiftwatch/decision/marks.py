"""Marks the measurements that are both large and beyond chance. Findings and the report's flags read these marks."""

from msgspec.structs import replace

from shiftwatch.decision.drops import change_of, drop_of, gap_of, material, promised
from shiftwatch.decision.rules import levels_that_matter
from shiftwatch.results.audit import Measurements, Metric, ScoreShift
from shiftwatch.results.details import Segment
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.settings import AlertRules

MODERATE_PSI = 0.1  # the field's usual mark of a change worth noting
SURELY_BETTER = 0.975  # the one-sided p-value beyond which a 95% interval shows a gain
OUTPUT_SIGNIFICANCE = 1e-3  # stricter than the rest: weights leave traces of a shift in the outputs
SMALLEST_OUTPUT_PSI = 0.03  # beyond what noise and those traces give


def mark(measured: Measurements, rules: AlertRules) -> Measurements:
    return replace(
        measured,
        shift=replace(measured.shift, warning=rules.shift_auc.warning, critical=rules.shift_auc.critical),
        metrics=_metrics(measured.metrics, rules),
        segments=_segments(measured, rules),
        score_shift=measured.score_shift and _outputs(measured.score_shift),
        features=tuple(
            replace(feature, drifted=feature.psi >= MODERATE_PSI and feature.p_value < SIGNIFICANCE)
            for feature in measured.features
        ),
    )


def _metrics(metrics: dict[str, Metric], rules: AlertRules) -> dict[str, Metric]:
    judged = {name: metric for name, metric in metrics.items() if metric.judged}
    if not judged:
        return metrics
    gaps = material([gap_of(metric) for metric in judged.values()], min(levels_that_matter(rules, "gap")))
    # F1 and ROC AUC can fall with the class mix where every row is served better, so a surely better primary
    # metric outranks them.
    better = change_of(next(iter(judged.values()))).p_value > SURELY_BETTER
    costly = {name: change_of(metric) for name, metric in judged.items() if metric.is_loss or not better}
    changes = material(list(costly.values()), min(levels_that_matter(rules, "expected_drop")))
    degraded, harmed = dict(zip(judged, gaps, strict=True)), dict(zip(costly, changes, strict=True))
    return {
        name: replace(metric, degraded=degraded.get(name, False), harmed=harmed.get(name, False))
        for name, metric in metrics.items()
    }


def _segments(measured: Measurements, rules: AlertRules) -> tuple[Segment, ...]:
    """A slice that the search found is shown only where it is degraded."""
    if not (metric := measured.primary):
        return ()
    drops = [drop_of(metric, s.gap, promised(s.observed, s.gap), s.gap_p_value) for s in measured.segments]
    marks = material(drops, min(levels_that_matter(rules, "gap")))
    marked = (replace(segment, degraded=degraded) for segment, degraded in zip(measured.segments, marks, strict=True))
    return tuple(sorted((s for s in marked if s.degraded or not s.found), key=lambda s: (not s.degraded, not s.found)))


def _outputs(outputs: ScoreShift) -> ScoreShift:
    if not outputs.tests:  # none could be made, or the audit is older than they are
        return outputs
    failed = (test.p_value < OUTPUT_SIGNIFICANCE and test.excess_psi > SMALLEST_OUTPUT_PSI for test in outputs.tests)
    return replace(outputs, unexplained=any(failed))
