import pytest

from shiftwatch.alerts import retry
from shiftwatch.alerts.channels import Webhook
from tests.alerts.audits import Nights
from tests.alerts.receivers import Receiver, listening


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits that were asked for. None is really waited."""
    asked = []
    monkeypatch.setattr(retry, "pause", asked.append)
    monkeypatch.setenv("no_proxy", "*")
    return asked


@pytest.fixture
def hook():
    with listening(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def sent(monkeypatch):
    """Notifications as they would be sent, for tests of when an alert goes out rather than how."""
    notifications = []
    monkeypatch.setattr(Webhook, "send", lambda channel, notification: notifications.append(notification))
    return notifications


@pytest.fixture
def nights(tmp_path, sent):
    return lambda **rules: Nights(tmp_path, [Webhook(url="http://127.0.0.1:1/never-called")], **rules)
