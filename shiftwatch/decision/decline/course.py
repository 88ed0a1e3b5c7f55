"""The course of a decline over a job's nights: whether it starts tonight, goes on, worsens or has ended."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, takewhile
from math import hypot
from statistics import fmean
from typing import NamedTuple

from shiftwatch.decision.decline.drops import change_of, gap_of
from shiftwatch.decision.decline.noise import PRESENT, RECOVERED, Night, Noise
from shiftwatch.decision.decline.series import Cause, Part, noise_of, plain_size, series
from shiftwatch.decision.ordinary import FAULTS, Ordinary
from shiftwatch.results.audit import Audit, Finding, Measurements

# Of the rule's level. A slow decline starts above the level and ends below it, so that it does not flap around it.
STARTS, ENDS = 1.5, 0.75
REPEATED_FROM = 3  # labelled nights: a decline that has lasted so long is taken to go on while labels are awaited
SURELY = 2  # standard errors


class Decline(NamedTuple):
    metric: str  # that shows it most plainly
    nights: Sequence[Measurements]  # that show it, oldest first
    size: float  # that it surely has, on the scale of the rule's levels
    turns: bool = False  # it was there before, and is suddenly worse


def whole_batch(audit: Audit, cause: str) -> Finding | None:
    return next((f for f in audit.findings if f.cause == cause and f.subject in audit.metrics), None)


def tonight_alone(measured: Measurements, cause: Cause, names: Sequence[str], turns: bool = False) -> Decline:
    """It is named for the first metric that shows it, and graded by the worst."""
    drop = gap_of if cause == "gap" else change_of
    return Decline(names[0], [measured], max(drop(measured.metrics[name]).size for name in names), turns)


class Course:
    def __init__(self, ordinary: Ordinary, cause: Cause, least: float) -> None:
        self.ordinary, self.cause, self.least = ordinary, cause, least
        self.tonight, self.primary = ordinary.measured, ordinary.measured.primary_metric or ""
        self._noise: dict[tuple[Part, str], Noise | None] = {}

    def noise(self, part: Part, name: str) -> Noise | None:
        if (part, name) not in self._noise:
            # The last nights may be the start of a decline, which must not pass for noise.
            settled = self.ordinary.without(*FAULTS, "gap", "expected_drop")
            earlier = noise_of(self.ordinary, settled[:-PRESENT], part, name)
            self._noise[part, name] = earlier or noise_of(self.ordinary, settled, part, name)
        return self._noise[part, name]

    def series(self, nights: Sequence[Measurements], part: Part, name: str) -> list[Night]:
        return series(nights, part, name, self.ordinary.differ)

    @cached_property
    def by_labels(self) -> bool:
        """Whether its course is followed on labelled nights alone. The mix can do without, where labels are slow."""
        return self.cause == "gap" or bool(
            self.series([*self.ordinary.nights[-PRESENT:], self.tonight], "gap", self.primary)
        )

    def is_followed(self, night: Measurements) -> bool:
        return bool(self.series([night], "gap" if self.by_labels else self.cause, self.primary))

    @cached_property
    def since_change(self) -> list[Audit]:
        """The last nights that could judge it, back to where a decline started, or a long one ended."""
        nights = [night for night in self.ordinary.nights if self.is_followed(night)]
        runs = [(found, list(run)) for found, run in groupby(nights, lambda night: bool(self._finding(night)))]
        if runs and runs[-1][0]:
            return runs[-1][1]
        # One storm does not undo the evidence that had gathered before it.
        kept = takewhile(lambda run: not run[0] or len(run[1]) < PRESENT, reversed(runs))
        nights = [night for found, run in reversed(list(kept)) if not found for night in run]
        if nights and any(finding.cause in FAULTS for finding in nights[-1].findings):
            return nights
        sound = set(map(id, self.ordinary.without(*FAULTS)))  # a fault that is over takes its nights with it
        return [night for night in nights if id(night) in sound]

    @property
    def open_finding(self) -> Finding | None:
        found = self._finding(self.since_change[-1]) if self.since_change else None
        return found if found and found.subject in self.tonight.metrics else None

    def _finding(self, night: Audit) -> Finding | None:
        return whole_batch(night, self.cause) if self.ordinary.is_trusted(night, self.cause) else None

    def is_unusual(self, name: str) -> bool:
        """Whether tonight's drop, which row noise does not explain, is also beyond how nights differ."""
        noise, tonight = self.noise(self.cause, name), self.series([self.tonight], self.cause, name)
        return not (noise and noise.spread and tonight) or noise.is_sudden(tonight[0], Night(0, 0))

    def decline(self, sudden: Sequence[str]) -> Decline | None:
        """`sudden` names the metrics that tonight alone shows to be worse."""
        before, nights = self.open_finding, [*self.since_change, self.tonight]
        if not self.is_followed(self.tonight):
            if sudden:
                return tonight_alone(self.tonight, self.cause, sudden)
            lasting = before and len(self.since_change) >= REPEATED_FROM
            return self._lately(self.since_change, before.subject or "") if before and lasting else None
        if not before:
            return tonight_alone(self.tonight, self.cause, sudden) if sudden else self._slow(nights)
        name = before.subject or ""
        if turned := [each for each in sudden if self._turns(each, before)]:
            return tonight_alone(self.tonight, self.cause, turned, turns=True)
        if self._has_doubled(before):
            return self._lately(nights, name, turns=True)
        if sudden:
            return tonight_alone(self.tonight, self.cause, sudden)
        return None if self._has_ended(nights, name) else self._lately(nights, name)

    def _slow(self, nights: Sequence[Measurements]) -> Decline | None:
        """This part alone may show it, or the model and the mix together where this part is the greater."""
        judged = [name for name, metric in self.tonight.metrics.items() if metric.judged]
        # F1 and ROC AUC drift with the class mix, at no cost to any row.
        tests: list[tuple[Part, str]] = [(self.cause, name) for name in (judged if self.cause == "gap" else judged[:1])]
        other: Cause = "expected_drop" if self.cause == "gap" else "gap"
        if not any(whole_batch(night, other) for night in self.ordinary.nights[-PRESENT:]):
            tests.append(("total", self.primary))
        for part, name in tests:
            shown = [night for night in nights if self.series([night], part, name)]
            noise, sizes = self.noise(part, name), self.series(shown, part, name)
            if not (noise and shown and shown[-1] is self.tonight and sizes[-1].size >= self.least):
                continue
            # A harder mix for a few nights is weather. A model that fails for a few nights is news.
            shortest = 2 if part == "gap" else PRESENT
            count = noise.lasting(sizes, self.least, shortest)
            if not count or self._cost(window := shown[-count:]) < self.least * (STARTS if self.ordinary.differ else 0):
                continue
            if part != "total" or self._mean(window, self.cause) >= self._mean(window, other):
                return self._over(window, name)
        return None

    def _has_ended(self, nights: Sequence[Measurements], name: str) -> bool:
        """When the metric is back, or is down for another reason."""
        part: Part = "total" if self.ordinary.differ and self.by_labels else self.cause
        noise, own = self.noise(part, name), self.noise(self.cause, name)
        if not (noise and own):
            return True
        back = noise.has_recovered(self.series(nights, part, name), ENDS * self.least)
        return back or (part == "total" and own.has_recovered(self.series(nights, self.cause, name), 0))

    def _since_turn(self, before: Finding) -> list[Audit]:
        return [
            night for night in self.since_change if (f := whole_batch(night, self.cause)) and f.onset == before.onset
        ]

    def _has_doubled(self, before: Finding) -> bool:
        """Whether it has slowly grown to twice what it was since people were last notified."""
        name = before.subject or ""
        sizes, noise = (
            self.series([*self._since_turn(before), self.tonight], self.cause, name),
            self.noise(self.cause, name),
        )
        if not noise or len(sizes) < 2 * PRESENT:
            return False
        # What they were notified of may have been a peak that has passed.
        was, now = min(noise.mean(sizes[:PRESENT]), noise.mean(sizes[:-PRESENT])), noise.mean(sizes[-PRESENT:])
        metric = self.tonight.metrics[name]
        surely = now.size - was.size >= max(self.least, RECOVERED * hypot(was.error, now.error))
        return surely and plain_size(metric, now) >= 2 * plain_size(metric, was)

    def _turns(self, name: str, before: Finding) -> bool:
        """Whether tonight is as far beyond the decline's own level as a sudden drop is beyond the ordinary."""
        *earlier, tonight = self.series([*self._since_turn(before)[-PRESENT:], self.tonight], self.cause, name)
        if not (earlier and (noise := self.noise(self.cause, name))):
            return False
        level = noise.mean(earlier)
        return tonight.size - level.size >= self.least and noise.is_sudden(tonight, level)

    def _lately(self, nights: Sequence[Measurements], name: str, turns: bool = False) -> Decline | None:
        """Over the last nights that have the metric: one with a single class has no ROC AUC."""
        shown = [night for night in nights if self.series([night], self.cause, name)][-PRESENT:]
        return self._over(shown, name)._replace(turns=turns) if shown else None

    def _over(self, nights: Sequence[Measurements], name: str) -> Decline:
        mean = (self.noise(self.cause, name) or Noise()).mean(self.series(nights, self.cause, name))
        sure = plain_size(self.tonight.metrics[name], Night(mean.size - SURELY * mean.error, 0))
        return Decline(name, nights, max(self.least, sure))

    def _mean(self, nights: Sequence[Measurements], part: Part) -> float:
        return fmean([night.size for night in self.series(nights, part, self.primary)] or [0])

    def _cost(self, nights: Sequence[Measurements]) -> float:
        """How much worse than in validation the primary metric ends up, by its labels where there are some."""
        return self._mean(nights, "total" if self.by_labels else "expected_drop")
