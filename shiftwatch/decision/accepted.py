"""A change that someone accepted is ordinary for as long as it lasts, unless it grows."""

from msgspec.structs import replace

from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.rules import adapts
from shiftwatch.results.audit import Finding
from shiftwatch.settings import AlertRules, Levels

GROWTH = 1.5  # times its size when it was accepted, from which it is another change


def unless_accepted(finding: Finding, ordinary: Ordinary, rules: AlertRules) -> Finding:
    size = abs(finding.size or 0)
    if not ordinary.is_accepted(finding, len(ordinary.nights)):
        if _is_written(finding, rules):
            return finding
        checked = (at for at in reversed(range(len(ordinary.nights))) if finding.cause in ordinary.nights[at].checked)
        if (last := next(checked, None)) is None:
            return finding
        before = next((f for f in ordinary.nights[last].findings if _same(f, finding)), None)
        if not (before and ordinary.is_accepted(before, last)):
            return finding
        size = abs(before.size or 0) if before.accepted is None else before.accepted
        if abs(finding.size or 0) > size * GROWTH:
            return finding
    return replace(finding, severity="info", verdict=None, action="", accepted=size)


def _is_written(finding: Finding, rules: AlertRules) -> bool:
    """Whether a level that the user wrote judged it. Those stay fixed."""
    rule = getattr(rules, finding.cause, None)
    if finding.cause == "psi":
        rule = rules.psi.features.get(finding.subject or "", rule)
    return finding.cause.startswith("floor:") or (isinstance(rule, Levels) and not adapts(rule))


def _same(first: Finding, second: Finding) -> bool:
    return (first.cause, first.subject, first.kind, first.onset) == (
        second.cause,
        second.subject,
        second.kind,
        second.onset,
    )
