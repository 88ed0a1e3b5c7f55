"""Which labelled rows say what the model faces now: those of the batches since the outcomes last changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.periods import FEWEST_PERIODS, Periods
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.metrics.sums import DUST
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.stats.sampling import effective_size, pick

CHANGE = 3.0  # standard errors; with less, the batches are taken to be alike
FEWEST_STEPS = 4  # between batches, to tell how much ordinary ones differ
STEP_PER_ERROR = 0.954  # the median distance between two standard normal draws
MEDIAN_NOISE = 2.5  # two standard errors of that median, for one step: a chance excess would hide a change
WORST_SPELL = 10  # times the spread of ordinary batches; their tails are heavy, as with storms


class Window(NamedTuple):
    batches: Sequence[Rows]
    like_a_spell: bool  # ordinary batches differ so much that this change may be one of their bad spells


def since_change(
    batches: Sequence[Rows], model: OutcomeModel, scorer: Scorer, periods: Periods | None, fallen: bool
) -> Window:
    """Oldest first. Rows from before a change would teach the remedies what is no longer so.

    Where the model is known to have `fallen`, the only question is when.
    """
    surprises = [_surprises(rows, model.side(rows).soft, model.classes, scorer) for rows in batches]
    sums = np.array([each.sum(axis=1) for each in surprises])
    sizes = np.array([rows.weights @ rows.weights for rows in batches])
    variances = np.outer(sizes / sizes.sum(), (np.hstack(surprises) ** 2).sum(axis=1)) + DUST
    if len(batches) > FEWEST_STEPS:
        steps = np.median(np.abs(np.diff(sums / np.sqrt(variances), axis=0)), axis=0) / STEP_PER_ERROR
        variances *= np.where(steps > 1 + MEDIAN_NOISE / np.sqrt(len(batches) - 1), steps, 1) ** 2
    evidence = (sums[::-1].cumsum(axis=0) ** 2 / variances[::-1].cumsum(axis=0))[::-1].max(axis=1)
    start = int(evidence.argmax()) if fallen or evidence.max() > CHANGE**2 else 0
    masses = [rows.weights for rows in batches]
    spread = _spread(surprises[:start], masses[:start])
    if periods:
        own, of_row = _surprises(model.rows, model.soft, model.classes, scorer), periods.of_row[model.rows.positions]
        members = [np.flatnonzero(of_row == at) for at in periods.latest]
        spread = np.maximum(spread, _spread([own[:, at] for at in members], [model.rows.weights[at] for at in members]))
    size = np.abs(sums[start:].sum(axis=0)) / sum(map(np.sum, masses[start:]))
    return Window(batches[start:], bool(spread.any() and (size <= WORST_SPELL * spread)[spread > 0].all()))


def _spread(surprises: Sequence[Floats], weights: Sequence[Floats]) -> Floats:
    """How far the mean surprises of ordinary batches differ, beyond row noise. 0 unless Cochran's test shows it."""
    kept = [(each, own) for each, own in zip(surprises, weights, strict=True) if own.any()]
    if len(kept) < FEWEST_PERIODS:
        return np.zeros(2)
    means = np.array([each.sum(axis=1) / own.sum() for each, own in kept])
    sizes = np.array([effective_size(own) for _, own in kept])
    per_row = sum((each**2).sum(axis=1) for each, _ in kept) / sum(own @ own for _, own in kept)
    scatter = sizes @ (means - np.average(means, axis=0, weights=sizes)) ** 2
    excess = np.maximum(0, scatter - (len(kept) - 1) * per_row) / (sizes.sum() - sizes @ sizes / sizes.sum())
    return np.where(scatter > chdtri(len(kept) - 1, SIGNIFICANCE) * per_row + DUST, np.sqrt(excess), 0.0)


def _surprises(rows: Rows, soft: LabelMass, classes: int, scorer: Scorer) -> Floats:
    """(2, rows): how far each row's loss, and its label, is from what validation predicts for it."""
    outputs, name = outputs_of(rows), scorer.definitions[0].name

    def views(labels: LabelMass) -> Floats:
        values = np.arange(classes + 1) if labels.values is None else labels.values
        return np.array([scorer.row_losses(name, outputs, labels), (labels.mass * values).sum(axis=1)])

    return (views(LabelMass.of(rows.labels, classes)) - views(soft)) * rows.weights


def pooled(batches: Sequence[Rows], most: int, seed: int) -> tuple[Rows, Ints]:
    """About `most` of the rows together, and the number of each one's batch."""
    shared = sorted(set.intersection(*(set(each.keys.columns) for each in batches)))
    each_most = most // len(batches) if sum(map(len, batches)) > most else most
    thinned = [replace(each, keys=each.keys.select(shared))[pick(len(each), each_most, seed)] for each in batches]
    return Rows.concat(thinned), np.repeat(np.arange(len(batches)), list(map(len, thinned)))
