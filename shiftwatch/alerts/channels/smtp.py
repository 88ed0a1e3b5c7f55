"""A notification as plain-text mail, over SMTP."""

import logging
import smtplib
import socket
import ssl
from contextlib import closing, suppress
from datetime import datetime
from email.message import EmailMessage

from shiftwatch.alerts.channels.email import Email
from shiftwatch.alerts.notification import Notification, clip
from shiftwatch.alerts.retry import DeliveryError, with_retries

log = logging.getLogger(__name__)
TLS_PORT = 465
LONGEST_SUBJECT = 200  # mail programs cut longer ones


def compose(notification: Notification, channel: Email) -> EmailMessage:
    message = EmailMessage()
    one_line = "".join(character if character.isprintable() else " " for character in notification.title)
    message["Subject"] = clip(one_line, LONGEST_SUBJECT).replace("=?", "= ?")  # which would open an encoded word
    message["From"] = channel.sender
    message["To"] = ", ".join(channel.recipients)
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
        smtplib.SMTP_SSL(*place, timeout=channel.timeout, context=ssl.create_default_context())
        if security == "tls"
        else smtplib.SMTP(*place, timeout=channel.timeout)
    )
    with closing(server):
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
        case ValueError():
            return DeliveryError("a setting holds a character that mail cannot carry. Keep them to ASCII.")
    cause = f"the connection failed ({type(error).__name__}). Check 'host', 'port' and 'security'."
    return DeliveryError(cause, retryable=True)
