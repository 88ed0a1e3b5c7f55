"""The rules `gap` and `expected_drop`: the model does worse than the data explains, or the data has got harder."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from shiftwatch.decision.decline.course import Course, Decline, tonight_alone, whole_batch
from shiftwatch.decision.decline.drops import promised, size_of
from shiftwatch.decision.decline.noise import PRESENT
from shiftwatch.decision.decline.series import Cause
from shiftwatch.decision.models.remedy import what_helps
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.phrases import check_serving, chiefly, expected_of_labelled, shown
from shiftwatch.decision.rules import DEFAULTS, grade
from shiftwatch.formatting import lower, show, show_change, width_of
from shiftwatch.results.audit import Audit, Finding, Measurements, Metric
from shiftwatch.results.details import Segment
from shiftwatch.settings import AlertRules, Levels

LATELY = 2  # nights: as many passes end an incident


def gap(measured: Measurements, ordinary: Ordinary, rules: AlertRules, course: Course | None) -> list[Finding] | None:
    """One finding for the whole batch, or else one for a degraded slice. A slice's open incident keeps its finding."""
    judged = [metric for metric in measured.metrics.values() if metric.judged and metric.validation.value is not None]
    slices = [segment for segment in measured.segments if segment.degraded]
    of_slice = (
        [_of_slice(slices[0], measured, measured.primary, ordinary, rules)] if slices and measured.primary else []
    )
    if not (decline := _decline(measured, "gap", course)):
        if of_slice or (judged and all(metric.gap.value is not None for metric in judged)):
            return of_slice
        return [] if course and not course.open_finding and _repeated(ordinary) else None
    still = _open_slice(ordinary, of_slice)
    if still and of_slice and not (course and course.open_finding) and _accounts_for_much(slices[0], measured):
        return of_slice
    worst = next((segment for segment in slices if _stands_out(segment, measured)), None)
    found = Finding(
        "gap", decline.metric, "info", _below_expected(decline), "model_degraded", _investigate(measured, worst)
    )
    return [_in_course(found, decline, ordinary, rules.gap, course), *still]


def _of_slice(
    worst: Segment, measured: Measurements, primary: Metric, ordinary: Ordinary, rules: AlertRules
) -> Finding:
    base = promised(worst.observed, worst.gap)
    observed, expected = (show(at, primary.scale, width_of(worst.gap)) for at in (worst.observed.value or 0, base))
    message = f"Where {worst.description}, {lower(primary.title)} is {observed}, and should be {expected}."
    size, action = size_of(primary, worst.gap.value, base), _investigate(measured, worst)
    # The search words one slice differently each night, and that must not open a new incident.
    before = [f for f in _slice_findings(ordinary.nights[-PRESENT:]) if worst.found or f.kind]
    subject, kind = worst.description, "slice" if worst.found else None
    if before:
        subject, kind = before[-1].subject or subject, before[-1].kind
    return Finding("gap", subject, grade(rules.gap, size.__ge__), message, "model_degraded", action, size, kind=kind)


def _slice_findings(nights: Sequence[Audit]) -> list[Finding]:
    return [f for night in nights for f in night.findings if f.cause == "gap" and f.subject not in night.metrics]


def _open_slice(ordinary: Ordinary, tonight: list[Finding]) -> list[Finding]:
    """While the whole batch falls short, a slice that no longer stands out from it has not recovered."""
    found = _slice_findings([night for night in ordinary.nights if "gap" in night.checked][-LATELY:])
    return next(([each] for each in (*tonight, *found[-1:]) if found and each.subject == found[-1].subject), [])


def _accounts_for_much(segment: Segment, measured: Measurements) -> bool:
    """A third of the batch's gap, since the rest of the batch adds its noise."""
    whole = (measured.primary and measured.primary.gap.value) or 0
    return abs(segment.production_share * (segment.gap.value or 0)) >= abs(whole) / 3


def _repeated(ordinary: Ordinary) -> bool:
    """Where a gap was repeated on batches without labels, only such a batch can say that it has ended."""
    waiting = (night for night in ordinary.nights[-PRESENT:] if night.primary and night.primary.gap.value is None)
    return any(whole_batch(night, "gap") for night in waiting)


def expected_drop(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, course: Course | None
) -> list[Finding] | None:
    if not (measured.primary and measured.primary.change.value is not None):
        return None
    if not (decline := _decline(measured, "expected_drop", course)):
        return None if course and course.open_finding and not course.is_followed(measured) else []
    metric = measured.metrics[decline.metric]
    before, expected = shown(metric, metric.validation, metric.expected)
    moved = f"The data moved{chiefly(measured, by_harm=True)} to where the model is weaker"
    message = f"{moved}: expect {lower(metric.title)} of {expected}, against {before} in validation."
    if len(decline.nights) > 1:
        mean = show(
            fmean(each.expected.value or 0 for each in _metrics(decline)), metric.scale, width_of(metric.validation)
        )
        over = f"over the last {len(decline.nights)} batches"
        message = f"{moved}: {over}, expect {lower(metric.title)} of {mean}, against {before} in validation."
    state = "No labels confirm this yet" if metric.gap.value is None else "The labels show no clear fault in the model"
    if falls_short(metric):
        state = f"The labels give {shown(metric, metric.observed)[0]}, worse still but not surely the model's fault"
    action = f"{state}. {what_helps(measured, 'Judge whether the decline is worth retraining on the new mix.')}"
    found = Finding("expected_drop", decline.metric, "info", message, "shift_harmful", action)
    return [_in_course(found, decline, ordinary, rules.expected_drop, course)]


def _decline(measured: Measurements, cause: Cause, course: Course | None) -> Decline | None:
    sudden = [
        name for name, metric in measured.metrics.items() if (metric.degraded if cause == "gap" else metric.harmed)
    ]
    if course:
        return course.decline(sudden)
    return tonight_alone(measured, cause, sudden) if sudden else None


def _in_course(found: Finding, decline: Decline, ordinary: Ordinary, levels: Levels, course: Course | None) -> Finding:
    """While a decline lasts it keeps its subject, so that it stays one incident."""
    last = next((night for night in reversed(ordinary.nights) if found.cause in night.checked), None)
    before = (course.open_finding if course else None) or (whole_batch(last, found.cause) if last else None)
    run, size = ordinary.measured.run, decline.size
    onset = run.batch if run and decline.turns else before.onset if before else None
    severity = grade(levels, size.__ge__)
    if course and before and before.severity == "critical" and levels.critical is not None:
        severity = "critical"  # or it would be sent again each time that noise carried it past the level
    subject, message = before.subject if before else found.subject, found.message
    if subject != found.subject and (first := ordinary.measured.metrics.get(subject or "")):
        message = f"{message} The decline began in {lower(first.title)}{_standing(first, found.cause)}."
    return replace(found, subject=subject, message=message, severity=severity, size=size, onset=onset)


def _standing(metric: Metric, cause: str) -> str:
    """Tonight's figures of an incident's own metric, where another now shows the decline more plainly."""
    if cause != "gap" or metric.gap.value is None:
        return ""
    observed, expected = shown(metric, metric.observed, expected_of_labelled(metric))
    return f", which is now {observed}, with {expected} expected"


def _metrics(decline: Decline) -> Sequence[Metric]:
    return [night.metrics[decline.metric] for night in decline.nights if decline.metric in night.metrics]


def _below_expected(decline: Decline) -> str:
    *_, metric = metrics = [each for each in _metrics(decline) if each.gap.value is not None] or _metrics(decline)
    width = width_of(metric.observed, metric.expected)
    observed, expected = shown(metric, metric.observed, expected_of_labelled(metric))
    by, start = metric.gap.value or 0.0, f"{metric.title} is"
    if len(metrics) > 1:
        level, by = (fmean(getattr(each, part).value for each in metrics) for part in ("observed", "gap"))
        observed, expected = (show(value, metric.scale, width) for value in (level, level - by))
        start = f"Over the last {len(metrics)} labelled batches, {lower(metric.title)} is"
    by_text = show_change(by, metric.scale, width)
    return f"{start} {observed}, which is {by_text} worse than the {expected} that this data mix should give."


def _investigate(measured: Measurements, worst: Segment | None) -> str:
    start = f" Start with rows where {worst.description}." if worst else ""
    action = check_serving(measured) or what_helps(measured, "Investigate the model and retrain it if need be.") + start
    if measured.rows.observed_share < 0.5:
        return f"{action} An unmeasured shift, or labels that arrive sooner for some outcomes, would look the same."
    if measured.remedy and measured.remedy.advice and not check_serving(measured):
        first = " First rule out a fault in the labels, or a shift in something unmeasured."
        return action if measured.remedy.advice == "none" else action + first
    return f"{action} A shift in something unmeasured, or in the labelling, would look the same."


def _stands_out(segment: Segment, measured: Measurements) -> bool:
    """Whether a segment's gap is surely beyond the whole batch's."""
    whole = (measured.primary and measured.primary.gap.value) or 0
    return segment.found or min(abs(segment.gap.low or 0), abs(segment.gap.high or 0)) > abs(whole)


def falls_short(metric: Metric) -> bool:
    """Whether a gap that is no finding is still large, or has its whole interval on the worse side."""
    surely = all(size_of(metric, end, metric.expected.value) > 0 for end in (metric.gap.low, metric.gap.high))
    return surely or size_of(metric, metric.gap.value, metric.expected.value) >= max(DEFAULTS.gap.thresholds)
