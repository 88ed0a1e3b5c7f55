"""Metrics of predicted numbers. The error is the prediction minus the label."""

from collections.abc import Iterator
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


def _errors(outputs: Outputs, labels: LabelMass) -> Floats:
    assert labels.values is not None
    return np.asarray(np.subtract(outputs.predicted[:, None], labels.values, dtype=float))


def _sizes(labels: LabelMass) -> Floats:
    assert labels.values is not None
    return np.abs(labels.values)


def _signed(outputs: Outputs, labels: LabelMass) -> Floats:
    return row_dots(labels.mass, _errors(outputs, labels))


def _absolute(outputs: Outputs, labels: LabelMass) -> Floats:
    errors = _errors(outputs, labels)
    return row_dots(labels.mass, np.abs(errors, out=errors))


def _squared(outputs: Outputs, labels: LabelMass) -> Floats:
    errors = _errors(outputs, labels)
    return row_dots(labels.mass, np.square(errors, out=errors))


def _size(outputs: Outputs, labels: LabelMass) -> Floats:
    return row_dots(labels.mass, _sizes(labels))


def _percentage(outputs: Outputs, labels: LabelMass) -> Floats:
    sizes = _sizes(labels)
    divisors = np.maximum(sizes, LEAST_DIVISOR * sizes.mean(axis=1, keepdims=True))
    return row_dots(labels.mass, np.where(labels.mass == 0, 0, ratio(np.abs(_errors(outputs, labels)), divisors)))


def _huber(delta: float, outputs: Outputs, labels: LabelMass) -> Floats:
    return row_dots(labels.mass, huber(delta, _errors(outputs, labels)))


def _log_cosh(outputs: Outputs, labels: LabelMass) -> Floats:
    sizes = np.abs(_errors(outputs, labels))
    return row_dots(labels.mass, sizes + np.log1p(np.expm1(-2 * sizes) / 2))  # cosh itself overflows at 710


def _pinball(quantile: float, outputs: Outputs, labels: LabelMass) -> Floats:
    errors = _errors(outputs, labels)
    return row_dots(labels.mass, np.maximum(-quantile * errors, (1 - quantile) * errors))


def _root_mean(total: Floats) -> Floats:
    return np.sqrt(np.maximum(mean(total), 0))


def _r2(squared: Floats, moments: Floats) -> Floats:
    mass, first, second = moments.T
    return 1 - ratio(squared[:, 0], second - ratio(first**2, mass), DUST * np.abs(second))


def _wape(absolute: Floats, size: Floats) -> Floats:
    return ratio(absolute[:, 0], size[:, 0])


def definitions(settings: AuditSettings) -> Iterator[Definition]:
    mae, mse = mean_loss("mae", "MAE", _absolute), mean_loss("mse", "MSE", _squared)
    yield mae
    yield mse
    yield replace(mse, name="rmse", title="RMSE", formula=_root_mean)
    needs, constant = (Total(_squared), Moments()), "Every label has the same value."
    yield Definition("r2", "R²", _r2, needs, _squared, scale="unit", bounds=(-np.inf, 1.0), undefined_when=constant)
    yield replace(mean_loss("mean_error", "Mean error", _signed, UNBOUNDED), row_loss=_squared)
    zero = "A label is zero, where a percentage error is undefined. Use wape instead."
    yield replace(mean_loss("mape", "MAPE", _percentage), scale="share", undefined_when=zero)
    wape = replace(mae, name="wape", title="WAPE", scale="share", undefined_when="Every label is zero.")
    yield replace(wape, formula=_wape, needs=(Total(_absolute), Total(_size)))
    yield mean_loss("huber", f"Huber loss (delta {settings.huber_delta:g})", partial(_huber, settings.huber_delta))
    yield mean_loss("log_cosh", "Log-cosh loss", _log_cosh)
    yield mean_loss("pinball", f"Pinball loss at {settings.quantile:g}", partial(_pinball, settings.quantile))
