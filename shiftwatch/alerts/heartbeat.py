"""The ping for a dead man's switch: a service that raises its own alarm when the pings stop."""

import logging

from shiftwatch.alerts.retry import DeliveryError

log = logging.getLogger(__name__)


def beat(url: str) -> None:
    """A failure is only logged: the missing ping is the alarm."""
    from shiftwatch.alerts.channels import http

    try:
        http.request("GET", url, timeout=10)
    except DeliveryError as error:
        log.warning("The heartbeat was not sent: %s", error)
