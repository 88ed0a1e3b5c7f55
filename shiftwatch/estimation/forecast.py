"""What the metric is likely to be tonight, from the labels of recent batches.

It is kept apart from `expected`: a baseline that followed a drifting model would hide the drift.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftwatch.dataset.reading import Dataset, type_like
from shiftwatch.dataset.rows import Rows, judgeable, subset
from shiftwatch.estimation.metric_draws import Family
from shiftwatch.estimation.outcome_model import OutcomeModel, fit_outcome_model
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import FEWEST_ROWS, in_order
from shiftwatch.sources.table import Table
from shiftwatch.stats.boosting import boost
from shiftwatch.stats.bootstrap import REPLICATES, Draws

MOST_BATCHES = 4  # recent ones, which share one sample's rows; a choice
HALF_TRUST_ROWS = 100  # a batch with this many labels moves the level by half of what it shows


def forecast(
    dataset: Dataset, validated: OutcomeModel, recent: Sequence[Table], scorer: Scorer, settings: AuditSettings
) -> dict[str, Estimate]:
    """For the whole batch, the median of three outcome models: of the recent batches, the last, and validation.

    The first knows most, the second is freshest, and the third is right where the drift was a passing one.
    """
    typed = (type_like(dataset, table, settings.sample_rows // MOST_BATCHES) for table in recent[-MOST_BATCHES:])
    batches = [in_order(rows[judgeable(rows)]) for rows in typed if judgeable(rows).sum() >= FEWEST_ROWS]
    if not batches or not dataset.sample.usable.any():
        return {}
    rows = in_order(subset(dataset.sample, dataset.sample.usable))

    def levels_from(chosen: Sequence[Rows]) -> list[Family]:
        model = fit_outcome_model(dataset.schema, Rows.concat(chosen), settings, boost)
        return _levels(model, list(map(len, chosen)), rows, scorer)

    (promised,), path = _levels(validated, [len(validated.rows)], rows, scorer), levels_from(batches)
    latest = levels_from(batches[-1:])[0] if len(batches) > 1 else path[0]
    steps = path if len(batches) > 1 else [promised, *path]
    return {
        d.name: _one_step_on([level[d.name] for level in steps], latest[d.name], promised[d.name]).estimate(d.bounds)
        for d in scorer.definitions
    }


def _levels(model: OutcomeModel, sizes: Sequence[int], rows: Rows, scorer: Scorer) -> list[Family]:
    """The metrics of `rows` by one model, corrected in turn by its residuals on each batch that it was fitted on."""
    tonight = model.side(rows, np.ones(len(rows)))
    pooled = model.weighted(tonight, None, np.ones(len(model.rows), dtype=bool), True)
    batch_of = np.repeat(np.arange(len(sizes)), sizes)
    return [
        replace(
            pooled, validation=pooled.validation[batch_of == at], correction=np.full(size, 1 / (size + HALF_TRUST_ROWS))
        ).draws(scorer, "expected")
        for at, size in enumerate(sizes)
    ]


def _one_step_on(path: Sequence[Draws], latest: Draws, promised: Draws) -> Draws:
    """The interval allows for another step like those along the path, and for the recent models' disagreement."""
    last, steps = path[-1], np.diff([level.value for level in path])
    steps = steps[np.isfinite(steps)]
    if not last.defined or not len(steps):
        return last
    values = [draws.value if draws.defined else last.value for draws in (last, latest, promised)]
    centre = float(np.median(values))
    spread = np.sqrt(np.mean(steps**2) + (centre - last.value) ** 2)
    drift = spread * np.random.default_rng(0).standard_normal(REPLICATES)
    return Draws(centre, last.replicates + centre - last.value + drift, min(last.freedom, len(steps) + 1))
