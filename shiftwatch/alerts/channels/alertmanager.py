"""Prometheus Alertmanager's API v2."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from shiftwatch.alerts.channels.base import Endpoint, Json
from shiftwatch.alerts.notification import Notification
from shiftwatch.results.audit import Alert
from shiftwatch.settings import Positive

API_PATH = "/api/v2/alerts"
Labels = dict[str, str]


class Alertmanager(Endpoint, frozen=True, kw_only=True, tag="alertmanager"):
    labels: dict[Annotated[str, Meta(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*\Z")], str] = field(default_factory=dict)
    hold_days: Annotated[Positive, Meta(le=3650)] = 35  # outlasts the wait between the runs of a monthly job

    def send(self, notification: Notification, active: dict[str, Labels] | None = None) -> None:
        """`active` holds the labels under which each incident was last sent, and is kept up to date."""
        address, active = urlsplit(self.url), {} if active is None else active
        path = address.path.rstrip("/").removesuffix(API_PATH) + API_PATH
        self.post(payload(notification, self, active), address._replace(path=path).geturl())
        for alert in notification.alerts:
            active[alert.key] = self.labels_of(notification.job, alert)
            if notification.status == "resolved":
                del active[alert.key]

    def labels_of(self, job: str, alert: Alert) -> Labels:
        own = {"alertname": "Shiftwatch", "job": job, "rule": alert.rule, "severity": alert.severity}
        return self.labels | own | ({"subject": alert.subject} if alert.subject else {})


def payload(notification: Notification, channel: Alertmanager, active: Mapping[str, Labels]) -> list[Json]:
    """Labels are an alert's identity: where its severity or the job's `labels` have changed, the old one is ended."""
    held_until = (datetime.now(UTC) + timedelta(days=channel.hold_days)).isoformat(timespec="seconds")
    # In the past even for a receiver whose clock is behind ours.
    started = (datetime.fromisoformat(notification.at) - timedelta(minutes=1)).isoformat()
    firing, posts = notification.status == "firing", []
    for alert in notification.alerts:
        labels = channel.labels_of(notification.job, alert)
        about = {"annotations": _annotations(notification, alert), "generatorURL": notification.web_link}
        if (before := active.get(alert.key, labels)) != labels or not firing:
            posts.append({"labels": before, "startsAt": notification.at, "endsAt": notification.at, **about})
        if firing:
            posts.append({"labels": labels, "startsAt": started, "endsAt": held_until, **about})
    return posts


def _annotations(notification: Notification, alert: Alert) -> dict[str, str]:
    return {
        "summary": notification.line(alert),
        "description": "\n\n".join(replace(notification, alerts=(alert,)).paragraphs()),
        "batch": notification.annotations.batch,
        "verdict": notification.annotations.verdict or "none",
        "link": notification.annotations.link,
    }
