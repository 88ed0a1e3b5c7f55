"""Every metric by every estimator, and how a change splits into its causes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from shiftwatch.arrays import Floats
from shiftwatch.estimation.estimators import Spread, resample, unseen_rows
from shiftwatch.estimation.populations import ONE_CLASS, Population, Populations
from shiftwatch.estimation.totals import BatchTotals, add
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.results.audit import Decomposition, LabelsWanted, Metric, Power
from shiftwatch.results.estimate import SIGNIFICANCE, Z_95, Estimate, finite
from shiftwatch.stats.bootstrap import Draws

POWER = 0.8  # the usual convention
FEWEST_WANTED = 50  # labels; fewer are not worth asking for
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
    picking: tuple[Family, Family] | None = None  # both observed families, with the noise of picking alone

    def shown(self, name: str, with_unknown: bool = False) -> Estimate:
        """An observed figure. From picked rows, its interval is for what labelling every row would give."""
        draws = (self.observed_with_unknown if with_unknown else self.observed)[name]
        if self.picking and draws.defined and (narrow := self.picking[with_unknown][name]).defined:
            draws = narrow
        return draws.estimate(self.definitions[name].bounds)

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
    expected = batch.weighted.draws(scorer, "expected") if batch.estimable else missing(why_no_estimate)
    ipw = missing(NO_WEIGHTS if batch.estimable else why_no_estimate)
    label_free = (
        batch.weighted.draws(scorer, "validation"),
        batch.weighted.draws(scorer, "ipw") if batch.weighted.validation.weights.any() else ipw,
        expected,
    )
    if views.picked:
        return _of_picks(views, scorer, definitions, label_free)
    seen = (labelled or views.overall or batch).weighted
    unseen = unseen_rows(scorer, seen.production, seen.production.own, seen.classes, seed, True)
    arrival = seen.weight_noise(scorer)
    if labelled is batch or not batch.estimable or seen.arrival is not None:
        on_labelled = expected
    elif labelled and labelled.estimable:
        on_labelled = labelled.weighted.draws(scorer, "expected")
    else:
        on_labelled = missing(views.why_no_gap)
    if batch.whole:
        totals = replace(totals, known=add(totals.known, totals.unknown), unknown=None)
    no_labels = NO_OUTPUTS if why_no_estimate == NO_OUTPUTS else NO_LABELS
    observed = observe(totals.known, "Every labelled row is in unknown territory." if totals.unknown else no_labels)
    return Measures(
        definitions,
        *label_free,
        on_labelled,
        observed,
        observe(add(totals.known, totals.unknown), NO_LABELS) if totals.unknown else observed,
        totals.labelled_known + batch.whole * totals.labelled_unknown,
    )


def _of_picks(
    views: Populations, scorer: Scorer, definitions: Mapping[str, Definition], label_free: tuple[Family, Family, Family]
) -> Measures:
    """The picks stand for the whole batch, so the gap is against the whole batch's `expected`."""
    missing = dict.fromkeys(definitions, Draws.missing(views.why_no_gap))

    def observe(rows: Population | None) -> tuple[Family, Family]:
        return (
            (rows.weighted.draws(scorer, "observed"), rows.weighted.picking_draws(scorer))
            if rows
            else (missing, missing)
        )

    known = observe(views.labelled)
    every = known if views.overall is views.labelled else observe(views.overall)
    count = views.labelled.weighted.production.label_count if views.labelled else 0
    promised = missing if views.why_no_gap == ONE_CLASS else label_free[-1]
    return Measures(definitions, *label_free, promised, known[0], every[0], count, (known[1], every[1]))


def worsening(definition: Definition, difference: float) -> float:
    return -difference if definition.higher_is_better else difference


def describe_metrics(measures: Measures, judged: Sequence[str], modelled: Floats) -> dict[str, Metric]:
    return {
        name: Metric(
            definition.title,
            definition.higher_is_better,
            definition.scale,
            measures.validation[name].estimate(definition.bounds),
            measures.ipw[name].estimate(definition.bounds),
            measures.expected[name].estimate(definition.bounds),
            measures.shown(name),
            measures.gap(name).estimate(),
            measures.change(name).estimate(),
            None if measures.observed_with_unknown is measures.observed else measures.shown(name, with_unknown=True),
            judged=name in judged,
            is_loss=definition.is_loss,
            gap_p_value=measures.gap(name).p_value() if name in judged else None,
            change_p_value=measures.change(name).p_value() if name in judged else None,
            decomposition=_decompose(measures, name) if name in judged else None,
            modelled=finite(figure),
            observed_error=finite(measures.observed[name].error) if measures.picking else None,
            bounds=(finite(definition.bounds[0]), finite(definition.bounds[1])),
        )
        for (name, definition), figure in zip(measures.definitions.items(), modelled, strict=True)
    }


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
        measures.shown(name, with_unknown=True),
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


def labels_wanted(
    measures: Measures, found: Power | None, target: float, validation_rows: int, rows: int, unlabelled: int
) -> LabelsWanted | None:
    """Enough to catch a decline or, where no number would, to know the primary metric to within half of one.

    A decline may strike where the scores are sure, so a picked label counts for no more than a random one.
    """
    name, definition = next(iter(measures.definitions.items()))
    validation, observed = measures.validation[name], measures.observed_with_unknown[name]
    counted = measures.labelled_rows if measures.picking else 0  # new picks add to earlier ones
    scale = 1.0 if measures.picking else unlabelled / rows  # other labels stand for themselves
    if not unlabelled or not validation.defined:
        return None
    if found and found.smallest_drop is not None and found.smallest_drop <= found.target_drop:
        return None
    if found and found.labels_needed is not None and found.labels_needed <= rows:
        needed, size, decline = float(found.labels_needed), found.target_drop, True
    else:
        size, decline = target / 2 * (abs(validation.value) if definition.is_loss else 1), False
        if not size or (observed.defined and Z_95 * observed.error * math.sqrt(unlabelled / rows) <= size):
            return None
        per_label = (
            observed.error**2 * counted if counted and observed.defined else validation.error**2 * validation_rows
        )
        needed = rows / (1 + rows * (size / Z_95) ** 2 / per_label) if per_label else 0.0
    more = max(FEWEST_WANTED, needed * scale - counted)
    step = 10 ** (int(math.log10(more)) - 1)  # two figures are all that it is good for
    return LabelsWanted(min(unlabelled, step * math.ceil(more / step)), size, decline)
