"""Which labelled rows say what the model faces now: those of the batches since the outcomes last changed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.rows import Rows
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.metrics.sums import DUST

CHANGE = 3.0  # standard errors; with less, the batches are taken to be alike
AS_LIKELY = 2.0  # in squared standard errors: of starts that fit about as well, the earliest gives most rows
FEWEST_STEPS = 4  # between batches, to tell how much ordinary ones differ
STEP_PER_ERROR = 0.954  # the median distance between two standard normal draws


def since_change(batches: Sequence[Rows], model: OutcomeModel, scorer: Scorer) -> Sequence[Rows]:
    """Oldest first. Rows from before a change would teach the remedies what is no longer so."""
    if len(batches) == 1:
        return batches
    surprises = [_surprises(rows, model, scorer) for rows in batches]
    sums = np.array([each.sum(axis=1) for each in surprises])
    sizes = np.array([rows.weights @ rows.weights for rows in batches])
    variances = np.outer(sizes / sizes.sum(), (np.hstack(surprises) ** 2).sum(axis=1)) + DUST
    if len(batches) > FEWEST_STEPS:
        steps = np.abs(np.diff(sums / np.sqrt(variances), axis=0))
        variances *= np.maximum(1, np.median(steps, axis=0) / STEP_PER_ERROR) ** 2
    evidence = (sums[::-1].cumsum(axis=0) ** 2 / variances[::-1].cumsum(axis=0))[::-1].max(axis=1)
    return batches[int(np.argmax(evidence >= evidence.max() - AS_LIKELY)) if evidence.max() > CHANGE**2 else 0 :]


def _surprises(rows: Rows, model: OutcomeModel, scorer: Scorer) -> Floats:
    """(2, rows): how far each row's loss, and its label, is from what validation predicts for it."""
    side, name = model.side(rows), scorer.definitions[0].name

    def views(labels: LabelMass) -> Floats:
        values = np.arange(model.classes + 1) if labels.values is None else labels.values
        return np.array([scorer.row_losses(name, side.outputs, labels), (labels.mass * values).sum(axis=1)])

    return (views(LabelMass.of(rows.labels, model.classes)) - views(side.soft)) * rows.weights


def pooled(batches: Sequence[Rows]) -> tuple[Rows, Ints]:
    """The rows together, and the rank of each in time: by batch, and then by the time column."""
    shared = sorted(set.intersection(*(set(each.keys.columns) for each in batches)))
    rows = Rows.concat([replace(each, keys=each.keys.select(shared)) for each in batches])
    batch = pl.Series(np.repeat(np.arange(len(batches)), list(map(len, batches))))
    moments = pl.DataFrame({"batch": batch, "time": rows.keys.get_column("time", default=batch)})
    return rows, moments.to_struct().rank("dense").to_numpy().astype(np.intp)
