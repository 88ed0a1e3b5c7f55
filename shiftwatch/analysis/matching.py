"""Validation rows matched to production rows, as evidence for every metric."""

from dataclasses import dataclass

import numpy as np

from shiftwatch.analysis.encoding import Matrix, unit_keys
from shiftwatch.analysis.evidence import Evidence, Side
from shiftwatch.analysis.shift import spread_out, training_rows
from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.data.rows import Rows
from shiftwatch.data.schema import Schema
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.outcome import Labelled, Predict, fit_outcome
from shiftwatch.stats.refinement import Booster
from shiftwatch.stats.units import Keys, buckets_of, deal_folds, pick
from shiftwatch.stats.weights import UNBRIDGED, UNBRIDGED_BY_REGRESSION, Weighting


def outputs_of(rows: Rows) -> Outputs:
    assert rows.outputs is not None
    return rows.outputs


def judgeable(rows: Rows) -> Bools:
    """Rows with both an output and a label."""
    return np.asarray(rows.usable & ~np.isnan(rows.labels))


def subset(rows: Rows, keep: Bools) -> Rows:
    return rows if keep.all() else rows[keep]


@dataclass(frozen=True)
class Reference:
    """Labelled rows, and the outcome model fitted on them."""

    rows: Rows
    keys: Keys
    soft: LabelMass  # held out
    classes: int
    matrix: Matrix
    predict: Predict
    fold_count: int
    seed: int

    def side(self, rows: Rows, weights: Floats) -> Side:
        """Production rows, each scored by one fold's model, as a held-out row is."""
        keys = unit_keys(rows, 1, self.seed)
        soft = self.predict(self.matrix.of(rows), outputs_of(rows), np.arange(len(rows)) % self.fold_count)
        return Side(outputs_of(rows), rows.labels, soft, weights / (weights.sum() or 1), buckets_of(keys))

    def evidence(self, production: Side, weighting: Weighting | None, known: Bools, trust_outputs: bool) -> Evidence:
        """`weighting` covers the reference rows that are `known`."""
        weights = correction = np.zeros(len(self.rows))
        doubts = 1.0, 1.0
        if weighting:
            unbridged = UNBRIDGED if self.classes else UNBRIDGED_BY_REGRESSION
            doubts = weighting.doubt(weighting.weights), weighting.doubt(weighting.correction(), unbridged)
            weights = spread_out(weighting.weights, known) / known.sum()
            correction = spread_out(weighting.correction(), known) / known.sum()
        own = Side(outputs_of(self.rows), self.rows.labels, self.soft, weights, buckets_of(self.keys))
        return Evidence(own, production, correction, self.classes, self.seed, *doubts, trust_outputs)


def fit_reference(schema: Schema, rows: Rows, settings: AuditSettings, booster: Booster) -> Reference:
    """Fitted on those of the rows that have both an output and a label."""
    rows = subset(rows, judgeable(rows))
    seed, classes, outputs = settings.seed, len(schema.classes), outputs_of(rows)
    keys, matrix = unit_keys(rows, 0, seed), Matrix.fit(schema.features, rows)
    count = 4 if len(rows) < 30_000 else 2
    strata: Ints = rows.labels.astype(int) if classes else np.zeros(len(rows), dtype=int)
    folds, x = deal_folds(keys, strata, count), matrix.of(rows)
    train = pick(len(rows), training_rows(settings), seed)
    labelled = Labelled(x[train], list(matrix.levels), outputs[train], rows.labels[train], folds[train], count)
    predict = fit_outcome(labelled, classes, seed, booster)
    return Reference(rows, keys, predict(x, outputs, folds), classes, matrix, predict, count, seed)
