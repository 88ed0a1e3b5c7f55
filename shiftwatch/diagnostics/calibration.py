"""Whether scores mean what they say under the batch's mix, and whether recalibrating them would help."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.diagnostics.recalibration import try_recalibrations
from shiftwatch.diagnostics.row_choice import choose_rows, every_estimator
from shiftwatch.estimation.estimators import Estimator, Side, WeightedRows
from shiftwatch.metrics import probability
from shiftwatch.metrics.curves import running
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.probability import QUANTILE_BINS, SCORED_CURVES, Bins
from shiftwatch.metrics.scorer import BUCKETED, EXACT, Scorer
from shiftwatch.metrics.sums import DUST, ratio, row_cells, row_sums
from shiftwatch.results.details import Calibration, Reliability, ReliabilityPoint
from shiftwatch.settings import AuditSettings


class _Sums(NamedTuple):
    """Event mass, all mass and score mass by score, highest first."""

    exact: Floats  # (1, 3, 1, cells)
    bucketed: Floats  # (sides, buckets, 3, bins)

    @staticmethod
    def of(weighted: WeightedRows, scorer: Scorer, estimator: Estimator) -> "_Sums":
        tallies = weighted.tallies(scorer, estimator).values()
        exact = scorer.blocks(np.sum([tally.exact for tally in tallies], axis=0)[None], EXACT)[SCORED_CURVES]
        return _Sums(exact, np.stack([scorer.blocks(t.bucketed, BUCKETED)[SCORED_CURVES][:, :, 0] for t in tallies]))


def check_calibration(
    weighted: WeightedRows, labelled: WeightedRows | None, settings: AuditSettings, expected: bool
) -> Calibration | None:
    top_class, same = weighted.classes > 2, labelled is weighted
    weighted = _as_binary(weighted)
    labelled = weighted if same else labelled and _as_binary(labelled)
    sides = [weighted.validation, weighted.production, *([labelled.production] if labelled and not same else [])]
    metrics = [metric for metric in probability.definitions(2) if metric.name in ("ece", "brier")]
    scorer = Scorer(metrics, 2, [side.outputs for side in sides])
    sums = {b: _Sums.of(rows, scorer.only(["ece"]), b) for b, rows in every_estimator(weighted, labelled, expected)}
    curves = tuple(_reliability(estimator, found) for estimator, found in sums.items() if found.exact[0, 1].sum() > 0)
    if not curves:
        return None
    chosen = choose_rows(weighted, labelled, expected)
    if chosen is None:
        return Calibration(curves, "expected" if labelled is None else "observed", (), top_class)
    negative_share = None if top_class else settings.negative_share
    by_bucket = sums[chosen.estimator].bucketed.sum(axis=0)
    tried = try_recalibrations(chosen, scorer.only(["brier"]), by_bucket, negative_share)
    return Calibration(curves, chosen.estimator, tuple(tried), top_class)


def _as_binary(weighted: WeightedRows) -> WeightedRows:
    """With more than two classes, the question is whether the class scored highest is the right one."""

    def reduced(side: Side) -> Side:
        top = side.outputs.given_scores.argmax(axis=1)
        right = row_cells(side.soft.mass, top)
        return replace(
            side,
            outputs=Outputs(np.ones_like(top), row_cells(side.outputs.given_scores, top)),
            labels=np.where(np.isnan(side.labels), np.nan, side.labels == top),
            soft=LabelMass(np.column_stack([row_sums(side.soft.mass) - right, right, np.zeros(len(top))])),
        )

    if weighted.classes == 2:
        return weighted
    validation, production = reduced(weighted.validation), reduced(weighted.production)
    return replace(weighted, validation=validation, production=production, classes=2, arrival=None)


def _reliability(estimator: Estimator, sums: _Sums) -> Reliability:
    bins = Bins.of(sums.exact)
    pairs = np.column_stack([bins.score[0, 0], bins.rate[0, 0]]).round(9).tolist()
    # A score shared by many rows fills several bins, which are one point.
    points = (ReliabilityPoint(score, rate, len(list(run)) / QUANTILE_BINS) for (score, rate), run in groupby(pairs))
    return Reliability(estimator, tuple(points), float(bins.error[0]), _noise_floor(sums.bucketed))


def _noise_floor(bucketed: Floats) -> float:
    """The mean of |error| over bins if each bin's error were only noise: sqrt(2 / pi) standard errors.

    The noise is measured between buckets, so that it holds the weights and any dependence between rows.
    """
    totals = running(bucketed[:, :, 1].sum(axis=(0, 1)))
    start, end = totals[:-1, None] / totals[-1], totals[1:, None] / totals[-1]
    edges = np.linspace(0, 1, QUANTILE_BINS + 1)
    passed = np.where(end - start > DUST, np.clip(ratio(edges - start, end - start, DUST), 0, 1), edges > start)
    passed[:, -1] = 1
    shares = np.diff(passed, axis=1)  # of each fine bin, in each quantile bin
    errors, mass = (bucketed[:, :, 0] - bucketed[:, :, 2]) @ shares, np.abs(bucketed[:, :, 1]) @ shares
    side_mass = mass.sum(axis=1, keepdims=True)
    errors -= mass * ratio(errors.sum(axis=1, keepdims=True), side_mass, DUST * totals[-1], otherwise=0.0)
    return float(np.sqrt(2 / np.pi) * np.sqrt(np.square(errors).sum(axis=(0, 1))).sum() / totals[-1])
