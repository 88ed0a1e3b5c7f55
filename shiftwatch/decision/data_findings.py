"""Findings about the rows themselves. Each rule gives None where this batch cannot judge it."""

import math
from collections.abc import Collection

from shiftwatch.decision.decline.drops import size_of
from shiftwatch.decision.ordinary import Ordinary
from shiftwatch.decision.phrases import chief_features, how_to_pick, shown
from shiftwatch.decision.rules import DEFAULTS, adapts, grade, levels_that_matter, mildest
from shiftwatch.formatting import counted, lower, show, show_count
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.settings import AlertRules

UNUSUAL_UNKNOWN = 2  # times the greatest share on an ordinary night, on top of the rule's level


def _is_estimated(measured: Measurements) -> bool:
    return not measured.primary or measured.primary.expected.value is not None


def too_few_rows(measured: Measurements, ordinary: Ordinary, rules: AlertRules) -> list[Finding]:
    short = measured.rows.shortfall
    # A quiet day of a small job still adds to the evidence, and `batch_size` says if it is too quiet.
    if not short or (ordinary.differ and measured.primary and _is_estimated(measured) and short.side == "batch"):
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


def unknown_share(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, broken: Collection[str | None]
) -> list[Finding] | None:
    overlap, metric = measured.overlap, measured.primary
    share = overlap.unknown_share
    if not share:
        return None if measured.shift.auc is None else []
    severity = grade(rules.unknown_share, lambda level: share >= level)
    if ordinary.known and adapts(rules.unknown_share) and _is_explained(measured, ordinary, rules, broken):
        return []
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
    action += how_to_pick(measured)
    if _is_estimated(measured):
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


def _is_explained(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, broken: Collection[str | None]
) -> bool:
    """By a broken column, which has its own finding, or by how much of an ordinary night is unknown."""
    overlap, levels = measured.overlap, levels_that_matter(rules, "unknown_share")
    if broken and all(set(region.features) & set(broken) for region in overlap.regions if region.share >= min(levels)):
        return True
    if not (ordinary.differ and _is_estimated(measured)):
        return False
    usual = ordinary.figures(lambda night: night.overlap.unknown_share, "unknown_share")
    return overlap.unknown_share < max(levels) + UNUSUAL_UNKNOWN * max(usual, default=0)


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


def ess(measured: Measurements, ordinary: Ordinary, rules: AlertRules, broken: bool) -> list[Finding] | None:
    if (size := measured.weights.ess) is None:
        return None
    # Where nights differ, the estimate leans on the outcome model, and its error is known from earlier nights.
    explained = adapts(rules.ess) and (ordinary.differ or (ordinary.known and broken))
    if explained or not (needed := validation_rows_needed(measured, rules)):
        return []
    message = (
        f"Weighted to match this batch, validation is worth {counted(round(size), 'row')}, "
        "too few to say what the model should score."
    )
    action = f"Widen the validation set to about {show_count(needed)} rows, or add labelled rows like this batch's."
    action += how_to_pick(measured)
    severity = grade(rules.ess, lambda level: round(size) < level)
    return [Finding("ess", None, severity, message, "inconclusive", action, size)]
