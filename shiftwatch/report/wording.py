"""The words that every view of an audit shares."""

from typing import Literal, NamedTuple

from shiftwatch.results.audit import Alert, Audit, VerdictCode

Tone = Literal["bad", "warn", "unsure", "good"]


class Headline(NamedTuple):
    title: str
    label: str  # for tables and legends
    tone: Tone


# Worst first: the index of jobs sorts by this order.
HEADLINES: dict[VerdictCode, Headline] = {
    "bad_data": Headline("The data is broken", "Bad data", "bad"),
    "model_degraded": Headline("The model has got worse", "Model degraded", "bad"),
    "unknown_territory": Headline("The model is seeing unfamiliar data", "Unknown territory", "warn"),
    "shift_harmful": Headline("The data changed, and it costs performance", "Harmful shift", "warn"),
    "inconclusive": Headline("Too little data to say", "Inconclusive", "unsure"),
    "shift_harmless": Headline("The data changed, with no harm expected", "Harmless shift", "good"),
    "stable": Headline("Nothing has changed", "Stable", "good"),
}
_UNJUDGED_SHIFT = Headline("The data changed; the effect is unknown", "Shift, not judged", "unsure")


def headline(code: VerdictCode, *, judged: bool) -> Headline:
    """A shift is only called harmless where there was a metric to judge it by."""
    return _UNJUDGED_SHIFT if code == "shift_harmless" and not judged else HEADLINES[code]


def headline_of(audit: Audit) -> Headline:
    return headline(audit.verdict.code, judged=any(m.expected.value is not None for m in audit.metrics.values()))


def worst_first(alerts: tuple[Alert, ...]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: alert.severity != "critical")


def printable(text: str) -> str:
    r"""Users' text with its control and direction characters spelt out.

    >>> printable("age\x1b[2J\n年齢")
    'age\\x1b[2J\\n年齢'
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
