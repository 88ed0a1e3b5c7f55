import errno
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from shiftwatch.alerts.job_alerts import JobAlerts
from shiftwatch.errors import StoreError
from shiftwatch.nightly import runner
from shiftwatch.nightly.recorder import PENDING, PendingAlerts
from shiftwatch.nightly.runner import Plan, record_failure, run_job
from shiftwatch.nightly.store.history import job_history, store_of
from tests.nightly.crashes import check_recovered, check_whole, kill_run
from tests.nightly.shop import FOREVER, cli, day, start, wait_until

WRITER = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def run(job, number):
    return run_job(job, Plan(date=day(number)))


@pytest.mark.parametrize("sign", [".state/unannounced.json", f"audits/{day(1)}/1"])
def test_a_killed_run_loses_nothing(shop, hook, sign, tmp_path):
    shop.night(1, shift=1.0)
    job = shop.job(tail=hook.notify)

    def wait(process):
        wait_until(lambda: (shop.output / sign).exists() or process.poll() is not None)

    kill_run(shop, wait, env=os.environ | {"TMPDIR": str(tmp_path)})
    check_whole(shop)
    run(job, 1)
    check_recovered(shop, job, hook)


def test_an_audit_stored_just_before_a_crash_is_announced_by_the_next_night_s_run(shop, hook, monkeypatch):
    shop.night(1, shift=1.0)
    shop.night(2)
    job = shop.job(tail=f"[alerts]\nshift_auc.warning = 0.61\npsi.warning = 0.3\n{hook.notify}")
    with monkeypatch.context() as patch:
        patch.setattr(JobAlerts, "observe", lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            run(job, 1)
    run(job, 2)
    assert [(post["batch"], post["status"]) for post in hook.posts] == [(day(1), "firing"), (day(2), "resolved")]


def test_two_runs_at_once_store_one_audit(shop, hook):
    shop.night(1, shift=1.0)
    shop.job(tail=hook.notify)
    both = [start("run", shop.path, "--date", day(1)) for _ in range(2)]
    said = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [3, 3]
    assert sorted("unchanged" in text for text in said) == [False, True]
    assert (shop.stored(), len(hook.posts)) == ([f"{day(1)}/1"], 1)


def test_a_full_disk_is_named_and_leaves_history_readable(shop, hook, monkeypatch):
    shop.night(1)
    shop.night(2)
    job = shop.job(tail=hook.notify)
    run(job, 1)
    write = Path.write_bytes

    def fill_up(path, content):
        if path.name == "report.html":
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(StoreError, match=r"No space left on device\. Free some space") as caught:
            run(job, 2)
        record_failure(job, Plan(date=day(2)), str(caught.value))
    assert [batch.batch for batch in job_history(job).batches] == [day(1)]
    run(job, 2)
    assert shop.stored() == [f"{day(1)}/1", f"{day(2)}/1"]
    assert [post["status"] for post in hook.posts] == ["firing", "resolved"]


def writer(shop):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, shop.database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert process.stdout.readline(), "the writer could not open the warehouse"
    return process


def test_a_locked_warehouse_is_waited_for_and_then_reported(shop):
    shop.night(1)
    with writer(shop) as other:
        [result] = run(shop.job(source="wait_seconds = 0.1"), 1).results
        assert (result.state, result.alerts[0].rule) == ("failed", "failed_audit")
        assert "lock" in result.message
        threading.Timer(0.3, other.stdin.close).start()
        assert run(shop.job(), 1).results[0].state == "audited"


def test_the_warehouse_is_free_while_models_are_fitted(shop, monkeypatch):
    from shiftwatch.pipeline import versions as pipeline

    audit = pipeline.measure_batch

    def write_then_audit(*tables, **options):
        with writer(shop):
            return audit(*tables, **options)

    monkeypatch.setattr(pipeline, "measure_batch", write_then_audit)
    shop.night(1)
    assert runner.run_job(shop.job(), Plan(date=day(1))).results[0].state == "audited"


def test_a_hang_and_a_bad_file_stop_no_other_job(shop, hook):
    shop.night(1)
    hung = {"source": 'setup = ["SET threads = 1"]', "production": FOREVER, "tail": hook.notify}
    shop.job("time_limit_minutes = 0.01", **hung, name="a", path=shop.folder / "a.toml")
    (shop.folder / "b.toml").write_text("name =")
    shop.job()
    result = cli("run", shop.folder, "--date", day(1))
    assert result.exit_code == 1
    assert "time_limit_minutes" in result.stderr
    assert "b.toml" in result.stderr
    assert shop.stored() == [f"{day(1)}/1"]
    assert [(post["job"], post["alerts"][0]["rule"]) for post in hook.posts] == [("a", "failed_audit")]


@pytest.mark.parametrize("victim", ["worker", "command"])
def test_when_one_of_a_run_s_two_processes_is_killed(shop, hook, victim, tmp_path):
    psutil = pytest.importorskip("psutil")
    job = shop.job(production=FOREVER, source='setup = ["SET threads = 1"]', tail=hook.notify)
    (scratch := tmp_path / "scratch").mkdir()
    command = start("run", shop.path, env=os.environ | {"TMPDIR": str(scratch)})
    wait_until((shop.output / ".state/lock").exists)
    [worker] = [child for child in psutil.Process(command.pid).children() if "tracker" not in str(child.cmdline())]
    (worker if victim == "worker" else command).kill()
    errors = command.communicate()[1]  # the pipes close only when both have ended
    if victim == "worker":
        assert list(scratch.iterdir()) == []
        assert (command.returncode, hook.posts[0]["alerts"][0]["rule"]) == (1, "failed_audit")
        assert "lack of memory" in errors
    with store_of(job).lock(60):  # no orphan is left holding it
        assert shop.stored() == []


def test_an_alert_raised_on_a_disk_with_no_byte_free_is_sent_once_and_resolves(shop, hook, monkeypatch):
    shop.night(1)
    shop.night(2)
    job = shop.job(tail=hook.notify)
    run(job, 1)
    write = Path.write_bytes

    def used():
        return sum(path.stat().st_size for path in job.output.rglob("*") if path.is_file())

    def write_within(path, content, capacity=used()):  # noqa: B008
        if used() + len(content) > capacity:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_within)
        for _ in range(2):
            with suppress(StoreError):
                record_failure(job, Plan(date=day(2)), "The disk is full.")
    run(job, 2)
    assert [(post["status"], post["alerts"][0]["rule"]) for post in hook.posts] == [
        ("firing", "failed_audit"),
        ("resolved", "failed_audit"),
    ]


def test_a_run_with_no_temporary_folder_raises_an_alert(shop, hook, monkeypatch):
    shop.job(tail=hook.notify)
    monkeypatch.setattr(tempfile, "tempdir", str(shop.folder / "absent"))
    result = cli("run", shop.path, "--date", day(1))
    assert (result.exit_code, hook.posts[0]["alerts"][0]["rule"]) == (1, "failed_audit")
    assert "TMPDIR" in result.stderr


def test_a_run_killed_while_it_links_reports_leaves_nothing_behind(shop, hook):
    shop.night(1, shift=1.0)
    job = shop.job(tail=hook.notify)
    run(job, 1)
    (links,) = job.output.rglob("links.js")
    links.rename(links.with_name(".1.partial.links.js"))
    store_of(job).remember(PENDING, PendingAlerts(batch=day(1), quiet=False))
    run(job, 1)
    assert links.exists()
    check_recovered(shop, job, hook)
