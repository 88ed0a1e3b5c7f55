"""Findings about the model. Each rule gives None where this batch cannot judge it."""

from shiftwatch.decision.broken_data import output_column
from shiftwatch.decision.faults.outputs import what_is_not_followed
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.phrases import check_serving, shown
from shiftwatch.decision.rules import grade, mildest
from shiftwatch.formatting import show
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.settings import AlertRules, Levels


def score_shift(measured: Measurements, ordinary: Ordinary, rules: AlertRules) -> list[Finding] | None:
    if not measured.score_shift or measured.score_shift.p_value is None:
        return None
    if not (action := check_serving(measured)):
        return []
    message = (
        what_is_not_followed(ordinary) or "The model's outputs no longer follow its inputs as they did in validation."
    )
    return [
        Finding("score_shift", output_column(measured), mildest(rules.score_shift), message, "outputs_changed", action)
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
