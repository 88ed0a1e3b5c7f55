import json
from datetime import UTC, datetime

import polars as pl
import pytest
from msgspec.structs import replace

from shiftwatch.errors import SettingsError
from shiftwatch.nightly import reader
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import job_history, job_status, latest_audit
from tests.nightly.shop import day, rows

LATE = 'labels = "outcomes"'


def run(job, number):
    return run_job(job, Plan(date=day(number)))


def rules(post):
    return {alert["rule"] for alert in post["alerts"]}


def test_a_run_stores_an_audit_and_draws_the_pages(shop):
    shop.night(1)
    job = shop.job()
    assert run(job, 1).results[0].state == "audited"
    audit = latest_audit(job, day(1))
    assert (audit.verdict.code, audit.rows.production, audit.run.start) == ("stable", 400, "2026-03-01T00:00:00+00:00")
    assert audit.provenance.command.endswith(f"job.toml --date {day(1)}")
    assert f"audits/{day(1)}/1/report.html" in (shop.output / "index.html").read_text()
    assert "shop/index.html" in (job.output / "index.html").read_text()


def test_a_rerun_does_nothing_new_and_a_change_makes_a_revision(shop, hook):
    shop.night(1, shift=1.0)
    job = shop.job(tail=hook.notify)
    first, again = run(job, 1), run(job, 1)
    assert (again.results[0].state, again.firing) == ("unchanged", first.firing)
    assert (shop.stored(), len(hook.posts)) == ([f"{day(1)}/1"], 1)
    original = (shop.output / f"audits/{day(1)}/1/audit.json").read_bytes()

    shop.sql("DELETE FROM predictions WHERE id % 10 = 0")
    run(job, 1)
    run(shop.job(audit="seed = 1"), 1)
    assert shop.stored() == [f"{day(1)}/{revision}" for revision in (1, 2, 3)]
    assert (shop.output / f"audits/{day(1)}/1/audit.json").read_bytes() == original
    assert [batch.revision for batch in job_history(job).batches] == [3]


def test_late_labels_revise_an_earlier_batch_and_raise_its_alert(shop, hook):
    labels = shop.night(1, late=True, broken=True)
    shop.append("outcomes", labels.clear())
    job = shop.job(source=LATE, tail=hook.notify)
    run(job, 1)
    assert (latest_audit(job, day(1)).rows.labelled, hook.posts) == (0, [])

    shop.append("outcomes", labels.vstack(labels))  # each id twice
    shop.night(2, late=True)
    report = run(job, 2)
    revised = latest_audit(job, day(1))
    assert (revised.run.revision, revised.rows.production, revised.rows.labelled) == (2, 400, 400)
    assert revised.verdict.code == "model_degraded"
    assert "gap" in {alert.rule for alert in report.firing}
    assert [(post["batch"], post["status"]) for post in hook.posts] == [(day(1), "firing")]


def test_the_forecast_uses_recent_labels_which_alone_revise_nothing(shop):
    labels = [shop.night(number, late=True, broken=True) for number in (1, 2, 3)]
    shop.append("outcomes", labels[0])
    job = shop.job(source=LATE)
    run(job, 1)
    run(job, 3)
    accuracy = latest_audit(job, day(3)).metrics["accuracy"]
    assert accuracy.forecast.value < 0.5 < accuracy.expected.value
    shop.append("outcomes", labels[1])
    assert run(job, 3).results[0].state == "unchanged"


def test_the_past_is_not_rewritten_for_new_settings_or_purged_rows(shop):
    for number in (1, 2, 3):
        labels = shop.night(number, late=True)
    shop.append("outcomes", labels)
    backfill(shop.job(source=LATE), day(1), day(2))
    shop.sql(f"DELETE FROM predictions WHERE scored_at < '{day(2)}' AND id % 3 > 0")
    assert run(shop.job(source=LATE, audit="seed = 1"), 3).revisited == []


def test_a_source_without_a_past_is_never_read_as_an_earlier_batch(shop):
    shop.night(1, late=True)
    job = shop.job(production="predictions")
    run(job, 1)
    shop.night(2, late=True)
    run(job, 2)
    assert shop.stored() == [f"{day(1)}/1", f"{day(2)}/1"]
    with pytest.raises(SettingsError, match="same rows for every batch"):
        backfill(job, day(1), day(2))


def test_a_missing_batch_alerts_until_its_rows_come(shop, hook):
    shop.night(1)
    job = shop.job(f'heartbeat_url = "{hook.url}"', tail=hook.notify)
    assert run(job, 2).results[0].state == "missing"
    assert "has no rows" in job_status(job).failure
    assert (rules(hook.posts[0]), hook.beats, shop.stored()) == ({"missing_batch"}, 0, [])
    shop.night(2)
    run(job, 2)
    assert ([post["status"] for post in hook.posts], hook.beats) == (["firing", "resolved"], 1)
    assert job_status(job).failure is None


def test_catching_up_audits_each_missed_night_once(shop):
    for number in range(1, 6):
        shop.night(number)
    job = shop.job()
    run(job, 2)
    run(job, 5)  # a look at today's rows so far
    report = run_job(job, Plan(now=datetime(2026, 3, 5, 2, 30, tzinfo=UTC), catch_up=True))
    assert [result.batch for result in report.results] == [day(3), day(4)]


def test_a_backfill_pages_no_one_passes_holes_and_resumes(shop, hook):
    shop.night(1, shift=1.0)
    shop.night(3, broken=True)
    job = shop.job(f'heartbeat_url = "{hook.url}"', tail=hook.notify)
    backfill(job, day(1), day(1))
    results = backfill(job, day(1), day(3))
    assert [result.state for result in results] == ["unchanged", "missing", "audited"]
    assert (hook.posts, hook.beats, job_status(job).undelivered) == ([], 0, 0)
    assert day(3) in (shop.output / "index.html").read_text()


def test_a_backfill_gives_up_on_a_fault_of_the_job(shop, monkeypatch):
    tried, sides = [], reader.Reader.sides
    monkeypatch.setattr(reader.Reader, "sides", lambda self, batch: tried.append(batch) or sides(self, batch))
    results = backfill(shop.job(), day(1), day(20))  # there is no predictions table
    assert ({result.state for result in results}, len(results), len(tried)) == ({"failed"}, 20, 3)


def test_batches_by_column_and_names_that_stay_inside_the_output(shop):
    shop.night(1)
    shop.night(2)
    shop.sql(
        "CREATE TABLE loads AS SELECT * EXCLUDE (scored_at), "
        f"if(scored_at < '{day(2)}', '../../../9', '../../../10'') --') AS load FROM predictions"
    )
    job = shop.job(production="loads", source='batch_column = "load"', name="../../up")
    before = set(shop.folder.parent.rglob("*"))
    run_job(job, Plan(date="../../../9"))
    run_job(job, Plan())
    batches = job_history(job).batches
    assert [(batch.batch, batch.rows) for batch in batches] == [("../../../9", 400), ("../../../10') --", 400)]
    assert set(batches[0].psi) == {"x", "z"}
    assert all(path.is_relative_to(job.output) for path in set(shop.folder.parent.rglob("*")) - before)


def test_retention_is_opt_in(shop):
    for number in (1, 2, 3):
        shop.night(number)
    backfill(shop.job(), day(1), day(3))
    run(shop.job(), 3)
    assert len(shop.stored()) == 3
    run(shop.job("keep_batches = 2"), 3)
    assert shop.stored() == [f"{day(2)}/1", f"{day(3)}/1"]


def test_no_secret_is_stored_or_sent(shop, hook, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-secret")
    shop.night(1, shift=1.0)
    run(shop.job(production="SELECT * FROM predictions WHERE '${KEY}' <> ''", tail=hook.notify), 1)
    failed = run(shop.job(production="SELECT CAST('${KEY}' AS INTEGER)", tail=hook.notify), 2)
    assert "${KEY}" in failed.results[0].message
    written = b"".join(path.read_bytes() for path in shop.output.parent.rglob("*") if path.is_file())
    assert b"hunter2" not in written + json.dumps(hook.posts).encode()
    assert hook.url.encode() not in written


def test_evidently_runs_last_and_its_failure_fails_nothing(shop, hook, monkeypatch, caplog):
    from shiftwatch.report import evidently_report

    seen = []

    def explode(*_):
        seen.append((shop.stored(), len(hook.posts)))
        raise RuntimeError("no chart")

    monkeypatch.setattr(evidently_report, "write_evidently", explode)
    shop.night(1, shift=1.0)
    assert not run(shop.job(tail=hook.notify, evidently=True), 1).failures
    assert seen == [([f"{day(1)}/1"], 1)]
    assert "no chart" in caplog.text
    assert "../evidently-1.html" in (shop.output / f"audits/{day(1)}/1/report.html").read_text()
    assert "see the log" in (shop.output / f"audits/{day(1)}/evidently-1.html").read_text()


def test_a_spreadsheet_s_batches_equal_the_warehouse_s(shop):
    frames = [rows(400, number).with_columns(load=number) for number in (9, 10)]
    shop.append("loads", pl.concat(frames).drop("label"))
    shop.append("outcomes", pl.concat(frames).select("id", "label"))
    text = pl.concat(frames).drop("label").write_csv(separator=";", decimal_comma=True)
    (shop.folder / "loads.csv").write_text(f"Weekly export;;;;\n{text}", encoding="utf-8-sig")
    source = f'batch_column = "load"\n{LATE}'
    jobs = [shop.job(production=name, source=source, name=name) for name in ("loads", "loads.csv")]
    for job in jobs:
        run_job(job, Plan(date="9"))
        first, again = (run_job(job, Plan()).results[0] for _ in range(2))
        assert (first.state, again.state) == ("audited", "unchanged"), first.message
    table, sheet = (latest_audit(job, "10").metrics["accuracy"] for job in jobs)
    assert sheet == table
    assert sheet.forecast.value > 0.5


def test_a_job_can_turn_the_forecast_off(shop):
    for number in (1, 2):
        shop.night(number)
        run(job := replace(shop.job(), forecast_batches=0), number)
    assert latest_audit(job, day(2)).metrics["accuracy"].forecast is None


def test_a_date_in_the_future_leaves_no_alert_that_cannot_end(shop):
    today = (datetime.now(UTC) - datetime(2026, 3, 1, tzinfo=UTC)).days + 1
    shop.night(today)
    job = shop.job()
    [result] = run_job(job, Plan(date="2962-03-01")).results
    assert (result.state, "has not ended yet" in result.message) == ("missing", True)
    run(job, today)
    assert job_status(job).firing == ()
    with pytest.raises(SettingsError, match="in the future"):
        run_job(shop.job(production="predictions"), Plan(date="2962-03-01"))
    assert (shop.stored(), job_status(job).firing) == ([f"{day(today)}/1"], ())


def test_each_night_is_added_to_the_evidently_workspace_once(shop, caplog):
    shop.night(1)
    shop.night(2)
    job = shop.job('evidently_workspace = "ui"', evidently=True)
    for number in (1, 2, 2):
        run(job, number)
    [project] = (shop.folder / "ui").iterdir()
    assert json.loads((project / "metadata.json").read_text())["name"] == "shop"
    assert sorted(json.loads(path.read_text())["name"] for path in project.glob("snapshots/*")) == [day(1), day(2)]
    assert "PSI (shiftwatch)" in (shop.output / f"audits/{day(2)}/evidently-1.html").read_text()
    assert "Evidently's report is not" not in caplog.text


def test_a_partitioned_folder_is_cut_by_its_folder_names(shop):
    frames = [rows(300 + number, number).with_columns(day=pl.lit(day(number))) for number in (1, 2)]
    pl.concat(frames).write_parquet(shop.folder / "scored", partition_by="day")
    job = shop.job(production="./scored", source='batch_column = "day"')
    assert [result.entry.summary.rows for result in backfill(job, day(1), day(9))] == [301, 302]
