"""Every metric by every estimator, and how a change splits into its causes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from shiftwatch.arrays import Floats
from shiftwatch.estimation.estimators import Spread, resample, unseen_rows
from shiftwatch.estimation.populations import Populations
from shiftwatch.estimation.totals import BatchTotals, add
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.results.audit import Decomposition, Metric, Power
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.stats.bootstrap import Draws

POWER = 0.8  # the usual convention
NO_LABELS = "The batch has no labels yet."
NO_OUTPUTS = "No row of the batch has a usable score or prediction."
NO_WEIGHTS = "Too little of validation is like this batch to weight it."
Family = Mapping[str, Draws]


@dataclass(frozen=True)
class Measures:
    definitions: Mapping[str, Definition]
    validation: Family
    ipw: Family
    expected: Family
    expected_on_labelled: Family
    observed: Family
    observed_with_unknown: Family
    labelled_rows: int

    def gap(self, name: str) -> Draws:
        return self.observed[name] - self.expected_on_labelled[name]

    def change(self, name: str) -> Draws:
        return self.expected[name] - self.validation[name]


def measure(views: Populations, scorer: Scorer, totals: BatchTotals, why_no_estimate: str, seed: int) -> Measures:
    definitions = {definition.name: definition for definition in scorer.definitions}

    def missing(reason: str) -> Family:
        return dict.fromkeys(definitions, Draws.missing(reason))

    def observe(tally: Tally | None, reason: str) -> Family:
        if not tally:
            return missing(reason)
        return resample(scorer, {"production": tally}, seed, Spread(unseen + tally.exact[0] * arrival))

    batch, labelled = views.batch, views.labelled
    seen = (labelled or views.overall or batch).weighted
    unseen = unseen_rows(scorer, seen.production, seen.production.own, seen.classes, seed, True)
    arrival = seen.arrival_noise(scorer)
    expected = batch.weighted.draws(scorer, "expected") if batch.estimable else missing(why_no_estimate)
    if labelled is batch or not batch.estimable or seen.arrival is not None:
        on_labelled = expected
    elif labelled and labelled.estimable:
        on_labelled = labelled.weighted.draws(scorer, "expected")
    else:
        on_labelled = missing(views.why_no_gap)
    if batch.whole:
        totals = replace(totals, known=add(totals.known, totals.unknown), unknown=None)
    ipw = missing(NO_WEIGHTS if batch.estimable else why_no_estimate)
    no_labels = NO_OUTPUTS if why_no_estimate == NO_OUTPUTS else NO_LABELS
    observed = observe(totals.known, "Every labelled row is in unknown territory." if totals.unknown else no_labels)
    return Measures(
        definitions,
        batch.weighted.draws(scorer, "validation"),
        batch.weighted.draws(scorer, "ipw") if batch.weighted.validation.weights.any() else ipw,
        expected,
        on_labelled,
        observed,
        observe(add(totals.known, totals.unknown), NO_LABELS) if totals.unknown else observed,
        totals.labelled_known + batch.whole * totals.labelled_unknown,
    )


def worsening(definition: Definition, difference: float) -> float:
    return -difference if definition.higher_is_better else difference


def describe_metrics(measures: Measures, judged: Sequence[str], modelled: Floats) -> dict[str, Metric]:
    overall = measures.observed_with_unknown
    return {
        name: Metric(
            definition.title,
            definition.higher_is_better,
            definition.scale,
            measures.validation[name].estimate(definition.bounds),
            measures.ipw[name].estimate(definition.bounds),
            measures.expected[name].estimate(definition.bounds),
            measures.observed[name].estimate(definition.bounds),
            measures.gap(name).estimate(),
            measures.change(name).estimate(),
            None if overall is measures.observed else overall[name].estimate(definition.bounds),
            judged=name in judged,
            is_loss=definition.is_loss,
            gap_p_value=measures.gap(name).p_value() if name in judged else None,
            change_p_value=measures.change(name).p_value() if name in judged else None,
            decomposition=_decompose(measures, name) if name in judged else None,
            modelled=_finite(figure),
            bounds=(_finite(definition.bounds[0]), _finite(definition.bounds[1])),
        )
        for (name, definition), figure in zip(measures.definitions.items(), modelled, strict=True)
    }


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _decompose(measures: Measures, name: str) -> Decomposition:
    bounds, validation, gap = measures.definitions[name].bounds, measures.validation[name], measures.gap(name)
    expected = measures.expected_on_labelled[name] if gap.defined else measures.expected[name]
    observed = measures.observed_with_unknown[name]
    return Decomposition(
        name,
        validation.estimate(bounds),
        (expected - validation).estimate(),
        gap.estimate(),
        (observed - measures.observed[name]).estimate(),
        observed.estimate(bounds),
    )


def power(measures: Measures, name: str, tests: int, validation_rows: int, target: float) -> Power | None:
    """The gap's variance is a part from the validation set, which more labels cannot shrink, and one from labels."""
    expected, gap = measures.expected[name], measures.gap(name)
    if not expected.defined or not measures.validation[name].defined:
        return None
    errors = float(ndtri(1 - SIGNIFICANCE / tests) + ndtri(POWER))
    drop = target * (abs(expected.value) if measures.definitions[name].is_loss else 1)
    if gap.defined:
        per_label = measures.observed[name].error ** 2 * measures.labelled_rows
        fixed = max(0.0, gap.error**2 - per_label / measures.labelled_rows)
    else:
        per_label, fixed = measures.validation[name].error ** 2 * validation_rows, expected.error**2
    room = (drop / errors) ** 2 - fixed
    needed = max(1, math.ceil(per_label / room)) if room > 0 and np.isfinite(per_label / room) else None
    return Power(name, errors * gap.error if gap.defined else None, drop, needed)
