from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from shiftwatch.dataset.periods import Calendar
from shiftwatch.dataset.reading import read_dataset
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load

START = datetime.fromisoformat("2026-01-05")  # a Monday


def hourly(first_hour, hours):
    at = [START + timedelta(hours=hour, minutes=10) for hour in range(first_hour, first_hour + hours)]
    return pl.DataFrame({"at": at, "x": np.random.default_rng(hours).normal(size=hours)})


def periods(validation, batch, *calendar, time="at"):
    tables = load(validation, "validation"), load(batch, "production")
    return read_dataset(*tables, AuditSettings(time=time), calendar=Calendar(*calendar)).periods


@pytest.mark.parametrize(
    ("hours", "length", "every"), [(1, "hour", "1h"), (9, "day", "1d"), (168, "week", "1w"), (700, "month", "1mo")]
)
def test_periods_are_as_long_as_the_batch(hours, length, every):
    validation = hourly(0, 2000)
    found = periods(validation, hourly(147 * 24, hours))  # Monday, the first of June
    assert found.length == length
    assert found.of_row.tolist() == (validation["at"].dt.truncate(every).rank("dense") - 1).to_list()


def test_a_job_names_the_length_and_steps_count_back_from_the_batch():
    found = periods(hourly(0, 24 * 21), hourly(24 * 28, 3), "week")
    assert (found.length, (found.steps - found.batch_step).tolist(), found.comparable) == ("week", [-4, -3, -2], False)


@pytest.mark.parametrize(("first", "hours", "opening"), [(24 * 70 + 6, 24, 6), (24 * 69, 168, 24 * 6)])
def test_periods_line_up_with_a_batch_that_starts_late(first, hours, opening):
    assert np.bincount(periods(hourly(0, 1000), hourly(first, hours)).of_row)[:2].tolist() == [opening, hours]


@pytest.mark.parametrize("as_text", [False, True])
def test_instants_are_cut_in_the_jobs_zone_through_a_change_of_clocks(as_text):
    sides = [f.with_columns(pl.col("at").dt.replace_time_zone("UTC")) for f in (hourly(0, 2000), hourly(2405, 20))]
    days = sides[0]["at"].dt.convert_time_zone("America/New_York").dt.date().rank("dense") - 1
    if as_text:
        sides = [side.with_columns(pl.col("at").dt.to_string("%Y-%m-%dT%H:%M:%SZ")) for side in sides]
    assert periods(*sides, "day", "America/New_York").of_row.tolist() == days.to_list()


def test_times_without_a_zone_are_local_and_undated_rows_have_no_period():
    validation = hourly(0, 48).with_columns(at=pl.when(pl.int_range(48) > 0).then("at"))
    assert periods(validation, hourly(96, 24), "day", "Asia/Tokyo").of_row.tolist() == [-1] + [0] * 23 + [1] * 24


def test_an_undated_batch_follows_validation_and_is_as_long_as_its_size_suggests():
    found = periods(hourly(0, 2000), hourly(0, 150).drop("at"))
    assert (found.length, found.batch_step - found.steps[-1]) == ("week", 1)


def test_one_date_is_a_day():
    sides = (side.with_columns(pl.col("at").dt.date()) for side in (hourly(0, 240), hourly(480, 24)))
    assert periods(*sides).length == "day"


@pytest.mark.parametrize("column", [pl.int_range(pl.len()), pl.col("at").dt.time()])
def test_without_dates_there_are_no_periods(column):
    assert periods(*(side.with_columns(at=column) for side in (hourly(0, 240), hourly(480, 24)))) is None
