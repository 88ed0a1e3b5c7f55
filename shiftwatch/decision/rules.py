"""The rules that one audit can decide. Pure: an Audit and thresholds in, alerts out."""

from collections.abc import Callable, Iterator

from shiftwatch.formatting import show, show_change, show_count, show_psi, width_of
from shiftwatch.report.wording import unknown_sentence
from shiftwatch.results.audit import Alert, Audit, Metric
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AlertRules, Levels, Severity, Switch

# A threshold of 0.02 means two points of a 0-1 metric, or a loss that is 5% higher.
LOSS_RISE_PER_POINT = 2.5


def unit_of_drop(is_loss: bool, base: float) -> float:
    """The change in a metric near `base` that a threshold of 1 stands for."""
    return LOSS_RISE_PER_POINT * abs(base) if is_loss else 1.0


def reaches(difference: float, is_loss: bool, base: float, threshold: float) -> bool:
    return abs(difference) >= threshold * unit_of_drop(is_loss, base)


def evaluate(audit: Audit, rules: AlertRules) -> tuple[Alert, ...]:
    """Critical alerts first."""
    found = [
        *_switched(audit, rules),
        *_drops(audit, "gap", rules.gap),
        *_territory(audit, rules.unknown_share),
        *_drops(audit, "expected_drop", rules.expected_drop),
        *_floors(audit, rules.floor),
        *_shift(audit, rules),
    ]
    return tuple(sorted(found, key=lambda alert: alert.severity != "critical"))


def _graded(rule: str, levels: Levels, passed: Callable[[float], bool], say: Callable[[float], str]) -> Iterator[Alert]:
    grades: tuple[tuple[Severity, float | None], ...] = (("critical", levels.critical), ("warning", levels.warning))
    for severity, level in grades:
        if level is not None and passed(level):
            yield Alert(rule, severity, say(level))
            return


def _switch(rule: str, switch: Switch, message: str) -> Iterator[Alert]:
    if switch.severity != "off":
        yield Alert(rule, switch.severity, message)


def _switched(audit: Audit, rules: AlertRules) -> Iterator[Alert]:
    if broken := [finding.message for finding in audit.quality if finding.broken]:
        more = f" And {len(broken) - 3} more." if len(broken) > 3 else ""
        yield from _switch("bad_data", rules.bad_data, " ".join(broken[:3]) + more)
    if audit.shift.auc is None and audit.verdict.code == "inconclusive":
        yield from _switch("too_few_rows", rules.too_few_rows, audit.verdict.summary)
    if audit.score_shift and audit.score_shift.unexplained:
        message = "The model's outputs moved more than its inputs explain. Check the model version and serving path."
        yield from _switch("score_shift", rules.score_shift, message)


def _drops(audit: Audit, rule: str, levels: Levels) -> Iterator[Alert]:
    """One alert, for the first metric that reaches the highest level."""
    is_gap = rule == "gap"
    found = [
        alert
        for metric in audit.metrics.values()
        if (metric.degraded if is_gap else metric.harmed)
        for alert in _drop(
            rule, levels, metric, *((metric.gap, metric.expected) if is_gap else (metric.change, metric.validation))
        )
    ]
    yield from sorted(found, key=lambda alert: alert.severity != "critical")[:1]


def _drop(rule: str, levels: Levels, metric: Metric, difference: Estimate, base: Estimate) -> Iterator[Alert]:
    drop, start = difference.value or 0.0, base.value or 0.0
    size = show_change(drop, metric.scale, width_of(difference))
    cause = "than the data mix explains" if rule == "gap" else "than in validation, on this data mix"
    message = f"{metric.title} is {'' if rule == 'gap' else 'expected to be '}{size} worse {cause}."
    yield from _graded(rule, levels, lambda level: reaches(drop, metric.is_loss, start, level), lambda _: message)


def _territory(audit: Audit, levels: Levels) -> Iterator[Alert]:
    share, message = audit.overlap.unknown_share, f"{unknown_sentence(audit)}."
    yield from _graded("unknown_share", levels, lambda level: share > 0 and share >= level, lambda _: message)


def _floors(audit: Audit, floors: dict[str, Levels]) -> Iterator[Alert]:
    for name, levels in floors.items():
        if metric := audit.metrics.get(name):
            yield from _floor(name, levels, metric)


def _floor(name: str, levels: Levels, metric: Metric) -> Iterator[Alert]:
    """On the observed value, or without labels the expected one. For a loss the floor is a ceiling."""
    observed = metric.overall or metric.observed
    too_few_labels = observed.value is None or (metric.gap.value is None and metric.expected.value is not None)
    basis, estimate = ("Expected", metric.expected) if too_few_labels else ("Observed", observed)
    if (value := estimate.value) is None:
        return
    shown, beyond = show(value, metric.scale, width_of(estimate)), "below" if metric.higher_is_better else "above"
    yield from _graded(
        f"floor:{name}",
        levels,
        lambda level: value < level if metric.higher_is_better else value > level,
        lambda level: f"{metric.title} is {beyond} its limit of {show(level, metric.scale)}. {basis}: {shown}.",
    )


def _shift(audit: Audit, rules: AlertRules) -> Iterator[Alert]:
    auc, low, ess = audit.shift.auc, audit.shift.low, audit.weights.ess
    if auc is None or low is None:
        return
    yield from _graded(
        "shift_auc",
        rules.shift_auc,
        lambda level: low >= level,
        lambda level: f"Shift AUC is {auc:.2f}, and surely above {level:.2f}: the batch differs from validation.",
    )
    if drifted := sorted((feature for feature in audit.features if feature.drifted), key=lambda f: -f.psi):

        def named(level: float) -> str:
            over = [f"{feature.name} ({show_psi(feature.psi)})" for feature in drifted if feature.psi >= level]
            more = f" and {len(over) - 3} more" if len(over) > 3 else ""
            return f"PSI is at least {level:g} for {', '.join(over[:3])}{more}."

        yield from _graded("psi", rules.psi, lambda level: drifted[0].psi >= level, named)
    if ess is not None:
        yield from _graded(
            "ess",
            rules.ess,
            lambda level: round(ess) < level,
            lambda level: f"The weighted validation set is worth {show_count(ess)} rows, fewer than {level:g}.",
        )
