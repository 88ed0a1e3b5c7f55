"""Whatever was measured and whatever the rules, the verdict, the alerts, the exit status and the page agree."""

from hypothesis import given, settings
from msgspec.structs import replace

from shiftwatch.cli.status import FIRING, QUIET, alert_status
from shiftwatch.decision.decide import decide
from shiftwatch.decision.models.versions import decide_versions
from shiftwatch.decision.rules import in_force
from shiftwatch.report.wording import headline_of
from shiftwatch.results.audit import QUIET_VERDICTS, Audit
from tests.decision.measurements import MEASUREMENTS, RULES

HARM = ("gap", "level", "too_good", "expected_drop", "score_shift", "bad_data", "unknown_share", "floor")


def law(test):
    return settings(max_examples=300, derandomize=True, deadline=None)(given(MEASUREMENTS, RULES)(test))


@law
def test_a_verdict_that_asks_for_action_has_an_alert_unless_its_rule_is_off(measured, rules):
    audit = decide(measured, rules=rules)
    if audit.verdict.code not in QUIET_VERDICTS:
        cause = next(finding.cause for finding in audit.findings if finding.verdict == audit.verdict.code)
        assert (cause in {alert.rule for alert in audit.alerts}) == (cause in in_force(rules))


@law
def test_a_quiet_verdict_never_stands_beside_harm(measured, rules):
    audit = decide(measured, rules=rules)
    marks = [m.degraded or m.harmed for m in audit.metrics.values()] + [s.degraded for s in audit.segments]
    marks += [audit.score_shift.unexplained, *(issue.broken for issue in audit.quality)]
    if any(marks) or any(finding.cause.startswith(HARM) for finding in audit.findings):
        assert audit.verdict.code not in QUIET_VERDICTS
        assert headline_of(audit).tone != "good"


@law
def test_what_is_undefined_is_never_worded_as_healthy(measured, rules):
    audit = decide(measured, rules=rules)
    if measured.primary.expected.value is None or measured.shift.auc is None:
        assert headline_of(audit).tone != "good"
        assert not audit.verdict.action.startswith("Nothing")
    if measured.primary.gap.value is None:
        assert "no fault" not in audit.verdict.summary
        assert "gap" not in audit.checked or any(finding.cause == "gap" for finding in audit.findings)


@law
def test_alerts_and_the_exit_status_are_views_of_the_findings(measured, rules):
    audit = decide(measured, rules=rules)
    alerting = {(f.cause, f.subject, f.severity, f.message) for f in audit.findings if f.severity != "info"}
    assert {(alert.rule, alert.subject, alert.severity, alert.message) for alert in audit.alerts} == alerting
    assert {alert.rule for alert in audit.alerts} <= in_force(rules).keys() & set(audit.checked)
    assert alert_status(audit.alerts, "warning") == (FIRING if alerting else QUIET)


@law
def test_a_stored_audit_is_decided_again_as_its_measurements_are(measured, rules):
    stored = Audit.from_json(decide(measured).to_json())
    assert decide(stored, rules=rules) == decide(measured, rules=rules)


@law
def test_naming_the_only_version_changes_no_verdict(measured, rules):
    named = replace(measured, version="v1")
    assert (
        decide_versions(replace(named, versions=(named,)), rules=rules).verdict.code
        == decide(measured, rules=rules).verdict.code
    )
