"""Features that break other drift tools, through the whole audit."""

import json
import uuid
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import shiftwatch
from tests.dataset.samples import audited, both, feature, patients


def assert_quiet(audit):
    assert audit["verdict"]["code"] == "stable"
    assert not audit["alerts"]
    assert not [entry["name"] for entry in audit["features"] if entry["drifted"]]
    assert audit["overlap"]["unknown_share"] < 0.01


def nulled(name, share):
    return pl.when(pl.int_range(pl.len()) % 100 >= 100 * share).then(pl.col(name))


@pytest.mark.parametrize("sizes", [(300, 300), (5000, 300), (300, 50_000)])
def test_fifty_unshifted_features_raise_nothing(sizes):
    noise = {f"n{index}": lambda rng, rows: rng.standard_normal(rows) for index in range(46)}
    audit = audited(*(patients(rows, seed, **noise) for seed, rows in enumerate(sizes)))
    assert_quiet(audit)
    assert not audit["quality"]


def test_equal_shares_at_other_sizes_do_not_drift():
    levels = ["a"] * 6 + ["b"] * 3 + ["c"]
    audit = audited(patients(300, 1, ward=levels * 30), patients(6000, 2, ward=levels * 600))
    assert feature(audit, "ward")["psi"] == pytest.approx(0, abs=1e-12)


def test_eight_rows_are_inconclusive():
    audit = audited(patients(1000, 1), patients(8, 2))
    assert audit["verdict"]["code"] == "inconclusive"
    assert audit["rows"]["needed"] > 8
    assert not [finding for finding in audit["quality"] if finding["broken"]]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame.with_columns(age=None),
        lambda frame: frame.drop("age"),
        lambda frame: frame.with_columns(
            age=pl.when(pl.col("age") > 50).then(pl.lit("old")).otherwise(pl.lit("young"))
        ),
        lambda frame: frame.with_columns(age=0),
        lambda frame: frame.with_columns(nulled("age", 0.8)),
        lambda frame: frame.with_columns(age=pl.concat_list("age")),
    ],
    ids=["null", "missing", "words", "constant", "mostly null", "lists"],
)
def test_a_broken_feature_is_named_and_the_rest_are_audited(spoil):
    audit = audited(patients(1000, 1), spoil(patients(1000, 2)))
    assert audit["verdict"]["code"] == "bad_data"
    assert "age" in audit["verdict"]["summary"]
    assert {entry["name"] for entry in audit["features"]} == {"x", "ward", "price"}
    assert audit["metrics"]["accuracy"]["expected"]["value"] is not None


def test_columns_that_say_nothing_are_left_out():
    audit = audited(*both(empty=pl.lit(None, pl.Float64), same=pl.lit(7), word=pl.lit("a")))
    assert {entry["name"] for entry in audit["left_out"]} == {"empty", "same", "word"}
    assert_quiet(audit)


@pytest.mark.parametrize("after", [pl.lit(8), pl.col("x") + 7])
def test_a_constant_that_changes_is_flagged(after):
    entry = feature(audited(patients(1000, 1, c=pl.lit(7)), patients(1000, 2, c=after)), "c")
    assert entry["drifted"]
    assert 0.25 < entry["psi"] < 100


def test_rising_nulls_are_drift_and_are_named_as_the_cause():
    audit = audited(patients(2000, 1, price=nulled("price", 0.01)), patients(2000, 2, price=nulled("price", 0.4)))
    assert feature(audit, "price")["drifted"]
    assert "Nulls rose from 1% to 40%" in feature(audit, "price")["note"]
    assert audit["verdict"]["code"] != "bad_data"


def test_nan_is_null_and_unused_columns_have_no_effect():
    validation, production = both(price=nulled("price", 0.2), unused=pl.col("x"))
    other = production.with_columns(pl.col("price").fill_null(float("nan")), unused=None)
    first, second = (audited(validation, batch, features=["x", "price"]) for batch in (production, other))
    assert first["features"] == second["features"]
    assert first["metrics"] == second["metrics"]


def test_infinities_get_a_bin():
    infinite = pl.when(pl.int_range(pl.len()) % 10 == 0).then(float("inf")).otherwise(pl.col("price"))
    audit = audited(patients(1000, 1), patients(1000, 2, price=infinite))
    histogram = feature(audit, "price")["histogram"]
    assert histogram["production"][histogram["bins"].index("+infinity")] == 0.1
    assert feature(audit, "price")["psi"] > 0.1
    json.dumps(audit, allow_nan=False)


@pytest.mark.parametrize("factor", [1, 1.5])
@pytest.mark.parametrize("side", [0, 1])
def test_one_outlier_hardly_matters(factor, side):
    sides = [patients(2000, 1), patients(2000, 2, price=pl.col("price") * factor)]
    clean = audited(*sides)
    sides[side][0, "price"] *= 10_000
    spoilt = audited(*sides)
    assert spoilt["verdict"]["code"] == clean["verdict"]["code"]
    assert feature(spoilt, "price")["psi"] == pytest.approx(feature(clean, "price")["psi"], abs=0.01)


def test_one_stray_level_on_each_side():
    sides = [pl.DataFrame({"level": ["a"] * 99_999 + [stray]}) for stray in "bc"]
    audit = shiftwatch.audit(*sides).to_dict()
    assert feature(audit, "level")["psi"] < 1e-3
    assert not audit["alerts"]


def test_a_rounding_difference_is_not_unknown_territory():
    validation, production = both(step=lambda rng, rows: rng.integers(1, 3, rows))
    audit = audited(validation, production.with_columns(pl.col("step") + 0.001))
    assert feature(audit, "step")["kind"] == "numeric"
    assert_quiet(audit)


@pytest.mark.parametrize("values", [2, 5])
def test_a_few_whole_numbers_that_turn_fractional_are_known_territory(values):
    validation, production = both(2000, stars=lambda rng, rows: rng.integers(values, size=rows))
    blurred = production.with_columns(pl.col("stars") + np.random.default_rng(0).uniform(-0.5, 0.5, 2000))
    assert audited(validation, blurred)["overlap"]["unknown_share"] < 0.01
    beyond = production.with_columns(pl.col("stars") + 1)
    assert audited(validation, beyond)["overlap"]["unknown_share"] == pytest.approx(1 / values, abs=0.03)


@pytest.mark.parametrize(("levels", "rows"), [(3000, 2000), (20_000, 10_000)])
def test_long_tails_are_pooled_without_alarm(levels, rows):
    audit = audited(*both(rows, postcode=lambda rng, rows: [f"P{code}" for code in rng.integers(levels, size=rows)]))
    assert len(feature(audit, "postcode")["histogram"]["bins"]) < 35
    assert not audit["quality"]
    assert_quiet(audit)


def test_a_new_level_is_unknown_territory():
    ward = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit("annex")).otherwise(pl.col("ward"))
    audit = audited(patients(2000, 1), patients(2000, 2, ward=ward))
    assert audit["verdict"]["code"] == "unknown_territory"
    assert "annex" in audit["overlap"]["regions"][0]["description"]
    assert audit["overlap"]["unknown_share"] == pytest.approx(0.2, abs=0.01)


def test_identifiers_and_timestamps_are_left_out():
    moments = [datetime.fromisoformat("2024-01-01") + timedelta(minutes=7 * row) for row in range(2000)]
    frame = patients(2000, 1, n=np.arange(2000), u=[str(uuid.UUID(int=row)) for row in range(2000)], t=moments)
    frame = frame.with_columns(
        text=pl.col("t").cast(pl.String), epoch=pl.col("t").dt.epoch("ms"), day=pl.col("t").dt.date()
    )
    audit = audited(frame[:1000], frame[1000:])
    assert {entry["name"] for entry in audit["left_out"]} == {"n", "u", "t", "text", "epoch", "day"}
    assert audit["shift"]["auc"] == pytest.approx(0.5, abs=0.05)


def test_a_price_in_cents_is_kept_and_named_first():
    audit = audited(patients(1000, 1), patients(1000, 2, price=(pl.col("price") * 100).cast(pl.Int64)))
    assert audit["features"][0]["name"] == "price"
    assert audit["features"][0]["drifted"]


def test_repeated_rows_count_once():
    validation, batch = patients(2000, 1), patients(200, 2)
    once, repeated = audited(validation, batch), audited(validation, pl.concat([batch] * 5))
    assert_quiet(repeated)
    assert [finding["check"] for finding in repeated["quality"]] == ["duplicates"]
    widths = [e["high"] - e["low"] for e in (audit["metrics"]["accuracy"]["observed"] for audit in (once, repeated))]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)


def test_a_flipped_correlation_names_both_features():
    def twin(sign):
        return lambda rng, rows: sign * 0.9 * pl.col("x") + pl.Series(0.19**0.5 * rng.standard_normal(rows))

    audit = audited(patients(2000, 1, twin=twin(1)), patients(2000, 2, twin=twin(-1)))
    assert audit["shift"]["auc"] > 0.85
    assert {entry["name"] for entry in audit["features"][:2]} == {"x", "twin"}


def test_a_batch_wholly_out_of_range_in_what_the_model_ignores_is_extrapolated_to():
    audit = audited(patients(1000, 1), patients(1000, 2, age=pl.col("age") + 100))
    accuracy = audit["metrics"]["accuracy"]
    assert audit["verdict"]["code"] == "unknown_territory"
    assert accuracy["gap"]["low"] < 0 < accuracy["gap"]["high"]
    assert accuracy["ipw"]["value"] is None
    assert any("extrapolation" in note for note in audit["notes"])
