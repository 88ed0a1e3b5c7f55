"""Metrics of scores as probabilities."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.metrics.classification import Shares
from shiftwatch.metrics.curves import POINT_BINS, Curves, read_at, running
from shiftwatch.metrics.definition import Definition, mean_loss
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.sums import Margins, Total, mean, ratio, row_dots, row_sums

QUANTILE_BINS = 10  # the customary number for a calibration error
LEAST_PROBABILITY = float(np.finfo(float).eps)  # as scikit-learn clips
SCORED_CURVES = Curves(with_scores=True, bins=POINT_BINS)


def _probabilities(outputs: Outputs) -> Floats:
    scores = outputs.given_scores.astype(float, copy=False)
    return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


def log_loss(outputs: Outputs, labels: LabelMass) -> Floats:
    clipped = np.clip(_probabilities(outputs), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    known = row_dots(labels.mass[:, :-1], np.log(clipped, out=clipped))
    return np.asarray(-known - labels.mass[:, -1] * np.log(LEAST_PROBABILITY))


def brier(outputs: Outputs, labels: LabelMass) -> Floats:
    """The sum over classes of (p - y)², halved for two classes so that it is the positive class's term."""
    p = _probabilities(outputs)
    losses = row_sums(labels.mass) * (row_dots(p, p) + 1) - 2 * row_dots(labels.mass[:, :-1], p)
    return losses / 2 if p.shape[1] == 2 else losses


class Bins(NamedTuple):
    """The event's rate and the mean score in bins of equal mass, each (replicates, curves, bins), lowest first."""

    rate: Floats
    score: Floats

    @staticmethod
    def of(curves: Floats) -> "Bins":
        totals = running(curves.swapaxes(0, 1))
        mass = totals[1, ..., -1:]
        position, sums = ratio(totals[1], mass, otherwise=0.0), totals[::2]
        inner = [read_at(position, sums, edge / QUANTILE_BINS) for edge in range(1, QUANTILE_BINS)]
        edges = np.stack([sums[..., 0], *inner, sums[..., -1]], axis=-1)
        return Bins(*np.clip(ratio(np.diff(edges)[..., ::-1], mass / QUANTILE_BINS), 0, 1))

    @property
    def error(self) -> Floats:
        return np.asarray(np.abs(self.rate - self.score).mean(axis=(1, 2)))


def _ece(curves: Floats) -> Floats:
    return Bins.of(curves).error


def _reliability(curves: Floats) -> Floats:
    bins = Bins.of(curves)
    return row_sums(np.square(bins.rate - bins.score).mean(axis=2))


def _uncertainty(margins: Floats) -> Floats:
    true = Shares.of(margins).true
    return (1 - row_dots(true, true)) / (2 if margins.shape[-1] == 3 else 1)


def _resolution(curves: Floats, margins: Floats, total: Floats) -> Floats:
    """Holds the within-bin terms too, so that reliability - resolution + uncertainty is exactly the Brier score."""
    return _reliability(curves) + _uncertainty(margins) - mean(total)


def definitions(classes: int) -> Iterator[Definition]:
    most = 1.0 if classes == 2 else 2.0
    score = replace(mean_loss("brier", "Brier score", brier, (0.0, most)), reads="probabilities")
    each, top = SCORED_CURVES, replace(SCORED_CURVES, top_only=classes > 2)
    yield replace(mean_loss("log_loss", "Log loss", log_loss), reads="probabilities")
    yield score
    yield replace(
        score,
        name="ece",
        title="Calibration error",
        formula=_ece,
        needs=(top,),
        scale="unit",
        bounds=(0.0, 1.0),
        noise_power=2,
    )
    yield replace(
        score, name="brier_reliability", title="Brier reliability", formula=_reliability, needs=(each,), noise_power=1
    )
    yield replace(
        score,
        name="brier_resolution",
        title="Brier resolution",
        formula=_resolution,
        needs=(each, Margins(), Total(brier)),
        higher_is_better=True,
        bounds=(-most, most),
        noise_power=1,
    )
    yield replace(score, name="brier_uncertainty", title="Brier uncertainty", formula=_uncertainty, needs=(Margins(),))
