"""The check on outputs where periods differ. No weights balance one night, so a surrogate of the model stands in.

It predicts each output's rank from the features, and the batch must suit it about as well as validation's periods do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from shiftwatch.arrays import Floats
from shiftwatch.cache import Cache
from shiftwatch.dataset.periods import Periods
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.dataset.schema import Feature
from shiftwatch.results.audit import OutputTest
from shiftwatch.shift.encoding import Matrix
from shiftwatch.stats.boosting import Problem
from shiftwatch.stats.refinement import refine
from shiftwatch.stats.sampling import pick
from shiftwatch.stats.separation import placements

ROWS = 16_000  # a side; more cost time and show the same
RANK_VARIANCE = 1 / 12
# A season that validation lacks suits the surrogate less than its own periods do, so a batch may be this many times
# as far off as the period at this quantile. Both are choices.
LEEWAY, USUAL_QUANTILE = 2.0, 0.95
# Where a feature has moved on, the model's response to it is unknown, and may move its outputs by this much.
MOVED_ON_MISFIT, MOVED_ON_OFFSET = 0.1, 0.5
MISSED_SHIFT = 0.1  # of the outputs' whole move, which a surrogate follows only in part


class SurrogateCheck(NamedTuple):
    tests: tuple[OutputTest, ...]
    misfit: float
    by_period: dict[int, float]


def check_surrogate(
    features: Sequence[Feature],
    validation: Rows,
    batch: Rows,
    periods: Periods,
    *,
    moved_on: bool,
    cache: Cache,
    seed: int,
) -> SurrogateCheck | None:
    """Both sides are in canonical order, and every row of `batch` has an output."""
    period = np.where(validation.usable, periods.of_row[validation.positions], -1)
    members = {int(number): np.flatnonzero(period == number) for number in periods.latest}
    members = {
        number: at[pick(len(at), ROWS // len(members), seed, validation.weights[at])]
        for number, at in members.items()
        if len(at) > 1
    }
    if len(members) < 3:  # too few for a spread
        return None
    chosen = np.concatenate(list(members.values()))
    own, other = validation[chosen], batch[pick(len(batch), ROWS, seed, batch.weights)]
    matrix, folds = Matrix.fit(features, own), periods.folds(own, 2)
    ranks = [placements(_signal(rows), _signal(own)) - 0.5 for rows in (own, other)]
    # The last column is the place of the audited model's output, which is here the target.
    x, new_x = (np.pad(matrix.of(rows), ((0, 0), (0, 1))) for rows in (own, other))
    predict = refine(Problem(x, ranks[0], folds, [np.zeros(len(x))] * 2, list(matrix.levels), "l2"), cache, seed)
    residuals = ranks[0] - predict(x, np.zeros(len(x)), folds)
    usual = np.array([_departures(residuals[period[chosen] == number]) for number in members])
    tonight = _departures(ranks[1] - predict(new_x, np.zeros(len(other)), np.arange(len(other)) % 2))
    allowed = np.maximum(usual.max(axis=0), LEEWAY ** np.array([1, 2]) * np.quantile(usual, USUAL_QUANTILE, axis=0))
    allowed *= max(1.0, len(own) / len(members) / len(other)) ** np.array([0.5, 1])  # a smaller batch is noisier
    allowed += moved_on * np.array([MOVED_ON_MISFIT, MOVED_ON_OFFSET]) + MISSED_SHIFT * _departures(ranks[1])[1]
    distances = (tonight - usual.mean(axis=0)) / (usual.std(axis=0, ddof=1) + 1e-12)
    p_values = np.minimum(1, len(tonight) * stdtr(len(usual) - 1, -distances))
    tests = tuple(map(OutputTest, p_values.tolist(), (tonight - allowed).tolist()))
    return SurrogateCheck(tests, float(tonight[0]), dict(zip(members, usual[:, 0].tolist(), strict=True)))


def _signal(rows: Rows) -> Floats:
    """One number that orders rows by their prediction, and then by their score."""
    outputs = outputs_of(rows)
    strength = outputs.strength.astype(np.float32).astype(float)  # the file format does not matter
    return strength if outputs.scores is None else outputs.predicted + np.arctan(strength) / np.pi


def _departures(residuals: Floats) -> Floats:
    """The misfit, which is 0 for a perfect surrogate and 1 for shuffled outputs; and the offset, on PSI's scale."""
    return np.array([residuals.var() / 2 / RANK_VARIANCE, residuals.mean() ** 2 / RANK_VARIANCE])
