"""PagerDuty's Events API v2."""

from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from shiftwatch.alerts.channels import webhook
from shiftwatch.alerts.channels.base import Endpoint, Json
from shiftwatch.alerts.notification import Notification, clip
from shiftwatch.results.audit import Alert

LONGEST_SUMMARY, LONGEST_KEY = 1024, 255  # PagerDuty's limits


class PagerDuty(Endpoint, frozen=True, kw_only=True, tag="pagerduty"):
    routing_key: Annotated[str, Meta(min_length=1)]
    url: str = "https://events.pagerduty.com/v2/enqueue"

    def send(self, notification: Notification) -> None:
        for event in payload(notification, self.routing_key):
            self.post(event)


def payload(notification: Notification, routing_key: str) -> list[Json]:
    """An incident for each rule and subject, so that one which is acknowledged cannot hide the next."""
    events = []
    for alert in notification.alerts:
        event: Json = {"routing_key": routing_key, "dedup_key": _dedup_key(notification.job, alert.key)}
        events.append(
            event
            | ({"event_action": "resolve"} if notification.status == "resolved" else _trigger(notification, alert))
        )
    return events


def _dedup_key(job: str, incident: str) -> str:
    key = f"shiftwatch/{job}/{incident}"
    return key if len(key.encode()) <= LONGEST_KEY else f"shiftwatch/{sha256(key.encode()).hexdigest()}"


def _trigger(notification: Notification, alert: Alert) -> Json:
    return {
        "event_action": "trigger",
        "client": "shiftwatch",
        "links": [{"href": notification.web_link, "text": "Open the report"}] if notification.web_link else [],
        "payload": {
            "summary": clip(
                f"{notification.job} {notification.annotations.batch}: {notification.line(alert)}", LONGEST_SUMMARY
            ),
            "source": clip(notification.job, LONGEST_KEY),
            "severity": alert.severity,
            "timestamp": notification.at,
            "class": clip(alert.rule, LONGEST_KEY),
            "custom_details": webhook.payload(notification),
        },
    }
