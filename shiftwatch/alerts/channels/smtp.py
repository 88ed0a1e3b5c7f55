"""A notification as plain-text mail, over SMTP."""

import logging
import smtplib
import socket
import ssl
import threading
from contextlib import closing, suppress
from datetime import datetime
from email.headerregistry import Address
from email.message import EmailMessage

from shiftwatch.alerts.channels.email import Email, mailboxes
from shiftwatch.alerts.notification import Notification, clip
from shiftwatch.alerts.retry import DeliveryError, with_retries

log = logging.getLogger(__name__)
TLS_PORT = 465
LONGEST_SUBJECT = 200  # mail programs cut longer ones


class _Plain(smtplib.SMTP):
    def getreply(self) -> tuple[int, bytes]:
        """The socket's timeout bounds each read, which a server that drips its answer never reaches."""
        late = threading.Event()

        def hang_up() -> None:
            late.set()
            with suppress(OSError):
                if connection := self.sock:
                    connection.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self.timeout, hang_up)
        timer.start()
        try:
            return super().getreply()
        finally:
            timer.cancel()
            if late.is_set():
                raise TimeoutError


class _Encrypted(_Plain, smtplib.SMTP_SSL):
    pass


def greeting_name(host: str, address: str) -> str:
    """RFC 5321 asks for a full domain name, or else the address in brackets. Strict servers refuse a bare name.

    >>> greeting_name("a.example.org", "192.0.2.1"), greeting_name("pod-7", "192.0.2.1"), greeting_name("pod-7", "::1")
    ('a.example.org', '[192.0.2.1]', '[IPv6:::1]')
    """
    if "." in host.strip(".") and host.isascii():
        return host
    return f"[IPv6:{address.partition('%')[0]}]" if ":" in address else f"[{address}]"


def _addresses(named: list[tuple[str, str]]) -> list[Address]:
    return [Address(name, *address.split("@")) for name, address in named]


def compose(notification: Notification, channel: Email) -> EmailMessage:
    message = EmailMessage()
    one_line = "".join(character if character.isprintable() else " " for character in notification.title)
    message["Subject"] = clip(one_line, LONGEST_SUBJECT).replace("=?", "= ?")  # which would open an encoded word
    message["From"] = _addresses(mailboxes(channel.sender))
    message["To"] = _addresses(channel.recipients)
    message["Date"] = datetime.fromisoformat(notification.at)
    message["Message-ID"] = f"<{notification.id}@shiftwatch.invalid>"
    message["Auto-Submitted"] = "auto-generated"
    link = [f"Report: {notification.annotations.link}"] if notification.annotations.link else []
    message.set_content("\n\n".join([notification.title, *notification.paragraphs(), *link]), cte="quoted-printable")
    return message


def security_of(channel: Email) -> str:
    """Mail leaves this machine unencrypted only where the user says so."""
    if channel.security:
        return channel.security
    if channel.port == TLS_PORT:
        return "tls"
    return "none" if channel.host in ("localhost", "127.0.0.1", "::1") else "starttls"


def send_mail(notification: Notification, channel: Email) -> None:
    def attempt() -> None:
        try:
            _hand_over(compose(notification, channel), channel)
        except (OSError, ValueError) as error:  # smtplib's own errors are OSErrors
            raise _explain(error) from None

    with_retries(attempt)


def _hand_over(message: EmailMessage, channel: Email) -> None:
    security, place = security_of(channel), (channel.host, channel.port, socket.gethostname())
    server = (
        _Encrypted(*place, timeout=channel.timeout, context=ssl.create_default_context())
        if security == "tls"
        else _Plain(*place, timeout=channel.timeout)
    )
    with closing(server):
        assert server.sock
        server.local_hostname = greeting_name(socket.gethostname(), server.sock.getsockname()[0])
        if security == "starttls":
            server.starttls(context=ssl.create_default_context())
        if channel.username is not None and channel.password is not None:
            server.login(channel.username, channel.password)
        # The others have the message, and would get it again with every retry.
        if refused := server.send_message(message):
            log.error("The mail server refused %s. Check 'to' in the email channel.", ", ".join(refused))
        with suppress(OSError):
            server.quit()


def _explain(error: Exception) -> DeliveryError:
    match error:
        case smtplib.SMTPRecipientsRefused(recipients=recipients):
            retryable = all(code < 500 for code, _ in recipients.values())
            return DeliveryError("the mail server refused every recipient. Check 'to'.", retryable=retryable)
        case smtplib.SMTPResponseException(smtp_code=code):
            fix = "'username' and 'password'" if isinstance(error, smtplib.SMTPAuthenticationError) else "its log"
            refused = isinstance(error, smtplib.SMTPDataError) and code >= 500
            return DeliveryError(
                f"the mail server answered {code}. Check {fix}.", retryable=code < 500, refused=refused
            )
        case smtplib.SMTPNotSupportedError():
            return DeliveryError("the mail server offers no STARTTLS or no login. Check 'port' and 'security'.")
        case ssl.SSLCertVerificationError():
            return DeliveryError("the mail server's certificate is not trusted. Name its issuer's in SSL_CERT_FILE.")
        case TimeoutError():
            return DeliveryError("the mail server gave no answer in time. Check 'host' and 'port'.", retryable=True)
        case ValueError():
            return DeliveryError("a setting holds a character that mail cannot carry. Keep them to ASCII.")
    cause = f"the connection failed ({type(error).__name__}). Check 'host', 'port' and 'security'."
    return DeliveryError(cause, retryable=True)
