"""Every column is used, converted or left out, and its SQL gives the values that were audited."""

from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from shiftwatch.errors import DataError, SettingsError, SourceError
from shiftwatch.sources import limits
from tests.dataset.samples import both, checks, dataset_of, left_out, patients


def read(ours, theirs, **settings):
    """The kind and the typed values of production's column, once its SQL is seen to agree."""
    sides = [pl.DataFrame({"c": pl.Series(values), "other": np.arange(len(values)) / 7}) for values in (ours, theirs)]
    found = dataset_of(*sides, label=None, score=None, **settings)
    column, values = found.schema.features[0], found.sample.features["c"].to_list()
    with duckdb.connect() as connection:
        connection.register("batch", sides[1].to_arrow())
        selected = [value for (value,) in connection.execute(f"SELECT {column.sql} FROM batch").fetchall()]
    assert (
        selected if column.kind == "categorical" else [v if v is None else float(v) for v in selected]
    ) == pytest.approx(values)
    return column.kind, values


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (pl.Series([1, 2, None], dtype=pl.UInt8), [1, 2, None]),
        (pl.Series(["1.25", "2"]).cast(pl.Decimal(9, 2)), [1.25, 2]),
        ([True, False, None], [1, 0, None]),
        ([timedelta(minutes=1), timedelta(0)], [60, 0]),
        ([0.5, float("nan"), float("inf")], [0.5, None, float("inf")]),
        (["1.5", "2e3", "NaN"], [1.5, 2000, None]),
        (["1.5", " 2 ", "NA", "n/a", "-", "#DIV/0!", ""], [1.5, 2, None, None, None, None, None]),
        (["1,234.5", "\u22122", "(3)", "4-", "$5", "1,23,456"], [1234.5, -2, -3, -4, 5, 123456]),
        (["1.234,5", "1\u00a0234,5", "0,25", "1.000"], [1234.5, 1234.5, 0.25, 1000]),
        (["12 kg", "7.5kg"], [12, 7.5]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["1", "2", "about 3"], [1, 2, None]),
    ],
)
def test_numbers_however_they_are_stored(theirs, expected):
    assert read([1.0, 2.5, 3.0], theirs) == ("numeric", expected)


def test_single_and_double_precision_are_the_same_numbers():
    single, double = pl.Series([0.1, 0.7], dtype=pl.Float32), [0.1, 0.7]
    assert read(single, double) == read(double, single) == ("numeric", single.to_list())


def test_nullable_and_mixed_pandas_columns_are_kept():
    columns = {
        "whole": pd.array([1, None, 3], dtype="Int64"),
        "flag": pd.array([True, None, False], dtype="boolean"),
        "mixed": [1.5, "2", np.nan],
        "level": pd.Categorical(["a", None, "b"]),
        7: [0.5, 1.5, 2.5],
    }
    found = dataset_of(pd.DataFrame(columns), pd.DataFrame(columns), label=None, score=None)
    assert found.sample.features.frame().rows() == [
        (0.5, 1, "a", 1.5, 1),
        (1.5, None, None, 2, None),
        (2.5, 0, "b", None, 3),
    ]


@pytest.mark.parametrize("ours", [[1, 2], [1.0, 2.0], ["1", "2"]])
@pytest.mark.parametrize("theirs", [[1, 2, None], [1.0, 2.0, float("nan")], ["1", "2.0", "NaN"]])
def test_codes_are_the_same_levels_in_any_type(ours, theirs):
    assert read(ours, theirs, categorical=("c",)) == ("categorical", ["1", "2", None])


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (["é", "b"], ["e\u0301", " b\u00a0\0", "", "NULL", "NA"], ["é", "b", None, None, None]),
        (["EU", "NA"], ["NA", "EU", None], ["NA", "EU", None]),
        (["None", "Brick"], ["None", "Brick"], ["None", "Brick"]),
        (["02134", "10001"], [2134, 10001], ["2134", "10001"]),
        (["02134", "10001"], ["02134", "10001"], ["02134", "10001"]),
        (["1", "2", "3+"], ["1", "2"], ["1", "2"]),
    ],
)
def test_levels_however_they_are_spelt(ours, theirs, expected):
    assert read(ours, theirs) == ("categorical", expected)


@pytest.mark.parametrize(
    "spelt",
    [
        ["2018-09-01", "2018-09-13"],
        ["01-09-2018", "13-09-2018"],
        ["9/1/2018", "9/13/2018"],
        ["1 Sep 2018", "13 Sep 2018"],
        [43344, 43356],
        ["43344,0", "43356"],
        [20180901, 20180913],
        [1535760000, 1536796800],
        ["9/1/2018 12:00 AM", "9/13/2018 1:00 pm +1300"],
        ["2018-09-01T05:30:00+05:30", " 2018-09-13 00:00:00.0Z"],
    ],
)
def test_a_date_listed_as_a_feature_is_days(spelt):
    assert read([date(2018, 9, 1), date(2018, 9, 2)], spelt, features=("c",)) == ("numeric", [17775, 17787])


def test_validation_may_be_the_side_with_day_numbers():
    assert read([43344, 43345], [date(2018, 9, 1), date(2018, 9, 13)], features=("c",)) == ("numeric", [17775, 17787])


def test_a_date_that_reads_two_ways_matters_only_where_it_is_used():
    sides = both(100, day=["01-09-2018", "02-10-2018"] * 50)
    assert "dates" in left_out(dataset_of(*sides))["day"]
    for use in ({"time": "day"}, {"features": ("day",)}):
        with pytest.raises(DataError, match=r"'01-09-2018' read two ways\. Set date_format"):
            dataset_of(*sides, **use)
    assert dataset_of(*sides, features=("day",), date_format="%d-%m-%Y").sample.features["day"][0] == 17775


def test_times_with_offsets_are_the_same_instants():
    spelt = ["2024-01-01T12:00:00Z", "2024-01-01 17:30:00+05:30", "2024-01-01 7:00 AM -0500"]
    sides = [patients(3, 1, t=spelt), patients(3, 2, t=[datetime.fromisoformat("2024-01-01T12:00")] * 3)]
    found = dataset_of(*sides, time="t")
    assert found.validation.keys["time"].to_list() == found.sample.keys["time"].to_list()


def test_a_listed_column_is_never_taken_for_an_identifier():
    found = dataset_of(*both(n=np.arange(1000)), features=("n", "x"))
    assert [feature.name for feature in found.schema.features] == ["n", "x"]
    assert left_out(found)["age"] == "It is not in features."


def test_an_id_that_recurs_is_a_feature_and_one_that_does_not_is_left_out():
    store = np.arange(1000) % 200
    found = dataset_of(
        patients(1000, 1, store_id=store, visitId=store), patients(1000, 2, store_id=store, visitId=store + 200)
    )
    assert set(left_out(found)) == {"visitId"}


def test_outputs_and_labels_without_a_role_are_not_features():
    unnamed = {"prediction": pl.col("score") > 0.5, "p_no": 1 - pl.col("score"), "p_yes": pl.col("score")}
    validation, production = both(**unnamed, credit_score=pl.col("score"))
    found = dataset_of(validation, production.with_columns(late=1), label=None, score=None)
    assert set(left_out(found)) == {"label", "score", "late", *unnamed}


@pytest.mark.parametrize("role", ["label", "score", "prediction", "id", "group", "time"])
def test_a_missing_column_is_answered_with_the_nearest(role):
    with pytest.raises(SettingsError, match=rf"No column 'prise' \({role}\) in .* Did you mean 'price'\?"):
        dataset_of(*both(50), **{role: "prise"})


def test_the_label_cannot_be_a_feature():
    with pytest.raises(SettingsError, match="Take it out of features"):
        dataset_of(*both(50), features=("x", "label"))


@pytest.mark.parametrize(
    ("label", "prediction", "task", "classes"),
    [
        (pl.col("label"), pl.col("x") > 0, "binary", 2),
        (pl.col("age") % 3, pl.col("age") // 2 % 3, "multiclass", 3),
        (pl.col("age") % 34, (pl.col("age") + 9 * pl.col("label")) % 34, "multiclass", 34),
        (pl.col("ward"), pl.col("ward").str.to_uppercase(), "multiclass", 3),
        (pl.col("age"), pl.col("age") + pl.col("x"), "regression", 0),
        (pl.col("age"), (pl.col("age") + 3 * pl.col("x")).round(), "regression", 0),
    ],
)
def test_the_task_is_inferred(label, prediction, task, classes):
    schema = dataset_of(*both(label=label, guess=prediction), score=None, prediction="guess").schema
    assert (schema.task, len(schema.classes)) == (task, classes)


def test_probabilities_given_as_the_prediction_are_queried():
    with pytest.raises(SettingsError, match="Give that column as score"):
        dataset_of(*both(50), score=None, prediction="score")


def test_a_challenger_may_be_scores_or_classes():
    sides = both(50, soft=1 - pl.col("score"), hard=pl.col("score") > 0.9)
    found = dataset_of(*sides, challengers={"soft": "soft", "strict": "HARD"})
    np.testing.assert_array_equal(found.sample.challengers["soft"][0].predicted, sides[1]["soft"] >= 0.5)
    np.testing.assert_array_equal(found.sample.challengers["strict"][0].predicted, sides[1]["hard"])
    assert found.sample.challengers["strict"][0].scores is None
    assert found.sample.features.names == ["age", "price", "ward", "x"]


def test_quality_findings_name_each_fault():
    validation, production = both(2000, visit=np.arange(2000))
    first = pl.int_range(pl.len()) < 200
    production = production.with_columns(
        age=pl.when(first).then(120).otherwise("age"),
        x=pl.when(first).then(float("-inf")).otherwise("x"),
        ward=pl.when(first).then(pl.lit("annex")).otherwise("ward"),
        price=pl.when(~first).then("price"),
        visit=pl.col("visit") // 2,
    )
    found = dataset_of(validation, pl.concat([production, validation[:100]]), id="visit")
    expected = {"out_of_range": "age", "infinities": "x", "unseen_levels": "ward", "nulls": "price"}
    expected |= {"duplicate_ids": "visit", "shared_rows": None, "identical_rows": None}
    assert checks(found) == {(check, column, False) for check, column in expected.items()}


def test_clean_batches_have_no_findings():
    tail = {
        "tail": lambda rng, rows: rng.zipf(1.3, rows).astype(str),
        "rare": lambda rng, rows: rng.random(rows) < 0.01,
    }
    tail["gappy"] = lambda rng, rows: np.where(rng.random(rows) < 0.6, np.nan, rng.random(rows))
    sizes = [(100, 3000), (3000, 30), (500, 500)] * 10
    found = [dataset_of(patients(n, seed, **tail), patients(m, 99 + seed, **tail)) for seed, (n, m) in enumerate(sizes)]
    assert not [finding for each in found for finding in each.quality]


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("FEATURES", 3, "number of features is 4"),
        ("LEVELS", 2, "levels of 'ward' is 3"),
        ("CLASSES", 1, "classes in 'label' is 2"),
        ("VALIDATION_CELLS", 100, "size in cells is 200"),
    ],
)
def test_input_past_a_limit_is_refused(limit, value, cause, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match=f"{cause}, and the limit is {value}"):
        dataset_of(*both(50))


def test_what_is_no_table_is_refused():
    with pytest.raises(SourceError, match="is a ndarray"):
        dataset_of(np.zeros((3, 3)), patients(3, 1))
    with pytest.raises(DataError, match="Rename it"):
        dataset_of(patients(3, 1).rename({"x": "^x$"}), patients(3, 1))


def test_one_huge_cell_is_cut_short_and_reported():
    validation, production = both(200)
    production[5, "ward"] = "x" * 3_000_000
    found = dataset_of(validation, production)
    assert checks(found) == {("long_values", "ward", False)}
    [sql] = [feature.sql for feature in found.schema.features if feature.name == "ward"]
    assert (
        duckdb.from_arrow(production.to_arrow()).project(sql).fetchall()
        == found.sample.features.frame()[["ward"]].rows()
    )


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_sql_sees_the_nans_that_the_statistics_of_parquet_leave_out(dtype, tmp_path):
    validation, production = both(400, d=pl.when(pl.col("age") < 30).then(np.nan).otherwise("x").cast(dtype))
    production.write_parquet(tmp_path / "p.parquet")
    found = dataset_of(validation, tmp_path / "p.parquet", features=("d",))
    values, sql = found.sample.features["d"], found.schema.features[0].sql
    for test, count in (("> 1", (values > 1).sum()), ("> -9", values.count()), ("IS NULL", values.null_count())):
        assert duckdb.sql(f"SELECT count(*) FROM '{tmp_path}/p.parquet' WHERE {sql} {test}").fetchall() == [(count,)]
