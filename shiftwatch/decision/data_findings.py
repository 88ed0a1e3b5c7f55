"""Findings about the rows themselves. Each rule gives None where this batch cannot judge it."""

import math

from shiftwatch.decision.drops import size_of
from shiftwatch.decision.phrases import chief_features, lower, shown
from shiftwatch.decision.rules import DEFAULTS, grade, levels_that_matter, mildest
from shiftwatch.formatting import counted, show, show_count, show_psi
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.settings import AlertRules

SMALLEST_SHIFT_AUC = 0.52  # a large batch makes any difference significant


def too_few_rows(measured: Measurements, rules: AlertRules) -> list[Finding]:
    if not (short := measured.rows.shortfall):
        return []
    message = f"The {short.side} has {counted(short.rows, 'row')}, too few to say anything."
    action = f"Widen the {short.side} to at least {show_count(short.rows_needed)} rows."
    if short.groups < min(short.rows, short.groups_needed):
        message = (
            f"The rows of the {short.side} form {counted(short.groups, 'dependent group')}, too few to say anything."
        )
        size = f"{short.groups_needed} groups, or about {show_count(short.rows_needed)} rows"
        action = f"Widen the {short.side} to at least {size}."
    return [Finding("too_few_rows", None, mildest(rules.too_few_rows), message, "inconclusive", action, short.rows)]


def no_features(measured: Measurements, rules: AlertRules) -> list[Finding]:
    if measured.shift.auc is not None or measured.rows.shortfall:
        return []
    message, action = "No column is left to compare.", "Name the model's inputs in features."
    return [Finding("too_few_rows", None, mildest(rules.too_few_rows), message, "inconclusive", action)]


def unknown_share(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    overlap, metric = measured.overlap, measured.primary
    share = overlap.unknown_share
    if not share:
        return None if measured.shift.auc is None else []
    severity = grade(rules.unknown_share, lambda level: share >= level)
    if _costs_much(measured):
        severity = mildest(rules.unknown_share) if severity == "info" else severity
    elif share < min(levels_that_matter(rules, "unknown_share")):
        return []
    described = overlap.diffuse_share < share / 2
    message = f"{'All' if share == 1 else show(share, 'share')} of the batch is unlike anything validated"
    if overlap.regions and (region := overlap.regions[0]).share >= share / 2:
        message += f", {'all' if region.share == share else 'chiefly'} where {region.description}"
    elif chief := chief_features(measured):
        message += f", chiefly in {' and '.join(chief[:2])}"
    action = f"Label rows from {'the named regions' if described else 'this batch'} and add them to validation."
    if not metric or metric.expected.value is not None:
        message, action = f"{message}.", f"{action} Until then, do not trust the model there."
    else:
        message += ", so no estimate is possible."
        named = overlap.regions[0].features if described else chief_features(measured)
        columns = (next((e.name for e in measured.embeddings if n.startswith(f"{e.name}[")), n) for n in named)
        if listed := ", ".join(list(dict.fromkeys(columns))[:4]):
            action += f" Or, if the model does not depend on {listed}, use the ignore setting."
    if metric and metric.overall and metric.overall.value is not None:
        overall, before = shown(metric, metric.overall, metric.validation)
        message += f" Over all labelled rows, {lower(metric.title)} is {overall}, against {before} in validation."
    return [Finding("unknown_share", None, severity, message, "unknown_territory", action, share)]


def _costs_much(measured: Measurements) -> bool:
    """However few the unknown rows are, their labels can show that they decide the metric."""
    if not ((metric := measured.primary) and (parts := metric.decomposition)):
        return False
    cost = parts.unknown_territory
    likely, *ends = (size_of(metric, at, metric.observed.value) for at in (cost.value, cost.low, cost.high))
    return min(ends) > 0 and likely >= min(DEFAULTS.gap.thresholds)


def validation_rows_needed(measured: Measurements, rules: AlertRules) -> int | None:
    """Where the effective sample is too small: the validation rows that would make it large enough."""
    fewest, size = max(levels_that_matter(rules, "ess")), measured.weights.ess
    return math.ceil(measured.rows.validation * fewest / size) if size and round(size) < fewest else None


def ess(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    if (size := measured.weights.ess) is None:
        return None
    if not (needed := validation_rows_needed(measured, rules)):
        return []
    message = (
        f"Weighted to match this batch, validation is worth {counted(round(size), 'row')}, "
        "too few to say what the model should score."
    )
    action = f"Widen the validation set to about {show_count(needed)} rows, or add labelled rows like this batch's."
    severity = grade(rules.ess, lambda level: round(size) < level)
    return [Finding("ess", None, severity, message, "inconclusive", action, size)]


def shift_auc(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    auc, low, p_value = measured.shift.auc, measured.shift.low, measured.shift.p_value
    if auc is None or low is None or p_value is None:
        return None
    severity = grade(rules.shift_auc, lambda level: low >= level)
    if severity == "info" and (auc < SMALLEST_SHIFT_AUC or p_value >= SIGNIFICANCE):
        return []
    message = f"Shift AUC is {auc:.2f}, and surely above {low:.2f}: the batch differs from validation."
    return [Finding("shift_auc", None, severity, message, "shift_harmless", size=auc)]


def psi(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    if measured.shift.auc is None:
        return None
    drifted = sorted((feature for feature in measured.features if feature.drifted), key=lambda feature: -feature.psi)
    return [
        Finding(
            "psi",
            feature.name,
            grade(rules.psi, feature.psi.__ge__),
            f"{feature.name!r} has drifted: its PSI is {show_psi(feature.psi)}.",
            "shift_harmless",
            size=feature.psi,
        )
        for feature in drifted
    ]
