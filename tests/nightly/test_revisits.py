"""A past night follows its data, and keeps its validation set."""

import json
import shutil
import sys

import polars as pl
import pytest
from msgspec.structs import replace

from shiftwatch.nightly import checksums, revisits
from shiftwatch.nightly.reader import Reader
from shiftwatch.nightly.revisits import is_due
from shiftwatch.nightly.runner import Plan, record_failure, run_job
from shiftwatch.nightly.store.checks import Check, Checksum
from shiftwatch.nightly.store.history import job_status, latest_audit, store_of
from tests.nightly.shop import cli, day, rows

LATE = 'labels = "outcomes"'


def run(job, number):
    return run_job(job, Plan(date=day(number)))


def checksum(job, name=day(1), size=0):  # noqa: B008
    reader = Reader(job)
    return checksums.checksums(reader, dict.fromkeys(reader.calendar.between(name, day(2)), size))[name]


@pytest.mark.parametrize("labels", ["outcomes", "FROM outcomes WHERE $date IS NOT NULL"])
def test_a_checksum_follows_its_own_batch_alone(shop, labels):
    first, second = shop.night(1, late=True), shop.night(2, late=True)
    shop.append("outcomes", first.head(100).with_columns(id=pl.format("{}.0", "id")))
    job = shop.job(source=f'labels = "{labels}"')
    seen = [checksum(job)]
    assert (seen[0].rows, seen[0].labelled) == (400, 100)
    shop.append("outcomes", second)
    shop.sql("CREATE OR REPLACE TABLE predictions AS FROM predictions ORDER BY x")
    assert checksum(job) == seen[0]
    for change in ("outcomes SET label = 1 - label", "predictions SET z = 0"):
        shop.sql(f"UPDATE {change} WHERE id::DOUBLE = 10000001")
        seen.append(checksum(job))
    assert len(set(seen)) == 3


def test_checksums_of_more_rows_than_are_held_at_once_add_up(shop):
    shop.night(1, count=300_000)
    assert checksum(shop.job()).labelled == 300_000


def test_a_large_batch_is_checked_by_a_sample(shop, monkeypatch):
    monkeypatch.setattr(checksums, "SAMPLE_ROWS", 1000)
    shop.night(1, count=10_000)
    found = checksum(shop.job(), size=10_000)
    assert (found.rows % 10, found.labelled) == (0, found.rows)
    assert found.rows == pytest.approx(10_000, rel=0.1)


def test_files_cut_by_a_column_are_checked_too(shop):
    frame = pl.concat([rows(300, number).with_columns(day=pl.lit(day(number))) for number in (1, 2)])
    job, seen = shop.job(production="scored.parquet", source='batch_column = "day"'), []
    for changed in (0, 2 * 10**7, 10**7):
        frame.with_columns(label=pl.when(pl.col("id") != changed).then("label")).write_parquet(
            shop.folder / "scored.parquet"
        )
        seen.append(checksum(job))
    assert (seen[0] == seen[1] != seen[2], seen[2].labelled) == (True, 299)


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ("UPDATE predictions SET label = 1 - label", 400),
        ("DELETE FROM predictions WHERE id = 10000001", 399),
        ("INSERT INTO predictions SELECT * REPLACE (id + 5000 AS id) FROM predictions", 800),
        ("DELETE FROM predictions WHERE id < 10000300", None),
    ],
)
def test_a_changed_batch_is_audited_again_unless_most_of_it_is_gone(shop, change, count):
    shop.night(1)
    job = shop.job()
    run(job, 1)
    shop.sql(change)
    shop.night(2)
    assert [result.entry.summary.rows for result in run(job, 2).revisited] == ([count] if count else [])


def test_an_unchanged_batch_is_not_read_again(shop, monkeypatch):
    for number in (1, 2, 3):
        shop.night(number)
    job, read, sides = shop.job(), [], Reader.sides
    run(job, 1), run(job, 2)
    monkeypatch.setattr(Reader, "sides", lambda self, batch: read.append(batch.name) or sides(self, batch))
    run(job, 3)
    assert read == [day(3)]


def test_a_settled_batch_is_checked_less_often(shop, monkeypatch):
    monkeypatch.setattr(revisits, "SETTLED_AFTER", 2)
    for number in range(1, 6):
        shop.night(number)
    job = replace(shop.job(), late_label_batches=9)
    run(job, 1), run(job, 2)
    shop.sql("UPDATE predictions SET z = z + 0.01")
    assert [[result.batch for result in run(job, number).revisited] for number in (4, 5)] == [[day(2)], [day(1)]]


@pytest.mark.parametrize("each_night", [1, 30])
def test_a_trickle_of_labels_makes_few_revisions_and_the_last_has_them_all(shop, each_night):
    shop.night(1)
    job = shop.job()
    run(job, 1)
    entry, check, ages = store_of(job).latest(day(1)), Check(Checksum(2000, 0, 0), 0), []
    for age in range(1, 36):
        now = Checksum(2000, age * each_night, age)
        if is_due(entry, check, now, age, 35):
            check = Check(now, age)
            ages.append(age)
    assert ages[:5] == [1, 2, 4, 8, 16]
    assert (len(ages), ages[-1]) == (7, 35)


def test_missed_nights_stay_open_until_they_are_audited_or_accepted(shop, hook):
    for number in (1, 4, 6):
        shop.night(number)
    job = shop.job(tail=hook.notify)
    for number in range(1, 6):
        run(job, number)
    keys = [f"missing_batch/{day(2)}", f"missing_batch/{day(5)}"]
    assert [alert.key for alert in job_status(job).firing] == keys
    assert [post["batch"] for post in hook.posts] == [day(2), day(5)]
    shop.night(3), shop.night(5)
    assert [result.batch for result in run(job, 6).revisited] == [day(3), day(5)]
    assert [alert.key for alert in job_status(job).firing] == keys[:1]  # the second is still empty
    cli("accept", shop.path, "--note", "A holiday")
    run(job, 2)
    assert job_status(job).firing == ()


def test_a_night_that_was_killed_is_tried_again_but_never_ends_a_second_run(shop, monkeypatch):
    for number in (1, 2, 3):
        shop.night(number)
    job, sides = shop.job(), Reader.sides
    record_failure(job, Plan(date=day(1)), "It ran out of memory.")

    def die_on_the_first(reader, batch):
        return sides(reader, batch) if batch.name != day(1) else sys.exit()

    monkeypatch.setattr(Reader, "sides", die_on_the_first)
    with pytest.raises(SystemExit):
        run(job, 2)
    assert run(job, 3).results[0].state == "audited"
    assert [alert.subject for alert in job_status(job).firing] == [day(1)]


def test_an_earlier_night_that_fails_alerts_and_holds_the_heartbeat_back(shop, hook):
    labels = shop.night(1, late=True)
    shop.night(2, late=True), shop.night(3, late=True)
    shop.append("outcomes", labels.clear())
    job = shop.job(f'heartbeat_url = "{hook.url}"', source=LATE, tail=hook.notify)
    run(job, 1)
    shop.append("outcomes", labels.vstack(labels.with_columns(label=pl.lit(2, pl.Int64))))
    run(job, 2)
    assert (hook.beats, hook.posts[0]["batch"], hook.posts[0]["alerts"][0]["rule"]) == (1, day(1), "failed_audit")
    assert job_status(job).failure.startswith(f"Batch {day(1)}: ")
    shop.sql("DELETE FROM outcomes WHERE label = 2")
    run(job, 3)
    assert (hook.beats, [post["status"] for post in hook.posts]) == (2, ["firing", "resolved"])


def test_a_warehouse_that_is_down_is_tonight_s_failure_and_purged_files_are_none(shop, hook):
    for number in (1, 2, 3):
        rows(400, number).write_parquet(shop.folder / f"{day(number)}.parquet")
    job = shop.job(production="FROM read_parquet($batch || '.parquet')", tail=hook.notify)
    run(job, 1)
    shop.database.rename(shop.folder / "away")
    assert [result.batch for result in run(job, 2).failures] == [day(2)]
    (shop.folder / "away").rename(shop.database)
    (shop.folder / f"{day(1)}.parquet").unlink()
    report = run(job, 3)
    assert (report.failures, [result.batch for result in report.revisited]) == ([], [day(2)])
    assert job_status(job).firing == ()


def test_a_batch_keeps_the_validation_set_that_it_was_first_audited_against(shop):
    labels = [shop.night(number, late=True) for number in (1, 2)]
    shop.append("outcomes", labels[0].clear())
    job = shop.job(source=LATE)
    run(job, 1)
    first = latest_audit(job, day(1))
    shop.sql("UPDATE validation SET label = (score > 0.5)::INTEGER")
    shop.append("outcomes", labels[0])
    run(job, 2)
    revised = latest_audit(job, day(1))
    assert (revised.rows.labelled, revised.verdict.code) == (400, "stable")
    assert revised.provenance.validation_fingerprint == first.provenance.validation_fingerprint
    assert (revised.primary.validation, latest_audit(job, day(2)).primary.validation.value) == (
        first.primary.validation,
        1,
    )

    shop.sql("DELETE FROM validation WHERE id < 10")
    assert [run(job, number).results[0].state for number in (1, 2)] == ["unchanged", "audited"]
    assert len(list(shop.output.glob(".state/validation/*"))) == 2


def test_a_batch_whose_validation_set_is_gone_is_not_judged_by_another(shop, caplog):
    shop.night(1)
    job = shop.job()
    run(job, 1)
    shutil.rmtree(shop.output / ".state/validation")
    shop.sql("DELETE FROM validation WHERE id < 10; UPDATE predictions SET label = 0")
    shop.night(2)
    assert (run(job, 2).revisited, "audited against is gone" in caplog.text) == ([], True)


def test_a_run_of_an_old_night_clears_neither_a_failure_nor_the_time_of_the_last_run(shop):
    shop.night(1)
    job = shop.job()
    run(job, 1), run(job, 2)
    last_run = shop.output / ".state/last-run.json"
    last_run.write_text(json.dumps(json.loads(last_run.read_text()) | {"at": "2026-03-03T02:30:00+00:00"}))
    run(job, 1)
    status = job_status(job)
    assert ("has no rows" in status.failure, status.last_run) == (True, "2026-03-03T02:30:00+00:00")
