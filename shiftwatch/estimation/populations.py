"""The populations that metrics are estimated for: the rows of a batch, and the labelled ones among them."""

from dataclasses import dataclass, replace

import numpy as np

from shiftwatch.arrays import Bools, Floats
from shiftwatch.dataset.parts import OutcomeCounts
from shiftwatch.dataset.periods import FEWEST_PERIOD_ROWS
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows, judgeable, outputs_of, subset
from shiftwatch.estimation.arrival import Arrival, labelled_at_random
from shiftwatch.estimation.estimators import WeightedRows, cell_errors
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.estimation.picked import FEWEST_PICKS, Picks
from shiftwatch.estimation.reach import out_of_reach
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import Comparison, enough, in_order
from shiftwatch.shift.model import fit_shift_model
from shiftwatch.shift.propensity.weights import Weighting
from shiftwatch.stats.separation import placements

NEARLY_ALL = 0.99  # rows missing beyond this share may differ from the rest, so the weights are fitted again
ONE_CLASS_BY_CHANCE = 1e-3  # labels of one class that are less likely than this were picked by class; a choice
# Labelled rows were picked by output when their Kolmogorov distance from the batch passes a chosen allowance plus
# the test's critical value at about 0.001.
ALLOWED_DISTANCE, KOLMOGOROV_CRITICAL = 0.05, 2
FEW_KNOWN = "Too few of the picked rows with labels are outside unknown territory."
ONE_CLASS = "The labels that have arrived are all of one class, so they are no sample of the batch. Label the rest."


@dataclass(frozen=True)
class Population:
    weighted: WeightedRows
    validation: Rows
    production: Rows
    estimable: bool  # whether the label-free estimators may be used
    whole: bool  # whether unknown rows are in it too
    extrapolated: float  # its share that the outcome model alone speaks for


@dataclass(frozen=True)
class Populations:
    batch: Population
    labelled: Population | None  # the labelled rows that a gap can cover
    overall: Population | None  # all labelled rows; `labelled` itself unless unknown territory holds some
    why_no_gap: str = "Too few rows of the batch have labels to compare them with validation."
    picked: bool = False  # the labelled populations then hold the whole batch, and weight its labels

    @property
    def advising(self) -> Population | None:
        """All labelled rows, unless they are too few or too lopsided to outrank the label-free estimate."""
        if not self.batch.estimable:
            return self.overall or self.labelled
        if not self.overall or self.why_no_gap == ONE_CLASS:
            return None
        return self.overall if self.overall.estimable or enough(self.overall.production) else None


def weight_populations(
    dataset: Dataset,
    comparison: Comparison,
    model: OutcomeModel,
    settings: AuditSettings,
    trust_outputs: bool,
    arrival: Arrival | None,
    picks: Picks | None,
) -> Populations:
    own, other = comparison.validation, comparison.production
    kept = judgeable(own.rows)
    known = own.known[kept]
    # Unknown rows are set aside, unless they are most of the batch, or would come and go from period to period.
    periodic = bool(dataset.periods and dataset.periods.comparable) and other.rows.usable.sum() >= FEWEST_PERIOD_ROWS
    wanted = trust_outputs and (periodic or (comparison.shift_model is not None and not comparison.estimable))
    refused = wanted and out_of_reach(dataset, comparison)
    extrapolate = wanted and not refused

    def population(rows: Rows, counts: Floats | float, like_the_batch: bool, trust_outputs: bool) -> Population:
        weighting: Weighting | None = None
        unknown = 1 - other.known_share
        if comparison.shift_model and comparison.weighting and comparison.estimable and not refused:
            if like_the_batch and kept.mean() >= NEARLY_ALL:
                weighting = comparison.weighting.on(kept[own.known])
            else:
                sides = subset(model.rows, known), subset(rows, is_known(rows)) if extrapolate else rows
                if all(map(enough, sides)):
                    again = fit_shift_model(comparison.shift_model.encoder.features, *sides, settings)
                    weighting = again.weighting(np.ones(len(again.side), dtype=bool), settings.seed)
                    unknown = 1 - float(sides[1].weights.sum() / rows.weights.sum())
        extrapolated = (unknown if weighting else 1.0) if extrapolate and len(rows) >= FEWEST_PERIOD_ROWS else 0.0
        weighted = model.weighted(model.side(rows, counts), weighting, known, trust_outputs, extrapolated)
        if dataset.periods_differ:  # the spread of their gaps shows what the models miss, with no need to guess it
            weighted = replace(weighted, expected_inflation=1.0)
        whole = extrapolate or bool(other.known.all())
        return Population(weighted, model.rows, rows, bool(weighting or extrapolated), whole, extrapolated)

    def is_known(rows: Rows) -> Bools:
        return rows.usable & ~comparison.unknown_regions.masks(rows)[1]

    def covered(rows: Rows) -> Bools:
        return rows.usable if extrapolate else is_known(rows)

    in_scope = other.known | extrapolate
    sample = subset(other.rows, in_scope & other.rows.usable)
    step = dataset.rows / len(dataset.sample)
    rows, counts = sample, np.full(len(sample), step)
    if len(dataset.sample) < dataset.rows and len(dataset.rare):
        rows = Rows.concat([sample, in_order(dataset.rare[covered(dataset.rare)])])
        drawn = sum(OutcomeCounts.of(part, model.classes).predicted for part in (dataset.sample, dataset.rare))
        counts = (dataset.predicted_counts / np.maximum(1, drawn))[outputs_of(rows).predicted.astype(int)]
    all_scored = len(sample) >= NEARLY_ALL * in_scope.sum()
    batch = population(rows, counts, all_scored, trust_outputs)
    if picks:
        overall = inside = _picked(batch, counts, covered(picks.rows), picks, model)
        if not batch.whole:
            scored = subset(other.rows, other.rows.usable)
            everything = replace(batch, production=scored, estimable=False, whole=True, extrapolated=0.0)
            overall = _picked(everything, np.full(len(scored), step), picks.rows.usable, picks, model)
        if inside and picks.counts.returned < picks.counts.weighted and _of_one_class(picks.rows, model):
            return Populations(batch, replace(inside, estimable=False), overall, ONE_CLASS, picked=True)
        return Populations(batch, inside, overall, picks.too_few or FEW_KNOWN, picked=True)
    if dataset.labelled_sample is not None:
        labelled = in_order(subset(dataset.labelled_sample, judgeable(dataset.labelled_sample)))
        rows = subset(labelled, covered(labelled))
        left_out = len(rows) < len(labelled)
    else:
        labelled, rows = subset(other.rows, judgeable(other.rows)), subset(rows, judgeable(rows))
        left_out = bool((judgeable(other.rows) & ~in_scope).any())
    overall, errors = None, None
    if arrival:
        labelled, rows, errors = arrival.reweighted(labelled), arrival.reweighted(rows), arrival.errors
    if left_out:
        weighted = replace(model.weighted(model.side(labelled), None, known, trust_outputs, 0.0), arrival=errors)
        overall = Population(weighted, model.rows, labelled, estimable=False, whole=True, extrapolated=0.0)
    if not len(rows):
        return Populations(batch, None, overall)
    if rows is batch.production:
        return Populations(batch, batch, overall or batch)
    like_the_batch = (arrival is not None or dataset.labelled >= NEARLY_ALL * dataset.rows) and all_scored
    # Weights on features cannot match rows that were picked for labelling by their score; the outcome model can.
    trust_outputs = trust_outputs or (not arrival and _picked_by_output(rows, sample))
    with_labels = population(rows, 1.0, like_the_batch, trust_outputs)
    with_labels = replace(with_labels, weighted=replace(with_labels.weighted, arrival=errors))
    if not like_the_batch and enough(rows) and _of_one_class(rows, model) and not labelled_at_random(sample, model):
        return Populations(batch, replace(with_labels, estimable=False), overall, ONE_CLASS)
    return Populations(batch, with_labels, overall or with_labels)


def _picked(batch: Population, counts: Floats, kept: Bools, picks: Picks, model: OutcomeModel) -> Population | None:
    """The same population, with the labels of the picks that are `kept`. None where it holds too few of them."""
    rows, side = picks.weigh(batch.production, counts, kept, model)
    if picks.too_few or side.label_count < FEWEST_PICKS:
        return None
    errors = picks.arrival.errors if picks.arrival else None
    weighted = replace(batch.weighted, production=side, arrival=errors, cell_errors=cell_errors(side, model.seed))
    return replace(batch, weighted=weighted, production=rows)


def _of_one_class(labelled: Rows, model: OutcomeModel) -> bool:
    """Beyond what chance explains."""
    if not model.classes or not len(labelled) or np.ptp(labelled.labels):
        return False
    chance = np.mean(model.side(labelled).soft.mass[:, int(labelled.labels[0])]) ** len(labelled)
    return bool(chance < ONE_CLASS_BY_CHANCE)


def _picked_by_output(labelled: Rows, batch: Rows) -> bool:
    if not len(batch):
        return False
    ranks = np.sort(placements(*(outputs_of(rows).strength.astype(float) for rows in (labelled, batch))))
    distance = np.abs(placements(ranks, ranks) - ranks).max()
    return bool(distance > ALLOWED_DISTANCE + KOLMOGOROV_CRITICAL / np.sqrt(len(ranks)))
