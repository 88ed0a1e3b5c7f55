"""What earlier batches say about this one, where they come as rows and not as stored audits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.cache import NO_CACHE
from shiftwatch.dataset.reading import Dataset, type_like
from shiftwatch.dataset.rows import Rows, judgeable, mean_output, outputs_of, subset
from shiftwatch.estimation.arrival import find_arrival
from shiftwatch.estimation.forecast import MOST_BATCHES, Recent
from shiftwatch.estimation.outcome_model import OutcomeModel, fit_outcome_model
from shiftwatch.estimation.periods import named_metrics
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.periods import Period
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import FEWEST_ROWS, in_order
from shiftwatch.sources.table import Table

REFITTED_BATCHES = 4  # the latest; older ones would teach what is no longer so


def describe_recent(
    tables: Sequence[Table], dataset: Dataset, model: OutcomeModel, scorer: Scorer, settings: AuditSettings
) -> Recent:
    """`tables` are oldest first."""
    periods: list[Period] = []
    latest: list[Rows] = []
    for step, table in list(enumerate(tables, -len(tables)))[-MOST_BATCHES:]:
        rows = labelled_rows(table, dataset, model, settings.sample_rows // REFITTED_BATCHES)
        if np.count_nonzero(rows.weights) >= FEWEST_ROWS:
            periods.append(_as_period(rows, step, model, scorer))
            latest = [*latest, rows][-REFITTED_BATCHES:]
    if not latest or not dataset.sample.usable.any():
        return Recent()
    tonight, undated = in_order(subset(dataset.sample, dataset.sample.usable)), replace(dataset, periods=None)
    choices = [latest, latest[-1:]] if len(latest) > 1 else [latest]
    refits = (fit_outcome_model(undated, Rows.concat(chosen), settings, NO_CACHE) for chosen in choices)
    return Recent(periods, [_modelled(tonight, refit, scorer) for refit in refits])


def labelled_rows(table: Table, dataset: Dataset, model: OutcomeModel, most: int) -> Rows:
    """A sample of a batch's labelled rows, weighted to stand for all of it."""
    rows, sample = type_like(dataset, table, most)
    if not len(rows := rows[judgeable(rows)]):
        return rows
    rows, arrival = in_order(rows), find_arrival(in_order(sample), model) if len(sample) else None
    return arrival.reweighted(rows) if arrival else rows.reweighted(np.ones(len(rows)))  # all get the column


def _modelled(rows: Rows, model: OutcomeModel, scorer: Scorer) -> Floats:
    return model.metrics(model.side(rows), scorer)


def _as_period(rows: Rows, step: int, model: OutcomeModel, scorer: Scorer) -> Period:
    """No forecast reads its standard errors."""
    outputs, modelled = outputs_of(rows), _modelled(rows, model, scorer)
    tally = scorer.tally(
        outputs, LabelMass.of(rows.labels, model.classes, rows.weights), np.zeros(len(rows), dtype=int), 1
    )
    figures = np.array([list(scorer.values(tally.exact).values()), modelled, np.zeros(len(modelled))])
    return Period(len(rows), named_metrics(scorer, figures), step=step, mean_output=mean_output(rows))
