"""One notice to one channel."""

import time
from urllib.parse import urlsplit

from shiftwatch.alerts import http, payloads, retry
from shiftwatch.alerts.channels import Alertmanager, Channel, Email, Endpoint, PagerDuty, Slack, Webhook
from shiftwatch.alerts.mail import send_mail
from shiftwatch.alerts.notice import Notice

ALERTMANAGER_PATH = "/api/v2/alerts"
SLACK_INTERVAL = 1.0
_slack_free_at: dict[str, float] = {}


def send(channel: Channel, notice: Notice) -> None:
    """Raises DeliveryError once the retries are spent."""
    match channel:
        case Webhook():
            _post(channel, channel.url, payloads.webhook(notice))
        case Slack():
            retry.pause(max(_slack_free_at.get(channel.url, 0) - time.monotonic(), 0))
            _post(channel, channel.url, payloads.slack(notice))
            _slack_free_at[channel.url] = time.monotonic() + SLACK_INTERVAL
        case PagerDuty():
            for event in payloads.pagerduty(notice, channel.routing_key):
                _post(channel, channel.url, event)
        case Alertmanager():
            address = urlsplit(channel.url)
            path = address.path.rstrip("/").removesuffix(ALERTMANAGER_PATH) + ALERTMANAGER_PATH
            _post(channel, address._replace(path=path).geturl(), payloads.alertmanager(notice, channel))
        case Email():
            send_mail(notice, channel)


def _post(channel: Endpoint, url: str, body: object) -> None:
    http.request("POST", url, body=body, headers=channel.headers, timeout=channel.timeout)
