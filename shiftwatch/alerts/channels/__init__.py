"""The `[[notify]]` tables of a job: a module for each kind of channel."""

from collections import Counter
from collections.abc import Sequence

from shiftwatch.alerts.channels.alertmanager import Alertmanager
from shiftwatch.alerts.channels.email import Email
from shiftwatch.alerts.channels.pagerduty import PagerDuty
from shiftwatch.alerts.channels.slack import Slack
from shiftwatch.alerts.channels.webhook import Webhook
from shiftwatch.errors import SettingsError

Channel = Webhook | Slack | PagerDuty | Alertmanager | Email


def by_name(channels: Sequence[Channel]) -> dict[str, Channel]:
    """Names for logs and the outbox. They do not depend on the address, so a corrected one gets what was waiting.

    >>> list(by_name([Slack(url="http://localhost/a"), Slack(url="http://localhost/b")]))
    ['slack', 'slack-2']
    """
    named: dict[str, Channel] = {}
    unnamed: Counter[str] = Counter()
    for channel in channels:
        unnamed[channel.kind] += channel.name is None
        count = unnamed[channel.kind]
        name = channel.name or (channel.kind if count == 1 else f"{channel.kind}-{count}")
        if name in named:
            raise SettingsError(f"Two channels are named {name!r}. Give each [[notify]] table its own name.")
        named[name] = channel
    return named
