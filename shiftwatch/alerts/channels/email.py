"""Plain-text mail."""

from typing import Annotated, Literal

from msgspec import Meta, field

from shiftwatch.alerts.channels.base import Destination
from shiftwatch.alerts.notification import Notification
from shiftwatch.errors import SettingsError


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

    def send(self, notification: Notification) -> None:
        from shiftwatch.alerts.channels.smtp import send_mail  # the mail libraries are slow to import

        send_mail(notification, self)
