"""One streaming pass over production: exact counts, a sample, and what is wrong with the data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from shiftwatch.arrays import Bools, Ints
from shiftwatch.dataset import quality
from shiftwatch.dataset.batch_level import BatchFeatures, find_batch_features
from shiftwatch.dataset.columns.dates import DateColumn
from shiftwatch.dataset.columns.levels import LevelColumn
from shiftwatch.dataset.columns.plan import Plan
from shiftwatch.dataset.columns.reader import Remarks
from shiftwatch.dataset.dependence import Dependence, find_dependence
from shiftwatch.dataset.label_weights import LabelWeightCounts, drawn
from shiftwatch.dataset.parts import (
    Mapper,
    OutcomeCounts,
    Part,
    Summariser,
    Summary,
    count_outcomes,
    map_locally,
    parts_of,
)
from shiftwatch.dataset.periods import LIKE_THE_BATCH, Calendar, Periods, find_periods
from shiftwatch.dataset.profile import (
    SIGNAL,
    LevelScale,
    Profile,
    are_whole,
    commonest,
    given_weights,
    scale_of,
    signal,
)
from shiftwatch.dataset.rows import Rows, judgeable
from shiftwatch.dataset.sampling import Lottery, Rates, Samples, draw
from shiftwatch.dataset.schema import Feature, Schema
from shiftwatch.errors import DataError, EmptyBatchError
from shiftwatch.results.features import Conversion, LeftOut, QualityIssue
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.names import in_order
from shiftwatch.sources.table import Table
from shiftwatch.stats.parallel import over_columns

__all__ = ["Dataset", "Mapper", "Outside", "Part", "map_locally", "read_dataset", "type_like"]


@dataclass(frozen=True)
class Outside:
    """Production rows beyond what validation holds, over all rows. Infinities count as beyond."""

    below: int = 0
    above: int = 0
    low: float = -np.inf
    high: float = np.inf
    unseen: dict[str, int] = field(default_factory=dict)  # the commonest levels


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    validation: Rows
    parts: tuple[Part, ...]
    rows: int
    labelled: int
    sample: Rows  # every row in input order, or a seeded uniform sample that is blind to labels
    rare: Rows  # further rows of rarely predicted classes; empty unless sampled
    predicted_counts: Ints
    labelled_sample: Rows | None  # only where sampled and partly labelled
    picked: Rows  # those drawn for labelling, whether or not the sample has them
    label_weights: LabelWeightCounts
    outside: dict[str, Outside]
    dependence: str | None
    production_probabilities: str | None
    quality: tuple[QualityIssue, ...]
    validation_fingerprint: str
    production_fingerprint: str
    profiles: dict[str, Profile]
    output_profile: Profile | None
    plan: Plan
    periods: Periods | None  # None without usable dates
    batch_features: BatchFeatures

    @property
    def periods_differ(self) -> bool:
        """Whether validation shows that a period is no random sample of its rows."""
        alike = not self.batch_features.status and self.validation.units is None
        return self.periods is not None and self.periods.comparable and not alike


def read_dataset(
    validation: Table,
    production: Table,
    settings: AuditSettings,
    mapper: Mapper = map_locally,
    progress: Callable[[int], None] = lambda rows: None,
    calendar: Calendar = LIKE_THE_BATCH,
) -> Dataset:
    """`progress` is called with the number of production rows read so far."""
    _refuse_empty(validation, production)
    plan = Plan(validation.in_memory(), production.in_memory(), settings)
    reference, summariser, ours = _read_validation(plan, validation)
    parts = parts_of(plan.sides[1].table, plan.production)
    summariser = replace(summariser, columns=production.columns if production.digest is None else None)
    if production.rows > settings.sample_rows:
        counts = reduce(OutcomeCounts.__add__, mapper(partial(count_outcomes, len(summariser.classes)), parts))
        rates = Rates.of(settings.sample_rows, production.rows, counts.labelled, counts.predicted, counts.label_weights)
        summariser = replace(summariser, lottery=Lottery.like(reference, production.rows, settings.seed), rates=rates)
    theirs = _merge(mapper, summariser, parts, progress)
    if production.digest is None:
        production.digest = theirs.digest
    if column := plan.production.label_weight:
        theirs.outcome_counts.label_weights.check(column.source)
    sample, rare, labelled, picked = _samples(theirs, summariser, settings.sample_rows)
    _refuse_weightless(sample, sample.usable, "production", plan)
    periods = find_periods(plan, reference, sample, calendar)
    dependence = find_dependence(reference, sample, plan.settings.group, plan.time.name if plan.time else None, periods)
    reference, sample = dependence.validation.assign(reference), dependence.production.assign(sample)
    profiles = {
        name: Profile(scale, ours.counts[name], theirs.counts[name]) for name, scale in summariser.scales.items()
    }
    profiles = _inspect(plan, profiles, (reference, sample), (ours.remarks, theirs.remarks), dependence, periods)
    names, outputs = list(profiles), summariser.signal
    findings = [
        *plan.findings,
        *quality.inspect_outcomes(ours, theirs, (validation.rows, production.rows), settings.label),
        *quality.inspect_long_values((ours.remarks.cut, theirs.remarks.cut)),
        *quality.inspect_ids(sample, settings.id),
        *dependence.findings,
    ]
    return Dataset(
        schema=_schema(plan, profiles, (reference, sample), ours, theirs),
        validation=reference.only(names),
        parts=tuple(replace(part, features=tuple(names), units=dependence.production) for part in parts),
        rows=production.rows,
        labelled=theirs.outcome_counts.labelled,
        sample=sample.only(names),
        rare=dependence.production.assign(rare).only(names),
        predicted_counts=theirs.outcome_counts.predicted,
        labelled_sample=None if labelled is None else dependence.production.assign(labelled).only(names),
        picked=dependence.production.assign(picked).only(names),
        label_weights=theirs.outcome_counts.label_weights,
        outside={name: _outside(profile) for name, profile in profiles.items()},
        dependence=dependence.sentence,
        production_probabilities=theirs.not_probabilities,
        quality=tuple(sorted(findings, key=lambda finding: not finding.broken)),
        validation_fingerprint=validation.fingerprint(),
        production_fingerprint=production.fingerprint(),
        profiles=profiles,
        output_profile=Profile(outputs, ours.signal, theirs.signal)
        if outputs and ours.signal and theirs.signal
        else None,
        plan=plan,
        periods=periods,
        batch_features=find_batch_features(profiles, reference, sample, periods),
    )


def type_like(dataset: Dataset, table: Table, most: int) -> tuple[Rows, Rows]:
    """Seeded samples of another batch, under the same schema: its labelled rows, and any rows if some lack labels.

    Where rows were picked for labelling, the first holds those, weighted to stand for the batch.
    """
    table = dataset.plan.flattening.alike(table)
    reader = (
        dataset.plan.reader_for(table, [feature.name for feature in dataset.schema.features]) if table.rows else None
    )
    if reader is None:
        return dataset.sample[:0], dataset.sample[:0]
    parts = parts_of(table, reader)
    counts = reduce(OutcomeCounts.__add__, map_locally(partial(count_outcomes, 0), parts))
    rates = Rates.of(most, table.rows + 1, counts.labelled, counts.predicted, counts.label_weights)
    rates = replace(rates, uniform=rates.uniform * (counts.labelled < table.rows))
    lottery = Lottery.like(dataset.validation, table.rows, dataset.plan.settings.seed)
    summariser = Summariser({}, None, dataset.schema.classes, None, lottery, rates)
    uniform, _, sample, _ = _samples(_merge(map_locally, summariser, parts, lambda rows: None), summariser, most)
    if sample is None or not len(sample):
        return dataset.sample[:0], dataset.sample[:0]
    if counts.label_weights.matter:
        weights = np.nan_to_num(sample.label_weights, nan=counts.label_weights.standing_alone)
        sample, uniform = sample.reweighted(weights)[weights > 0], uniform[:0]
    sample = replace(sample, keys=sample.keys.drop("label_weight", strict=False))
    return sample.only(dataset.sample.features.names), uniform.only(dataset.sample.features.names)


def _refuse_empty(validation: Table, production: Table) -> None:
    if not validation.rows:
        raise DataError(f"The validation set is empty: {validation.description} gave no rows. Check that source.")
    if not production.rows:
        raise EmptyBatchError(
            f"The production batch is empty: {production.description} gave no rows. "
            "Check that the batch has arrived, and the dates that select it."
        )


def _refuse_weightless(rows: Rows, used: Bools, role: str, plan: Plan) -> None:
    if not rows.weights[used if used.any() else slice(None)].any():
        name = plan.settings.weight
        raise DataError(f"The weight {name!r} is 0 on every usable {role} row. Give some rows a weight above 0.")


def _read_validation(plan: Plan, validation: Table) -> tuple[Rows, Summariser, Summary]:
    columns = validation.columns if validation.digest is None else None
    parts = parts_of(plan.sides[0].table, plan.validation)
    scans = [scan for scans in map_locally(lambda part: list(part.scan(columns)), parts) for scan in scans]
    rows, remarks = Rows.concat([scan[0] for scan in scans]), Remarks()
    for scan in scans:
        remarks.add(scan[1])
    if columns:
        validation.digest = sum(scan[2] for scan in scans)
    if not rows.usable.any():
        raise DataError(
            "No validation row has a readable score or prediction. Check that those columns are the model's."
        )
    if plan.settings.label is not None and np.isnan(rows.labels[rows.usable]).all():
        raise DataError(
            f"No scored validation row has a label in {plan.settings.label!r}. Label it, or leave label out."
        )
    classes = plan.target.classes.names
    outputs = signal(rows, classes)
    _refuse_weightless(rows, rows.usable if plan.settings.label is None else judgeable(rows), "validation", plan)
    bins = plan.settings.psi_bins
    names = rows.features.names
    found = over_columns(lambda name: scale_of(rows.features, name, bins, given_weights(rows)), names, len(rows))
    scales = dict(zip(names, found, strict=True))
    output_scale = None if outputs is None else scale_of(outputs, SIGNAL, bins, given_weights(rows, rows.usable))
    summariser = Summariser(scales, output_scale, classes, None, None, Rates())
    return rows, summariser, summariser.summarise(rows, remarks, 0)


def _merge(mapper: Mapper, summariser: Summariser, parts: list[Part], progress: Callable[[int], None]) -> Summary:
    total: Summary | None = None
    for part, summary in zip(parts, mapper(summariser, parts), strict=True):
        total = summary if total is None else total.add(summary)
        progress(part.start + part.rows)
    assert total is not None
    return total


def _samples(summary: Summary, summariser: Summariser, size: int) -> Samples:
    candidates = Rows.concat(summary.candidates)
    summary.candidates.clear()
    if summariser.lottery is None:
        return Samples(candidates, candidates[:0], None, candidates[drawn(candidates)])
    return draw(candidates, np.concatenate(summary.tickets), summariser.rates, size)


def _inspect(
    plan: Plan,
    profiles: dict[str, Profile],
    sides: tuple[Rows, Rows],
    remarks: tuple[Remarks, Remarks],
    dependence: Dependence,
    periods: Periods | None,
) -> dict[str, Profile]:
    """The features that can be audited. The others, and every finding, are recorded in the plan."""
    wholes = {name: projection.name for projection in plan.production.projections for name in projection.names}
    kept = {}
    for name, profile in profiles.items():
        words, whole = (remarks[0].words[name], remarks[1].words[name]), wholes.get(name, name)
        if whole in plan.left_out:
            continue
        independent = (
            dependence.validation.independent(sides[0], profile.validation.rows, name, profile.scale),
            dependence.production.independent(sides[1], profile.production.rows, name, profile.scale),
        )
        worth = [round(counts.effective.sum()) for counts in (profile.validation, profile.production)]
        inspector = quality.Inspector((min(independent[0], worth[0]), min(independent[1], worth[1])), len(profiles))
        if reason := quality.why_uninformative(profile):
            plan.left_out[name] = reason
            if (
                profile.validation.nulls == profile.validation.rows
                and profile.production.nulls < profile.production.rows
            ):
                plan.possible_inputs.add(name)
        elif broken := inspector.why_broken(profile, words[1], name, sides, periods):
            plan.broke(whole, *broken)
        else:
            kept[name] = profile
            if name == whole or name.endswith("[0]"):
                plan.findings += inspector.inspect(name, profile, words)
    return kept


def _outside(profile: Profile) -> Outside:
    scale, counts = profile.scale, profile.production
    if isinstance(scale, LevelScale):
        return Outside(unseen=commonest(counts.unseen, 20))
    return Outside(counts.below, counts.above, scale.low, scale.high)


def _schema(
    plan: Plan, profiles: dict[str, Profile], sides: tuple[Rows, Rows], ours: Summary, theirs: Summary
) -> Schema:
    reader, table, target = plan.production, plan.sides[1].table, plan.target
    components = {name: (p, index) for p in reader.projections for index, name in enumerate(p.names)}

    def describe(name: str) -> Feature:
        if name in components:
            return Feature(name, "embedding", components[name][0].sql(table, components[name][1]), False)
        column = reader.features.get(name) or reader.segments[name]
        dtype, respelt = table.types[column.source], name in theirs.remarks.respelt
        value, untyped = table.sql(column.source), table.untyped and column.source not in table.derived
        if isinstance(column, LevelColumn):
            return Feature(
                name, "categorical", column.sql(value, dtype, untyped, respelt, name in theirs.remarks.cut), False
            )
        views = (rows.features if name in profiles else rows.segments for rows in sides)
        integral = all(are_whole(chunk.to_numpy()) for view in views for chunk in view.unordered(name).get_chunks())
        sql = (
            column.sql(value, dtype)
            if isinstance(column, DateColumn)
            else column.sql(value, dtype, untyped, respelt, integral)
        )
        return Feature(name, "numeric", sql, integral)

    champion = reader.outcomes.champion
    converted = {name: how for name, how in plan.converted.items() if name not in plan.left_out}
    converted |= {f"({side.role} file)": " ".join(side.table.notes) for side in plan.sides if side.table.notes}
    return Schema(
        features=tuple(map(describe, profiles)),
        task=target.task if plan.settings.label is not None else None,
        classes=target.classes.names,
        has_outputs=champion is not None,
        has_scores=champion is not None and bool(champion.scores),
        probabilities=ours.not_probabilities,
        threshold=target.threshold,
        segments=tuple(map(describe, reader.segments)),
        challengers=tuple(reader.outcomes.challengers),
        left_out=tuple(
            LeftOut(name, plan.left_out[name], name in plan.possible_inputs) for name in in_order(plan.left_out)
        ),
        converted=tuple(Conversion(name, converted[name]) for name in in_order(converted)),
        embeddings=tuple(plan.embeddings),
        time=plan.time.name if plan.time else None,
        time_is_date=plan.time is not None and plan.time.is_date,
    )
