"""From two tables to the measurements of a batch."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import partial

from msgspec.structs import replace

from shiftwatch.arrays import Bools, Floats
from shiftwatch.cache import NO_CACHE, Cache
from shiftwatch.dataset.dependence import contents
from shiftwatch.dataset.periods import LIKE_THE_BATCH, Calendar
from shiftwatch.dataset.reading import Dataset, Mapper, map_locally, read_dataset
from shiftwatch.dataset.rows import Rows, judgeable, mean_output, subset
from shiftwatch.estimation.arrival import Arrival, find_arrival
from shiftwatch.estimation.effects import metric_effects
from shiftwatch.estimation.forecast import Recent, with_forecasts
from shiftwatch.estimation.outcome_model import OutcomeModel, fit_outcome_model
from shiftwatch.estimation.periods import describe_periods
from shiftwatch.estimation.picked import find_picks
from shiftwatch.estimation.populations import weight_populations
from shiftwatch.estimation.recent import describe_recent
from shiftwatch.estimation.totals import BatchTotals, RowCounter, count_parts
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.pipeline.notes import notes
from shiftwatch.pipeline.performance import Performance, assess, make_scorer
from shiftwatch.results.audit import Measurements, Provenance, RowCounts, ScoreShift, Shift, Shortfall
from shiftwatch.results.features import FeatureDrift
from shiftwatch.results.periods import Period
from shiftwatch.results.summaries import NightSummary
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import FEWEST_UNITS, Comparison, arrange, compare, enough, in_order, rows_needed
from shiftwatch.shift.drift import feature_drift, score_drift
from shiftwatch.shift.output_check import OutputCheck, check_outputs, compare_scales
from shiftwatch.shift.records import describe_overlap, describe_shift, describe_weights
from shiftwatch.sources.table import Table
from shiftwatch.stats.parallel import one_blas_thread, side_by_side
from shiftwatch.stats.sampling import effective_size
from shiftwatch.summaries.model_sketch import sketch_model
from shiftwatch.summaries.nights import with_summaries
from shiftwatch.version import __version__

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Outcome:
    measured: Measurements
    weights: Floats
    unknown_rows: Bools
    validation: Table
    production: Table
    dataset: Dataset
    model: OutcomeModel | None
    periods: tuple[Period, ...] = ()
    versions: tuple["Outcome", ...] = ()  # of each that was measured

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"model": None}  # it holds closures, and whoever needs it can fit it again


@one_blas_thread()
def measure_batch(
    validation: Table,
    production: Table,
    settings: AuditSettings,
    *,
    extra_metrics: Iterable[str] = (),
    period: Calendar = LIKE_THE_BATCH,
    recent: Sequence[Table] = (),
    forecast: bool = True,
    cache: Cache = NO_CACHE,
    batch_cache: Cache = NO_CACHE,
    mapper: Mapper | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """`recent` holds earlier labelled batches, oldest first. A job has more to `forecast` from, and does so itself.

    `cache` keeps work on the validation set alone, and `batch_cache` work that this batch's late labels cannot change.
    """
    report, mapper = progress or (lambda stage, done: None), mapper or map_locally
    dataset = read_dataset(
        validation,
        production,
        settings,
        mapper,
        lambda rows: report("Reading", 0.4 * rows / production.rows),
        period,
    )
    scorer = make_scorer(dataset, replace(settings, metrics=(*settings.metrics, *extra_metrics)))
    report("Measuring the shift", 0.4)
    batch_cache = changed(batch_cache, last_use=dataset.labelled == dataset.rows)
    label_free = _label_free(batch_cache, dataset, production, settings, period)
    comparison, model = _fit_models(dataset, settings, scorer is not None, cache, batch_cache, label_free)
    outcome_model = model and changed(model, known=None)  # for other rows than this batch's

    def drift() -> tuple[Shift, tuple[FeatureDrift, ...]]:
        return describe_shift(comparison, settings), _features(dataset, comparison, scorer, settings.seed)

    with ThreadPoolExecutor(1) as beside:
        drifting = beside.submit(label_free.value, tuple[Shift, tuple[FeatureDrift, ...]], "drift", drift)
        picks = find_picks(dataset, model) if model else None
        arrival = find_arrival(comparison.production.rows, model) if model and not picks else None
        totals, unknown = _count_totals(
            dataset,
            comparison,
            scorer,
            arrival,
            settings,
            mapper,
            lambda done: report("Counting", 0.6 + 0.2 * done),
        )
        report("Estimating metrics", 0.8)
        outputs = label_free.value(
            OutputCheck, "outputs", lambda: check_outputs(dataset, comparison, cache, settings.seed)
        )
        performance, earlier = Performance(), Recent()
        if scorer and model and outcome_model:
            populations = weight_populations(dataset, comparison, model, settings, outputs.trusted, arrival, picks)
            performance = assess(dataset, comparison, populations, model, scorer, totals, settings)
            earlier = describe_recent(recent, dataset, outcome_model, scorer, settings)
    misfits = outputs.surrogate.by_period if outputs.surrogate else {}
    periods = describe_periods(dataset.periods, outcome_model, scorer, misfits, settings, cache)
    summary = None
    if period != LIKE_THE_BATCH or (dataset.periods and dataset.periods.comparable):  # there are nights to compare
        summarise = partial(with_summaries, dataset, periods, cache)
        summary, periods = label_free.value(tuple[NightSummary, tuple[Period, ...]], periods, summarise)
    shift, features = drifting.result()
    fingerprints = dataset.validation_fingerprint, dataset.production_fingerprint
    sampled = len(dataset.sample) if len(dataset.sample) < dataset.rows else None
    measured = Measurements(
        task=dataset.schema.task if scorer else None,
        rows=RowCounts(
            len(dataset.validation),
            dataset.rows,
            dataset.labelled,
            sampled,
            shortfall=_shortfall(dataset, scorer is not None),
            picked=picks.counts.returned if picks else 0,
        ),
        step=dataset.periods.batch_step if dataset.periods else None,
        time_column=dataset.schema.time,
        shift=shift,
        weights=describe_weights(comparison, performance.ess),
        overlap=describe_overlap(comparison, totals.by_rule, totals.mass, performance.extrapolated),
        primary_metric=scorer.definitions[0].name if scorer else None,
        metrics=performance.metrics or {},
        power=performance.power,
        labels_wanted=performance.labels_wanted,
        score_shift=_score_shift(dataset, comparison, outputs),
        features=features,
        left_out=dataset.schema.left_out,
        converted=dataset.schema.converted,
        embeddings=dataset.schema.embeddings,
        quality=dataset.quality,
        summary=summary,
        model_sketch=sketch_model(dataset.validation) if period != LIKE_THE_BATCH else {},
        segments=performance.segments,
        classes=performance.classes,
        calibration=performance.calibration,
        threshold=performance.threshold,
        challengers=performance.challengers,
        provenance=Provenance(
            __version__, settings.record(), validation.description, production.description, *fingerprints
        ),
    )
    if forecast:
        measured = with_forecasts(measured, periods, recent=earlier)
    report("Done", 1.0)
    weights = comparison.validation.as_given(comparison.weights)
    return Outcome(
        replace(measured, notes=tuple(notes(measured, dataset, picks.arrival if picks else arrival))),
        weights,
        unknown,
        validation,
        production,
        dataset,
        outcome_model,
        periods,
    )


def _fit_models(
    dataset: Dataset, settings: AuditSettings, labelled: bool, cache: Cache, batch_cache: Cache, label_free: Cache
) -> tuple[Comparison, OutcomeModel | None]:
    """The outcome model needs nothing from the propensity model, so it is fitted beside it."""
    (validation, _), (sample, _) = arranged = side_by_side(arrange, [dataset.validation, dataset.sample])

    def fit() -> OutcomeModel:
        return fit_outcome_model(dataset, validation, settings, cache).knowing(_scored(dataset, sample))

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit) if labelled else None
        return compare(dataset, arranged, settings, batch_cache, label_free), fitting.result() if fitting else None


def _label_free(cache: Cache, dataset: Dataset, production: Table, settings: AuditSettings, period: Calendar) -> Cache:
    """For results that depend on anything but the batch's labels. A sampled batch is too large to hash again.

    No key covers scikit-learn's learners, which are fitted afresh and may differ from the fit that was kept.
    """
    if not cache.folder or len(dataset.sample) < dataset.rows or settings.learner != "lightgbm":
        return NO_CACHE
    label = production.names("production").find(settings.label or "")
    others = changed(production, types={n: kind for n, kind in production.types.items() if n != label}, digest=None)
    sides = dataset.validation, dataset.sample  # the order of their rows reaches the last digits
    orders = [(contents(rows, with_outputs=True), rows.keys.hash_rows().to_numpy()) for rows in sides]
    notes = [issue for issue in dataset.quality if issue.column in dataset.profiles]
    origin = dataset.validation_fingerprint, others.fingerprint(), settings.record(), period
    return cache.within((origin, orders, dataset.schema, notes))


def _scored(dataset: Dataset, sample: Rows) -> Rows:
    """The rows that the label-free estimate may use."""
    sides = [sample, *([in_order(dataset.rare)] if len(dataset.rare) else [])]
    return Rows.concat([subset(rows, rows.usable) for rows in sides])


def _count_totals(
    dataset: Dataset,
    comparison: Comparison,
    scorer: Scorer | None,
    arrival: Arrival | None,
    settings: AuditSettings,
    mapper: Mapper,
    progress: Callable[[float], None],
) -> tuple[BatchTotals, Bools]:
    counter = RowCounter(
        comparison.unknown_regions,
        scorer if dataset.labelled else None,
        len(dataset.schema.classes),
        settings.seed,
        arrival,
    )
    sample = comparison.production
    if len(sample.rows) == dataset.rows:
        totals = counter.count(sample.rows, sample.by_rule, ~sample.known)
        return totals, sample.as_given(~sample.known)
    return count_parts(counter, dataset.parts, mapper, progress)


def _balance(comparison: Comparison) -> tuple[Floats | None, Bools]:
    """The weights and the known rows, in the dataset's order."""
    weights = comparison.validation.as_given(comparison.weights) if comparison.weighting else None
    return weights, comparison.production.as_given(comparison.production.known)


def _score_shift(dataset: Dataset, comparison: Comparison, check: OutputCheck) -> ScoreShift | None:
    if not (drift := score_drift(dataset, *_balance(comparison))):
        return None
    psi, reweighted, histogram = drift
    p_value, scale = (
        min((test.p_value for test in check.tests), default=None),
        compare_scales(dataset.validation, dataset.sample),
    )
    mean = mean_output(dataset.sample)
    misfit = check.surrogate.misfit if check.surrogate else None
    return ScoreShift(psi, reweighted, p_value, False, histogram, check.trusted, check.tests, scale, mean, misfit)


def _features(dataset: Dataset, comparison: Comparison, scorer: Scorer | None, seed: int) -> tuple[FeatureDrift, ...]:
    importance, effects = {}, {}
    if found := comparison.shift_model:
        shares = found.importance(seed)
        importance = {
            feature.name: share for feature, share in zip(found.encoder.features, shares.tolist(), strict=True)
        }
        if scorer and comparison.estimable:
            primary = scorer.only([scorer.definitions[0].name])
            effects = metric_effects(comparison, shares, primary, len(dataset.schema.classes), seed)
    return feature_drift(dataset, *_balance(comparison), importance, effects)


def _shortfall(dataset: Dataset, labelled: bool) -> Shortfall | None:
    sides = [("batch", dataset.sample, dataset.rows), ("validation set", dataset.validation, len(dataset.validation))]
    if labelled:
        with_labels = subset(dataset.validation, judgeable(dataset.validation))
        sides.append(("labelled validation set", with_labels, len(with_labels)))
    for side, rows, count in sides:
        if not enough(rows):
            counted = round(count * effective_size(rows.weights) / len(rows))
            return Shortfall(side, counted, rows.unit_count, rows_needed(rows) * count // len(rows), FEWEST_UNITS)
    return None
