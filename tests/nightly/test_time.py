from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.errors import SettingsError
from shiftwatch.files import folder_name
from shiftwatch.nightly.batches import Clock, Column
from shiftwatch.nightly.cron import last_time
from shiftwatch.nightly.reader import Reader
from shiftwatch.server.scheduler import Crontab
from shiftwatch.zones import zone_named

BERLIN = zone_named("Europe/Berlin")
# Besides the usual: half-hour offsets and changes, and changes at midnight.
ZONES = ["UTC", "Europe/Berlin", "Asia/Kolkata", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]
CHANGES = [date(2026, *day) for day in [(3, 8), (3, 29), (4, 5), (9, 6), (10, 4), (10, 25), (11, 1), (12, 31)]]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(ZONES), st.sampled_from(["hour", "day", "week", "month"]), st.sampled_from(CHANGES))
def test_batches_tile_time_and_answer_to_their_names(zone, period, day):
    clock = Clock(period, zone_named(zone))
    batches = clock.between(str(day - timedelta(days=1)), str(day + timedelta(days=1)))
    for earlier, later in pairwise(batches):
        assert earlier.start < earlier.end == later.start
        assert earlier.order < later.order
        assert clock.last_full(later.start) == earlier
    assert all(clock.named(batch.name) == [batch] for batch in batches)
    assert all(folder_name(batch.name) == batch.name for batch in batches)


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
@pytest.mark.parametrize("period", ["hour", "day"])
def test_across_a_clock_change_each_row_is_in_one_batch(shop, day, hours, period):
    shop.sql(
        f"CREATE TABLE predictions AS SELECT i AS id, TIMESTAMPTZ '{day} 00:00 Europe/Berlin' + to_minutes(30 * i)"
        " AS scored_at FROM range(-10, 70) AS t(i)"
    )
    reader = Reader(shop.job(f'timezone = "Europe/Berlin"\nperiod = "{period}"'))
    tables = [reader.sides(batch)[1] for batch in reader.calendar.named(day)]
    assert len(tables) == (hours if period == "hour" else 1)
    ids = [key for table in tables for key in table.read(["id"])["id"]]
    assert sorted(ids) == list(range(2 * hours))


def fire_times(schedule, start, count):
    trigger, times = Crontab(schedule, BERLIN), [None]
    for _ in range(count):
        times.append(trigger.get_next_fire_time(times[-1], times[-1] or start))
    return times[1:]


@pytest.mark.parametrize("first", ["2026-03-27", "2026-10-23"])
@pytest.mark.parametrize(("schedule", "period", "count"), [("30 2 * * *", "day", 5), ("10 * * * *", "hour", 100)])
def test_across_a_clock_change_each_batch_runs_once(first, schedule, period, count):
    clock = Clock(period, BERLIN)
    run = [clock.last_full(time) for time in fire_times(schedule, datetime.fromisoformat(f"{first}T12:00Z"), count)]
    assert run == clock.between(run[0].name, run[-1].name)


def test_a_start_in_the_repeated_hour_does_not_schedule_the_past():
    now = datetime(2026, 10, 25, 1, 10, tzinfo=UTC)  # 02:10 in Berlin, for the second time
    assert fire_times("30 2 * * *", now, 1) == [datetime(2026, 10, 26, 1, 30, tzinfo=UTC)]
    assert last_time("30 2 * * *", BERLIN, now) <= now


@pytest.mark.parametrize(
    ("schedule", "days"),
    [("0 9 * * 0", [7, 14, 21]), ("0 9 * * 7", [7, 14, 21]), ("0 9 10 * 5", [5, 10, 12]), ("@weekly", [7, 14, 21])],
)
def test_a_schedule_means_what_it_does_in_crontab(schedule, days):
    times = fire_times(schedule, datetime(2026, 6, 1, tzinfo=UTC), 3)
    assert [time.astimezone(BERLIN).day for time in times] == days


def test_a_scheduled_instant_is_its_own_last_time():
    due = datetime(2026, 6, 1, 0, 30, tzinfo=UTC)
    assert last_time("30 2 * * *", BERLIN, due) == due


@pytest.mark.parametrize("name", ["01-03-2026", "yesterday", "2026-02-30", "../2026", "9999-12-31"])
def test_an_unreadable_date_is_refused(name):
    with pytest.raises(SettingsError, match="2026-03-01"):
        Clock("day", BERLIN).named(name)


def test_a_column_s_batches_are_in_natural_order():
    column = Column("batch", ["run-10", "run-9", "run-2", "run-11"])
    assert [batch.name for batch in column.between("run-9", "run-10")] == ["run-9", "run-10"]
    assert column.last_full(datetime.now(UTC)).name == "run-11"
