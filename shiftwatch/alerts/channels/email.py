"""Plain-text mail."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from shiftwatch.alerts.channels.base import Destination
from shiftwatch.alerts.notification import Notification
from shiftwatch.errors import SettingsError

_ADDRESS = r'[^\s<>@,;"]+@[^\s<>@,;"]+'
# People write a comma in a name without the quotes that mail's own grammar asks for, which its parsers then split at.
_MAILBOX = re.compile(rf'[\s,;]*(?:(?:"([^"]*)"\s*|([^<>@;"]*))<({_ADDRESS})>|({_ADDRESS}))\s*(?:[,;][\s,;]*|\Z)')


def mailboxes(text: str) -> list[tuple[str, str]]:
    """Each name and address.

    >>> mailboxes("a@example.org; Doe, Jo <b@example.org>, c@example.org")
    [('', 'a@example.org'), ('Doe, Jo', 'b@example.org'), ('', 'c@example.org')]
    """
    found = list(_MAILBOX.finditer(text))
    if not found or sum(len(each[0]) for each in found) < len(text) or not text.isprintable():
        raise SettingsError("The email channel needs mail addresses in 'from' and 'to'. Write name@example.org.")
    return [((each[1] or each[2] or "").strip(), each[3] or each[4]) for each in found]


class Email(Destination, frozen=True, kw_only=True, tag="email"):
    host: Annotated[str, Meta(min_length=1)]
    sender: str = field(name="from")
    to: str | tuple[str, ...]
    port: Annotated[int, Meta(ge=1, le=65535)] = 587
    security: Literal["starttls", "tls", "none"] | None = None
    username: str | None = None
    password: str | None = None

    @property
    def recipients(self) -> list[tuple[str, str]]:
        return mailboxes(self.to if isinstance(self.to, str) else ";".join(self.to))

    def __post_init__(self) -> None:
        if self.recipients and len(mailboxes(self.sender)) > 1:
            raise SettingsError("The email channel has several addresses in 'from'. Give one.")
        if (self.username is None) != (self.password is None):
            raise SettingsError("The email channel has only one of 'username' and 'password'. Give both or neither.")

    def send(self, notification: Notification) -> None:
        from shiftwatch.alerts.channels.smtp import send_mail  # the mail libraries are slow to import

        send_mail(notification, self)
