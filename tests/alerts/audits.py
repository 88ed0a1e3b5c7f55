"""Small audits written by hand, and a job to feed them to."""

from datetime import date, timedelta

from shiftwatch.alerts.job_alerts import JobAlerts
from shiftwatch.results.audit import (
    Alert,
    Audit,
    Finding,
    Metric,
    Overlap,
    Provenance,
    RowCounts,
    Run,
    Shift,
    Verdict,
    Weights,
)
from shiftwatch.results.estimate import Estimate, undefined
from shiftwatch.results.features import FeatureDrift, Histogram
from shiftwatch.settings import AlertRules

FIRST_DAY = date(2026, 3, 2)  # a Monday
LINK = "https://reports.example.org/report.html"


def day(number):
    return (FIRST_DAY + timedelta(days=number)).isoformat()


def about(value):
    return Estimate(value, value - 0.01, value + 0.01)


def finding_of(alert, feature, onset):
    rule, _, subject = alert.lstrip("!").partition("/")
    severity, about = "critical" if alert[0] == "!" else "warning", subject or feature
    return Finding(rule, subject or None, severity, f"It is {about}.", "shift_harmful", f"Fix {about}.", onset=onset)


def audit_of(
    number, alerts=(), *, revision=1, rows=1000, labelled=None, verdict=None, feature="age", job="churn", onset=None
):
    """`alerts` holds RULE or RULE/SUBJECT, each with a ! in front where it is critical."""
    findings = tuple(finding_of(alert, feature, onset) for alert in alerts)
    labelled = rows if labelled is None else labelled
    observed, gap = (about(0.75), about(-0.07)) if labelled else (undefined("No labels."),) * 2
    accuracy = Metric(
        "Accuracy", True, "share", about(0.85), about(0.82), about(0.82), observed, gap, about(-0.03), judged=True
    )
    histogram = Histogram(("low", "high"), (0.5, 0.5), (0.2, 0.8), None)
    checked = ("too_few_rows", "bad_data") if rows >= 50 else ()
    if verdict != "inconclusive":
        checked += ("shift_auc", "psi", "unknown_share", "ess", "expected_drop", "floor:accuracy", *["gap"][:labelled])
    return Audit(
        task="binary",
        rows=RowCounts(2000, rows, labelled),
        verdict=Verdict(verdict or ("shift_harmful" if alerts else "stable"), f"{feature} moved.", "Judge the cost."),
        shift=Shift(*((0.71, 0.69, 0.73, 0.001) if rows >= 50 else (None,) * 4), "lightgbm"),
        weights=Weights(900, 0.45, 6),
        overlap=Overlap(0.0, ()),
        primary_metric="accuracy",
        metrics={"accuracy": accuracy},
        features=(FeatureDrift(feature, "numeric", 0.42, 0.01, True, 0.9, 0.001, 0.2, 0.05, histogram),),
        findings=findings,
        alerts=tuple(Alert(f.cause, f.severity, f.message, f.subject) for f in findings),
        checked=checked,
        provenance=Provenance("0", {}, "validation", "production", "a", "b"),
        run=Run(
            job,
            day(number),
            revision,
            f"{day(number + 1)}T02:30:00+00:00",
            f"{day(number)}T00:00:00+01:00",
            f"{day(number + 1)}T00:00:00+01:00",
        ),
    )


class Nights:
    """Each call opens a new JobAlerts on the same folder, as each run does."""

    def __init__(self, folder, channels, job="churn", **rules):
        self.folder, self.channels, self.job, self.rules = folder, channels, job, AlertRules(**rules)

    @property
    def alerts(self):
        return JobAlerts(self.folder, self.job, self.rules, self.channels)

    def observe(self, number, *alerts, quiet=False, link=LINK, **details):
        audit = audit_of(number, alerts, **details)
        return self.alerts.observe(audit, order=day(number), link=link, quiet=quiet)

    def run(self, number, *alerts, **details):
        due = self.observe(number, *alerts, **details)
        self.alerts.deliver()
        return due

    def recover(self, number):
        """The two passing batches that end an incident."""
        self.run(number), self.run(number + 1)

    def fail(self, number, rule="failed_audit", quiet=False, **how):
        due = self.alerts.observe_failure(
            day(number), order=day(number), rule=rule, message="No table.", quiet=quiet, **how
        )
        self.alerts.deliver()
        return due

    def firing(self):
        return [alert.key for alert in self.alerts.firing()]
