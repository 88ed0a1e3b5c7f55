"""The findings of an audit, arranged for reading. Every page and summary takes its flags from here."""

from collections.abc import Sequence
from typing import Literal

from shiftwatch.formatting import counted
from shiftwatch.results.audit import Audit, Finding
from shiftwatch.results.features import FeatureDrift
from shiftwatch.results.history import BatchSummary

ColumnState = Literal["broken", "unusual", "accepted"]
_STATES: dict[str, ColumnState] = {"bad_data": "broken", "psi": "unusual"}
_WORST_FIRST = ("Critical", "Warning", "Accepted", "Note")


def findings_of(record: Audit | BatchSummary) -> Sequence[Finding]:
    """A record that was stored without findings has its alerts."""
    return record.findings or [Finding(each.rule, each.subject, each.severity, each.message) for each in record.alerts]


def standing(finding: Finding) -> str:
    if finding.accepted is not None:
        return "Accepted"
    return "Note" if finding.severity == "info" else finding.severity.title()


def verdict_finding(audit: Audit) -> Finding | None:
    """The one whose sentence the verdict gives."""
    return next((each for each in findings_of(audit) if audit.verdict.summary.startswith(each.message)), None)


def other_findings(audit: Audit) -> list[Finding]:
    """Each sentence that the verdict does not give, once, worst first.

    A shift AUC that raises no alert is left to its own figure: nearly every real batch differs from validation.
    """
    once: dict[str, Finding] = {}
    for each in sorted(findings_of(audit), key=lambda each: _WORST_FIRST.index(standing(each))):
        if not audit.verdict.summary.startswith(each.message) and (each.cause, standing(each)) != ("shift_auc", "Note"):
            once.setdefault(each.message, each)
    return list(once.values())


def column_states(record: Audit | BatchSummary) -> dict[str, ColumnState]:
    """The columns that a finding names, broken ones first."""
    states: dict[str, ColumnState] = {}
    named = (each for each in findings_of(record) if each.cause in _STATES)
    for each in sorted(named, key=lambda each: (each.accepted is not None, each.cause != "bad_data")):
        if each.subject:
            states.setdefault(each.subject, _STATES[each.cause] if each.accepted is None else "accepted")
    return states


def flagged_features(audit: Audit) -> list[tuple[FeatureDrift, ColumnState]]:
    by_name = {feature.name: feature for feature in audit.features}
    return [(by_name[name], state) for name, state in column_states(audit).items() if name in by_name]


def moved_as_usual(audit: Audit) -> list[FeatureDrift]:
    """Features that differ from pooled validation with no finding: the weather and the calendar."""
    named = column_states(audit)
    return [f for f in audit.features if f.drifted and f.name not in named and (audit.ordinary or f.batch_level)]


def has_shift(audit: Audit) -> bool:
    return any(each.cause == "shift_auc" for each in findings_of(audit))


def compared_with(audit: Audit) -> str:
    """What the batch was judged against."""
    column, ordinary = audit.time_column, audit.ordinary
    if ordinary:
        periods = f"{counted(ordinary.periods, 'period')} of validation" + (f", cut by {column!r}" if column else "")
        nights = counted(ordinary.nights, "earlier batch", "earlier batches")
        if not (ordinary.periods and ordinary.nights):
            return f"Compared with {periods if ordinary.periods else nights}."
        return f"Compared with {nights} and {periods}."
    lack = "validation has no dates to cut it into periods by"
    if audit.step is not None:
        lack = f"{repr(column) if column else 'its time column'} cuts validation into too few periods"
    earlier = ", and the job has too few earlier batches" if audit.run else ""
    return f"Judged as a single audit, against all of validation: {lack}{earlier}."
