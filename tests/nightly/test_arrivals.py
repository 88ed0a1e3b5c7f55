from datetime import UTC, datetime, timedelta

import pytest

from shiftwatch.nightly.arrivals import next_value_due
from shiftwatch.nightly.runner import Plan, record_failure, run_job
from shiftwatch.nightly.store.history import job_status
from tests.nightly.shop import rows

NOW = datetime.now(UTC)
BY_LOAD = {"production": "loads", "source": 'batch_column = "load"'}


def load(shop, number):
    shop.append("loads", rows(400, number).with_columns(load=number))


def run_in(job, days):
    return [result.state for result in run_job(job, Plan(now=NOW + timedelta(days=days))).results]


@pytest.mark.parametrize(
    ("top", "due"),
    [
        ('schedule = "30 2 * * *"', "2026-03-07T02:30Z"),
        ('schedule = "0 0 * * *"', "2026-03-07T00:00Z"),
        ('schedule = "0 * * * *"', "2026-03-07T23:00Z"),
        ('schedule = "0 * * * *"\nperiod = "hour"', "2026-03-06T02:00Z"),
        ('schedule = "30 2 * * 1-5"', "2026-03-09T02:30Z"),
        ('schedule = "30 2 * * *"\nperiod = "month"', "2026-04-30T02:30Z"),
        ('schedule = "30 2 * * *"\ntimezone = "Asia/Tokyo"', "2026-03-07T17:30Z"),
        ('schedule = "0 22 * * *"', "2026-03-07T22:00Z"),
        ("", "2026-03-08T00:00Z"),
    ],
)
def test_when_the_value_after_a_friday_s_is_due(shop, top, due):
    assert next_value_due(shop.job(top), datetime(2026, 3, 6, 1, tzinfo=UTC)) == datetime.fromisoformat(due)


def test_a_value_that_does_not_come_alerts_once_and_the_next_resolves_it(shop, hook):
    load(shop, 9)
    job = shop.job(f'heartbeat_url = "{hook.url}"', **BY_LOAD, tail=hook.notify)
    assert [run_in(job, 0), run_in(job, 0)] == [["audited"], ["unchanged"]]
    assert run_in(job, 3) == run_in(job, 4) == ["unchanged", "missing"]
    run_job(job, Plan(date="9"))
    assert [alert.rule for alert in job_status(job).firing] == ["missing_batch"]
    load(shop, 10)
    assert run_in(job, 0) == ["audited"]
    assert [(post["batch"], post["status"]) for post in hook.posts] == [("after 9", "firing"), ("10", "resolved")]
    assert hook.beats == 4


def test_late_values_heed_for_batches_and_can_be_turned_off(shop, hook):
    load(shop, 9)
    job = shop.job(**BY_LOAD, tail=f"[alerts]\nmissing_batch.for_batches = 2\n{hook.notify}")
    run_in(job, 0), run_in(job, 3), run_in(job, 3)
    assert hook.posts == []
    run_in(job, 4)
    assert len(hook.posts) == 1
    assert run_in(shop.job(**BY_LOAD, tail='[alerts]\nmissing_batch.severity = "off"'), 5)[-1] != "missing"


def test_a_failure_under_a_mistyped_value_ends_with_the_next_batch(shop):
    load(shop, 9)
    job = shop.job(**BY_LOAD)
    assert record_failure(job, Plan(date="900"), "The warehouse is locked.").firing
    run_in(job, 0)
    assert job_status(job).firing == ()
