"""What a message says, before any channel gives it a shape."""

from datetime import UTC, datetime
from typing import Literal
from urllib.parse import quote

from msgspec import field

from shiftwatch.formatting import show, show_estimate, show_psi, width_of
from shiftwatch.results.audit import Alert, Audit, Metric, VerdictCode
from shiftwatch.results.estimate import Estimate, Record
from shiftwatch.results.history import Acknowledgement

Status = Literal["firing", "resolved"]
TOP_FEATURES = 5  # as many as fit on a line
LEAST_IMPORTANCE = 0.05  # a smaller share of the shift is not worth naming
LONGEST_TEXT = 2000  # bytes: within every channel's limit for one field
LONGEST_NAME = 200


class TopFeature(Record, frozen=True):
    name: str
    psi: float
    importance: float


class Annotations(Record, frozen=True):
    """The part of an audit that a message repeats. A run that failed has no verdict and no numbers."""

    batch: str
    summary: str
    action: str
    link: str
    verdict: VerdictCode | None = None
    revision: int | None = None
    metric: str | None = None
    numbers: dict[str, int | float | None] = field(default_factory=dict)
    figures: tuple[str, ...] = ()  # the numbers, as people read them
    top_features: tuple[TopFeature, ...] = ()


class Notification(Record, frozen=True):
    id: str  # the same on every attempt, so that a receiver can drop a repeat
    at: str
    job: str
    status: Status
    annotations: Annotations = field(name="brief")
    alerts: tuple[Alert, ...]  # those that started, worsened or resolved
    firing: tuple[Alert, ...]  # all that fire now
    acknowledged: dict[str, Acknowledgement] = field(default_factory=dict)  # by the key of an alert in `firing`
    ack_command: str = ""

    @property
    def severity(self) -> str:
        return "critical" if any(alert.severity == "critical" for alert in self.alerts) else "warning"

    @property
    def title(self) -> str:
        level = self.severity if self.status == "firing" else "resolved"
        rules = ", ".join(dict.fromkeys(alert.rule for alert in self.alerts))
        return f"[{level.upper()}] {self.job} {self.annotations.batch}: {rules}"

    @property
    def web_link(self) -> str:
        """Empty where the link is to a file, or too long to send."""
        address = quote(self.annotations.link, safe="%/:?#[]@!$&'()*+,;=")
        return address if address.startswith(("http://", "https://")) and len(address) < LONGEST_TEXT else ""

    def paragraphs(self) -> list[str]:
        """The body for people, without the link."""
        annotations = self.annotations
        changed = {alert.key for alert in self.alerts}
        others = ", ".join(self._named(alert) for alert in self.firing if alert.key not in changed)
        features = ", ".join(f"{feature.name} (PSI {show_psi(feature.psi)})" for feature in annotations.top_features)
        paragraphs = [
            [annotations.summary, annotations.action],
            list(map(self.line, self.alerts)),
            [others and f"Still firing: {others}"],
            [f"Verdict: {annotations.verdict}" if annotations.verdict else "", *annotations.figures],
            [features and f"Top features: {features}", self.ack_command and f"If it is known: {self.ack_command}"],
        ]
        return [text for lines in paragraphs if (text := "\n".join(filter(None, lines)))]

    def line(self, alert: Alert) -> str:
        if self.status == "resolved":
            return f"{alert.key} is resolved. It was: {alert.message}"
        return f"{self._named(alert)}: {alert.message}"

    def _named(self, alert: Alert) -> str:
        known = self.acknowledged.get(alert.key)
        return f"{alert.key} ({alert.severity}{f', {known}' if known else ''})"


def timestamp(precision: str = "seconds") -> str:
    return datetime.now(UTC).isoformat(timespec=precision)


def clip(text: str, most: int = LONGEST_TEXT) -> str:
    """Counts bytes, so the result is within a limit however the receiver counts.

    >>> clip("ééééé", 8)
    'éé...'
    """
    encoded = text.encode(errors="replace")
    return encoded.decode() if len(encoded) <= most else encoded[: most - 3].decode(errors="ignore") + "..."


def annotations_of(audit: Audit, batch: str, link: str) -> Annotations:
    name = audit.verdict.metric or audit.primary_metric
    metric = audit.metrics.get(name or "")
    numbers: dict[str, int | float | None] = {
        "rows": audit.rows.production,
        "labelled": audit.rows.labelled,
        "shift_auc": audit.shift.auc,
        "ess": audit.weights.ess,
        "unknown_share": None if audit.shift.auc is None else audit.overlap.unknown_share,
    }
    if metric:
        numbers |= {part: getattr(metric, part).value for part in ("validation", "expected", "observed", "gap")}
        numbers["forecast"] = metric.forecast.value if metric.forecast else None
    return Annotations(
        batch=batch,
        summary=clip(audit.verdict.summary),
        action=clip(audit.verdict.action),
        link=link,
        verdict=audit.verdict.code,
        revision=audit.run.revision if audit.run else None,
        metric=name,
        numbers=numbers,
        figures=_figures(audit, metric),
        top_features=_top_features(audit),
    )


def _top_features(audit: Audit) -> tuple[TopFeature, ...]:
    """Those that findings are about come first. In an ordinary shift, importance ranks noise or the season."""
    named = {finding.subject for finding in audit.findings}
    usual = audit.ordinary.shift_auc.high if audit.ordinary and audit.ordinary.shift_auc else 0.5
    shifted = audit.shift.low is not None and audit.shift.low > usual
    top = [f for f in audit.features if f.name in named or (shifted and f.importance >= LEAST_IMPORTANCE)]
    top.sort(key=lambda feature: feature.name not in named)
    return tuple(TopFeature(clip(f.name, LONGEST_NAME), f.psi, f.importance) for f in top[:TOP_FEATURES])


def _figures(audit: Audit, metric: Metric | None) -> tuple[str, ...]:
    lines = [clip(f"The figures are of version {audit.version}.")] if audit.version else []
    if metric:
        observed = metric.overall or metric.observed
        levels = {"validation": metric.validation, "expected": metric.expected, "observed": observed}
        if metric.forecast and metric.forecast.value is not None:
            levels = {"forecast": metric.forecast, **levels}
        width = width_of(*levels.values())
        shown = (f"{name} {show_estimate(level, metric.scale, width)}" for name, level in levels.items())
        lines.append(clip(f"{metric.title}: {', '.join(shown)}"))
    shift = audit.shift
    if shift.auc is not None:
        lines.append(f"Shift AUC: {show_estimate(Estimate(shift.auc, shift.low, shift.high), 'unit')}")
        lines.append(f"Unknown territory: {show(audit.overlap.unknown_share, 'share')} of rows")
    if audit.weights.ess is not None:
        lines.append(f"Effective validation rows: {audit.weights.ess:,.0f} of {audit.rows.validation:,}")
    return (*lines, f"Batch: {audit.rows.production:,} rows, {audit.rows.labelled:,} labelled")
