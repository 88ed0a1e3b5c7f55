"""Did the data change, or is the model broken, and must I act?"""

import math
from collections.abc import Iterator

from shiftwatch.analysis.comparison import MOST_UNKNOWN
from shiftwatch.analysis.measures import smallest_effect
from shiftwatch.report.numbers import show, show_change, show_count, width_of
from shiftwatch.results.audit import Audit, Metric, Shift, Verdict
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AlertRules

SHIFT_P_VALUE = 0.005
SMALLEST_SHIFT_AUC = 0.52
CHECK_SERVING = "Check the model version and the serving path: the outputs moved more than the inputs explain."


def has_shifted(shift: Shift) -> bool:
    return (shift.auc or 0) >= SMALLEST_SHIFT_AUC and shift.p_value is not None and shift.p_value < SHIFT_P_VALUE


def validation_rows_needed(audit: Audit, rules: AlertRules) -> int | None:
    """Where the effective sample is too small: the validation rows that would make it large enough."""
    levels = [level for level in (rules.ess.warning, rules.ess.critical) if level is not None]
    fewest, ess = max(levels, default=AlertRules().ess.warning or 0), audit.weights.ess
    return math.ceil(audit.rows.validation * fewest / ess) if ess and ess < fewest else None


def decide(audit: Audit, rules: AlertRules, too_few: Verdict | None) -> Verdict:
    """The first verdict that applies."""
    return too_few or next(_verdicts(audit, rules))


def too_few_rows(side: str, rows: int, needed: int) -> Verdict:
    summary = f"The {side} has {show_count(rows)} row{'' if rows == 1 else 's'}, too few to say anything."
    return Verdict("inconclusive", summary, f"Widen the {side} to at least {show_count(needed)} rows.")


def _verdicts(audit: Audit, rules: AlertRules) -> Iterator[Verdict]:
    if broken := [finding for finding in audit.quality if finding.broken]:
        others = len(broken) - 1
        more = f" There {'is 1 more fault' if others == 1 else f'are {others} more faults'}." if others else ""
        yield Verdict("bad_data", broken[0].message + more, "Fix the pipeline, then audit this batch again.")
    if audit.shift.auc is None:
        yield Verdict("inconclusive", "No column is left to compare.", "Name the model's inputs in features.")
    yield from (_degraded(audit, name, metric) for name, metric in audit.metrics.items() if metric.degraded)
    if audit.overlap.unknown_share >= min(
        MOST_UNKNOWN, smallest_effect(rules.unknown_share, AlertRules().unknown_share)
    ):
        yield _unknown(audit)
    if needed := validation_rows_needed(audit, rules):
        yield Verdict(
            "inconclusive",
            f"Weighted to match this batch, validation is worth {show_count(audit.weights.ess or 0)} rows: too few to say.",
            f"Widen the validation set to about {show_count(needed)} rows, or add labelled rows like this batch's.",
        )
    yield from (_harmful(audit, name, metric) for name, metric in audit.metrics.items() if metric.harmed)
    yield _quiet(audit)


def _shown(metric: Metric, *estimates: Estimate) -> list[str]:
    return [show(estimate.value or 0.0, metric.scale, width_of(*estimates)) for estimate in estimates]


def _size(metric: Metric, difference: Estimate) -> str:
    return show_change(difference.value or 0.0, metric.scale, width_of(difference))


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1:2].islower() and not title.startswith(("Brier", "Huber")) else title


def _drivers(audit: Audit, by_effect: bool = False) -> str:
    moved = [feature for feature in audit.features if feature.importance >= 0.15 or feature.drifted]
    if by_effect and audit.primary_metric:
        sign = -1 if audit.metrics[audit.primary_metric].higher_is_better else 1
        harm = {feature.name: sign * (feature.metric_effect or 0) for feature in audit.features}
        costly = [feature for feature in audit.features if harm[feature.name] > max(0, 0.3 * max(harm.values()))]
        moved = sorted(costly, key=lambda feature: -harm[feature.name]) or moved
    return f" (chiefly {' and '.join(feature.name for feature in moved[:2])})" if moved else ""


def _outputs_moved(audit: Audit) -> bool:
    return bool(audit.score_shift and audit.score_shift.unexplained)


def _degraded(audit: Audit, name: str, metric: Metric) -> Verdict:
    promised = Estimate(
        (metric.observed.value or 0) - (metric.gap.value or 0), metric.expected.low, metric.expected.high
    )
    observed, expected = _shown(metric, metric.observed, promised)
    summary = (
        f"{metric.title} is {observed} where this data mix should give {expected}: "
        f"{_size(metric, metric.gap)} worse than any change in the data explains."
    )
    worst = next((segment for segment in audit.segments if segment.degraded), None)
    start = f", starting with rows where {worst.description}" if worst else ""
    action = CHECK_SERVING if _outputs_moved(audit) else f"Investigate the model{start}, and retrain it if need be."
    caveat = "A change in something that was not measured, or in how labels are made, would look the same."
    return Verdict("model_degraded", summary, f"{action} {caveat}", name)


def _unknown(audit: Audit) -> Verdict:
    share, regions = audit.overlap.unknown_share, audit.overlap.regions
    where = f", chiefly where {regions[0].description}" if regions else _drivers(audit)
    summary = f"{show(share, 'share')} of the batch is unlike anything validated{where}"
    action = f"Label rows from {'the named regions' if regions else 'this batch'} and add them to the validation set."
    if share <= MOST_UNKNOWN:
        return Verdict(
            "unknown_territory",
            f"{summary}.",
            f"{action} Until then, do not trust the model there.",
            audit.primary_metric,
        )
    named = list(dict.fromkeys(name for region in regions for name in region.features))
    named = named or [feature.name for feature in audit.features if feature.importance >= 0.1]
    if named:
        action += f" Or, if the model does not depend on {', '.join(named[:4])}, leave that out with ignore."
    return Verdict("unknown_territory", f"{summary}, so no estimate is possible.", action, audit.primary_metric)


def _harmful(audit: Audit, name: str, metric: Metric) -> Verdict:
    before, expected = _shown(metric, metric.validation, metric.expected)
    summary = (
        f"The data moved{_drivers(audit, by_effect=True)} to where the model is weaker: "
        f"expect {_in_a_sentence(metric.title)} of {expected}, against {before} in validation."
    )
    confirmed = metric.gap.value is not None
    state = "The labels show the model working as validated" if confirmed else "No labels have confirmed this yet"
    action = f"{state}. Judge whether the drop is worth retraining on the new mix."
    return Verdict("shift_harmful", summary, CHECK_SERVING if _outputs_moved(audit) else action, name)


def _quiet(audit: Audit) -> Verdict:
    shifted = has_shifted(audit.shift) or any(feature.drifted for feature in audit.features)
    data = f"The data moved{_drivers(audit)}" if shifted else "The data has not moved"
    metric = audit.metrics.get(audit.primary_metric or "")
    action = "Nothing to do."
    if not metric or metric.expected.value is None:
        summary = f"{data}; {'its effect could not be estimated' if metric else 'no labels were given to judge the model by'}."
        action = (
            "To learn whether it matters, give validation labels and outputs." if shifted and not metric else action
        )
    elif metric.gap.value is None:
        before, expected = _shown(metric, metric.validation, metric.expected)
        labels = "too few rows have labels" if audit.rows.labelled else "there are no labels yet"
        summary = (
            f"{data}, and {_in_a_sentence(metric.title)} should be {expected}, against {before} in validation; "
            f"{labels} to confirm it."
        )
    else:
        before, observed = _shown(metric, metric.validation, metric.observed)
        summary = (
            f"{data}, and the model works as validated: {_in_a_sentence(metric.title)} is {observed}, "
            f"against {before} in validation."
        )
    if _outputs_moved(audit):
        summary, action = f"{data}, but the model's outputs moved more than the inputs explain.", CHECK_SERVING
    return Verdict("shift_harmless" if shifted else "stable", summary, action, audit.primary_metric)
