"""The rule `bad_data`: columns that a pipeline broke."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from msgspec.structs import replace

from shiftwatch.decision.faults.fault import Fault
from shiftwatch.decision.faults.lasting import goes_on, is_unchanged
from shiftwatch.decision.faults.naming import name_faults
from shiftwatch.decision.ordinary import MODERATE_PSI, Ordinary
from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import percent
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.results.summaries import NightSummary
from shiftwatch.settings import AlertRules

ACTION = "Fix the pipeline, then audit this batch again."
MATERIAL_SHARE = 0.05  # of rows: as many as make unknown territory a finding
OTHER_SCALE = 5  # times: a new model moves outputs by less, and a new unit, such as percent or cents, by more


def column_faults(ordinary: Ordinary) -> dict[str, Fault]:
    if not (summary := ordinary.measured.summary):
        return {}
    last = ordinary.nights[-1].summary if ordinary.nights else None
    return dict(_lasting(ordinary, summary)) | name_faults(summary, last, ordinary.columns, ordinary.new_columns)


def _lasting(ordinary: Ordinary, summary: NightSummary) -> Iterator[tuple[str, Fault]]:
    """The last night's faults that go on, whether or not tonight alone would show them."""
    large = [at for at, night in enumerate(ordinary.nights) if not night.rows.shortfall]
    if not (large and (before := ordinary.nights[large[-1]].summary)):
        return
    usual = ordinary.new_columns | ordinary.columns
    for finding in ordinary.nights[large[-1]].findings:
        if finding.kind and (name := finding.subject or "") in usual and name in before.columns:
            was, now = before.columns[name], summary.columns[name]
            if ordinary.is_accepted(finding, large[-1]):
                # It explains the shift that it causes, until validation has it too.
                lasts = is_unchanged(was, now) and now.psi >= MODERATE_PSI
            else:
                lasts = goes_on(finding.kind, was, now, usual[name])
            if lasts or ordinary.measured.rows.shortfall:
                yield name, Fault(finding.kind, finding.message, finding.size or 0)


def bad_data(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, faults: Mapping[str, Fault]
) -> list[Finding] | None:
    """One finding for each column."""
    named = [(issue.column, Fault(issue.check, issue.message, 1.0)) for issue in measured.quality if issue.broken]
    named += [(name, fault) for name, fault in faults.items() if fault.kind != "surge"]
    named += [(name, Fault("outputs", message, 1.0)) for name, message in _outputs(measured)]
    first, severity = dict(reversed(named)), mildest(rules.bad_data)
    found = [
        Finding(
            "bad_data", name, severity, first[name].message, "bad_data", ACTION, first[name].size, kind=first[name].kind
        )
        for name in dict(named)
    ]
    return [_with_onset(each, ordinary) for each in found] or (None if measured.shift.auc is None else [])


def _with_onset(finding: Finding, ordinary: Ordinary) -> Finding:
    """Another kind of fault in a column that is already broken is news."""
    key = finding.cause, finding.subject
    nights = ([f for f in night.findings if (f.cause, f.subject) == key] for night in reversed(ordinary.nights))
    if not ((earlier := [found[0] for found in takewhile(bool, nights)]) and (run := ordinary.measured.run)):
        return finding
    known = any(each.kind in (finding.kind, None) for each in earlier)
    return replace(finding, onset=earlier[0].onset if known else run.batch)


def output_column(measured: Measurements) -> str | None:
    settings = measured.provenance.settings
    name: str | None = settings.get("score") or settings.get("prediction")
    return name


def _outputs(measured: Measurements) -> Iterator[tuple[str | None, str]]:
    name = output_column(measured)
    for issue in measured.quality:
        if issue.check == "null_outputs" and issue.rise >= MATERIAL_SHARE:
            yield name, issue.message
    if not (outputs := measured.score_shift) or not (scale := outputs.scale):
        return
    before, now = scale.improbable
    if before == 0 and now >= MATERIAL_SHARE:
        yield name, f"{name!r} is on another scale: it was a probability, and is none on {percent(now)} of rows."
    elif before > 1 / 2 and now == 0 and measured.shift.auc is not None:
        yield name, f"{name!r} is on another scale: it lies within 0 to 1, and in validation it mostly does not."
    elif outputs.unexplained and scale.size and scale.spread:
        low, high = sorted((scale.size, scale.spread))
        if high < 2 * low and (low >= OTHER_SCALE or high <= 1 / OTHER_SCALE):
            yield name, f"{name!r} is on another scale: {scale.size:.3g} times its values in validation."
