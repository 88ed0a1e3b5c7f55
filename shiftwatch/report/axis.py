"""Places values along a chart, in percent of its length, so that charts stretch and their text does not."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from shiftwatch.formatting import show_round
from shiftwatch.report.tables import with_minus
from shiftwatch.results.estimate import Estimate


class Tick(NamedTuple):
    at: float
    label: str


class Axis(NamedTuple):
    low: float
    high: float

    def at(self, value: float) -> float:
        return round(min(max((value - self.low) / (self.high - self.low), 0.0), 1.0) * 100, 2)

    def ticks(self, scale: str, most: int = 5) -> list[Tick]:
        """
        >>> [tick.label for tick in Axis(0.783, 0.861).ticks("share")]
        ['80%', '82%', '84%', '86%']
        """
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= least * (1 - 1e-9))
        values = [n * step for n in range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)]
        return [Tick(self.at(value), with_minus(show_round(value, scale, step))) for value in values]


def axis_over(values: Iterable[float | None], margin: float = 0.06) -> Axis:
    known = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
    low, high = min(known), max(known)
    if math.isclose(low, high, abs_tol=1e-12):
        room = abs(low) * 0.01 or 0.01
        return Axis(low - room, high + room)
    return Axis(low - margin * (high - low), high + margin * (high - low))


def extent(*estimates: Estimate | None) -> list[float | None]:
    return [value for each in estimates if each for value in (each.low, each.value, each.high)]
