"""A week, a season and the weather stay quiet, and each fault is named."""

import numpy as np
import polars as pl
import pytest

import shiftwatch
from shiftwatch.alerts.notification import annotations_of
from shiftwatch.sources.loading import load
from tests.decision.nights import ROW, Job, day, firing, score

DISTANCE, DEPOT, TEMP = pl.col("distance"), pl.col("depot"), pl.col("temp")
SOME = ROW * 7919 % 100 < 45


def on_some(name, value):
    return {name: pl.when(SOME).then(value).otherwise(name)}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_ordinary_nights_raise_nothing_and_all_have_an_estimate(cache):
    job = Job(cache)
    audits = [job.run(day(number)) for number in range(0, 60, 4)]
    assert [alert for audit in audits for alert in audit.alerts] == []
    assert all(audit.primary.expected.value is not None for audit in audits)
    assert max(feature.psi for feature in audits[-1].features) > 1  # a single audit's rules would have fired
    assert audits[-1].ordinary.periods == 21


FAULTS = {
    "unit": ({"distance": DISTANCE * 2.54}, "distance", "times its usual values: a change of unit?"),
    "rounded unit": ({"distance": (DISTANCE / 3.28).round()}, "distance", "of its usual values: a change of unit?"),
    "celsius": ({"temp": (TEMP - 32) / 1.8}, "temp", "a change of unit?"),
    "offset": ({"humid": pl.col("humid") - 500}, "humid", "another scale?"),
    "default": (on_some("distance", 30), "distance", "'distance' is 30 on 4"),
    "default among runs": (on_some("temp", 46.42), "temp", "a default value?"),
    "sentinel": ({"distance": pl.when(ROW % 12 == 0).then(-999).otherwise(DISTANCE)}, "distance", "is -999 on 8"),
    "default weekday": (on_some("weekday", 5), "weekday", "usually has one value in a batch"),
    "nulls": (on_some("parcels", None), "parcels", "is null on 45% of rows, usually 0%"),
    "nulls among outages": (on_some("wind", None), "wind", "a failed join"),
    "unit in one segment": (
        {"distance": pl.when(DEPOT == "Cardiff").then(DISTANCE * 1000).otherwise(DISTANCE)},
        "distance",
        "another unit in one part of the data?",
    ),
    "sentinel weekday": ({"weekday": pl.when(ROW % 10 == 0).then(-999).otherwise("weekday")}, "weekday", "is -999 on"),
    "sign": ({"distance": -DISTANCE}, "distance", "the opposite sign"),
    "prefix": (on_some("depot", "uk/" + DEPOT), "depot", "under new names on 45% of rows"),
    "case": ({"depot": DEPOT.str.to_uppercase()}, "depot", "under new names on 100%"),
    "truncated": ({"depot": DEPOT.str.slice(0, 4)}, "depot", "renamed or cut short?"),
    "recoded": ({"depot": "d" + DEPOT.rank("dense").cast(pl.String)}, "depot", "new codes?"),
    "swapped": (
        {"distance": pl.col("parcels"), "parcels": DISTANCE},
        "parcels",
        "'distance' and 'parcels' look swapped",
    ),
    "swapped in one range": ({"temp": pl.col("humid"), "humid": TEMP}, "temp", "'humid' and 'temp' look swapped"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_from_the_first_night(cache, fault):
    columns, subject, words = FAULTS[fault]
    found = Job(cache).run(day(1).drop("label").with_columns(**columns))
    assert found.verdict.code == "bad_data"
    assert words in found.verdict.summary
    assert {alert.subject for alert in found.alerts if alert.rule == "bad_data"} >= {subject}
    assert {alert.rule for alert in found.alerts} <= {"bad_data", "score_shift", "expected_drop"}


def test_a_stale_join_is_named(cache):
    job = Job(cache)
    job.run(day(0))
    assert "a stale join?" in job.run(score(day(1).with_columns(day(0)["humid"]))).verdict.summary


def test_a_level_that_takes_over_warns_without_being_called_broken(cache):
    found = Job(cache).run(day(1).with_columns(**on_some("depot", pl.lit("Exeter"))))
    assert [(alert.rule, alert.subject) for alert in found.alerts] == [("psi", "depot")]
    assert "is 'Exeter' on 5" in found.alerts[0].message


@pytest.mark.parametrize(
    ("served", "words"),
    [
        (lambda rows: score(rows.with_columns(distance=40))["score"], "no longer follow 'distance'"),
        (lambda rows: 1 - rows["score"], "inverted?"),
        (lambda rows: rows["score"].reverse(), "joined to the right rows?"),
    ],
)
def test_outputs_that_stop_following_an_input_are_named(cache, served, words):
    found = Job(cache).run(day(1).drop("label").with_columns(score=served(day(1))))
    assert found.verdict.code == "outputs_changed"
    assert words in found.verdict.summary


def test_a_lasting_fault_never_becomes_ordinary_and_hides_no_other(cache):
    job = Job(cache)
    for number in range(10):
        found = job.run(score(day(number).with_columns(DISTANCE * 2.54)))
        assert ("bad_data", "distance") in {(alert.rule, alert.subject) for alert in found.alerts}
    found = job.run(score(day(10).with_columns(DISTANCE * 2.54, DEPOT.str.to_lowercase())))
    assert {alert.subject for alert in found.alerts if alert.rule == "bad_data"} == {"distance", "depot"}
    assert job.run(day(11)).alerts == ()


def test_levels_that_a_user_writes_stay_fixed(cache):
    def subjects(rules):
        return {alert.subject for alert in Job(cache, rules).run(day(30)).alerts}

    assert subjects({"psi": {"warning": 0.25}}) >= {"temp", "weekday"}
    assert subjects({"psi": {"warning": 0.25, "adaptive": True}}) == set()
    assert subjects({"psi": {"features": {"temp": {"critical": 0.5}}}}) == {"temp"}
    assert "temp" not in subjects({"psi": {"warning": 0.25, "features": {"temp": {}}}})
    with pytest.raises(Exception, match="Did you mean 'temp'"):
        subjects({"psi": {"features": {"tmp": {"warning": 1}}}})


@pytest.mark.parametrize("seed", range(4))
def test_rounded_columns_of_one_range_never_look_swapped_and_a_shift_is_no_fault(seed):
    rng = np.random.default_rng(seed)

    def rows(count, days, shift=0.0):
        columns = {f"x{at}": rng.normal(shift * (at == 0), 1, count).round(1 + at % 2) for at in range(12)}
        return pl.DataFrame(columns).with_columns(at=pl.date(2026, 3, 1) + pl.duration(days=days))

    found = shiftwatch.audit(
        rows(4000, -1 - ROW % (8 + 5 * seed)), rows(1000, ROW * 0, shift=seed / 2), time="at"
    ).audit
    assert found.ordinary.periods >= 8
    assert found.verdict.code == ("shift_harmless" if seed else "stable")
    assert seed < 2 or {alert.rule for alert in found.alerts} == {"shift_auc", "psi"}


def test_a_message_lists_the_faulty_column_and_not_the_season(cache):
    job = Job(cache)
    found = job.run(day(12).with_columns(**on_some("parcels", None)))
    assert next(feature for feature in found.features if feature.name == "temp").psi > 1
    assert annotations_of(found, "tonight", "").top_features[0].name == "parcels"


def test_a_lasting_fault_outlives_a_mild_night_and_a_tiny_one_and_then_ends(cache):
    job = Job(cache)
    nights = [(0, 30, 400), (1, 19, 400), (2, 30, 12), (3, 30, 400), (4, 0, 400)]
    for number, percent, rows in nights:
        struck = pl.when(percent > ROW * 7919 % 100).then(30).otherwise(DISTANCE)
        job.run(score(day(number).with_columns(distance=struck)).head(rows))
    assert firing(job.nights, "bad_data") == [0, 1, 2, 3]


def test_a_fault_in_the_first_week_of_undated_validation_stays_one(cache):
    job = Job(cache, dated=False)
    for number in range(10):
        job.run(score(day(number).with_columns(DISTANCE * (2.54 if number >= 2 else 1))))
    named = [
        number for number, night in enumerate(job.nights) if "bad_data/distance" in {each.key for each in night.alerts}
    ]
    assert named == list(range(2, 10))


def test_another_fault_in_a_broken_column_is_news(cache):
    job = Job(cache)
    for number, column in enumerate([pl.when(SOME).then(DISTANCE), pl.when(SOME).then(DISTANCE), DISTANCE * 100]):
        job.run(day(number).with_columns(distance=column))
    assert [night.findings[0].onset for night in job.nights] == [None, None, "002"]


def test_a_new_level_that_resembles_a_known_one_is_no_renaming(cache):
    added = pl.when((DEPOT == "Bristol") & (ROW % 3 == 0)).then(pl.lit("Exeter_east")).otherwise(DEPOT)
    assert not firing([Job(cache).run(day(1).with_columns(depot=added))], "bad_data")


def test_a_new_month_raises_nothing(cache):
    job = Job(cache)
    month = pl.col("scored_at").dt.month().alias("month")
    job.validation = load(pl.concat(day(number) for number in range(-21, 0)).with_columns(month), "validation")
    assert [alert for number in (0, 29, 30) for alert in job.run(day(number).with_columns(month)).alerts] == []
