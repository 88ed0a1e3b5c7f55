"""The one place where measurements become findings. The verdict and the alerts are views of those."""

from collections.abc import Iterator
from typing import Any, get_args

from msgspec.structs import asdict, replace

from shiftwatch.decision import data_findings, model_findings, shift_findings
from shiftwatch.decision.accepted import unless_accepted
from shiftwatch.decision.batch_size import batch_size
from shiftwatch.decision.broken_data import bad_data, column_faults
from shiftwatch.decision.decline.course import Course
from shiftwatch.decision.decline.findings import expected_drop, gap
from shiftwatch.decision.decline.outcomes import level, too_good
from shiftwatch.decision.decline.series import Cause
from shiftwatch.decision.feeds import feed
from shiftwatch.decision.history import History
from shiftwatch.decision.marks import Courses, mark
from shiftwatch.decision.models.golden import dated, golden
from shiftwatch.decision.models.releases import is_release, since_release
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.rules import DEFAULTS, adapts, levels_that_matter
from shiftwatch.decision.verdict import verdict_of
from shiftwatch.results.audit import QUIET_VERDICTS, Alert, Audit, Finding, Measurements
from shiftwatch.settings import AlertRules

NO_HISTORY = History()
# An inconclusive batch shows too little to pass any other rule.
JUDGED_ON_FEW_ROWS = ("too_few_rows", "bad_data", "batch_size", "feed", "golden")
EXPLAIN_NO_ESTIMATE = ("too_few_rows", "bad_data", "unknown_share", "ess")

Judgement = tuple[str, list[Finding] | None]  # a rule and its findings; None where the batch cannot judge it


def decide(measured: Measurements, history: History = NO_HISTORY, rules: AlertRules = DEFAULTS) -> Audit:
    """A stored audit may be given as the measurements, to decide it again."""
    measured = dated(measured, history.nights)
    examples = golden(measured, history.nights, rules.golden)
    released, history = is_release(measured, history.nights), since_release(measured, history)
    ordinary = Ordinary(measured, history)
    courses = {
        cause: Course(ordinary, cause, min(levels_that_matter(rules, cause)))
        for cause in get_args(Cause)
        if ordinary.known and adapts(getattr(rules, cause))
    }
    measured = mark(measured, ordinary, rules, courses)
    judgements = list(_judge(measured, ordinary, rules, courses))
    judgements.append(("feed", feed(measured, history, rules.feed)))
    judgements.append(("batch_size", batch_size(measured, history, rules.batch_size)))
    reasons = (finding for rule, found in judgements if rule in EXPLAIN_NO_ESTIMATE for finding in found or ())
    judgements.append(
        ("unjudged", model_findings.unjudged(measured, rules, any(f.severity != "info" for f in reasons)))
    )
    # A wrong golden example is certain, so it leads. A set that was not checked must hide no other verdict.
    judgements.insert(0 if measured.golden and measured.golden.wrong else len(judgements), ("golden", examples))
    findings = tuple(unless_accepted(finding, ordinary, rules) for _, found in judgements for finding in found or ())
    verdict = verdict_of(measured, findings, ordinary)
    of_batch = (f.verdict for f in findings if f.cause != "golden" and f.verdict not in (None, *QUIET_VERDICTS))
    conclusive = next(of_batch, None) != "inconclusive"
    checked = (
        rule for rule, found in judgements if found or (found == [] and (conclusive or rule in JUDGED_ON_FEW_ROWS))
    )
    short, leading = measured.rows.shortfall, measured.metrics.get(verdict.metric or "")
    needed = short.rows_needed if short else data_findings.validation_rows_needed(measured, rules)
    decided: dict[str, Any] = {
        "rows": replace(measured.rows, needed=None if conclusive else needed),
        "verdict": verdict,
        "findings": findings,
        "alerts": alerts_of(findings),
        "release": "new model" if released else None,
        "ordinary": ordinary.ranges(),
        "checked": tuple(dict.fromkeys(checked)),
        "decomposition": leading.decomposition if leading else None,
    }
    return Audit(**asdict(measured) | decided)


def alerts_of(findings: tuple[Finding, ...]) -> tuple[Alert, ...]:
    alerts = (Alert(f.cause, f.severity, f.message, f.subject) for f in findings if f.severity != "info")
    return tuple(sorted(alerts, key=lambda alert: alert.severity != "critical"))


def _judge(measured: Measurements, ordinary: Ordinary, rules: AlertRules, courses: Courses) -> Iterator[Judgement]:
    """In the order in which they claim the verdict."""
    faults = column_faults(ordinary)
    broken = bad_data(measured, ordinary, rules, faults)
    columns = {finding.subject for finding in broken or ()}
    yield "too_few_rows", data_findings.too_few_rows(measured, ordinary, rules)
    yield "bad_data", broken
    yield "too_few_rows", data_findings.no_features(measured, rules)
    degraded = gap(measured, ordinary, rules, courses.get("gap"))
    off_level = level(measured, ordinary, rules.level, explained=bool(degraded))
    yield "level", off_level
    yield "gap", degraded
    yield "too_good", too_good(measured, ordinary, rules.too_good, explained=bool(off_level))
    yield "score_shift", model_findings.score_shift(measured, ordinary, rules)
    yield "unknown_share", data_findings.unknown_share(measured, ordinary, rules, columns)
    yield "ess", data_findings.ess(measured, ordinary, rules, bool(broken))
    yield "expected_drop", expected_drop(measured, ordinary, rules, courses.get("expected_drop"))
    for name, levels in rules.floor.items():
        yield f"floor:{name}", model_findings.floor(measured, name, levels)
    yield "shift_auc", shift_findings.shift_auc(measured, ordinary, rules, bool(broken))
    yield "psi", shift_findings.psi(measured, ordinary, rules, faults)
