"""Did the data change, or is the model broken, and must I act?"""

import math
from collections.abc import Iterator

from shiftwatch.decision.rules import reaches
from shiftwatch.estimation.metric_draws import smallest_effect
from shiftwatch.formatting import counted, show, show_change, show_count, width_of
from shiftwatch.report.wording import unknown_sentence
from shiftwatch.results.audit import Audit, Metric, Shift, Verdict
from shiftwatch.results.details import Segment
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AlertRules
from shiftwatch.shift.comparison import FEWEST_UNITS, MOST_UNKNOWN

SHIFT_P_VALUE = 0.005
SMALLEST_SHIFT_AUC = 0.52
DEFAULTS = AlertRules()


def has_shifted(shift: Shift) -> bool:
    return (shift.auc or 0) >= SMALLEST_SHIFT_AUC and shift.p_value is not None and shift.p_value < SHIFT_P_VALUE


def validation_rows_needed(audit: Audit, rules: AlertRules) -> int | None:
    """Where the effective sample is too small: the validation rows that would make it large enough."""
    fewest, ess = max(rules.ess.thresholds or DEFAULTS.ess.thresholds), audit.weights.ess
    return math.ceil(audit.rows.validation * fewest / ess) if ess and round(ess) < fewest else None


def too_few_rows(side: str, rows: int, units: int, needed: int) -> Verdict:
    if units < min(rows, FEWEST_UNITS):
        summary = f"The rows of the {side} form {counted(units, 'dependent group')}, too few to say anything."
        action = f"Widen the {side} to at least {FEWEST_UNITS} groups, or about {show_count(needed)} rows."
        return Verdict("inconclusive", summary, action)
    summary = f"The {side} has {counted(rows, 'row')}, too few to say anything."
    return Verdict("inconclusive", summary, f"Widen the {side} to at least {show_count(needed)} rows.")


def decide(audit: Audit, rules: AlertRules) -> Verdict:
    """The first verdict that applies, given that each side has enough rows."""
    return next(_verdicts(audit, rules))


def _verdicts(audit: Audit, rules: AlertRules) -> Iterator[Verdict]:
    if broken := [finding for finding in audit.quality if finding.broken]:
        more = f" Data quality lists {counted(len(broken) - 1, 'more fault')}." if broken[1:] else ""
        yield Verdict("bad_data", broken[0].message + more, "Fix the pipeline, then audit this batch again.")
    if audit.shift.auc is None:
        yield Verdict("inconclusive", "No column is left to compare.", "Name the model's inputs in features.")
    yield from (_degraded(audit, name, metric) for name, metric in audit.metrics.items() if metric.degraded)
    material = min(MOST_UNKNOWN, smallest_effect(rules.unknown_share, DEFAULTS.unknown_share))
    if audit.overlap.unknown_share and audit.overlap.unknown_share >= material:
        yield _unknown(audit)
    if needed := validation_rows_needed(audit, rules):
        yield Verdict(
            "inconclusive",
            f"Weighted to match this batch, validation is worth {counted(round(audit.weights.ess or 0), 'row')}, "
            "too few to say what the model should score.",
            f"Widen the validation set to about {show_count(needed)} rows, or add labelled rows like this batch's.",
        )
    yield from (_harmful(audit, name, metric) for name, metric in audit.metrics.items() if metric.harmed)
    yield _quiet(audit)


def _shown(metric: Metric, *estimates: Estimate) -> list[str]:
    return [show(estimate.value or 0.0, metric.scale, width_of(*estimates)) for estimate in estimates]


def _promised(metric: Metric) -> Estimate:
    """What was expected of the labelled rows."""
    return Estimate((metric.observed.value or 0) - (metric.gap.value or 0), metric.expected.low, metric.expected.high)


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1:2].islower() and not title.startswith(("Brier", "Huber")) else title


def _drivers(audit: Audit, by_effect: bool = False) -> str:
    moved = [f for f in audit.features if f.importance >= 0.15] or [f for f in audit.features if f.drifted]
    if by_effect and audit.primary_metric:
        sign = -1 if audit.metrics[audit.primary_metric].higher_is_better else 1
        harm = {feature.name: sign * (feature.metric_effect or 0) for feature in audit.features}
        least = max(0, 0.3 * max(harm.values()))
        moved = sorted((f for f in audit.features if harm[f.name] > least), key=lambda f: -harm[f.name]) or moved
    return f" (chiefly {' and '.join(feature.name for feature in moved[:2])})" if moved else ""


def _outputs_moved(audit: Audit) -> bool:
    return bool(audit.score_shift and audit.score_shift.unexplained)


def _check_serving(audit: Audit) -> str:
    settings = audit.provenance.settings
    if settings["features"] or settings["ignore"]:
        return "Check the model version, the serving path, and any input left out of the audit: the outputs moved."
    return "Check the model version and the serving path: the outputs no longer follow the inputs as they did."


def _falls_short(metric: Metric) -> bool:
    """Whether a gap that is no finding is still large, or has its whole interval on the worse side."""
    value, low, high = metric.gap.value or 0, metric.gap.low or 0, metric.gap.high or 0
    large = reaches(value, metric.is_loss, metric.expected.value or 0, max(DEFAULTS.gap.thresholds))
    return (high < 0 or (large and value < 0)) if metric.higher_is_better else (low > 0 or (large and value > 0))


def _stands_out(segment: Segment, audit: Audit) -> bool:
    """Whether a segment's gap is surely beyond the whole batch's."""
    whole = audit.metrics[audit.primary_metric or ""].gap.value or 0
    return segment.degraded and (
        segment.found or min(abs(segment.gap.low or 0), abs(segment.gap.high or 0)) > abs(whole)
    )


def _degraded(audit: Audit, name: str, metric: Metric) -> Verdict:
    observed, expected = _shown(metric, metric.observed, _promised(metric))
    gap = show_change(metric.gap.value or 0.0, metric.scale, width_of(metric.observed, metric.expected))
    summary = f"{metric.title} is {observed}, which is {gap} worse than the {expected} that this data mix should give."
    worst = next((segment for segment in audit.segments if _stands_out(segment, audit)), None)
    start = f", starting with rows where {worst.description}," if worst else ""
    action = (
        _check_serving(audit) if _outputs_moved(audit) else f"Investigate the model{start} and retrain it if need be."
    )
    caveat = "A shift in something unmeasured, or in the labelling, would look the same."
    if audit.rows.labelled < audit.rows.production / 2:
        caveat = "An unmeasured shift, or labels that arrive sooner for some outcomes, would look the same."
    return Verdict("model_degraded", summary, f"{action} {caveat}", name)


def _unknown(audit: Audit) -> Verdict:
    overlap = audit.overlap
    described = overlap.diffuse_share < overlap.unknown_share / 2
    action = f"Label rows from {'the named regions' if described else 'this batch'} and add them to validation."
    if overlap.unknown_share <= MOST_UNKNOWN:
        summary, advice = f"{unknown_sentence(audit)}.", "Until then, do not trust the model there."
    else:
        named = overlap.regions[0].features if described else [f.name for f in audit.features if f.importance >= 0.1]
        columns = [next((e.name for e in audit.embeddings if name.startswith(f"{e.name}[")), name) for name in named]
        named = list(dict.fromkeys(columns))
        summary = f"{unknown_sentence(audit)}, so no estimate is possible."
        advice = f"Or, if the model does not depend on {', '.join(named[:4])}, use the ignore setting." * bool(named)
    if (
        (metric := audit.metrics.get(audit.primary_metric or ""))
        and metric.overall
        and metric.overall.value is not None
    ):
        overall, before = _shown(metric, metric.overall, metric.validation)
        summary += (
            f" Over all labelled rows, {_in_a_sentence(metric.title)} is {overall}, against {before} in validation."
        )
    return Verdict("unknown_territory", summary, f"{action} {advice}".strip(), audit.primary_metric)


def _harmful(audit: Audit, name: str, metric: Metric) -> Verdict:
    before, expected = _shown(metric, metric.validation, metric.expected)
    summary = (
        f"The data moved{_drivers(audit, by_effect=True)} to where the model is weaker: "
        f"expect {_in_a_sentence(metric.title)} of {expected}, against {before} in validation."
    )
    state = "No labels confirm this yet" if metric.gap.value is None else "The labels show no clear fault in the model"
    if _falls_short(metric):
        state = f"The labels give {_shown(metric, metric.observed)[0]}, worse still but not surely the model's fault"
    action = f"{state}. Judge whether the decline is worth retraining on the new mix."
    return Verdict("shift_harmful", summary, _check_serving(audit) if _outputs_moved(audit) else action, name)


def _quiet(audit: Audit) -> Verdict:
    shifted = has_shifted(audit.shift) or any(feature.drifted for feature in audit.features)
    data = f"The data moved{_drivers(audit)}" if shifted else "The data has not moved"
    metric = audit.metrics.get(audit.primary_metric or "")
    if _outputs_moved(audit):
        finding, action = ", but the model's outputs moved more than the inputs explain.", _check_serving(audit)
    elif not metric:
        lacking = "scores or predictions" if audit.provenance.settings["label"] else "labels"
        finding = f"; no {lacking} were given to judge the model by."
        action = "To learn whether it matters, give validation labels and outputs." if shifted else "Nothing."
    elif metric.expected.value is None:
        finding = f"; {_in_a_sentence(metric.title)} is undefined, so the model was not judged by it."
        action = f"{metric.expected.reason} Choose another primary metric, or mend that."
    else:
        finding, action = _as_expected(audit, metric)
    if shifted and action == "Nothing." and (weaker := _weaker_guard(audit)):
        before, expected = _shown(weaker, weaker.validation, weaker.expected)
        action = f"Nothing, unless {_in_a_sentence(weaker.title)} matters more: expect {expected}, against {before}."
    return Verdict("shift_harmless" if shifted else "stable", data + finding, action, audit.primary_metric)


def _weaker_guard(audit: Audit) -> Metric | None:
    """A guard that the new mix surely lowers, while the primary metric holds."""
    guards = [metric for metric in list(audit.metrics.values())[1:] if metric.judged and metric.higher_is_better]
    least = min(DEFAULTS.expected_drop.thresholds)
    return next((m for m in guards if (m.change.high or 0) < 0 and (m.change.value or 0) <= -least), None)


def _costs_much(metric: Metric, overall: Estimate) -> bool:
    known = metric.observed.value or 0
    change = (known if overall.value is None else overall.value) - known
    worse = change < 0 if metric.higher_is_better else change > 0
    return worse and reaches(change, metric.is_loss, known, min(DEFAULTS.gap.thresholds))


def _as_expected(audit: Audit, metric: Metric) -> tuple[str, str]:
    title, gap = _in_a_sentence(metric.title), metric.gap
    if gap.low is None or gap.high is None:
        before, expected = _shown(metric, metric.validation, metric.expected)
        labels = "no usable labels" if audit.rows.labelled else "no labels yet"
        return (
            f"; {title} should be {expected}, against {before} in validation, with {labels} to confirm it.",
            "Nothing.",
        )
    before, expected, observed = _shown(metric, metric.validation, _promised(metric), metric.observed)
    figures = f"{title} is {observed}, with {expected} expected and {before} in validation."
    if metric.overall and _costs_much(metric, metric.overall):
        overall = _shown(metric, metric.overall, metric.observed)[0]
        action = f"Look at the unfamiliar rows: with them, {title} is {overall}. {unknown_sentence(audit)}."
        return f"; {figures}", action
    if _falls_short(metric):
        return (
            f"; {figures}",
            "Nothing yet: the shortfall is too small or too unsure to act on. Watch the next batches.",
        )
    return f", and the model shows no fault: {figures}", "Nothing."
