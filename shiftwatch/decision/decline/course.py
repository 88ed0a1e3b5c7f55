"""The course of a decline over a job's nights: whether it starts tonight, goes on, worsens or has ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from shiftwatch.decision.decline.drops import LOSS_RISE_PER_POINT, change_of, error_of, gap_of, promised, size_of
from shiftwatch.decision.decline.evidence import PRESENT, Night, Noise
from shiftwatch.decision.ordinary import FAULTS, FEWEST_NIGHTS, Ordinary
from shiftwatch.results.audit import Audit, Finding, Measurements, Metric

Cause = Literal["gap", "expected_drop"]


def _night(metric: Metric, difference: float, base: float, error: float) -> Night:
    """A loss that doubles also varies twice as much, so its rises are compared as ratios."""
    size, error = size_of(metric, difference, base), abs(size_of(metric, error, base))
    if metric.is_loss and size > 0:
        return Night(
            math.log1p(LOSS_RISE_PER_POINT * size) / LOSS_RISE_PER_POINT, error / (1 + LOSS_RISE_PER_POINT * size)
        )
    return Night(size, error)


def night_of(measured: Measurements, cause: Cause, name: str) -> Night | None:
    if not (metric := measured.metrics.get(name)):
        return None
    if cause == "gap" and metric.gap.value is not None:
        error = min(error_of(metric.gap), error_of(metric.observed))
        return _night(metric, metric.gap.value, promised(metric.observed, metric.gap), error)
    if cause == "expected_drop" and metric.change.value is not None:
        return _night(metric, metric.change.value, metric.validation.value or 0, error_of(metric.change))
    return None


def whole_batch(audit: Audit, cause: str) -> Finding | None:
    return next((f for f in audit.findings if f.cause == cause and f.subject in audit.metrics), None)


class Decline(NamedTuple):
    metric: str  # that shows it most plainly
    nights: Sequence[Measurements]  # that show it, oldest first
    size: float  # that it surely has, on the scale of the rule's levels
    begins: bool  # it starts tonight, or takes a turn for the worse


@dataclass(frozen=True)
class Course:
    ordinary: Ordinary
    cause: Cause
    least: float

    @cached_property
    def names(self) -> list[str]:
        return [name for name, metric in self.ordinary.measured.metrics.items() if metric.judged]

    @cached_property
    def nights(self) -> list[Audit]:
        """The earlier nights that could judge it. A fault that is over takes its nights with it."""
        ordinary, primary = self.ordinary, self.ordinary.measured.primary_metric or ""
        nights = [night for night in ordinary.nights if night_of(night, self.cause, primary)]
        if nights and any(finding.cause in FAULTS for finding in nights[-1].findings):
            return nights
        sound = set(map(id, ordinary.without(*FAULTS)))
        return [night for night in nights if id(night) in sound or whole_batch(night, self.cause)]

    @cached_property
    def since_change(self) -> list[Audit]:
        """The last nights, back to where the decline last started or ended."""
        states = [bool(night.ordinary and whole_batch(night, self.cause)) for night in self.nights]
        count = next((back for back, state in enumerate(reversed(states)) if state != states[-1]), len(states))
        return self.nights[len(states) - count :]

    @property
    def open_finding(self) -> Finding | None:
        return whole_batch(self.nights[-1], self.cause) if self.nights and self.nights[-1].ordinary else None

    @cached_property
    def noise(self) -> dict[str, Noise]:
        """For each metric that has enough ordinary nights."""
        sound = self.ordinary.without(*FAULTS, self.cause)
        return {name: noise for name in self.names if (noise := self._noise(name, sound))}

    def _noise(self, name: str, sound: Sequence[Audit]) -> Noise | None:
        metric = self.ordinary.measured.metrics[name]
        validation, periods = (
            metric.validation.value or 0,
            [p.metrics[name] for p in self.ordinary.periods if name in p.metrics],
        )
        if self.cause == "gap":
            nights = [_night(metric, p.observed - p.expected, p.expected, p.error) for p in periods]
        else:
            nights = [_night(metric, p.expected - validation, validation, p.error) for p in periods]
        if len(nights := nights + self._series(sound, name)) < FEWEST_NIGHTS:
            return None
        if self.cause == "expected_drop":  # a night's mix is known exactly; how far it may stray is the question
            floor = min(night.error for night in nights) / 10
            nights = [Night(night.size, floor) for night in nights] if self.ordinary.differ else nights
        shared = abs(size_of(metric, error_of(metric.validation), validation)) if self.cause == "gap" else 0.0
        return Noise.of(nights, shared)

    def _series(self, nights: Sequence[Measurements], name: str) -> list[Night]:
        return [night for each in nights if (night := night_of(each, self.cause, name))]

    def is_unusual(self, name: str) -> bool:
        """Whether tonight's drop, which row noise does not explain, is also beyond how nights differ."""
        noise, tonight = self.noise.get(name), night_of(self.ordinary.measured, self.cause, name)
        return not (noise and noise.spread and tonight) or noise.is_sudden(tonight, Night(0, 0))

    def decline(self, sudden: Sequence[str]) -> Decline | None:
        """`sudden` names the metrics that tonight alone shows to be worse."""
        measured, before = self.ordinary.measured, self.open_finding
        if before:
            return self._going_on(before, sudden)
        if sudden:
            return Decline(sudden[0], [measured], self._size_tonight(sudden), True)
        nights = [*self.since_change, measured]
        for name, noise in self.noise.items():
            series, tonight = self._series(nights, name), night_of(measured, self.cause, name)
            count = noise.lasting(series, self.least) if tonight and tonight.size >= self.least else 0
            if count and self._costs(nights[-count:]):
                return Decline(name, nights[-count:], self._sure_size(noise, series[-count:]), True)
        return None

    def _going_on(self, before: Finding, sudden: Sequence[str]) -> Decline | None:
        measured, name = self.ordinary.measured, before.subject or ""
        at_this_level = [n for n in self.since_change if (f := whole_batch(n, self.cause)) and f.onset == before.onset]
        if turned := [each for each in sudden if self._turns(each, at_this_level[-PRESENT:])]:
            return Decline(turned[0], [measured], self._size_tonight(turned), True)
        if sudden:
            return Decline(sudden[0], [measured], self._size_tonight(sudden), False)
        nights, noise = [*self.since_change, measured], self.noise.get(name)
        if not noise or noise.has_recovered(series := self._series(nights, name), self.least):
            return None
        if len(nights) > PRESENT and not self._costs(nights[-PRESENT:]):
            return None
        return Decline(name, nights[-PRESENT:], self._sure_size(noise, series[-PRESENT:]), False)

    def _turns(self, name: str, nights: Sequence[Audit]) -> bool:
        noise, tonight = self.noise.get(name), night_of(self.ordinary.measured, self.cause, name)
        if not (noise and tonight and (series := self._series(nights, name))):
            return False
        level = noise.mean(series)
        return tonight.size - level.size >= self.least and noise.is_sudden(tonight, level)

    def _size_tonight(self, names: Sequence[str]) -> float:
        drop = gap_of if self.cause == "gap" else change_of
        return max(drop(self.ordinary.measured.metrics[name]).size for name in names)

    def _sure_size(self, noise: Noise, series: Sequence[Night]) -> float:
        mean = noise.mean(series)
        return max(self.least, mean.size - 2 * mean.error)

    def _costs(self, nights: Sequence[Measurements]) -> bool:
        """Whether the primary metric ends up worse than in validation, by its labels where there are some."""
        sizes = []
        for night in nights:
            if metric := night.primary:
                actual = next(
                    (e.value for e in (metric.observed, metric.forecast, metric.expected) if e and e.value is not None),
                    None,
                )
                sizes += (
                    []
                    if actual is None
                    else [size_of(metric, actual - (metric.validation.value or 0), metric.validation.value)]
                )
        return sum(sizes) >= COST * self.least * len(sizes)


COST = 0.5
