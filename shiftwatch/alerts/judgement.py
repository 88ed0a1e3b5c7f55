"""Which rules a batch could judge. A rule that raised no alert has passed only if its numbers exist."""

from shiftwatch.alerts.notification import clip
from shiftwatch.alerts.state import RANK
from shiftwatch.results.audit import Alert, Audit
from shiftwatch.settings import AlertRules, Levels, Switch

Judgement = dict[str, Alert | None]  # by rule: the alert, or None for a pass; a rule not judged is absent


def rules_in_force(rules: AlertRules) -> dict[str, Levels | Switch]:
    every = {name: getattr(rules, name) for name in rules.__struct_fields__ if name != "floor"}
    every |= {f"floor:{metric}": levels for metric, levels in rules.floor.items()}
    return {name: rule for name, rule in every.items() if _is_on(rule)}


def _is_on(rule: Levels | Switch) -> bool:
    if isinstance(rule, Switch):
        return rule.severity != "off"
    return rule.warning is not None or rule.critical is not None


def needs_labels(rule: str) -> bool:
    return rule == "gap" or rule.startswith("floor:")


def judge(audit: Audit) -> Judgement:
    judgement: Judgement = dict.fromkeys(_measured(audit))
    for rule in dict.fromkeys(alert.rule for alert in audit.alerts):
        alerts = sorted((alert for alert in audit.alerts if alert.rule == rule), key=lambda a: -RANK[a.severity])
        judgement[rule] = Alert(rule, alerts[0].severity, clip(" ".join(alert.message for alert in alerts)))
    return judgement


def provisional_floors(audit: Audit) -> frozenset[str]:
    """The floors that this batch can judge only by the expected value."""
    return frozenset(f"floor:{name}" for name, metric in audit.metrics.items() if metric.observed.value is None)


def _measured(audit: Audit) -> list[str]:
    audited = ["missing_batch", "failed_audit"]
    if audit.shift.auc is not None:
        audited += ["too_few_rows", "bad_data"]
    if audit.shift.auc is None or audit.verdict.code == "inconclusive":
        return audited
    judged = [metric for metric in audit.metrics.values() if metric.judged and metric.validation.value is not None]
    primary = audit.metrics.get(audit.primary_metric or "")
    measured = {
        "shift_auc": True,
        "unknown_share": True,
        "psi": bool(audit.features),
        "ess": audit.weights.ess is not None,
        "score_shift": audit.score_shift is not None and audit.score_shift.p_value is not None,
        "expected_drop": primary is not None and primary.change.value is not None,
        "gap": bool(judged) and all(metric.gap.value is not None for metric in judged),
    }
    for name, metric in audit.metrics.items():
        measured[f"floor:{name}"] = metric.observed.value is not None or metric.expected.value is not None
    return audited + [rule for rule, known in measured.items() if known]
