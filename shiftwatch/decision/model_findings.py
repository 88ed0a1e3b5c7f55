"""Findings about the model. Each rule gives None where this batch cannot judge it."""

from shiftwatch.decision.broken_data import output_column
from shiftwatch.decision.drops import change_of, gap_of, promised, size_of
from shiftwatch.decision.phrases import check_serving, chiefly, expected_of_labelled, lower, shown
from shiftwatch.decision.rules import DEFAULTS, grade, mildest
from shiftwatch.formatting import show, show_change, width_of
from shiftwatch.results.audit import Finding, Measurements, Metric
from shiftwatch.results.details import Segment
from shiftwatch.settings import AlertRules, Levels


def gap(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    """One finding, named for the first degraded metric and graded by the worst; or else one for a degraded slice."""
    judged = [metric for metric in measured.metrics.values() if metric.judged and metric.validation.value is not None]
    slices = [segment for segment in measured.segments if segment.degraded]
    if degraded := {name: metric for name, metric in measured.metrics.items() if metric.degraded}:
        name, metric = next(iter(degraded.items()))
        size = max(gap_of(each).size for each in degraded.values())
        observed, expected = shown(metric, metric.observed, expected_of_labelled(metric))
        by = show_change(metric.gap.value or 0.0, metric.scale, width_of(metric.observed, metric.expected))
        message = (
            f"{metric.title} is {observed}, which is {by} worse than the {expected} that this data mix should give."
        )
        worst = next((segment for segment in slices if _stands_out(segment, measured)), None)
        return [_degraded(measured, rules, name, message, size, worst)]
    if slices and (primary := measured.primary):
        worst = slices[0]
        base = promised(worst.observed, worst.gap)
        observed, expected = (show(at, primary.scale, width_of(worst.gap)) for at in (worst.observed.value or 0, base))
        message = f"Where {worst.description}, {lower(primary.title)} is {observed}, and should be {expected}."
        return [_degraded(measured, rules, worst.description, message, size_of(primary, worst.gap.value, base), worst)]
    return [] if judged and all(metric.gap.value is not None for metric in judged) else None


def _degraded(
    measured: Measurements, rules: AlertRules, subject: str, message: str, size: float, worst: Segment | None
) -> Finding:
    start = f", starting with rows where {worst.description}," if worst else ""
    action = check_serving(measured) or f"Investigate the model{start} and retrain it if need be."
    caveat = "A shift in something unmeasured, or in the labelling, would look the same."
    if measured.rows.labelled < measured.rows.production / 2:
        caveat = "An unmeasured shift, or labels that arrive sooner for some outcomes, would look the same."
    return Finding("gap", subject, grade(rules.gap, size.__ge__), message, "model_degraded", f"{action} {caveat}", size)


def _stands_out(segment: Segment, measured: Measurements) -> bool:
    """Whether a segment's gap is surely beyond the whole batch's."""
    whole = (measured.primary and measured.primary.gap.value) or 0
    return segment.found or min(abs(segment.gap.low or 0), abs(segment.gap.high or 0)) > abs(whole)


def score_shift(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    if not measured.score_shift or measured.score_shift.p_value is None:
        return None
    if not (action := check_serving(measured)):
        return []
    message = "The model's outputs no longer follow its inputs as they did in validation."
    return [
        Finding("score_shift", output_column(measured), mildest(rules.score_shift), message, "outputs_changed", action)
    ]


def falls_short(metric: Metric) -> bool:
    """Whether a gap that is no finding is still large, or has its whole interval on the worse side."""
    surely = all(size_of(metric, end, metric.expected.value) > 0 for end in (metric.gap.low, metric.gap.high))
    return surely or size_of(metric, metric.gap.value, metric.expected.value) >= max(DEFAULTS.gap.thresholds)


def expected_drop(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    if not (harmed := {name: metric for name, metric in measured.metrics.items() if metric.harmed}):
        return [] if measured.primary and measured.primary.change.value is not None else None
    name, metric = next(iter(harmed.items()))
    before, expected = shown(metric, metric.validation, metric.expected)
    message = (
        f"The data moved{chiefly(measured, by_harm=True)} to where the model is weaker: "
        f"expect {lower(metric.title)} of {expected}, against {before} in validation."
    )
    state = "No labels confirm this yet" if metric.gap.value is None else "The labels show no clear fault in the model"
    if falls_short(metric):
        state = f"The labels give {shown(metric, metric.observed)[0]}, worse still but not surely the model's fault"
    action = f"{state}. Judge whether the decline is worth retraining on the new mix."
    size = max(change_of(each).size for each in harmed.values())
    return [
        Finding("expected_drop", name, grade(rules.expected_drop, size.__ge__), message, "shift_harmful", action, size)
    ]


def floor(measured: Measurements, name: str, levels: Levels) -> list[Finding] | None:
    """On the observed value, or with too few labels the expected one. For a loss the floor is a ceiling."""
    if not (metric := measured.metrics.get(name)):
        return None
    observed = metric.overall or metric.observed
    too_few_labels = observed.value is None or (metric.gap.value is None and metric.expected.value is not None)
    estimator, estimate = ("Expected", metric.expected) if too_few_labels else ("Observed", observed)
    if (value := estimate.value) is None:
        return None
    severity = grade(levels, value.__lt__ if metric.higher_is_better else value.__gt__)
    if severity == "info":
        return []
    limit, beyond = show(getattr(levels, severity), metric.scale), "below" if metric.higher_is_better else "above"
    message = f"{metric.title} is {beyond} its limit of {limit}. {estimator}: {shown(metric, estimate)[0]}."
    action = "Neither the data nor the model is clearly the cause. Judge whether the limit or the model must change."
    return [Finding(f"floor:{name}", name, severity, message, "past_limit", action, value)]


def unjudged(measured: Measurements, rules: AlertRules, explained: bool) -> list[Finding] | None:
    """`explained`: another alert already says why there is no estimate."""
    if not (metric := measured.primary):
        return None
    if metric.expected.value is not None or explained:
        return []
    message = f"{metric.title} is undefined, so the model was not judged by it. {metric.expected.reason or ''}".strip()
    action = "Fix that, or choose another primary metric."
    return [Finding("unjudged", measured.primary_metric, mildest(rules.unjudged), message, "inconclusive", action)]
