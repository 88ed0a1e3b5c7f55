"""Did the data change, or is the model broken, and must I act? The verdict is a view of the findings."""

from collections.abc import Sequence

from shiftwatch.decision.decline.drops import size_of
from shiftwatch.decision.decline.findings import falls_short
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.phrases import chiefly, expected_of_labelled, shown
from shiftwatch.decision.rules import DEFAULTS
from shiftwatch.formatting import counted, lower, show_estimate
from shiftwatch.results.audit import QUIET_VERDICTS, Finding, Measurements, Metric, Verdict

NOTHING = "Nothing."


def verdict_of(measured: Measurements, findings: Sequence[Finding], ordinary: Ordinary) -> Verdict:
    """That of the first finding that asks for action. With none, it says what the batch was seen to be."""
    asking = [finding for finding in findings if finding.verdict not in (None, *QUIET_VERDICTS)]
    if not asking:
        return _quiet(measured, findings, ordinary)
    first, alike = asking[0], len({f.message for f in asking if f.cause == asking[0].cause}) - 1
    assert first.verdict
    more = f" The alerts list {counted(alike, 'more fault')}." if alike else ""
    metric = first.subject if first.subject in measured.metrics else measured.primary_metric
    return Verdict(first.verdict, first.message + more, first.action, metric)


def _quiet(measured: Measurements, findings: Sequence[Finding], ordinary: Ordinary) -> Verdict:
    moves = [finding for finding in findings if finding.verdict == "shift_harmless"]
    if ordinary.differ:
        unusual = [finding.subject for finding in moves if finding.subject]
        shifted = bool(unusual) or any(finding.severity != "info" for finding in moves)
        how = f"The data moved further than on ordinary nights (in {' and '.join(unusual[:2])})"
        data = how if unusual else "The data moved as it does on ordinary nights"
    else:
        shifted = bool(moves)
        data = f"The data moved{chiefly(measured)}" if shifted else "The data has not moved"
    if any(finding.accepted is not None for finding in findings):
        data = "Nothing is new beside what was accepted"
    elif unseen := [column.name for column in measured.left_out if column.may_be_input]:
        data = data.replace("The data has", "The audited features have").replace("The data", "The audited features")
        data += f", though {', '.join(unseen[:3])} could not be audited"
    if metric := measured.primary:
        model, action = _as_expected(measured, metric)
    else:
        lacking = "scores or predictions" if measured.provenance.settings.get("label") else "labels"
        model = f"; no {lacking} were given to judge the model by."
        action = "To learn whether it matters, give validation labels and outputs." if shifted else NOTHING
    if surge := next((finding for finding in moves if finding.action and finding.severity != "info"), None):
        return Verdict("shift_harmless", f"{surge.message} {data}{model}", surge.action, measured.primary_metric)
    if shifted and action == NOTHING and (weaker := _weaker_guard(measured)):
        before, expected = shown(weaker, weaker.validation, weaker.expected)
        action = f"Nothing, unless {lower(weaker.title)} matters more: expect {expected}, against {before}."
    return Verdict("shift_harmless" if shifted else "stable", data + model, action, measured.primary_metric)


def _weaker_guard(measured: Measurements) -> Metric | None:
    """A guard that the new mix surely lowers, while the primary metric holds."""
    guards = [metric for metric in list(measured.metrics.values())[1:] if metric.judged and metric.higher_is_better]
    least = min(DEFAULTS.expected_drop.thresholds)
    lowered = (
        m for m in guards if (m.change.high or 0) < 0 and size_of(m, m.change.value, m.validation.value) >= least
    )
    return next(lowered, None)


def _as_expected(measured: Measurements, metric: Metric) -> tuple[str, str]:
    title = lower(metric.title)
    if metric.gap.value is None:
        likely = metric.forecast if metric.forecast and metric.forecast.value is not None else metric.expected
        (before,), expected = shown(metric, metric.validation), show_estimate(likely, metric.scale)
        labels = "no usable labels" if measured.rows.labelled else "no labels yet"
        return f"; {title} should be {expected}, against {before} in validation, with {labels} to confirm it.", NOTHING
    before, expected, observed = shown(metric, metric.validation, expected_of_labelled(metric), metric.observed)
    figures = f"{title} is {observed}, with {expected} expected and {before} in validation."
    if falls_short(metric):
        return (
            f"; {figures}",
            "Nothing yet: the shortfall is too small or too unsure to act on. Watch the next batches.",
        )
    return f", and the model shows no fault: {figures}", NOTHING
