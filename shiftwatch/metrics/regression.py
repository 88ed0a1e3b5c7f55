"""Metrics of predicted numbers. The error is the prediction minus the label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import huber

from shiftwatch.arrays import Floats
from shiftwatch.metrics.definition import UNBOUNDED, Definition, mean_loss
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.sums import DUST, Moments, Total, mean, ratio, row_dots
from shiftwatch.settings import AuditSettings

# A predicted distribution may put an atom next to zero, where a percentage error has no limit. Its divisor is held to
# this share of the row's typical label. A real label is its row's only atom, so is never affected.
LEAST_DIVISOR = 0.1


def _values(labels: LabelMass) -> Floats:
    assert labels.values is not None
    return labels.values


def _of_error(loss: Callable[[Floats], Floats], outputs: Outputs, labels: LabelMass) -> Floats:
    return row_dots(labels.mass, loss(np.subtract(outputs.predicted[:, None], _values(labels), dtype=float)))


def _size(outputs: Outputs, labels: LabelMass) -> Floats:
    return row_dots(labels.mass, np.abs(_values(labels)))


def _percentage(outputs: Outputs, labels: LabelMass) -> Floats:
    sizes = np.abs(_values(labels))
    divisors = np.maximum(sizes, LEAST_DIVISOR * sizes.mean(axis=1, keepdims=True))
    return _of_error(lambda errors: np.where(labels.mass == 0, 0, ratio(np.abs(errors), divisors)), outputs, labels)


def _log_cosh(errors: Floats) -> Floats:
    return np.asarray(np.abs(errors) + np.log1p(np.expm1(-2 * np.abs(errors)) / 2))  # cosh itself overflows at 710


def _pinball(quantile: float, errors: Floats) -> Floats:
    return np.asarray(np.maximum(-quantile * errors, (1 - quantile) * errors))


def _root_mean(total: Floats) -> Floats:
    return np.sqrt(np.maximum(mean(total), 0))


def _r2(squared: Floats, moments: Floats) -> Floats:
    mass, first, second = moments.T
    return 1 - ratio(squared[:, 0], second - ratio(first**2, mass), DUST * np.abs(second))


def _wape(absolute: Floats, size: Floats) -> Floats:
    return ratio(absolute[:, 0], size[:, 0])


def definitions(settings: AuditSettings) -> Iterator[Definition]:
    signed, absolute, squared = (partial(_of_error, loss) for loss in (np.positive, np.abs, np.square))
    mae, mse = mean_loss("mae", "MAE", absolute), mean_loss("mse", "MSE", squared)
    yield mae
    yield mse
    yield replace(mse, name="rmse", title="RMSE", formula=_root_mean)
    needs, constant = (Total(squared), Moments()), "Every label has the same value."
    yield Definition("r2", "R²", _r2, needs, squared, scale="unit", bounds=(-np.inf, 1.0), undefined_when=constant)
    yield replace(mean_loss("mean_error", "Mean error", signed, UNBOUNDED), row_loss=squared)
    zero = "A label is zero, where a percentage error is undefined. Use wape instead."
    yield replace(mean_loss("mape", "MAPE", _percentage), scale="share", undefined_when=zero)
    wape = replace(mae, name="wape", title="WAPE", scale="share", undefined_when="Every label is zero.")
    yield replace(wape, formula=_wape, needs=(Total(absolute), Total(_size)))
    delta, quantile = settings.huber_delta, settings.quantile
    yield mean_loss("huber", f"Huber loss (delta {delta:g})", partial(_of_error, partial(huber, delta)))
    yield mean_loss("log_cosh", "Log-cosh loss", partial(_of_error, _log_cosh))
    yield mean_loss("pinball", f"Pinball loss at {quantile:g}", partial(_of_error, partial(_pinball, quantile)))
