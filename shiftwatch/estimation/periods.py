"""Each of validation's periods as if it were a batch: what was observed, and what the other periods expected."""

from collections.abc import Mapping, Sequence

import numpy as np

from shiftwatch.arrays import Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.periods import FEWEST_PERIOD_ROWS, Periods
from shiftwatch.dataset.rows import outputs_of
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.results.periods import Period, PeriodMetric
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.bootstrap import multipliers
from shiftwatch.stats.sampling import scramble

BUCKETS, REPLICATES = 64, 200  # give a standard error to a tenth of itself, at a small part of an interval's cost


def describe_periods(
    periods: Periods | None,
    model: OutcomeModel | None,
    scorer: Scorer | None,
    misfits: Mapping[int, float],
    settings: AuditSettings,
    cache: Cache,
) -> tuple[Period, ...]:
    """Only periods that are enough to compare, and were each held out of the outcome model, get metrics."""
    if not periods:
        return ()
    metrics: dict[int, dict[str, PeriodMetric]] = {}
    means: dict[int, float] = {}
    if model and scorer and periods.comparable:
        of_row = periods.of_row[model.rows.positions]
        members = {at: np.flatnonzero(of_row == at) for at in periods.latest.tolist()}
        members = {
            at: rows for at, rows in members.items() if np.count_nonzero(model.rows.weights[rows]) >= FEWEST_PERIOD_ROWS
        }
        wanted = [(definition.name, definition.unavailable) for definition in scorer.definitions]
        key = wanted, settings.record(), members, model.inputs
        tables = cache.value(np.ndarray, key, lambda: _measure(model, list(members.values()), scorer))
        metrics = {at: named_metrics(scorer, table) for at, table in zip(members, tables, strict=True)}
        strength = outputs_of(model.rows).strength
        means = {
            at: float(np.average(strength[rows], weights=model.rows.weights[rows])) for at, rows in members.items()
        }
    sizes, steps = np.bincount(periods.of_row + 1)[1:].tolist(), periods.steps.tolist()
    return tuple(
        Period(sizes[at], metrics.get(at, {}), at, steps[at], means.get(at), misfits.get(at))
        for at in periods.latest.tolist()
    )


def named_metrics(scorer: Scorer, table: Floats) -> dict[str, PeriodMetric]:
    pairs = zip(scorer.definitions, table.T, strict=True)
    return {
        definition.name: PeriodMetric(*column.tolist()) for definition, column in pairs if np.isfinite(column).all()
    }


def _measure(model: OutcomeModel, members: Sequence[Ints], scorer: Scorer) -> Floats:
    """(periods, 3, metrics): observed, expected, and the standard error of their difference."""
    outputs, count = outputs_of(model.rows), len(model.rows)
    scorer = Scorer(scorer.definitions, model.classes, [outputs])  # with no trace of the batch
    weights = model.rows.weights / model.rows.weights.mean()
    masses = LabelMass.of(model.rows.labels, model.classes, weights), model.soft.scaled(weights)
    buckets = (scramble(np.arange(count), model.seed) % np.uint64(BUCKETS)).astype(np.intp)
    draws = multipliers(model.seed, 1)[:REPLICATES, :BUCKETS]

    def tallies(rows: Ints | slice) -> list[Tally]:
        return [scorer.tally(outputs[rows], mass[rows], buckets[rows], BUCKETS) for mass in masses]

    whole = np.subtract(*(tally.exact for tally in tallies(slice(None))))
    tables = np.empty((len(members), 3, len(scorer.definitions)))
    for table, rows in zip(tables, members, strict=True):
        actual, soft = pair = tallies(rows)
        # As a batch is, the period is corrected by the outcome model's mean residual on the other rows.
        residual = (whole - actual.exact + soft.exact) * weights[rows].sum() / max(1, count - weights[rows].sum())
        table[:2] = [list(scorer.values(sums).values()) for sums in (actual.exact, soft.exact + residual)]
        observed, expected = (np.array(list(scorer.replicates(draws @ t.bucketed).values())) for t in pair)
        table[2] = np.ma.masked_invalid(observed - expected).std(axis=1).filled(np.nan)
    return tables
