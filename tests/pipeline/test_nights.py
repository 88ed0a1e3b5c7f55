"""One night differs from pooled validation in its calendar and its weather, and is measured all the same."""

import numpy as np
import polars as pl
import pytest

import shiftwatch
from shiftwatch.cache import Cache
from tests.pipeline.samples import TASKS, audit, sides
from tests.pipeline.seasons import MONDAY, day, days, measure

VALIDATION = days(0, 42)
SATURDAY = 75  # in March, which validation lacks


def levels(measured):
    return {feature.name: feature.batch_level for feature in measured.features if feature.batch_level}


def broken(measured):
    return [issue.column for issue in measured.quality if issue.broken]


def holds_zero(estimate):
    return estimate.low <= 0 <= estimate.high


def untimed(validation, batch):
    frames = (side.drop("at", "temperature", "month") for side in (validation, batch))
    return shiftwatch.audit(*frames, label="label", score="score").audit


def test_the_calendar_and_the_weather_are_no_shift_and_no_fault():
    found = measure(VALIDATION, day(SATURDAY)).measured
    assert levels(found) == {"weekday": "conditioned", "temperature": "conditioned", "month": "pooled"}
    assert (broken(found), found.overlap.unknown_share, found.score_shift.trusted) == ([], 0, True)
    assert found.shift.auc < 0.56
    assert found.weights.ess_share > 0.8
    assert holds_zero(found.primary.gap)
    assert {feature.name: feature.psi for feature in found.features}["weekday"] > 1
    assert any("pool over" in note and "'month'" in note for note in found.notes)


def test_a_shift_in_the_rows_still_shows():
    found = measure(VALIDATION, day(SATURDAY, 2000).filter(pl.col("noise") > 0)).measured
    assert found.shift.auc == pytest.approx(0.75, abs=0.04)
    assert found.features[0].name == "noise"


@pytest.mark.parametrize("validation_days", [7, 42])
@pytest.mark.parametrize("number", [SATURDAY, SATURDAY + 3])
def test_with_harder_weekends_a_healthy_day_has_no_gap(validation_days, number):
    validation, batch = days(0, validation_days, rows=14_000 // validation_days, weekend=0.5), day(number, 8000, 0.5)
    for found in (measure(validation, batch).measured, untimed(validation, batch)):
        assert abs(found.primary.observed.value - found.primary.validation.value) > 0.03
        assert found.primary.gap.value == pytest.approx(0, abs=0.025)


def test_a_weekday_that_does_nothing_is_kept_from_the_outcome_model():
    found = [measure(days(first, 21, shock=0.4), day(200)).dataset.batch_features for first in range(0, 105, 21)]
    assert sum(features.calendar["weekday"] for features in found) <= 1


def test_weekly_batches_pool_over_the_month_and_weigh_the_weekday():
    outcome = measure(days(0, 91, rows=100), days(126, 7, rows=100), "week")
    assert levels(outcome.measured)["month"] == "pooled"
    assert "weekday" not in levels(outcome.measured)
    assert [period.rows for period in outcome.periods] == [700] * 13
    assert outcome.measured.primary.forecast.value == pytest.approx(outcome.measured.primary.observed.value, abs=0.04)


def test_batch_level_features_alone_are_enough():
    columns = ["at", "weekday", "score", "label"]
    found = measure(VALIDATION[columns], day(SATURDAY)[columns]).measured
    assert found.shift.auc == 0.5
    assert holds_zero(found.primary.gap)


@pytest.mark.parametrize("change", [{"hour": 6}, {"noise": 0.0}, {"noise": None}], ids=str)
def test_a_column_is_broken_unless_some_periods_were_like_that(change):
    batch, (name,) = day(SATURDAY).with_columns(**change), change
    assert broken(measure(VALIDATION, batch).measured) == [name]
    like_it = pl.concat([VALIDATION, day(42).with_columns(**change)], how="vertical_relaxed")
    found = measure(like_it, batch).measured
    assert (broken(found), found.weights.ess_share > 0.8) == ([], True)


@pytest.mark.parametrize(
    ("usual", "now", "level"),
    [
        ([2023, 2024, 2025], 2026, "pooled"),
        ([2025], 2026, "pooled"),
        ([11, 12], 1, "pooled"),
        (["2025-11", "2025-12"], "2026-01", "pooled"),
        (["web", "shop", "app"], "app", "conditioned"),
        (["web", "shop", "app"], "unknown", None),
        ([1, 2, 3], -1, None),
        (range(100), 50, None),
    ],
)
def test_without_a_time_column_a_constant_is_judged_by_its_values(usual, now, level):
    validation = day(0, 3000).with_columns(kind=np.random.default_rng(0).choice(usual, 3000))
    found = untimed(validation, day(7, 1000).with_columns(kind=pl.lit(now)))
    assert (levels(found).get("kind"), broken(found)) == (level, [] if level else ["kind"])
    assert found.overlap.unknown_share == 0


def test_unknown_rows_stay_in_the_gap_and_are_said_to_be_extrapolated():
    batch = day(SATURDAY, 1000).with_columns(noise=pl.col("noise") + 50 * (pl.col("hour") < 8))
    found = measure(VALIDATION, batch).measured
    assert (
        found.overlap.extrapolated_share == pytest.approx(found.overlap.unknown_share) == pytest.approx(1 / 3, abs=0.05)
    )
    assert found.primary.observed.value == pytest.approx(((batch["score"] >= 0.5) == batch["label"]).mean())
    assert holds_zero(found.primary.gap)


def test_outputs_far_beyond_validations_get_no_estimate():
    batch = day(SATURDAY).with_columns(x=pl.col("x") + 20, score=1 - pl.col("score") * 1e-9)
    metric = measure(VALIDATION, batch).measured.primary
    assert metric.expected.value is metric.forecast is None


def test_a_small_night_gets_an_estimate_and_labels_do_not_move_it():
    for rows in (30, 400):
        seeing, blind = (measure(VALIDATION, b).measured.primary for b in (day(50, rows), day(50, rows).drop("label")))
        assert seeing.expected.value is not None
        assert (seeing.expected, seeing.forecast) == (blind.expected, blind.forecast)


@pytest.mark.parametrize(
    "score",
    [pl.when(pl.col("hour") < 8).then(pl.col("score").shuffle(0)).otherwise("score"), pl.col("score") ** 6],
    ids=["swapped", "rescaled"],
)
def test_outputs_that_leave_the_inputs_are_distrusted(score):
    outcome = measure(VALIDATION, day(44).with_columns(score=score))
    assert not outcome.measured.score_shift.trusted
    assert outcome.measured.score_shift.misfit > max(period.misfit for period in outcome.periods)


def test_independent_rows_are_not_cut_into_blocks():
    frames = (
        side.drop("temperature").with_columns(score=pl.col("x").arctan() / 4 + 0.5)
        for side in (VALIDATION, day(50, 60))
    )
    outcome = measure(*(side.with_columns(label=(pl.col("noise") > 0).cast(int)) for side in frames))
    assert outcome.dataset.dependence is outcome.measured.rows.shortfall is None


@pytest.mark.parametrize(("shock", "spread"), [(0, (0.7, 1.3)), (0.8, (2.5, 6))])
def test_the_gaps_of_periods_spread_as_their_errors_say_unless_days_differ(shock, spread):
    validation = days(0, 70, shock=shock)
    periods = measure(validation, day(SATURDAY)).periods
    assert [period.number for period in periods] == list(range(10, 70))
    figures = [period.metrics["accuracy"] for period in periods]
    actual = ((validation["score"] >= 0.5) == validation["label"]).to_numpy().reshape(70, -1).mean(axis=1)
    np.testing.assert_allclose([figure.observed for figure in figures], actual[10:])
    assert spread[0] < np.std([(f.observed - f.expected) / f.error for f in figures]) < spread[1]


def test_periods_are_the_same_every_night_with_a_cache_a_damaged_one_or_none(tmp_path):
    plain = measure(VALIDATION, day(50))
    assert measure(VALIDATION, day(SATURDAY), cache=Cache(tmp_path)).periods == plain.periods
    files = set(tmp_path.iterdir())
    for _ in range(2):
        cached = measure(VALIDATION, day(50), cache=Cache(tmp_path))
        assert (cached.measured, cached.periods, set(tmp_path.iterdir())) == (plain.measured, plain.periods, files)
        for path in files:
            path.write_bytes(path.read_bytes()[:-300] + bytes(300))


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_forecast_whatever_the_order_of_rows(task):
    def dated(frame, first, count):
        seconds = pl.int_range(pl.len()) * (count * 86_400) // pl.len() + first * 86_400
        return frame.with_columns(at=MONDAY + pl.duration(seconds=seconds)).with_columns(
            weekday=pl.col("at").dt.weekday()
        )

    validation, batch = sides(task, batch=500)
    frames = dated(validation, 0, 20), dated(batch, 30, 1)
    found, shuffled = audit(*frames, task), audit(*(f.sample(fraction=1, shuffle=True, seed=0) for f in frames), task)
    assert found.metrics == shuffled.metrics
    assert found.score_shift.trusted
    assert found.primary.forecast.low < found.primary.observed.value < found.primary.forecast.high


def test_without_a_time_column_outputs_may_follow_a_year_that_moved_on():
    def scored(frame, year):
        return frame.with_columns(year=year).with_columns(score=pl.col("score") ** (1.5 ** (pl.col("year") - 2024)))

    found = untimed(scored(day(0, 3000), pl.int_range(3000) % 3 + 2023), scored(day(7, 2000), 2026))
    assert found.score_shift.trusted


@pytest.mark.parametrize(("new_year", "quiet"), [(True, True), (False, False)])
def test_a_quarter_that_was_constant_may_turn_over_within_a_week(new_year, quiet):
    def weeks(start, count, seed):
        rng, rows = np.random.default_rng(seed), 300 * count
        at = np.datetime64(start, "ms") + rng.integers(0, count * 7 * 86_400_000, rows)
        frame = pl.DataFrame({"scored_at": at, "x": rng.normal(size=rows)})
        return frame.with_columns(quarter=pl.col("scored_at").dt.quarter())

    batch = weeks("2025-12-29", 1, 1)
    if not new_year:  # as many rows have a 1, but not the later ones
        batch = batch.with_columns(pl.col("quarter").shuffle(0))
    assert (shiftwatch.audit(weeks("2025-10-06", 9, 0), batch).audit.alerts == ()) == quiet


def test_late_labels_reuse_all_that_they_cannot_change_and_a_correction_shows(tmp_path, monkeypatch):
    def with_cache(batch):
        found = measure(VALIDATION, batch, cache=Cache(tmp_path), batch_cache=Cache(tmp_path, "batch"))
        return found.measured, found.periods

    batch = day(50)
    corrected = batch.with_columns(score=pl.col("score") + 1e-12)
    truths = [(found.measured, found.periods) for found in (measure(VALIDATION, each) for each in (batch, corrected))]
    with_cache(batch.drop("label"))
    with monkeypatch.context() as patch:
        for name in ("describe_shift", "check_outputs", "with_summaries"):
            patch.setattr(f"shiftwatch.pipeline.measure.{name}", lambda *_: 1 / 0)
        assert with_cache(batch) == truths[0]
    assert not list(tmp_path.glob("*.batch"))
    with_cache(batch.drop("label"))
    assert with_cache(corrected) == truths[1]
