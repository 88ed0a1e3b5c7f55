"""A number with its interval, or the reason that there is none."""

from msgspec import Struct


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
