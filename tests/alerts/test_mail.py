import logging
import ssl
from contextlib import ExitStack
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from shiftwatch.alerts.channels import Email
from shiftwatch.alerts.channels.smtp import security_of
from shiftwatch.errors import SettingsError
from tests.alerts.audits import LINK, Nights, day
from tests.alerts.receivers import SECRET, dripping, free_port

ADDRESSES = {"sender": "Shiftwatch <audit@example.org>", "to": ("a@example.org", "b@example.org")}
# aiosmtpd warns about its own use of these.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH while not requiring TLS")


class Inbox:
    def __init__(self):
        self.mail, self.script, self.greetings = [], [], []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.script:
            return self.script.pop(0)
        self.greetings.append((session.host_name, envelope.mail_from))
        self.mail.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def smtp(inbox):
    with ExitStack() as stack:

        def start(**options):
            server = Controller(inbox, "127.0.0.1", free_port(), ready_timeout=60, server_hostname="test", **options)
            server.start()
            stack.callback(server.stop)
            return {"host": "127.0.0.1", "port": server.port, **ADDRESSES}

        yield start


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return context


def check_login(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == SECRET.encode(), handled=False)


def test_mail_holds_the_verdict_numbers_features_and_link(tmp_path, smtp, inbox):
    inbox.script = ["451 Try later"]
    job = Nights(tmp_path, [Email(**smtp())])
    job.run(0, "!gap", feature="年齢"), job.recover(1)
    (recipients, firing), (_, resolved) = inbox.mail
    assert recipients == ["a@example.org", "b@example.org"]
    assert firing["Subject"] == f"[CRITICAL] churn {day(0)}: gap"
    assert resolved["Subject"] == f"[RESOLVED] churn {day(2)}: gap"
    for part in ("shift_harmful", "observed 75.0%", "年齢 (PSI 0.42)", LINK):
        assert part in firing.get_content()


@pytest.mark.parametrize("name", ["é\r\nBcc: c@example.org", "=?utf-8?q?a=0ABcc:_c@example.org?=", "a\u2028Bcc: c@d"])
def test_a_name_cannot_add_a_header(tmp_path, smtp, inbox, name):
    Nights(tmp_path, [Email(**smtp())], job=name).run(0, "psi")
    ((recipients, message),) = inbox.mail
    assert (len(recipients), message["Bcc"]) == (2, None)
    assert "Bcc:" in message["Subject"]


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_it_logs_in_over_tls_and_never_logs_a_password(tmp_path, smtp, inbox, tls, caplog, security):
    caplog.set_level(logging.DEBUG, "shiftwatch")
    options = {"tls_context": tls} if security == "starttls" else {"ssl_context": tls, "auth_require_tls": False}
    place = smtp(authenticator=check_login, auth_required=True, **options) | {"security": security, "username": "me"}
    Nights(tmp_path, [Email(**place, password=f"not-{SECRET}")]).run(0, "psi")
    assert (inbox.mail, "answered 535" in caplog.text) == ([], True)
    assert Nights(tmp_path, [Email(**place, password=SECRET)]).alerts.deliver() == 0
    assert SECRET not in caplog.text


def test_nothing_is_sent_without_the_encryption_that_was_asked_for(tmp_path, smtp, inbox, tls, caplog, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    channels = [Email(**smtp(), security="starttls"), Email(**smtp(tls_context=tls), security="starttls")]
    Nights(tmp_path, channels).run(0, "psi")
    assert inbox.mail == []
    assert "offers no STARTTLS" in caplog.text
    assert "not trusted" in caplog.text


def test_only_loopback_is_unencrypted_by_default():
    places = [("localhost", 25), ("mail.example.org", 25), ("mail.example.org", 465)]
    assert [security_of(Email(host=h, port=p, **ADDRESSES)) for h, p in places] == ["none", "starttls", "tls"]


def test_one_refused_recipient_is_named_and_the_others_get_it_once(tmp_path, smtp, inbox, caplog):
    job = Nights(tmp_path, [Email(**smtp() | {"to": ("gone@example.org", "a@example.org")})])
    job.run(0, "psi"), job.run(0, "psi")
    assert [recipients for recipients, _ in inbox.mail] == [["a@example.org"]]
    assert "refused gone@example.org" in caplog.text


def test_addresses_as_people_write_them(tmp_path, smtp, inbox, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "pod-7")
    to = 'a@example.org; Doe, Zoë <b@example.org>, "x; y" <c@example.org>;'
    Nights(tmp_path, [Email(**smtp() | {"sender": "Audits, ML <audit@example.org>", "to": to})]).run(0, "psi")
    ((recipients, message),) = inbox.mail
    assert recipients == ["a@example.org", "b@example.org", "c@example.org"]
    assert [each.display_name for each in (*message["From"].addresses, *message["To"].addresses)] == [
        "Audits, ML",
        "",
        "Doe, Zoë",
        "x; y",
    ]
    assert inbox.greetings == [("[127.0.0.1]", "audit@example.org")]


@pytest.mark.parametrize("to", [(), "", "ops; a@example.org", "a@example.org b@example.org", "a@example.org, ops"])
def test_no_recipient_is_dropped_unsaid(to):
    with pytest.raises(SettingsError, match="needs mail addresses"):
        Email(host="localhost", sender="a@example.org", to=to)


def test_the_timeout_bounds_a_whole_answer(tmp_path, caplog):
    with dripping(b"220-") as port:
        Nights(tmp_path, [Email(host="127.0.0.1", port=port, timeout=0.2, **ADDRESSES)]).run(0, "psi")
    assert "no answer in time" in caplog.text
