"""Prometheus Alertmanager's API v2."""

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


class Alertmanager(Endpoint, frozen=True, kw_only=True, tag="alertmanager"):
    labels: dict[Annotated[str, Meta(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*\Z")], str] = field(default_factory=dict)
    hold_days: Annotated[Positive, Meta(le=3650)] = 35  # outlasts the wait between the runs of a monthly job

    def send(self, notification: Notification) -> None:
        address = urlsplit(self.url)
        path = address.path.rstrip("/").removesuffix(API_PATH) + API_PATH
        self.post(payload(notification, self), address._replace(path=path).geturl())


def payload(notification: Notification, channel: Alertmanager) -> list[Json]:
    """Severity is a label, and so part of an alert's identity: each message also ends the other severity."""
    held_until = (datetime.now(UTC) + timedelta(days=channel.hold_days)).isoformat(timespec="seconds")
    # In the past even for a receiver whose clock is behind ours.
    started = (datetime.fromisoformat(notification.at) - timedelta(minutes=1)).isoformat()
    posts = []
    for alert in notification.alerts:
        for severity in ("warning", "critical"):
            active = notification.status == "firing" and severity == alert.severity
            labels = {"alertname": "Shiftwatch", "job": notification.job, "rule": alert.rule, "severity": severity}
            posts.append(
                {
                    "labels": channel.labels | labels | ({"subject": alert.subject} if alert.subject else {}),
                    "annotations": _annotations(notification, alert),
                    "startsAt": started if active else notification.at,
                    "endsAt": held_until if active else notification.at,
                    "generatorURL": notification.web_link,
                }
            )
    return posts


def _annotations(notification: Notification, alert: Alert) -> dict[str, str]:
    return {
        "summary": notification.line(alert),
        "description": "\n\n".join(replace(notification, alerts=(alert,)).paragraphs()),
        "batch": notification.annotations.batch,
        "verdict": notification.annotations.verdict or "none",
        "link": notification.annotations.link,
    }
