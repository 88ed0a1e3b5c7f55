"""Each version of a model is decided on its own past. The batch's findings are theirs, with the version named."""

from collections.abc import Iterator, Sequence
from heapq import merge
from typing import Any

from msgspec.structs import asdict, replace

from shiftwatch.decision.accepted import unless_accepted
from shiftwatch.decision.batch_size import batch_size
from shiftwatch.decision.broken_data import output_column
from shiftwatch.decision.decide import NO_HISTORY, alerts_of, decide
from shiftwatch.decision.feeds import feed
from shiftwatch.decision.history import Acceptance, History
from shiftwatch.decision.models.golden import dated, golden
from shiftwatch.decision.models.releases import is_about_inputs, without_outputs
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.rules import DEFAULTS, mildest
from shiftwatch.formatting import counted, percent
from shiftwatch.results.audit import QUIET_VERDICTS, WORST_FIRST, Audit, Finding, Measurements, Verdict
from shiftwatch.results.versions import largest
from shiftwatch.settings import AlertRules

OF_THE_BATCH = ("feed", "batch_size", "golden")
OF_COLUMNS = ("bad_data", "psi")


def decide_versions(measured: Measurements, history: History = NO_HISTORY, rules: AlertRules = DEFAULTS) -> Audit:
    """As `decide`. The batch's own figures are those of the version that its verdict is about, or else the largest."""
    if not (measured.versions or measured.unvalidated):
        return decide(measured, history, rules)
    parts = measured.versions or (replace(measured, unvalidated={}),)
    pasts = [history_of(part.version, history) for part in parts]
    audits = [decide(replace(part, run=measured.run), past, rules) for part, past in zip(parts, pasts, strict=True)]
    whole = {"feed": feed(measured, history, rules.feed), "batch_size": batch_size(measured, history, rules.batch_size)}
    measured = dated(measured, history.nights)
    if (examples := golden(measured, history.nights, rules.golden)) is not None:
        whole["golden"] = [unless_accepted(each, Ordinary(measured, history), rules) for each in examples]
    found = _in_order(list(_findings(audits)), audits)
    main, unvalidated = largest(audits), list(_unvalidated(measured, rules))
    found += [(finding, main) for finding in (*unvalidated, *(f for each in whole.values() for f in each or ()))]
    found.sort(key=lambda pair: (pair[0].cause, pair[0].verdict) != ("golden", "model_degraded"))
    findings = tuple(finding for finding, _ in found)
    first, shown = next((pair for pair in found if pair[0].verdict not in (None, *QUIET_VERDICTS)), (None, main))
    if first and first.verdict:
        verdict = Verdict(first.verdict, first.message, first.action, shown.verdict.metric)
    else:
        verdict = replace(main.verdict, summary=_naming([main], main.verdict.summary))
    checked = [
        *(rule for audit in audits for rule in audit.checked if _all_judged(rule, audits, pasts)),
        *(rule for rule, each in whole.items() if each is not None),
        *(finding.cause for finding in findings),
        "unjudged",
    ]
    batch: dict[str, Any] = {
        "rows": replace(shown.rows, production=measured.rows.production, labelled=measured.rows.labelled),
        "provenance": measured.provenance,
        "versions": tuple(audits) if measured.versions else (),
        "unvalidated": measured.unvalidated,
        "golden": measured.golden,
        "verdict": verdict,
        "findings": findings,
        "alerts": alerts_of(findings),
        "checked": tuple(dict.fromkeys(checked)),
        "release": _release(measured, audits, history.nights),
        "notes": (*_scope(shown, measured), *shown.notes),
    }
    return Audit(**asdict(shown) | batch)


def history_of(version: str | None, history: History) -> History:
    """Its own audit of each night. A night that it did not serve gives its inputs alone."""

    def own(night: Audit) -> Audit:
        if not (night.versions or night.unvalidated):  # from before the job named its versions
            return without_outputs(night)
        found = next((each for each in night.versions if each.version == version), None)
        return found or without_outputs(largest(night.versions or [night]))

    nights = [own(night) for night in history.nights]
    subjects = {(f.cause, _subject(f, night), f.subject) for night in nights for f in night.findings}
    accepted = [
        Acceptance(batch, cause, inner)
        for batch, cause, subject in history.accepted
        for inner in {subject, *(inner for *outer, inner in subjects if outer == [cause, subject])}
    ]
    periods = [period for period in history.periods if period.version == version]
    return history._replace(nights=nights, periods=periods, accepted=accepted, sizes=(), label_window=0)


def _is_shared(finding: Finding, audit: Audit) -> bool:
    """A fault in an input column is one incident, whichever versions read that column."""
    return finding.cause in OF_COLUMNS and is_about_inputs(finding, audit)


def _subject(finding: Finding, audit: Audit) -> str | None:
    if not audit.version or _is_shared(finding, audit):
        return finding.subject
    whole = finding.subject in (None, output_column(audit), *audit.metrics)
    return audit.version if whole else f"{audit.version}: {finding.subject}"


def _naming(audits: Sequence[Audit], message: str) -> str:
    names = [audit.version for audit in audits if audit.version]
    return f"Version{'s' * (len(names) > 1)} {', '.join(names)}: {message}" if names else message


def _findings(audits: Sequence[Audit]) -> Iterator[tuple[Finding, Audit]]:
    alike: dict[tuple[str, str | None], list[tuple[Finding, Audit]]] = {}
    main = largest(audits)
    for audit in sorted(audits, key=lambda each: -each.rows.production):
        # A small canary, or the last rows of a retired version, are no fault of the batch.
        small = audit is not main and audit.rows.shortfall and audit.rows.shortfall.side == "batch"
        for finding in (each for each in audit.findings if each.cause not in OF_THE_BATCH):
            excused = small and finding.verdict == "inconclusive"
            kept = replace(finding, severity="info", verdict=None) if excused else finding
            alike.setdefault((finding.cause, _subject(finding, audit)), []).append((kept, audit))
    for (_, subject), pairs in alike.items():
        finding, audit = min(pairs, key=lambda pair: _rank(pair[0]))
        showing = list({each.version: each for _, each in pairs}.values())
        everywhere = _is_shared(finding, audit) and len(showing) == len(audits)
        yield replace(finding, subject=subject, message=_naming([] if everywhere else showing, finding.message)), audit


def _in_order(found: Sequence[tuple[Finding, Audit]], audits: Sequence[Audit]) -> list[tuple[Finding, Audit]]:
    """Each version's findings claim the verdict in their own order, and between versions the worse verdict leads."""
    asking = [pair for pair in found if pair[0].verdict not in (None, *QUIET_VERDICTS)]
    largest_first = sorted(audits, key=lambda each: -each.rows.production)
    by_version = ([pair for pair in asking if pair[1] is audit] for audit in largest_first)
    rest = sorted(
        (pair for pair in found if pair[0].verdict in (None, *QUIET_VERDICTS)), key=lambda pair: _rank(pair[0])
    )
    return [*merge(*by_version, key=lambda pair: _rank(pair[0])), *rest]


def _rank(finding: Finding) -> tuple[int, int]:
    place = WORST_FIRST.index(finding.verdict or "shift_harmless")
    return place, ("critical", "warning", "info").index(finding.severity)


def _unvalidated(measured: Measurements, rules: AlertRules) -> Iterator[Finding]:
    for name, rows in measured.unvalidated.items():
        share = rows / measured.rows.production
        message = (
            f"Version {name} scored {counted(rows, 'row')}, {percent(share)} of the batch, "
            "and has no validation rows to be judged by."
        )
        action = "Add that version's scored rows to validation, then run this batch again with --date."
        yield Finding("unjudged", name, mildest(rules.unjudged), message, "inconclusive", action, share)


def _all_judged(rule: str, audits: Sequence[Audit], pasts: Sequence[History]) -> bool:
    """One version's pass must not end the incident of another that could not be judged tonight."""
    for audit, past in zip(audits, pasts, strict=True):
        last = next((night for night in reversed(past.nights) if rule in night.checked), None)
        if rule not in audit.checked and last and any(alert.rule == rule for alert in last.alerts):
            return False
    return rule not in OF_THE_BATCH


def _release(measured: Measurements, audits: Sequence[Audit], nights: Sequence[Audit]) -> str | None:
    """The versions that are new, have another model's validation rows, or have become the largest."""

    def names(night: Measurements) -> list[str | None]:
        return [*(each.version for each in night.versions), *night.unvalidated]

    if not (known := {name for night in nights for name in names(night)}):
        return None
    new = [name for name in names(measured) if name not in known] + [each.version for each in audits if each.release]
    if (last := nights[-1].versions) and largest(last).version != largest(audits).version:
        new.append(largest(audits).version)
    return ", ".join(dict.fromkeys(filter(None, new))) or None


def _scope(shown: Audit, measured: Measurements) -> Iterator[str]:
    if shown.version:
        share = percent(shown.rows.production / measured.rows.production)
        yield f"The figures are those of version {shown.version}, which scored {share} of the batch."
