"""What channels share. They hold secrets, so neither their errors nor their repr show a value."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, field

from shiftwatch.errors import SettingsError
from shiftwatch.settings import Settings, Severity

Json = dict[str, Any]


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

    def post(self, body: object, url: str | None = None) -> None:
        """Raises DeliveryError once the retries are spent."""
        from shiftwatch.alerts.channels.http import request

        request("POST", url or self.url, body=body, headers=self.headers, timeout=self.timeout)
