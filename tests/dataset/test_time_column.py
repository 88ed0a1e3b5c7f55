"""The scoring time is found without a setting, where one column plainly is it."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from shiftwatch.dataset.reading import type_like
from shiftwatch.sources.loading import load
from tests.dataset.samples import audited, dataset_of, left_out, patients

FIRST_DAY = (date(2026, 3, 1) - date(1970, 1, 1)).days


def moments(first, days):
    def make(rng, rows):
        seconds = rng.integers(first * 86_400, (first + days) * 86_400, rows) + FIRST_DAY * 86_400
        return pl.Series(seconds * 1000).cast(pl.Datetime("ms"))

    return make


def sides(*names, **others):
    """28 days of validation, then one night."""
    return [
        patients(600, seed, **dict.fromkeys(names, moments(*span)), **others)
        for seed, span in enumerate([(0, 28), (28, 1)])
    ]


@pytest.mark.parametrize(
    "stored",
    [
        pl.col("seen_at"),
        pl.col("seen_at").dt.date(),
        pl.col("seen_at").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.col("seen_at").cast(pl.String),
        pl.col("seen_at").dt.strftime("%d/%m/%Y %H:%M"),
        pl.col("seen_at").dt.epoch("s"),
        pl.col("seen_at").dt.epoch("ms"),
        pl.col("seen_at").dt.strftime("%Y%m%d").cast(pl.Int32),
        pl.col("seen_at").dt.epoch("s") / 86_400 + 25_569,
    ],
)
def test_a_found_time_is_used_as_a_named_one(stored):
    frames = [side.with_columns(stored) for side in sides("seen_at")]
    found, named = dataset_of(*frames), dataset_of(*frames, time="seen_at")
    assert (found.schema.time, found.schema.time_is_date) == ("seen_at", True)
    assert set(found.validation.keys["time"].floor()) == set(range(FIRST_DAY, FIRST_DAY + 28))
    assert set(found.sample.keys["time"].floor()) == {FIRST_DAY + 28}
    np.testing.assert_array_equal(found.validation.units, named.validation.units)
    np.testing.assert_array_equal(found.sample.units, named.sample.units)
    assert "time column" in left_out(found)["seen_at"]


@pytest.mark.parametrize(
    ("names", "others", "expected"),
    [
        ((), {"joined": moments(-900, 900)}, None),
        (("t",), {"joined": moments(-900, 900)}, "t"),
        (("t", "labelled_at"), {}, "t"),
        (("t",), {"loaded": pl.lit(datetime.fromisoformat("2026-05-01"))}, "t"),
        (("ordered", "shipped"), {}, None),
        (("ordered", "scoredAt"), {}, "scoredAt"),
        ((), {"timestamp": moments(0, 28)}, "timestamp"),
        ((), {"time": pl.time(pl.col("age") % 24)}, None),
        ((), {"day": ["01-09-2018", "02-10-2018"] * 300}, None),
    ],
)
def test_only_a_plain_candidate_is_used(names, others, expected):
    assert dataset_of(*sides(*names, **others)).schema.time == expected


def test_of_a_timestamp_and_its_date_the_timestamp_is_used():
    assert dataset_of(*(side.with_columns(day=pl.col("t").dt.date()) for side in sides("t"))).schema.time == "t"


def test_ignoring_the_column_or_listing_it_turns_that_off():
    assert dataset_of(*sides("t"), features=("x",)).schema.time == "t"
    for settings in ({"ignore": ("t",)}, {"features": ("x", "t")}):
        found = dataset_of(*sides("t"), **settings)
        assert (found.schema.time, found.sample.units) == (None, None)


@pytest.mark.parametrize("time", [None, "t"])
def test_a_time_that_only_validation_has_serves_its_side(time):
    validation, batch = sides("t")
    validation = validation.sort("x").with_columns(pl.col("t").sort())  # so that its rows come in runs
    found = dataset_of(validation, pl.concat([batch.drop("t")] * 3), time=time)
    assert (found.schema.time, found.validation.unit_count, found.sample.unit_count) == ("t", 25, 600)
    assert found.sample.keys["time"].is_null().all()


@pytest.mark.parametrize("spoilt", ["01/04/2026", "soon", None, 7, [1]])
def test_a_batch_whose_dates_cannot_be_read_is_still_audited(spoilt):
    validation, batch = sides("t")
    unreadable = batch.with_columns(t=pl.lit(spoilt))
    assert dataset_of(validation, unreadable).sample.keys["time"].is_null().all()
    assert len(type_like(dataset_of(validation, batch), load(unreadable, "recent"), 1000)[0]) == 600


def test_a_named_counter_orders_rows_and_is_no_date():
    schema = dataset_of(*sides(step=np.arange(600)), time="step").schema
    assert (schema.time, schema.time_is_date) == ("step", False)


@pytest.mark.parametrize("days", [6, 7, 8])
def test_a_few_dates_leave_enough_units_to_compare(days):
    frames = (patients(600, seed, day=moments(30 * seed, days)).cast({"day": pl.Date}) for seed in (1, 2))
    assert audited(*frames)["verdict"]["code"] == "stable"
