"""One audit, from two tables to its verdict."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from shiftwatch.arrays import Bools, Floats
from shiftwatch.dataset.reading import Dataset, Mapper, map_locally, read_dataset
from shiftwatch.dataset.rows import judgeable, subset
from shiftwatch.decision.notes import notes
from shiftwatch.decision.rules import evaluate
from shiftwatch.decision.verdict import decide, has_shifted, too_few_rows, validation_rows_needed
from shiftwatch.estimation.cache import cached_boost
from shiftwatch.estimation.effects import metric_effects
from shiftwatch.estimation.forecast import forecast
from shiftwatch.estimation.metric_draws import decompose
from shiftwatch.estimation.outcome_model import OutcomeModel, fit_outcome_model
from shiftwatch.estimation.populations import weight_populations
from shiftwatch.estimation.totals import BatchTotals, RowCounter, count_parts
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.pipeline.performance import Performance, assess, make_scorer
from shiftwatch.results.audit import Audit, Provenance, RowCounts, ScoreShift, Verdict
from shiftwatch.results.features import FeatureDrift
from shiftwatch.settings import AlertRules, AuditSettings
from shiftwatch.shift.comparison import Comparison, arrange, compare, enough, rows_needed
from shiftwatch.shift.drift import feature_drift, score_drift
from shiftwatch.shift.output_check import OutputCheck, check_outputs
from shiftwatch.shift.records import describe_overlap, describe_shift, describe_weights
from shiftwatch.sources.table import Table
from shiftwatch.stats.boosting import boost
from shiftwatch.version import __version__

Progress = Callable[[str, float], None]
DEFAULT_RULES = AlertRules()
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Outcome:
    audit: Audit
    weights: Floats
    unknown_rows: Bools
    validation: Table
    production: Table
    dataset: Dataset


def run_audit(
    validation: Table,
    production: Table,
    settings: AuditSettings,
    *,
    rules: AlertRules = DEFAULT_RULES,
    recent: Sequence[Table] = (),
    cache: Path | None = None,
    mapper: Mapper | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """`recent` holds earlier labelled batches, oldest first. `cache` keeps work on the validation set alone."""
    report, mapper = progress or (lambda stage, done: None), mapper or map_locally
    # BLAS threads stall on a busy machine, and change the order of sums.
    with _THREADS.limit(limits=1, user_api="blas"):
        seen = read_dataset(
            validation, production, settings, mapper, lambda rows: report("Reading", 0.4 * rows / production.rows)
        )
        scorer = make_scorer(seen, replace(settings, metrics=(*settings.metrics, *rules.floor)))
        report("Measuring the shift", 0.4)
        comparison, reference = _fit_models(seen, settings, scorer is not None, cache)
        totals, unknown = _count_totals(
            seen, comparison, scorer, settings, mapper, lambda done: report("Counting", 0.6 + 0.2 * done)
        )
        report("Estimating metrics", 0.8)
        shift = describe_shift(comparison, settings, rules.shift_auc)
        outputs = check_outputs(comparison, len(seen.schema.classes), settings.seed)
        performance = Performance()
        if scorer and reference:
            views = weight_populations(seen, comparison, reference, settings, outputs.trusted)
            forecasts = forecast(seen, reference, recent, scorer, settings) if recent else {}
            performance = assess(
                seen,
                comparison,
                views,
                scorer,
                totals,
                shifted=has_shifted(shift),
                forecasts=forecasts,
                settings=settings,
                rules=rules,
            )
        features = _features(seen, comparison, scorer, settings.seed)
    fingerprints = seen.validation_fingerprint, seen.production_fingerprint
    sampled = len(seen.sample) if len(seen.sample) < seen.rows else None
    audit = Audit(
        task=seen.schema.task if scorer else None,
        rows=RowCounts(len(seen.validation), seen.rows, seen.labelled, sampled),
        verdict=Verdict("inconclusive", "", ""),
        shift=shift,
        weights=describe_weights(comparison, performance.ess),
        overlap=describe_overlap(comparison, totals.by_rule, totals.diffuse, unknown),
        primary_metric=scorer.definitions[0].name if scorer else None,
        metrics=performance.metrics or {},
        power=performance.power,
        score_shift=_score_shift(seen, comparison, outputs),
        features=features,
        left_out=seen.schema.left_out,
        converted=seen.schema.converted,
        embeddings=seen.schema.embeddings,
        quality=seen.quality,
        segments=performance.segments,
        classes=performance.classes,
        calibration=performance.calibration,
        threshold=performance.threshold,
        challengers=performance.challengers,
        provenance=Provenance(
            __version__, settings.record(), validation.description, production.description, *fingerprints
        ),
    )
    report("Done", 1.0)
    weights = comparison.validation.as_given(comparison.weights)
    return Outcome(_conclude(audit, seen, performance, rules), weights, unknown, validation, production, seen)


def _fit_models(
    seen: Dataset, settings: AuditSettings, labelled: bool, cache: Path | None
) -> tuple[Comparison, OutcomeModel | None]:
    """The outcome model needs nothing from the batch, so it is fitted beside the propensity model."""
    validation, booster = arrange(seen.validation), partial(cached_boost, cache) if cache else boost
    with ThreadPoolExecutor(1) as pool:
        reference = pool.submit(fit_outcome_model, seen.schema, validation[0], settings, booster) if labelled else None
        return compare(seen, validation, settings), reference.result() if reference else None


def _count_totals(
    seen: Dataset,
    comparison: Comparison,
    scorer: Scorer | None,
    settings: AuditSettings,
    mapper: Mapper,
    progress: Callable[[float], None],
) -> tuple[BatchTotals, Bools]:
    counter = RowCounter(
        comparison.unknown_regions, scorer if seen.labelled else None, len(seen.schema.classes), settings.seed
    )
    sample = comparison.production
    if len(sample.rows) == seen.rows:
        totals = counter.count(sample.rows, sample.by_rule, ~sample.known)
        return totals, sample.as_given(~sample.known)
    return count_parts(counter, seen.parts, mapper, progress)


def _balance(comparison: Comparison) -> tuple[Floats | None, Bools]:
    """The weights and the known rows, in the survey's order."""
    weights = comparison.validation.as_given(comparison.weights) if comparison.weighting else None
    return weights, comparison.production.as_given(comparison.production.known)


def _score_shift(seen: Dataset, comparison: Comparison, check: OutputCheck) -> ScoreShift | None:
    if not (drift := score_drift(seen, *_balance(comparison))):
        return None
    psi, reweighted, histogram = drift
    return ScoreShift(psi, reweighted, check.p_value, check.unexplained, histogram, check.trusted)


def _features(seen: Dataset, comparison: Comparison, scorer: Scorer | None, seed: int) -> tuple[FeatureDrift, ...]:
    shares: Floats = np.zeros(len(seen.schema.features))
    effects = {}
    if found := comparison.shift_model:
        shares = found.importance(seed)
    if scorer and comparison.estimable:
        primary = scorer.only([scorer.definitions[0].name])
        effects = metric_effects(comparison, shares, primary, len(seen.schema.classes), seed)
    names = (feature.name for feature in seen.schema.features)
    return feature_drift(seen, *_balance(comparison), dict(zip(names, shares.tolist(), strict=True)), effects)


def _conclude(audit: Audit, seen: Dataset, performance: Performance, rules: AlertRules) -> Audit:
    needed, too_few = validation_rows_needed(audit, rules), None
    sides = [("validation set", seen.validation, len(seen.validation)), ("batch", seen.sample, seen.rows)]
    if audit.metrics:
        labelled = subset(seen.validation, judgeable(seen.validation))
        sides.insert(0, ("labelled validation set", labelled, len(labelled)))
    for side, rows, count in sides:
        if not enough(rows):
            needed = rows_needed(rows) * count // len(rows)
            too_few = too_few_rows(side, count, rows.unit_count, needed)
    verdict = too_few or decide(audit, rules)
    metric, measures = verdict.metric or audit.primary_metric, performance.measures
    audit = replace(
        audit,
        verdict=verdict,
        rows=replace(audit.rows, needed=needed if verdict.code == "inconclusive" else None),
        decomposition=decompose(measures, metric) if measures and metric else None,
    )
    return replace(audit, alerts=evaluate(audit, rules), notes=tuple(notes(audit, seen)))
