"""A store that release 0.1.0 wrote keeps working. `released/job.toml` says what it holds."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import job_status, latest_audit
from shiftwatch.report.page import render_report
from tests.alerts.receivers import SECRET, PagerDutyReceiver, Receiver, listening
from tests.nightly.shop import cli, day

RELEASED = Path(__file__).with_name("released")
RECEIVED = json.loads((RELEASED / "received.json").read_text())  # the keys that the release gave to the channels
RULES = {"bad_data", "gap", "psi", "score_shift", "unknown_share"}


@pytest.fixture
def channels(monkeypatch):
    with listening(Receiver()) as webhook, listening(PagerDutyReceiver()) as pagerduty, listening(Receiver()) as other:
        receivers = {"webhook": webhook, "pagerduty": pagerduty, "alertmanager": other}
        for name, receiver in receivers.items():
            monkeypatch.setenv(name.upper(), receiver.url)
        monkeypatch.setenv("ROUTING_KEY", SECRET)
        monkeypatch.setenv("no_proxy", "*")
        pagerduty.incidents = dict.fromkeys(RECEIVED["pagerduty"])
        yield SimpleNamespace(**receivers)


@pytest.fixture
def job(tmp_path, channels):
    return load_job(shutil.copytree(RELEASED, tmp_path / "copy") / "job.toml")


def audit_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("audits/clinic/audits/*/*/*")}


def holds(new, old):
    """Whether every value of `old` is in `new`, in its place."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_its_audits_open_whole(job):
    for night, verdict in ((day(1), "stable"), (day(2), "bad_data")):
        audit = latest_audit(job, night)
        stored = json.loads((job.output / "clinic/audits" / night / "1/audit.json").read_bytes())
        assert holds(json.loads(audit.to_json()), stored)
        assert audit.verdict.code == verdict
        assert night in render_report(audit)
    assert "bad_data" in cli("history", job.path).output
    assert {alert.rule for alert in job_status(job).firing} == RULES


def test_a_rerun_delivers_its_outbox_and_adds_nothing(job, channels):
    state = json.loads((job.output / "clinic/.state/alerts/alerts.json").read_bytes())
    (waiting,) = (message["notice"] for message in state["mailboxes"]["webhook"]["outbox"])
    report = run_job(job, Plan(date=day(2)))
    assert (report.results[0].state, report.undelivered) == ("unchanged", 0)
    assert audit_files(job.path.parent) == audit_files(RELEASED)
    (body,) = channels.webhook.accepted
    assert holds(body, {key: waiting[key] for key in ("id", "status", "alerts")} | {"format_version": 1})
    assert channels.pagerduty.accepted == []


def test_its_open_alerts_resolve_under_the_keys_that_the_channels_were_given(job, channels):
    like_validation = replace(job.source, production="SELECT * FROM stays(890 + day($date), 0, false)")
    job = replace(job, source=like_validation)
    for night in (3, 4):
        run_job(job, Plan(date=day(night)))
    assert job_status(job).firing == ()
    assert channels.pagerduty.incidents == {}
    assert {event["event_action"] for event in channels.pagerduty.accepted} == {"resolve"}
    resolved = [alert for body in channels.webhook.accepted if body["status"] == "resolved" for alert in body["alerts"]]
    assert sorted(alert["rule"] for alert in resolved) == sorted(RULES)
    latest = {frozenset(post["labels"].items()): post for body in channels.alertmanager.accepted for post in body}
    for labels in RECEIVED["alertmanager"]:
        post = latest[frozenset(labels.items())]
        assert post["endsAt"] == post["startsAt"]
