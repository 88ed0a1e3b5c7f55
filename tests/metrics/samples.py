"""Generated rows with a known truth."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.catalogue import choose
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.bootstrap import BUCKETS


class Sample(NamedTuple):
    outputs: Outputs
    labels: np.ndarray
    weights: np.ndarray
    classes: int

    @property
    def mass(self):
        return LabelMass.of(self.labels, self.classes).scaled(self.weights)

    def rows(self, index):
        return Sample(self.outputs[index], self.labels[index], self.weights[index], self.classes)


def sample(classes, rows=400, seed=0, ties=False):
    """Calibrated scores, or for 0 classes a regression, with uneven weights."""
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(size=rows)
    if not classes:
        predicted = rng.normal(20, 4, rows)
        return Sample(Outputs(predicted), predicted + rng.normal(0.3, 2, rows), weights, 0)
    p = softmax(rng.integers(0, 3, (rows, classes)) if ties else rng.normal(0, 1.5, (rows, classes)), axis=1)
    labels = (rng.random((rows, 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1).astype(float)
    return Sample(Outputs(p.argmax(axis=1), p[:, 1] if classes == 2 else p), labels, weights, classes)


def names(classes):
    return tuple(f"c{index}" for index in range(classes))


def definitions(classes, has_scores=True, not_probabilities=None, **settings):
    task = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    options = AuditSettings(**{"metrics": ("all",)} | settings)
    return choose(task, names(classes), options, has_scores=has_scores, not_probabilities=not_probabilities)


def scorer_for(rows, **settings):
    chosen = definitions(rows.classes, rows.outputs.scores is not None, **settings)
    return Scorer(chosen, rows.classes, [rows.outputs])


def tally(scorer, outputs, mass, count=8):
    return scorer.tally(outputs, mass, np.arange(len(outputs)) % count, count)


def values(rows, **settings):
    scorer = scorer_for(rows, **settings)
    return scorer.values(tally(scorer, rows.outputs, rows.mass).exact)


def from_matrix(matrix):
    """One weighted row for each cell of a confusion matrix."""
    cells = np.array(matrix, dtype=float)
    true, predicted = np.indices(cells.shape).reshape(2, -1)
    return Sample(Outputs(predicted), true.astype(float), cells.ravel(), len(cells))


def side(rows, soft=None, buckets=None):
    """Without `soft`, the outcome model believes the scores, or failing those the predictions."""
    if soft is None:
        scores = rows.outputs.scores
        soft = LabelMass.of(rows.outputs.predicted.astype(float), rows.classes)
        if scores is not None:
            known = [1 - scores, scores] if scores.ndim == 1 else [scores]
            soft = LabelMass(np.column_stack([*known, np.zeros(len(scores))]))
    buckets = np.arange(len(rows.labels)) % BUCKETS if buckets is None else buckets
    return Side(rows.outputs, rows.labels, soft, rows.weights / rows.weights.sum(), buckets, np.ones(len(buckets)))


def weighted_rows(validation, production, fade=1.0):
    """Production rows count equally. `fade` is the share of the residual correction that is kept."""
    first, second = side(validation), side(production._replace(weights=np.ones(len(production.labels))))
    return WeightedRows(first, second, fade * first.weights, validation.classes, seed=0)


def binary_outputs(scores):
    return Outputs((scores >= 0.5).astype(int), scores)


MEAN_SQUARED_WEIGHT = np.exp(0.5**2)  # of `shifted` at its usual shift: what reweighting multiplies a variance by


def shifted(rows, seed, score=expit, truth=expit, shift=0.5, fade=1.0):
    """A binary model of one normal feature whose mean moves by `shift`, with the true density ratio as weights."""
    rng = np.random.default_rng(seed)
    sides = []
    for centre in (0.0, shift):
        x = rng.normal(centre, 1, rows)
        labels = (rng.random(rows) < truth(2 * x)).astype(float)
        sides.append(Sample(binary_outputs(score(2 * x)), labels, np.exp(shift * x), 2))
    return weighted_rows(*sides, fade=fade)
