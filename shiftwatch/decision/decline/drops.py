"""How much worse a metric is, on the scale of the rules' levels, and whether that is beyond chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import ndtr

from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.estimate import SIGNIFICANCE, Z_95, Estimate
from shiftwatch.stats.bootstrap import holm

LOSS_RISE_PER_POINT = 2.5  # a level of 0.02 means two points of a 0-1 metric, or a loss that is 5% higher
SMALLEST_UNIT = 0.1  # so that a score near 0 must still fall by a fifth of a point
ROUNDING = 1e-12
RARE_SHARE, FEW_OF_A_CLASS = 0.1, 50  # of the rows, and rows in a batch


class Drop(NamedTuple):
    size: float  # on the scale of the levels; negative where the metric is better
    p_value: float  # one-sided


def size_of(metric: Metric, difference: float | None, base: float | None) -> float:
    """How much worse a difference from `base` makes the metric. A loss, and a small score, count in proportion."""
    unit = LOSS_RISE_PER_POINT * abs(base or 0)
    unit = unit if metric.is_loss else min(max(unit, SMALLEST_UNIT), 1.0)
    return (difference or 0) * (-1 if metric.higher_is_better else 1) / max(unit, ROUNDING)


def error_of(estimate: Estimate) -> float:
    """The standard error that an interval stands for."""
    return ((estimate.high or 0) - (estimate.low or 0)) / (2 * Z_95)


def least_error(measured: Measurements, metric: Metric, labelled: int) -> float:
    """With few rows of a rare class, an unlucky batch also looks sure. It is no surer than one like validation."""
    rarest = (
        min((row.share.validation.value or 1 for row in measured.classes.table), default=1) if measured.classes else 1
    )
    if rarest >= RARE_SHARE or rarest * labelled >= FEW_OF_A_CLASS:
        return 0.0
    return error_of(metric.validation) * math.sqrt(measured.rows.validation / max(1, labelled))


def drop_of(metric: Metric, difference: Estimate, base: float | None, two_sided: float | None) -> Drop:
    """Audits of format 1 may lack the p-value, which their interval then stands for."""
    size = size_of(metric, difference.value, base)
    if two_sided is None:
        two_sided = 2 * float(ndtr(-abs(difference.value or 0) / max(error_of(difference), ROUNDING)))
    return Drop(size, two_sided / 2 if size > 0 else 1 - two_sided / 2)


def promised(observed: Estimate, gap: Estimate) -> float:
    """What was expected of the labelled rows."""
    return (observed.value or 0) - (gap.value or 0)


def gap_of(metric: Metric) -> Drop:
    return drop_of(metric, metric.gap, promised(metric.observed, metric.gap), metric.gap_p_value)


def change_of(metric: Metric) -> Drop:
    return drop_of(metric, metric.change, metric.validation.value, metric.change_p_value)


def material(drops: Sequence[Drop], smallest: float) -> list[bool]:
    """Which drops are large enough, and significant after Holm's correction."""
    corrected = holm([drop.p_value for drop in drops])
    return [bool(p < SIGNIFICANCE and drop.size >= smallest) for p, drop in zip(corrected, drops, strict=True)]
