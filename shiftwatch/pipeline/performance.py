"""The half of an audit that needs validation labels: metrics, and the closer looks at them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import judgeable, outputs_of, subset
from shiftwatch.diagnostics.calibration import check_calibration
from shiftwatch.diagnostics.challengers import ChallengerOutputs, compare_challengers
from shiftwatch.diagnostics.classes import describe_classes
from shiftwatch.diagnostics.segments import find_segments
from shiftwatch.diagnostics.threshold import choose_threshold
from shiftwatch.estimation.metric_draws import NO_OUTPUTS, Measures, describe_metrics, labels_wanted, measure, power
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.estimation.populations import Population, Populations
from shiftwatch.estimation.totals import BatchTotals
from shiftwatch.metrics.catalogue import balanced_default, choose, guards
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.audit import LabelsWanted, Metric, Power
from shiftwatch.results.details import Calibration, Challenger, Classes, Segment, Threshold
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import Comparison, enough
from shiftwatch.shift.encoding import fit_encoder
from shiftwatch.stats.parallel import thread_pool
from shiftwatch.stats.sampling import effective_size

DROP_TO_DETECT = 0.05  # five points, or 5% of a loss: a drop that anyone would want to see


@dataclass(frozen=True)
class Performance:
    metrics: dict[str, Metric] | None = None
    power: Power | None = None
    labels_wanted: LabelsWanted | None = None
    segments: tuple[Segment, ...] = ()
    classes: Classes | None = None
    calibration: Calibration | None = None
    threshold: Threshold | None = None
    challengers: tuple[Challenger, ...] = ()
    ess: float | None = None  # of the validation rows that have labels
    extrapolated: float = 0.0


def not_probabilities(dataset: Dataset) -> str | None:
    return dataset.schema.probabilities or dataset.production_probabilities


def class_shares(dataset: Dataset) -> list[float]:
    """Of validation's labels. There are none for regression."""
    rows, classes = dataset.validation, len(dataset.schema.classes)
    kept = judgeable(rows)
    counts = np.bincount(rows.labels[kept].astype(int), rows.weights[kept], classes) if classes else np.zeros(0)
    return list((counts / counts.sum()).tolist())


def make_scorer(dataset: Dataset, settings: AuditSettings) -> Scorer | None:
    schema = dataset.schema
    if not schema.task or not schema.has_outputs or not settings.label:
        return None
    reason = not_probabilities(dataset)
    default = balanced_default(schema.task, class_shares(dataset), schema.has_scores)
    settings = replace(settings, primary_metric=settings.primary_metric or default)
    definitions = choose(schema.task, schema.classes, settings, has_scores=schema.has_scores, not_probabilities=reason)
    return Scorer(definitions, len(schema.classes), [outputs_of(dataset.validation), outputs_of(dataset.sample)])


def assess(
    dataset: Dataset,
    comparison: Comparison,
    populations: Populations,
    model: OutcomeModel,
    scorer: Scorer,
    totals: BatchTotals,
    settings: AuditSettings,
) -> Performance:
    schema, primary, batch, labelled = dataset.schema, scorer.definitions[0], populations.batch, populations.labelled
    assert schema.task
    encoder = comparison.shift_model.encoder if comparison.shift_model else None
    if encoder and labelled and dataset.batch_features.status:  # the model may fail in one kind of weather
        encoder = fit_encoder(schema.features, labelled.production.features, labelled.production.features)
    both = batch.weighted, populations.advising.weighted if populations.advising else None
    probabilities = schema.has_scores and not not_probabilities(dataset)
    calibrates = bool(schema.classes) and probabilities
    decides = schema.task == "binary" and schema.has_scores and settings.costs is not None
    scored = subset(comparison.production.rows, comparison.production.rows.usable)
    every_row = batch.weighted.production if batch.whole else model.side(scored)
    only_primary = scorer.only([primary.name])
    with thread_pool() as pool:
        measuring = pool.submit(
            measure, populations, scorer, totals, _why_no_estimate(comparison, batch), settings.seed
        )
        calibration = pool.submit(check_calibration, *both, settings, batch.estimable) if calibrates else None
        segments = pool.submit(
            find_segments, populations, scored, schema.segments, encoder, only_primary, settings.seed
        )
        modelled = pool.submit(model.metrics, every_row, scorer)
        classes = (
            pool.submit(describe_classes, *both, schema.classes, settings, batch.estimable) if schema.classes else None
        )
    measures = measuring.result()
    judged = _judged(measures, [primary.name, *guards(schema.task)])
    drop = settings.drop_to_detect or DROP_TO_DETECT
    reach = power(measures, primary.name, len(judged), len(batch.validation), drop)
    return Performance(
        describe_metrics(measures, judged, modelled.result()),
        reach,
        labels_wanted(measures, reach, drop, len(batch.validation), dataset.rows, dataset.rows - dataset.labelled),
        segments.result(),
        classes.result() if classes else None,
        calibration.result() if calibration else None,
        choose_threshold(*both, schema.classes, settings, schema.threshold, probabilities, batch.estimable)
        if decides
        else None,
        compare_challengers(*both, _challengers(batch), _challengers(populations.advising), primary, batch.estimable)
        if schema.challengers
        else (),
        effective_size(batch.weighted.validation.weights) or None,
        batch.extrapolated,
    )


def _judged(measures: Measures, names: Sequence[str]) -> list[str]:
    usable = [name for name in names[1:] if name in measures.definitions and measures.validation[name].defined]
    return list(dict.fromkeys([names[0], *usable]))


def _why_no_estimate(comparison: Comparison, batch: Population) -> str:
    if not comparison.production.rows.usable.any():
        return NO_OUTPUTS
    if comparison.shift_model and not comparison.estimable:
        return "Most of the batch is unlike anything validated, so no estimate is possible."
    if comparison.estimable and enough(batch.production) and enough(batch.validation):
        return "The model's outputs are far outside validation's, so no estimate is possible."
    return "There are too few rows, or no features, to weight the validation set by."


def _challengers(population: Population | None) -> dict[str, ChallengerOutputs]:
    if not population:
        return {}
    return {
        name: ChallengerOutputs(*own, *population.production.challengers[name])
        for name, own in population.validation.challengers.items()
    }
