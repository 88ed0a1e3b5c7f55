"""Nothing broken looks healthy: not the store, the job's file, nor what feeds it."""

import os
import shlex
import shutil
import signal

import polars as pl
import pytest

from shiftwatch.errors import SettingsError, StoreError
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, record_failure, run_job
from shiftwatch.nightly.store.history import job_status, store_of
from shiftwatch.nightly.store.killed import MARK, Unfinished
from shiftwatch.nightly.store.pages import check_ownership
from tests.nightly.shop import BY_TIME, FOREVER, cli, day, start, wait_until

LATE = 'labels = "outcomes"'


def run(job, number):
    return run_job(job, Plan(date=day(number)))


def rules(hook):
    return [{alert["rule"] for alert in post["alerts"]} for post in hook.posts]


def test_damaged_alert_state_silences_nothing_and_shows_on_the_index(shop, hook):
    shop.night(1), shop.night(2, broken=True)
    job = shop.job(tail=hook.notify)
    run(job, 1)
    (shop.output / ".state/alerts/alerts.json").write_text('{"format_version": 2, "read')
    run(job, 2)
    assert "gap" in rules(hook)[0]
    assert "alert state was damaged" in (job.output / "index.html").read_text()
    (shop.output / ".state/alerts/damaged.json").unlink()
    assert job_status(job).failure is None


@pytest.mark.parametrize(("blocked", "sent"), [("audits", ["gap", "failed_audit"]), (".state", ["failed_audit"])])
def test_a_store_that_cannot_be_written_still_sends_and_shows_on_the_index(shop, hook, blocked, sent):
    shop.night(1), shop.night(2, broken=True)
    job = shop.job(tail=hook.notify)
    run(job, 1)
    shutil.rmtree(shop.output / blocked)
    (shop.output / blocked).touch()  # root, too, cannot write below a file
    assert cli("run", shop.path, "--date", day(2)).exit_code == 1
    assert [rule in found for rule, found in zip(sent, rules(hook), strict=True)] == [True] * len(sent)
    assert "Cannot write to" in (job.output / "index.html").read_text()
    (shop.output / blocked).unlink()
    run(job, 2)
    assert "Cannot write to" not in (job.output / "index.html").read_text()


def test_a_failure_is_sent_where_the_output_is_no_folder(shop, hook):
    job = shop.job(tail=hook.notify)
    job.output.touch()
    with pytest.raises(StoreError):
        record_failure(job, Plan(), "Cannot write.")
    assert rules(hook) == [{"failed_audit"}]


def test_a_job_whose_file_does_not_load_stays_on_the_index(shop):
    shop.night(1)
    job = shop.job('output = "out"')
    run(job, 1)
    text, index = shop.path.read_text(), job.output / "index.html"
    shop.path.write_text(text + "\nbroken = ")
    (shop.folder / "new.toml").write_text('output = "out"\nshedule = 1')
    assert cli("run", shop.folder).exit_code == 1
    page = index.read_text()
    assert [part in page for part in ("shop/index.html", "not valid TOML", "new.toml", "shedule")] == [True] * 4
    shop.path.write_text(text), (shop.folder / "new.toml").unlink()
    run(job, 1)
    assert "Last run failed" not in index.read_text()


def test_a_second_file_cannot_take_a_job_s_store_and_a_new_name_is_pointed_out(shop, caplog):
    shop.night(1, broken=True)
    run(shop.job(), 1)
    twin = shop.job(path=shop.folder / "twin.toml")
    with pytest.raises(SettingsError, match="same name and output"):
        check_ownership(twin)
    check_ownership(shop.job(name="renamed"))
    assert "was named 'shop', which has open incidents: gap" in caplog.text
    shop.path.unlink()
    check_ownership(load_job(twin.path))  # it has been moved


def test_a_stale_file_and_a_double_load_are_named(shop, hook):
    shop.night(1)
    job = shop.job(production="SELECT * EXCLUDE (scored_at) FROM predictions", tail=hook.notify)
    run(job, 1), run(job, 2), shop.night(1), run(job, 3)
    feed = [(a["subject"], a["message"]) for post in hook.posts for a in post["alerts"] if a["rule"] == "feed"]
    assert feed == [
        ("rows", f"The batch is identical to {day(1)}."),
        ("ids", "50% of the batch's rows repeat an id: was it loaded twice?"),
    ]


def test_labels_that_stop_are_overdue(shop, hook):
    labels = [shop.night(number, late=True) for number in range(1, 8)]
    shop.append("outcomes", labels[0].clear())
    job = shop.job(source=LATE, tail=hook.notify)
    run(job, 1)
    shop.append("outcomes", labels[0])
    for number in range(2, 8):
        run(job, number)
    overdue = [post["batch"] for post in hook.posts if post["alerts"][0].get("subject") == "labels"]
    assert overdue == [day(7)]  # they came one batch late, so five may wait


def test_check_tests_the_join_and_the_retention(shop):
    labels = [shop.night(number, late=True) for number in range(1, 5)]
    shop.append("outcomes", labels[0].with_columns(id=pl.format("c-{}", "id")))
    shop.job("keep_batches = 2", source=LATE)
    assert "No label matches an id of the last 4 batches" in cli("check", shop.path, "--date", day(4)).stdout
    shop.append("outcomes", labels[0])
    text = cli("check", shop.path, "--date", day(4)).stdout
    assert (f"they match 400 rows of {day(1)}" in text, "Raise it to at least 3" in text) == (True, True)


def test_runs_that_are_killed_with_their_supervisor_are_reported_by_the_next(shop, hook):
    shop.night(1)
    job = shop.job(production=f"{BY_TIME} AND ({FOREVER}) > 0", source='setup = ["SET threads = 1"]', tail=hook.notify)
    for count in (1, 2, 3):
        assert hook.posts == []
        with start("run", shop.path, "--date", day(1), start_new_session=True) as process:
            try:
                wait_until(lambda n=count: store_of(job).recall(MARK, Unfinished) == Unfinished(runs=n))
                wait_until(lambda n=count: n < 3 or job_status(job).failure)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
    assert "lack of memory" in hook.posts[0]["alerts"][0]["message"]
    run(shop.job(tail=hook.notify), 1)
    assert [post["status"] for post in hook.posts] == ["firing", "resolved"]
    assert store_of(job).recall(MARK, Unfinished) is None


def test_a_renamed_job_warns_until_its_incidents_are_resolved(shop, hook):
    shop.night(1, broken=True), shop.night(2)
    run(shop.job(tail=hook.notify), 1)
    run(renamed := shop.job(name="renamed", tail=hook.notify), 2)
    command = cli("run", renamed.path, "--date", day(2)).stderr.partition("run: shiftwatch ")[2]
    assert cli("accept", renamed.path, "--former-name", "typo", "--note", "x").exit_code == 2
    assert cli(*shlex.split(command)).exit_code == 0
    assert [(post["job"], post["status"]) for post in hook.posts] == [("shop", "firing"), ("shop", "resolved")]
    assert "was named" not in cli("run", renamed.path, "--date", day(2)).stderr
