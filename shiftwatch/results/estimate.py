"""A number with its interval, or the reason that there is none."""

import math

from msgspec import Struct

Z_95 = 1.96  # standard errors to either end of an interval
SIGNIFICANCE = 0.005  # of each family of tests, since a nightly job runs 365 times a year


class Record(Struct, frozen=True):
    """Base of every stored value."""


class Estimate(Record, frozen=True, omit_defaults=True):
    """A value with its 95% interval. All three are None where undefined, and `reason` says why."""

    value: float | None
    low: float | None
    high: float | None
    reason: str | None = None


def undefined(reason: str) -> Estimate:
    return Estimate(None, None, None, reason)


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
