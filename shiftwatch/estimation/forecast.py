"""What each metric is likely to be: the outcome model's figure, plus the gap that earlier batches suggest.

It needs no rows, only stored figures. It is kept apart from `expected`: a baseline that followed a drifting model
would hide the drift.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from shiftwatch.arrays import Floats
from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.estimate import Z_95, Estimate
from shiftwatch.results.periods import Period, PeriodMetric
from shiftwatch.stats.series import Prediction, Steps, predict_next, spikes

MOST_BATCHES = 90  # older ones have faded, and the cost grows with the cube of their number
NEARLY_ALL = 0.9  # of a batch's rows must have labels for them to stand for it unweighted


class Recent(NamedTuple):
    """Earlier batches that were given as rows."""

    periods: Sequence[Period] = ()  # their steps count back from the batch to forecast
    refits: Sequence[Floats] = ()  # that batch's metrics, by outcome models fitted on the latest of them


class _Point(NamedTuple):
    """A batch or a period."""

    step: int  # 0 is the batch to forecast, and -1 the one before
    rows: int
    mean_output: float
    modelled: float  # the primary metric
    gaps: Sequence[float] = ()  # actual minus modelled, for each metric; NaN where unknown


NO_ROWS = Recent()


def with_forecasts(
    measured: Measurements,
    periods: Sequence[Period],
    past: Sequence[Measurements] = (),
    *,
    recent: Recent = NO_ROWS,
    most: int = MOST_BATCHES,
) -> Measurements:
    """`past` holds earlier audits, oldest first, of which the `most` latest with labels count; 0 gives no forecast."""
    found: dict[str, Estimate] = {}
    if most and measured.primary and measured.score_shift:
        stored = list(_stored_points(past, measured))[-min(most, MOST_BATCHES) :]
        # Periods keep their distance in time, but come before every earlier batch.
        first = min([-len(past), *(batch.step for batch in recent.periods)])
        moved = max([measured.step or 0, *(period.step + 1 - first for period in periods)])
        given = [
            *(_points(periods, measured, moved) if _sound(measured) else ()),
            *_points(recent.periods, measured, 0),
        ]
        found = _forecast(measured, periods, given, stored, recent.refits)
    return replace(
        measured, metrics={name: replace(m, forecast=found.get(name)) for name, m in measured.metrics.items()}
    )


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _sound(audit: Measurements) -> bool:
    """Whether a batch had an estimate, from outputs that could be read as validation's."""
    primary, outputs = audit.primary, audit.score_shift
    return bool(primary and primary.expected.value is not None and outputs and outputs.trusted)


def _modelled(metric: Metric) -> float:
    return _number(metric.expected.value if metric.modelled is None else metric.modelled)


def _point(audit: Measurements, step: int, rows: int, primary: Metric) -> _Point:
    return _Point(step, rows, _number(audit.score_shift.mean if audit.score_shift else None), _modelled(primary))


def _points(periods: Sequence[Period], measured: Measurements, moved: int) -> Iterator[_Point]:
    for period in periods:
        if period.metrics:
            metrics = [period.metrics.get(name, PeriodMetric(np.nan, np.nan, np.nan)) for name in measured.metrics]
            gaps = [metric.observed - metric.expected for metric in metrics]
            yield _Point(period.step - moved, period.rows, _number(period.mean_output), metrics[0].expected, gaps)


def _stored_points(past: Sequence[Measurements], measured: Measurements) -> Iterator[_Point]:
    """A faulty batch speaks only for one with such a fault, and none speaks for another validation set."""

    def kind(audit: Measurements) -> tuple[str, bool]:
        return audit.provenance.validation_fingerprint, _sound(audit)

    def broken(audit: Measurements) -> set[str | None]:
        return {issue.column for issue in audit.quality if issue.broken}

    for step, audit in enumerate(past, -len(past)):
        primary = audit.metrics.get(measured.primary_metric or "")
        if primary and kind(audit) == kind(measured) and broken(audit) <= broken(measured):
            whole = audit.rows.labelled >= NEARLY_ALL * audit.rows.production
            gaps = [_gap(audit.metrics[name], whole) if name in audit.metrics else np.nan for name in measured.metrics]
            if np.isfinite(gaps).any():
                yield _point(audit, step, audit.rows.labelled, primary)._replace(gaps=gaps)


def _gap(metric: Metric, whole: bool) -> float:
    actual = _number((metric.overall or metric.observed).value)
    if not whole:  # the labelled rows may be of another mix, which the stored gap allows for
        actual += _number(metric.expected.value) + _number(metric.gap.value) - _number(metric.observed.value)
    return actual - _modelled(metric)


def _row_noise(measured: Measurements, periods: Sequence[Period]) -> Floats:
    """Each metric's standard error, times the root of the rows behind it."""

    def noise(name: str, whole: Estimate) -> float:
        if errors := [p.metrics[name].error * np.sqrt(p.rows) for p in periods if name in p.metrics]:
            return float(np.median(errors))
        return float(((whole.high or 0) - (whole.low or 0)) / (2 * Z_95) * np.sqrt(measured.rows.validation))

    return np.array([noise(name, metric.validation) for name, metric in measured.metrics.items()])


def _forecast(
    measured: Measurements,
    periods: Sequence[Period],
    given: list[_Point],
    stored: list[_Point],
    refits: Sequence[Floats],
) -> dict[str, Estimate]:
    """A short spike among the `stored` points is taken for a fault. While it lasts, the interval reaches to it."""
    if not (points := given + stored) or not measured.primary:
        return {}
    tonight, noise = _point(measured, 0, measured.rows.production, measured.primary), _row_noise(measured, periods)
    table, gaps = np.array([point[:4] for point in (*points, tonight)]), np.array([point.gaps for point in points])
    known, spiked = np.isfinite(gaps), np.zeros(len(points), dtype=bool)
    spiked[known[:, 0]] = spikes(gaps[known[:, 0], 0], noise[0] / np.sqrt(table[:-1, 1][known[:, 0]]))
    spiked[: len(given)] = False
    known &= ~spiked[:, None]
    ahead = Prediction(*np.full((2, len(noise)), np.nan))
    for members in np.unique(known[:, known.any(axis=0)], axis=1).T:  # metrics known on the same points share a fit
        series, chosen = (known == members[:, None]).all(axis=0), table[np.append(members, True)]
        steps = Steps(chosen[:, 0], chosen[:, 1], chosen[:, 2:])
        ahead.value[series], ahead.reach[series] = predict_next(steps, gaps[members][:, series], noise[series])
    modelled = np.array([_number(metric.modelled) for metric in measured.metrics.values()])
    guesses = np.array([ahead.value, *(refit - modelled for refit in refits)])
    centre = np.median(np.where(np.isnan(guesses), ahead.value, guesses), axis=0)
    held = [centre, ahead.value, *([gaps[-1]] if spiked[-1] else [])]
    ends = np.fmin.reduce(held) - ahead.reach, np.fmax.reduce(held) + ahead.reach
    return {
        name: Estimate(*np.clip(metric.modelled + gap, *metric.bounds).tolist())
        for (name, metric), gap in zip(measured.metrics.items(), np.column_stack([centre, *ends]), strict=True)
        if metric.modelled is not None and np.isfinite(gap).all()
    }
