"""A metric's nightly drop, in three parts: the model's, the data mix's, and the two together."""

import math
from collections.abc import Sequence
from typing import Literal

from shiftwatch.decision.decline.drops import LOSS_RISE_PER_POINT, error_of, least_error, promised, size_of
from shiftwatch.decision.decline.noise import Night, Noise
from shiftwatch.decision.ordinary import FEWEST_NIGHTS, Ordinary
from shiftwatch.results.audit import Measurements, Metric

Cause = Literal["gap", "expected_drop"]
Part = Literal[Cause, "total"]
EXACT = 1e-3  # a tenth of a point: the error of a figure whose whole variation is taken to be between nights


def series(nights: Sequence[Measurements], part: Part, name: str, differ: bool) -> list[Night]:
    """Of the nights that have the figure. `differ`: nights vary by more than their rows' noise."""
    found = []
    for night in (night for night in nights if name in night.metrics):
        metric = night.metrics[name]
        least = least_error(night, metric, night.rows.labelled)
        validation, observed = metric.validation.value or 0, metric.overall or metric.observed
        least = max(least, metric.observed_error or 0)
        if part == "gap" and metric.gap.value is not None:
            error = max(least, min(error_of(metric.gap), error_of(metric.observed)))
            found.append(_night(metric, metric.gap.value, promised(metric.observed, metric.gap), error))
        elif part == "total" and metric.gap.value is not None and observed.value is not None:
            found.append(_night(metric, observed.value - validation, validation, max(least, error_of(observed))))
        elif part == "expected_drop" and metric.change.value is not None:
            found.append(_night(metric, metric.change.value, validation, None if differ else error_of(metric.change)))
    return found


def noise_of(ordinary: Ordinary, sound: Sequence[Measurements], part: Part, name: str) -> Noise | None:
    """From validation's periods and the `sound` nights. None where those are too few."""
    metric = ordinary.measured.metrics[name]
    validation, nights = metric.validation.value or 0, []
    for rows, period in ((each.rows, each.metrics[name]) for each in ordinary.periods if name in each.metrics):
        after = period.expected if part == "expected_drop" else period.observed
        base = period.expected if part == "gap" else validation
        error = max(period.error, least_error(ordinary.measured, metric, rows))
        nights.append(
            _night(metric, after - base, base, None if part == "expected_drop" and ordinary.differ else error)
        )
    nights += series(sound, part, name, ordinary.differ)
    shared = 0.0 if part == "expected_drop" else abs(size_of(metric, error_of(metric.validation), validation))
    return Noise.of(nights, shared) if len(nights) >= FEWEST_NIGHTS else None


def _night(metric: Metric, difference: float, base: float, error: float | None) -> Night:
    """A loss that doubles also varies twice as much, so its rises are compared as ratios."""
    size = size_of(metric, difference, base)
    times = 1 + LOSS_RISE_PER_POINT * size if metric.is_loss and size > 0 else 1
    size = math.log(times) / LOSS_RISE_PER_POINT if times > 1 else size
    return Night(size, EXACT if error is None else abs(size_of(metric, error, base)) / times)


def plain_size(metric: Metric, night: Night) -> float:
    """Back on the scale of the rules' levels."""
    return math.expm1(LOSS_RISE_PER_POINT * night.size) / LOSS_RISE_PER_POINT if metric.is_loss else night.size
