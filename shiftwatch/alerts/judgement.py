"""What an audit says of each rule, in the form that is tracked from batch to batch."""

from shiftwatch.alerts.notification import clip
from shiftwatch.alerts.state import RANK
from shiftwatch.results.audit import Alert, Audit

Judgement = dict[str, Alert | None]  # by rule: the alert, or None for a pass; a rule not judged is absent


def needs_labels(rule: str) -> bool:
    return rule == "gap" or rule.startswith("floor:")


def judge(audit: Audit) -> Judgement:
    judgement: Judgement = dict.fromkeys(("missing_batch", "failed_audit", *audit.checked))
    for rule in dict.fromkeys(alert.rule for alert in audit.alerts):
        alerts = sorted((alert for alert in audit.alerts if alert.rule == rule), key=lambda a: -RANK[a.severity])
        judgement[rule] = Alert(rule, alerts[0].severity, clip(" ".join(alert.message for alert in alerts)))
    return judgement


def provisional_floors(audit: Audit) -> frozenset[str]:
    """The floors that this batch can judge only by the expected value."""
    return frozenset(f"floor:{name}" for name, metric in audit.metrics.items() if metric.observed.value is None)
