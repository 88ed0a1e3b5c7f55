"""The one place where measurements become findings. The verdict and the alerts are views of those."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from shiftwatch.decision import data_findings, model_findings
from shiftwatch.decision.batch_size import batch_size
from shiftwatch.decision.broken_data import bad_data
from shiftwatch.decision.feeds import feed
from shiftwatch.decision.history import History
from shiftwatch.decision.marks import mark
from shiftwatch.decision.rules import DEFAULTS
from shiftwatch.decision.verdict import verdict_of
from shiftwatch.results.audit import Alert, Audit, Finding, Measurements
from shiftwatch.settings import AlertRules

NO_HISTORY = History()
# An inconclusive batch shows too little to pass any other rule.
JUDGED_ON_FEW_ROWS = ("too_few_rows", "bad_data", "batch_size", "feed")
EXPLAIN_NO_ESTIMATE = ("too_few_rows", "bad_data", "unknown_share", "ess")

Judgement = tuple[str, list[Finding] | None]  # a rule and its findings; None where the batch cannot judge it


def decide(measured: Measurements, history: History = NO_HISTORY, rules: AlertRules = DEFAULTS) -> Audit:
    """A stored audit may be given as the measurements, to decide it again."""
    measured = mark(measured, rules)
    judgements = list(_judge(measured, history, rules))
    explained = any(
        f.severity != "info" for rule, found in judgements if rule in EXPLAIN_NO_ESTIMATE for f in found or ()
    )
    judgements.append(("unjudged", model_findings.unjudged(measured, rules, explained)))
    findings = tuple(finding for _, found in judgements for finding in found or ())
    verdict = verdict_of(measured, findings)
    conclusive = verdict.code != "inconclusive"
    checked = (
        rule for rule, found in judgements if found or (found == [] and (conclusive or rule in JUDGED_ON_FEW_ROWS))
    )
    alerts = (Alert(f.cause, f.severity, f.message, f.subject) for f in findings if f.severity != "info")
    short, leading = measured.rows.shortfall, measured.metrics.get(verdict.metric or "")
    needed = short.rows_needed if short else data_findings.validation_rows_needed(measured, rules)
    decided: dict[str, Any] = {
        "rows": replace(measured.rows, needed=None if conclusive else needed),
        "verdict": verdict,
        "findings": findings,
        "alerts": tuple(sorted(alerts, key=lambda alert: alert.severity != "critical")),
        "checked": tuple(dict.fromkeys(checked)),
        "decomposition": leading.decomposition if leading else None,
    }
    return Audit(**asdict(measured) | decided)


def _judge(measured: Measurements, history: History, rules: AlertRules) -> Iterator[Judgement]:
    """In the order in which they claim the verdict."""
    yield "too_few_rows", data_findings.too_few_rows(measured, rules)
    yield "bad_data", bad_data(measured, rules)
    yield "too_few_rows", data_findings.no_features(measured, rules)
    yield "gap", model_findings.gap(measured, rules)
    yield "score_shift", model_findings.score_shift(measured, rules)
    yield "unknown_share", data_findings.unknown_share(measured, rules)
    yield "ess", data_findings.ess(measured, rules)
    yield "expected_drop", model_findings.expected_drop(measured, rules)
    for name, levels in rules.floor.items():
        yield f"floor:{name}", model_findings.floor(measured, name, levels)
    yield "shift_auc", data_findings.shift_auc(measured, rules)
    yield "psi", data_findings.psi(measured, rules)
    yield "feed", feed(measured, history, rules.feed)
    yield "batch_size", batch_size(measured, history, rules.batch_size)
