"""The outcome model with the labelled rows behind it, and those rows weighted to match a batch."""

from dataclasses import dataclass

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.rows import Rows, judgeable, outputs_of, subset
from shiftwatch.dataset.schema import Schema
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.encoding import Matrix, unit_keys
from shiftwatch.shift.model import spread_out, training_rows
from shiftwatch.shift.propensity.weights import UNBRIDGED, UNBRIDGED_BY_REGRESSION, Weighting
from shiftwatch.stats.outcome import Labelled, Predict, fit_outcome
from shiftwatch.stats.refinement import Booster
from shiftwatch.stats.sampling import Keys, buckets_of, deal_folds, fold_count, pick


@dataclass(frozen=True)
class OutcomeModel:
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

    def weighted(
        self, production: Side, weighting: Weighting | None, known: Bools, trust_outputs: bool
    ) -> WeightedRows:
        """`weighting` covers the labelled rows that are `known`."""
        weights = correction = np.zeros(len(self.rows))
        inflations = 1.0, 1.0
        if weighting:
            unbridged, faded = UNBRIDGED if self.classes else UNBRIDGED_BY_REGRESSION, weighting.correction()
            inflations = weighting.inflation(weighting.weights), weighting.inflation(faded, unbridged)
            weights, correction = (spread_out(each, known) / known.sum() for each in (weighting.weights, faded))
        own = Side(outputs_of(self.rows), self.rows.labels, self.soft, weights, buckets_of(self.keys))
        return WeightedRows(own, production, correction, self.classes, self.seed, *inflations, trust_outputs)


def fit_outcome_model(schema: Schema, rows: Rows, settings: AuditSettings, booster: Booster) -> OutcomeModel:
    """Fitted on those of the rows that have both an output and a label."""
    rows = subset(rows, judgeable(rows))
    seed, classes, outputs = settings.seed, len(schema.classes), outputs_of(rows)
    keys, matrix = unit_keys(rows, 0, seed), Matrix.fit(schema.features, rows)
    count = fold_count(len(rows))
    strata: Ints = rows.labels.astype(int) if classes else np.zeros(len(rows), dtype=int)
    folds, x = deal_folds(keys, strata, count), matrix.of(rows)
    train = pick(len(rows), training_rows(settings), seed)
    labelled = Labelled(x[train], list(matrix.levels), outputs[train], rows.labels[train], folds[train], count)
    predict = fit_outcome(labelled, classes, seed, booster)
    return OutcomeModel(rows, keys, predict(x, outputs, folds), classes, matrix, predict, count, seed)
