"""The threshold of least cost under the batch's mix, and what moving to it would save."""

from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.diagnostics.row_choice import FOLDS, ChosenRows, choose_rows, fold_of
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.curves import running
from shiftwatch.metrics.custom import cost_definition, cost_matrix
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.metrics.sums import DUST
from shiftwatch.results.details import Threshold
from shiftwatch.settings import AuditSettings

CURVE_POINTS = 60  # enough for a smooth chart; the best threshold is sought among all scores
CANDIDATES = 200  # for a metric that is no sum over rows; neighbours differ by under 1% of either class
LARGEST_SCORE = 1e300  # an infinite margin still needs a finite threshold beside it


class _CostCurve(NamedTuple):
    """Candidate k flags the scores from the k-th distinct one upwards; the last flags none."""

    scores: Floats
    costs: Floats  # (folds, candidates): each fold's part of the cost per row

    @staticmethod
    def of(chosen: ChosenRows, matrix: Floats) -> "_CostCurve":
        terms = list(chosen.weighted.terms(chosen.estimator))
        mass = np.concatenate([term.labels.mass for term in terms])
        counted = mass.any(axis=1)
        if_passed, if_flagged = (mass[counted] @ np.vstack([matrix, matrix.max(axis=0)]) / mass.sum()).T
        scores, ranks = np.unique(np.concatenate([_scores(t.outputs) for t in terms])[counted], return_inverse=True)
        folds = fold_of(np.concatenate([term.buckets for term in terms])[counted].astype(np.intp))
        steps = np.bincount(folds * len(scores) + ranks, if_passed - if_flagged, FOLDS * len(scores)).astype(float)
        return _CostCurve(scores, np.bincount(folds, if_flagged, FOLDS)[:, None] + running(steps.reshape(FOLDS, -1)))

    def points(self, marked: list[float]) -> tuple[tuple[float, float], ...]:
        """Even steps through the rows and through the range of scores, so that neither hides the dip."""
        by_rank = self.scores[np.linspace(0, len(self.scores) - 1, CURVE_POINTS // 2).astype(int)]
        by_value = np.linspace(self.scores[0], self.scores[-1], CURVE_POINTS // 2)
        thresholds = np.unique(np.concatenate([by_rank, by_value, marked]))
        costs = self.costs[:, np.searchsorted(self.scores, thresholds)].sum(axis=0)
        return tuple(zip(thresholds.tolist(), costs.tolist(), strict=True))


def _cheapest(scores: Floats, costs: Floats) -> float:
    """The middle of the first run of equally cheap thresholds."""
    cheap = costs <= costs.min() + 1e-12 * np.abs(costs).max()
    first = int(cheap.argmax())
    last = first + int(np.append(cheap[first:], False).argmin()) - 1
    if first == 0:
        return float(scores[0])
    below = scores[first - 1]
    above = scores[min(last, len(scores) - 1)]
    return float(max((below + above) / 2, np.nextafter(below, np.inf)))


def best_threshold(scores: Floats, labels: LabelMass, definition: Definition) -> float:
    """By any metric of predictions. Half of the candidates lie among the positives, however rare those are."""
    scores = np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE, dtype=float)
    shares = labels.mass[:, :2] / (labels.mass[:, :2].sum(axis=0) + DUST)
    steps = np.linspace(0, 1, CANDIDATES)
    edges = np.unique(np.quantile(scores, steps, weights=shares.sum(axis=1), method="inverted_cdf"))
    scorer, bins = Scorer([definition], 2, []), np.searchsorted(edges, scores, "right") - 1
    passed, flagged = (scorer.tally(Outputs(np.full(len(bins), to)), labels, bins, len(edges)) for to in (0, 1))
    (values,) = scorer.replicates(
        flagged.bucketed.sum(axis=0) + running((passed.bucketed - flagged.bucketed).T).T
    ).values()
    costs = -values if definition.higher_is_better else values
    return _cheapest(edges, np.where(np.isnan(costs), np.nanmax(costs, initial=0) + 1, costs))


def _scores(outputs: Outputs) -> Floats:
    return np.asarray(np.clip(outputs.given_scores, -LARGEST_SCORE, LARGEST_SCORE, dtype=float))


def calibrated_threshold(matrix: Floats) -> float | None:
    """Where flagging and passing cost the same on calibrated scores. None if one is always the cheaper.

    >>> round(calibrated_threshold(np.array([[0, 200], [0, -8000]])), 4)
    0.0244
    """
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) > 0 else None


def choose_threshold(
    weighted: WeightedRows,
    labelled: WeightedRows | None,
    names: tuple[str, ...],
    settings: AuditSettings,
    current: float | None,
    probabilities: bool,
    expected: bool = True,
) -> Threshold | None:
    """`best` is chosen on all rows. Its cost is that of each fold under the threshold that the other folds chose."""
    if settings.costs is None or weighted.classes != 2 or weighted.production.outputs.scores is None:
        return None
    if not (chosen := choose_rows(weighted, labelled, expected)):
        return None
    matrix = cost_matrix(settings.costs, names)
    curve = _CostCurve.of(chosen, matrix)
    whole = curve.costs.sum(axis=0)
    best, by_fold = (
        _cheapest(curve.scores, whole),
        np.array([_cheapest(curve.scores, whole - fold) for fold in curve.costs]),
    )

    def decided(side: Side) -> Outputs:
        return Outputs((_scores(side.outputs) >= by_fold[fold_of(side.buckets)]).astype(np.intp))

    rows, cost = chosen.weighted, cost_definition(matrix)
    scorer = Scorer([cost], 2, [])
    before = rows.draws(scorer, chosen.estimator)[cost.name]
    moved = rows.with_outputs(decided(rows.validation), decided(rows.production))
    after = moved.draws(scorer, chosen.estimator)[cost.name]
    return Threshold(
        basis=chosen.estimator,
        current=current,
        best=best,
        if_calibrated=calibrated_threshold(matrix) if probabilities else None,
        current_cost=before.estimate(cost.bounds),
        best_cost=after.estimate(cost.bounds),
        saving=(before - after).estimate(),
        curve=curve.points([best] if current is None else [best, current]),
    )
