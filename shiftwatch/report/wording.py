"""The words that every view of an audit shares."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple

from shiftwatch.formatting import show
from shiftwatch.results.audit import Alert, Audit, Metric, Range, VerdictCode
from shiftwatch.results.details import Segment
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import BatchSummary
from shiftwatch.zones import zone_named

Tone = Literal["bad", "warn", "unsure", "info", "good"]


class Headline(NamedTuple):
    title: str
    label: str  # for tables and legends
    tone: Tone


HEADLINES: dict[VerdictCode, Headline] = {
    "bad_data": Headline("The data is broken", "Bad data", "bad"),
    "model_degraded": Headline("The model has got worse", "Model degraded", "bad"),
    "outputs_changed": Headline("The model's outputs have changed", "Outputs changed", "bad"),
    "unknown_territory": Headline("Unfamiliar data has arrived", "Unknown territory", "warn"),
    "shift_harmful": Headline("The data has got harder", "Harmful shift", "warn"),
    "past_limit": Headline("A metric is past its limit", "Past a limit", "warn"),
    "inconclusive": Headline("Too little data to say", "Inconclusive", "unsure"),
    "shift_harmless": Headline("A harmless change in the data", "Harmless shift", "good"),
    "stable": Headline("No change found", "Stable", "good"),
}
_UNJUDGED_SHIFT = Headline("The data changed; the effect is unknown", "Shift, not judged", "unsure")
_UNJUDGED = Headline("No fault in the data; the model was not judged", "Stable, not judged", "info")
_ALERTED = Headline("No drop found, but there is an alert", "Stable, with an alert", "warn")
_RULE_TITLES = {
    "shift_auc": "Shift AUC",
    "psi": "Feature drift",
    "ess": "Effective sample",
    "unknown_share": "Unknown territory",
    "gap": "Below expected",
    "golden": "Golden examples",
}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def headline_of(record: Audit | BatchSummary) -> Headline:
    """A quiet verdict is green only where a metric could be judged."""
    if isinstance(record, Audit):
        code, expected = record.verdict.code, record.primary.expected if record.primary else None
    else:
        code, expected = record.verdict, record.expected
    judged = expected is not None and expected.value is not None
    if code != "stable":
        return _UNJUDGED_SHIFT if code == "shift_harmless" and not judged else HEADLINES[code]
    if record.alerts:
        return _ALERTED
    headline = HEADLINES[code] if judged else _UNJUDGED
    if any(finding.accepted is not None for finding in record.findings):
        return headline._replace(title="Nothing new beside what was accepted")
    return headline._replace(title="No fault found") if judged and record.ordinary else headline


def observed_of(metric: Metric | Segment) -> Estimate:
    """Over all labelled rows, unknown territory included."""
    return metric.overall or metric.observed


def known_rows_only(record: Audit | BatchSummary) -> bool:
    """Whether the estimates leave out unknown territory. Where they extrapolate, they cover it."""
    overlap = record.overlap if isinstance(record, Audit) else record
    return overlap.unknown_share > 0 and not overlap.extrapolated_share


def extrapolation(audit: Audit) -> str:
    share = audit.overlap.extrapolated_share
    rows = "all" if share == 1 else f"{show(share, 'share')} of"
    return f"The estimate rests on extrapolation for {rows} rows." if share else ""


def show_range(usual: Range, write: Callable[[float], str]) -> str:
    """
    >>> show_range(Range(0.5, 0.62), "{:.1f}".format), show_range(Range(0.5, 0.52), "{:.1f}".format)
    ('0.5 to 0.6', '0.5')
    """
    return " to ".join(dict.fromkeys((write(usual.low), write(usual.high))))


def rule_title(rule: str) -> str:
    """
    >>> rule_title("missing_batch"), rule_title("floor:roc_auc")
    ('Missing batch', 'Floor on roc_auc')
    """
    if rule.startswith("floor:"):
        return rule.replace("floor:", "Floor on ", 1)
    return _RULE_TITLES.get(rule, rule.replace("_", " ").capitalize())


def show_time(moment: str, timezone: str | None = None) -> str:
    """
    >>> show_time("2026-07-01T00:30:00+00:00", "Europe/Paris")
    '2026-07-01 02:30 UTC+2'
    """
    time = datetime.fromisoformat(moment)
    return f"{time.astimezone(zone_named(timezone)) if timezone else time:%Y-%m-%d %H:%M %Z}"


def worst_first(alerts: tuple[Alert, ...]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: alert.severity != "critical")


def printable(text: str) -> str:
    r"""Users' text with its control and direction characters spelt out.

    >>> printable("age\x1b[2J\n年齢")
    'age\\x1b[2J\\n年齢'
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
