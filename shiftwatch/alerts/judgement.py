"""What an audit says of each rule and subject, in the form that is tracked from batch to batch."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from shiftwatch.alerts.notification import clip
from shiftwatch.alerts.state import RANK, State
from shiftwatch.results.audit import Alert, Audit, incident_key

FAILURES = {
    "missing_batch": ("The batch has no rows, so the model was not checked.", "Check what loads the predictions."),
    "failed_audit": ("The audit failed, so the model was not checked.", "Fix the cause, then run the job again."),
}
MOST_SUBJECTS = 10  # more that start at once have one cause, and must not each open an incident


class Raised(NamedTuple):
    """An alert, and what a message says when it leads with it."""

    alert: Alert
    summary: str
    action: str
    place: int = 0  # among the batch's findings; the first leads
    onset: str | None = None  # the batch in which a lasting finding began, or last took a turn for the worse


Judgement = dict[str, list[Raised]]  # by rule; empty for a pass, and absent where the batch could not judge it


def needs_labels(rule: str) -> bool:
    return rule == "gap" or rule.startswith("floor:")


def judge(audit: Audit) -> Judgement:
    judgement: Judgement = {rule: [] for rule in (*FAILURES, *audit.checked)}
    findings = [finding for finding in audit.findings if finding.severity != "info"]
    places = {(finding.cause, finding.subject): place for place, finding in enumerate(findings)}
    for alert in audit.alerts:
        summary, action, onset = audit.verdict.summary, audit.verdict.action, None
        if (place := places.get((alert.rule, alert.subject))) is not None:
            finding = findings[place]
            shares_verdict, onset = finding.verdict == audit.verdict.code, finding.onset
            if place or not shares_verdict:
                summary, action = finding.message, finding.action or (action if shares_verdict else "")
        subject = None if alert.rule.endswith(f":{alert.subject}") else alert.subject  # a floor's rule names it
        tracked = replace(alert, message=clip(alert.message), subject=subject)
        judgement.setdefault(alert.rule, []).append(Raised(tracked, clip(summary), clip(action), place or 0, onset))
    return judgement


def provisional_floors(audit: Audit) -> frozenset[str]:
    """The floors that this batch can judge only by the expected value."""
    return frozenset(f"floor:{name}" for name, metric in audit.metrics.items() if metric.observed.value is None)


def by_incident(state: State, rule: str, raised: Sequence[Raised]) -> dict[str, Raised]:
    """One rule's alerts by the subject of their incident, which is "" for none. Some share an incident."""
    groups = state.groups.setdefault(rule, {})
    subjects = [each.alert.subject for each in raised if each.alert.subject]
    if (whole := state.firing.get(rule)) and whole.inherited:
        groups |= {subject: "" for subject in subjects if _was_part(whole.inherited, rule, subject, first=not groups)}
    new = [subject for subject in subjects if subject not in groups and incident_key(rule, subject) not in state.firing]
    if len(new) > MOST_SUBJECTS:
        groups |= dict.fromkeys(new, f"{new[0]} and {len(new) - 1} more")
    members: dict[str, list[Raised]] = {}
    for each in raised:
        subject = each.alert.subject or ""
        members.setdefault(groups.get(subject, subject), []).append(each)
    return {subject: _merged(subject, alike) for subject, alike in members.items()}


def _was_part(message: str, rule: str, subject: str, *, first: bool) -> bool:
    """Release 0.1 had one incident for each rule. Those about columns named three of them, and counted the rest."""
    if rule not in ("bad_data", "psi"):
        return True
    named = repr(subject) in message if rule == "bad_data" else f" {subject} (" in message
    return named or (first and message.endswith(" more."))


def _merged(subject: str, alike: Sequence[Raised]) -> Raised:
    worst = max(alike, key=lambda each: RANK[each.alert.severity])
    message = clip(" ".join(each.alert.message for each in alike))
    return worst._replace(alert=replace(worst.alert, message=message, subject=subject or None))
