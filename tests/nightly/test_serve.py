import json
import signal
from datetime import UTC, date, datetime

import httpx

from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import job_status
from shiftwatch.server import scheduler as daemon
from tests.nightly.shop import FOREVER, cli, day, free_port, start, wait_until


def test_serve_catches_up_logs_json_and_stops_cleanly(shop, hook, monkeypatch):
    today = (datetime.now(UTC).date() - date(2026, 3, 1)).days + 1
    for number in range(today - 3, today + 1):  # today too, lest midnight pass meanwhile
        shop.night(number, shift=float(number >= today - 1))
    monkeypatch.setenv("ALERT_URL", hook.url)
    job = shop.job('schedule = "0 0 * * *"', tail='[[notify]]\ntype = "webhook"\nurl = "${ALERT_URL}"')
    backfill(job, day(today - 3), day(today - 3))
    hung = shop.job(
        'schedule = "0 0 * * *"',
        'setup = ["SET threads = 1"]',
        production=FOREVER,
        name="hung",
        path=shop.folder / "h.toml",
    )
    port = free_port()
    with start("serve", shop.folder, "--port", port) as server:
        try:
            logs = []
            for line in server.stderr:
                logs.append(json.loads(line))
                if logs[-1].get("event") == "run_ended":
                    break
            assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, timeout=60).status_code == 200
        finally:
            server.send_signal(signal.SIGTERM)
        logs += map(json.loads, server.stderr)
    assert server.returncode == 0
    assert [entry["batch"] for entry in logs if entry.get("event") == "batch_audited"][:2] == [
        day(today - 2),
        day(today - 1),
    ]
    assert [entry["event"] for entry in logs if "event" in entry][-2:] == ["run_stopped", "stopped"]
    assert hook.url not in json.dumps(logs)
    assert len(hook.posts) == 1
    assert job_status(hung).firing == ()  # a stop is no failure


def test_the_outbox_is_tried_again_between_runs(shop, hook, monkeypatch):
    shop.night(1, shift=1.0)
    job = shop.job(tail=hook.notify)
    hook.status = 404
    assert run_job(job, Plan(date=day(1))).undelivered == 1
    hook.status = 200
    monkeypatch.setattr(daemon, "OUTBOX_SECONDS", 0.2)
    service = daemon.Scheduler([job], parallel=1)
    service.start()
    try:
        wait_until(lambda: job_status(job).undelivered == 0)
        assert service.healthy()
    finally:
        service.stop()
    assert (len(hook.posts), service.healthy()) == (1, False)


def test_serve_needs_one_job_that_loads(tmp_path):
    (tmp_path / "job.toml").write_text("name = 1")
    result = cli("serve", tmp_path)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
