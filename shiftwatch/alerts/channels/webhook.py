"""A JSON POST to the user's own service."""

import msgspec

from shiftwatch.alerts.channels.base import Endpoint, Json
from shiftwatch.alerts.notification import Notification

FORMAT_VERSION = 1


class Webhook(Endpoint, frozen=True, kw_only=True, tag="webhook"):
    def send(self, notification: Notification) -> None:
        self.post(payload(notification))


def payload(notification: Notification) -> Json:
    body: Json = msgspec.to_builtins(notification)
    body |= body.pop("brief")
    del body["figures"]
    return {"format_version": FORMAT_VERSION, **body, "severity": notification.severity, "title": notification.title}
