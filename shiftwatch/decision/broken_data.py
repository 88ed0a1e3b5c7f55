"""The rule `bad_data`: columns that a pipeline broke."""

from collections.abc import Iterator, Mapping

from shiftwatch.decision.faults.naming import name_faults
from shiftwatch.decision.faults.signatures import LARGE_STEP, UNLIKE, Fault
from shiftwatch.decision.faults.usual import Usual
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import percent
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.settings import AlertRules

ACTION = "Fix the pipeline, then audit this batch again."
MATERIAL_SHARE = 0.05  # of rows: as many as make unknown territory a finding
OTHER_SCALE = 5  # times: a new model moves outputs by less, and a new unit, such as percent or cents, by more


def column_faults(ordinary: Ordinary) -> dict[str, Fault]:
    if not (summary := ordinary.measured.summary):
        return {}
    before, findings = (ordinary.nights[-1].summary, ordinary.nights[-1].findings) if ordinary.nights else (None, ())
    faults = name_faults(summary, before, ordinary.columns)
    # A fault can outlast every night that was free of it. It then goes on for as long as the column stays as it was.
    for finding in findings:
        name = finding.subject or ""
        if (
            before
            and finding.kind
            and name in (summary.columns.keys() & before.columns.keys()) - ordinary.columns.keys()
        ):
            was, now = before.columns[name], summary.columns[name]
            if abs(now.nulls - was.nulls) < LARGE_STEP / 2 and Usual([was]).distance(now) < UNLIKE:
                faults[name] = Fault(finding.kind, finding.message, finding.size or 0)
    return faults


def bad_data(measured: Measurements, rules: AlertRules, faults: Mapping[str, Fault]) -> list[Finding] | None:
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
    return found or (None if measured.shift.auc is None else [])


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
