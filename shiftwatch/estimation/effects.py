"""Which features' shift moved the metric, as against merely drifting."""

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.dataset.rows import judgeable, outputs_of
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.shift.comparison import Comparison
from shiftwatch.stats.additive import backfit
from shiftwatch.stats.sampling import pick

MOST_FEATURES, ROWS, PASSES = 8, 30_000, 6  # choices that bound the time
LEAST_IMPORTANCE = 0.002  # a feature with less of the shift gets no effect; a choice
LEAST_LOG_WEIGHT = -7  # a row that counts for a thousandth or less must not steer the fit


def metric_effects(
    comparison: Comparison, importance: Floats, scorer: Scorer, classes: int, seed: int
) -> dict[str, float]:
    """Split the log weight into a part for each feature; average what that part does alone and what it does last.

    `scorer` holds the one metric.
    """
    found, own = comparison.shift_model, comparison.validation
    ranked = np.argsort(-importance, kind="stable")[:MOST_FEATURES].tolist()
    leading = [at for at in ranked if importance[at] > LEAST_IMPORTANCE]
    rows = np.flatnonzero(judgeable(own.rows) & (comparison.weights > 0))
    if not found or not leading or not len(rows):
        return {}
    rows = rows[pick(len(rows), ROWS, seed)]
    mass = own.rows.weights[rows] / own.rows.weights.mean()
    log_weights = np.maximum(np.log(comparison.weights[rows] / mass), LEAST_LOG_WEIGHT)
    outputs, labels = outputs_of(own.rows)[rows], LabelMass.of(own.rows.labels[rows], classes)

    def metric(log_weight: Floats) -> float:
        tally = scorer.tally(outputs, labels.scaled(mass * np.exp(log_weight)), np.zeros(len(rows), dtype=int), 1)
        return next(iter(scorer.values(tally.exact).values()))

    plain, shifted = metric(np.zeros(len(rows))), metric(log_weights)
    codes = found.codes[rows]
    tables = backfit(codes, log_weights, leading, PASSES)
    parts = [table[codes.values[at]] for at, table in zip(leading, tables, strict=True)]
    effects = [(metric(part) - plain + shifted - metric(log_weights - part)) / 2 for part in parts]
    return {found.encoder.features[at].name: e for at, e in zip(leading, effects, strict=True) if np.isfinite(e)}
