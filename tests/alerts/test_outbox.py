"""Retries, order and durability, over real HTTP."""

import errno
import logging
import os
import random
import signal
import socket
import subprocess
import sys
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from shiftwatch.alerts import outbox, retry, tracking
from shiftwatch.alerts.channels import Webhook
from shiftwatch.alerts.heartbeat import beat
from shiftwatch.errors import ShiftwatchError, StoreError
from shiftwatch.settings import PsiLevels
from tests.alerts.audits import Nights, day
from tests.alerts.receivers import SECRET, Receiver, dripping, listening


@pytest.fixture
def job(tmp_path, hook):
    return Nights(tmp_path, [Webhook(url=hook.url)], psi=PsiLevels(0.3))  # a written level resolves at the first pass


def story(hook):
    return [(body["status"], body["batch"]) for body in hook.accepted]


def test_a_passing_fault_is_retried_and_retry_after_is_honoured(job, hook, pauses):
    hook.script = [500, (429, {"Retry-After": "7"}), (503, {"Retry-After": formatdate(time.time() + 20, usegmt=True)})]
    job.run(0, "psi")
    assert (len(hook.accepted), job.alerts.undelivered()) == (1, 0)
    assert pauses[:2] == [0.5, 7]
    assert 2 < pauses[2] <= 20


def test_a_long_retry_after_is_honoured_by_later_runs(job, hook, pauses, monkeypatch):
    hook.script = [(429, {"Retry-After": "600"})]
    job.run(0, "psi")
    assert (job.alerts.deliver(), len(hook.requests), pauses) == (1, 1, [])
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert job.alerts.deliver() == 0


@pytest.mark.parametrize("answer", [400, 404, (302, {"Location": "/elsewhere"})])
def test_a_refusal_is_not_retried_at_once_and_not_lost(job, hook, answer):
    hook.script = [answer]
    job.run(0, "psi")
    assert (len(hook.requests), job.alerts.undelivered()) == (1, 1)
    assert job.alerts.deliver() == 0


def test_what_could_not_be_sent_goes_out_later_in_order(job, hook):
    hook.script = [500] * 2 * retry.ATTEMPTS
    job.run(0, "psi"), job.run(1)
    assert job.alerts.undelivered() == 2
    assert [event.delivered for event in job.alerts.events()] == [False, False]
    job.run(2, "psi")
    assert story(hook) == [("firing", day(0)), ("resolved", day(1)), ("firing", day(2))]
    assert all(event.delivered for event in job.alerts.events())


def test_a_broken_channel_holds_up_no_other_and_gets_its_alerts_once_fixed(tmp_path, hook):
    with listening(Receiver()) as broken, listening(Receiver()) as fixed:
        broken.script = [404]
        Nights(tmp_path, [Webhook(url=broken.url), Webhook(url=hook.url)]).run(0, "psi")
        assert Nights(tmp_path, [Webhook(url=fixed.url), Webhook(url=hook.url)]).alerts.deliver() == 0
    assert story(hook) == story(fixed) == [("firing", day(0))]


def test_a_message_that_is_always_refused_does_not_block_the_channel_for_ever(job, hook):
    hook.answer = lambda body: 400 if body["batch"] == day(0) else 200
    for _ in range(5):
        job.run(0, "psi")
    assert job.alerts.undelivered() == 1
    job.run(1, "psi", "!gap")
    assert (story(hook), job.alerts.undelivered()) == ([("firing", day(1))], 0)
    assert [event.delivered for event in job.alerts.events()] == [False, True]


def test_a_full_outbox_keeps_the_last_word_on_every_rule(job, hook, monkeypatch):
    monkeypatch.setattr(outbox, "MESSAGES_KEPT", 5)
    monkeypatch.setattr(tracking, "LONGEST_LULL", 0)
    job.observe(0, "!gap")
    for number in range(1, 30):
        job.observe(number, "!gap", *(["psi"] if number % 2 else []))
    assert job.alerts.undelivered() == 5
    job.alerts.deliver()
    assert [batch for _, batch in story(hook)] == [day(number) for number in (0, 26, 27, 28, 29)]


def test_a_removed_channel_leaves_nothing_waiting(tmp_path, job, caplog):
    job.observe(0, "psi")
    Nights(tmp_path, []).run(0, "psi")
    assert (job.alerts.undelivered(), job.alerts.events()[0].delivered) == (0, False)
    assert "no longer has" in caplog.text


def test_a_server_that_never_answers_times_out(tmp_path, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job = Nights(tmp_path, [Webhook(url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)])
        job.run(0, "psi")
    assert job.alerts.undelivered() == 1
    assert "no answer in 0.05 s" in caplog.text


def test_the_timeout_bounds_a_whole_answer(tmp_path, caplog):
    with dripping(b"HTTP/1.1 200 OK\r\nX-Slow: ") as port:
        Nights(tmp_path, [Webhook(url=f"http://127.0.0.1:{port}", timeout=0.2)]).run(0, "psi")
    assert "no answer in 0.2 s" in caplog.text


def test_a_full_disk_still_sends_the_alert_and_keeps_the_old_state(job, hook, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    job.run(0, "psi")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="No space left"):
        job.fail(1)
    assert (hook.accepted[-1]["alerts"][0]["rule"], job.firing()) == ("failed_audit", ["psi"])


def test_no_secret_reaches_a_log_an_error_or_the_state(tmp_path, hook, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("httpx").setLevel(logging.DEBUG)
    with listening(Receiver()) as closed:
        channels = [Webhook(url=url, headers={"Authorization": SECRET}) for url in (hook.url, closed.url)]
    job = Nights(tmp_path, channels)
    hook.script = [500, 200, 403, (301, {"Location": hook.url})]
    job.run(0, "psi"), beat(hook.url)
    with pytest.raises(ShiftwatchError, match=r"webhook: .* 301 .* webhook-2: .*connection failed") as raised:
        job.alerts.send_test()
    assert hook.requests[0][2]["Authorization"] == SECRET
    assert "heartbeat was not sent" in caplog.text
    assert SECRET not in caplog.text + str(raised.value) + repr(channels) + (tmp_path / "alerts.json").read_text()


def test_the_heartbeat_is_a_get(hook):
    hook.script = [500]
    beat(hook.url)
    assert [request[:2] for request in hook.requests] == [("GET", f"/{SECRET}")] * 2


NIGHTS = """
import sys
from pathlib import Path
from shiftwatch.alerts.channels import Webhook
from shiftwatch.settings import PsiLevels
from tests.alerts.audits import Nights
job = Nights(Path(sys.argv[1]), [Webhook(url=sys.argv[2])], psi=PsiLevels(0.3))
for number in range(40):
    job.observe(number, *([f"psi/{number}"] if number % 2 == 0 else []))
    if job.alerts.undelivered():
        print(flush=True)
        job.alerts.deliver()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_killed_at_any_moment_it_loses_no_alert(tmp_path, job, hook):
    chance, command = random.Random(0), [sys.executable, "-c", NIGHTS, tmp_path, hook.url]
    for kill in [True] * 10 + [False]:
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
            if kill:
                process.stdout.readline(), process.stdout.readline()
                time.sleep(chance.uniform(0, 0.02))
                process.send_signal(signal.SIGKILL)
            process.communicate()
    once_each = {body["id"]: (body["status"], body["batch"]) for body in hook.accepted}
    assert list(once_each.values()) == [("resolved" if number % 2 else "firing", day(number)) for number in range(40)]
    assert (job.alerts.undelivered(), {file.name for file in tmp_path.iterdir()}) == (0, {"alerts.json", "reserve"})
