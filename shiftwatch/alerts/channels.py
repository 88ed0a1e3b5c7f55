"""The `[[notify]]` tables of a job. They hold secrets, so neither their errors nor their repr show a value."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from shiftwatch.errors import SettingsError
from shiftwatch.settings import Positive, Settings, Severity


def check_url(url: str, what: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise SettingsError(f"The {what} is not a web address. Give one that starts with https://, with no spaces.")


class Destination(Settings, frozen=True, kw_only=True, tag_field="type"):
    name: Annotated[str, Meta(pattern=r"^[\w .-]{1,60}\Z")] | None = None
    severity: Severity = "warning"  # the least that this channel hears of
    timeout: Annotated[float, Meta(gt=0, le=300)] = 10

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def __repr__(self) -> str:
        return f"<{self.kind} channel>"


class Endpoint(Destination, frozen=True, kw_only=True):
    url: str
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_url(self.url, f"url of the {self.kind} channel")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
                raise SettingsError(
                    f"A header of the {self.kind} channel is empty or not plain ASCII. "
                    "Remove line breaks, accents and outer spaces from it."
                )


class Webhook(Endpoint, frozen=True, kw_only=True, tag="webhook"):
    pass


class Slack(Endpoint, frozen=True, kw_only=True, tag="slack"):
    pass


class PagerDuty(Endpoint, frozen=True, kw_only=True, tag="pagerduty"):
    routing_key: Annotated[str, Meta(min_length=1)]
    url: str = "https://events.pagerduty.com/v2/enqueue"


class Alertmanager(Endpoint, frozen=True, kw_only=True, tag="alertmanager"):
    labels: dict[Annotated[str, Meta(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*\Z")], str] = field(default_factory=dict)
    hold_days: Annotated[Positive, Meta(le=3650)] = 35  # outlasts the wait between the runs of a monthly job


class Email(Destination, frozen=True, kw_only=True, tag="email"):
    host: Annotated[str, Meta(min_length=1)]
    sender: str = field(name="from")
    to: str | tuple[str, ...]
    port: Annotated[int, Meta(ge=1, le=65535)] = 587
    security: Literal["starttls", "tls", "none"] | None = None
    username: str | None = None
    password: str | None = None

    @property
    def recipients(self) -> tuple[str, ...]:
        return (self.to,) if isinstance(self.to, str) else self.to

    def __post_init__(self) -> None:
        addresses = (self.sender, *self.recipients)
        if not self.recipients or not all("@" in address and address.isprintable() for address in addresses):
            raise SettingsError("The email channel needs mail addresses in 'from' and 'to'. Write name@example.org.")
        if (self.username is None) != (self.password is None):
            raise SettingsError("The email channel has only one of 'username' and 'password'. Give both or neither.")


Channel = Webhook | Slack | PagerDuty | Alertmanager | Email


def by_name(channels: Sequence[Channel]) -> dict[str, Channel]:
    """Names for logs and the outbox. They do not depend on the address, so a mended one gets what was waiting.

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
