"""A change that someone accepted is ordinary for as long as it lasts, unless it grows."""

from msgspec.structs import replace

from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.results.audit import Finding

GROWTH = 1.5  # times its size when it was accepted, from which it is another change


def unless_accepted(finding: Finding, ordinary: Ordinary) -> Finding:
    size = abs(finding.size or 0)
    if not ordinary.is_accepted(finding, len(ordinary.nights)):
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


def _same(first: Finding, second: Finding) -> bool:
    return (first.cause, first.subject, first.kind, first.onset) == (
        second.cause,
        second.subject,
        second.kind,
        second.onset,
    )
