"""Nested columns give the audit that flat ones give, and SQL that finds the same values."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shiftwatch
from shiftwatch.dataset.reading import type_like
from shiftwatch.errors import DataError
from shiftwatch.sources import table as tables
from shiftwatch.sources.loading import load
from tests.dataset.samples import ROLES, audited, both, checks, dataset_of, left_out, patients

PAYLOAD = pl.struct("x", "ward", who=pl.struct("age", "price"))
CLASSES = ["cat", "dog", "fox"]


def packed(side):
    return side.select("score", "label", inputs=PAYLOAD)


def stored(frame, form, path):
    """A source, and DuckDB's view of it."""
    nested = [name for name, dtype in frame.schema.items() if dtype.is_nested()]
    text = frame.with_columns(pl.Series(name, map(json.dumps, frame[name].to_list())) for name in nested)
    if form in ("polars", "text", "pandas"):
        held = text if form == "text" else frame
        return frame.to_pandas() if form == "pandas" else held, duckdb.from_arrow(held.to_arrow())
    if form in ("duckdb", "duckdb json", "parquet json"):
        relation = duckdb.from_arrow(frame.to_arrow())
        relation = relation if form == "duckdb" else relation.project(f"* REPLACE ({nested[0]}::JSON AS {nested[0]})")
        if form != "parquet json":
            return relation, relation
    path = path.with_suffix("." + form.split()[0])
    if form == "parquet json":
        relation.write_parquet(str(path))
    else:
        getattr(text if form == "csv" else frame, f"write_{form}")(path)
    return path, duckdb.sql(f"FROM '{path}'")


def assert_sql_agrees(found, relation):
    for feature in found.schema.features:
        selected = [value for (value,) in relation.project(feature.sql).fetchall()]
        assert selected == found.sample.features[feature.name].to_list(), feature.name


FORMS = ["polars", "text", "pandas", "duckdb", "duckdb json", "parquet", "parquet json", "csv", "ndjson"]


@pytest.mark.parametrize(("ours", "theirs"), list(zip(FORMS, FORMS[1:] + FORMS[:1], strict=True)))
def test_fields_are_features_however_each_side_stores_them(ours, theirs, tmp_path):
    sides = both(200, x=pl.when(pl.col("age") > 25).then("x"))
    batch, relation = stored(packed(sides[1]), theirs, tmp_path / "b")
    found = dataset_of(stored(packed(sides[0]), ours, tmp_path / "a")[0], batch)
    assert found.sample.features.names == ["inputs.ward", "inputs.who.age", "inputs.who.price", "inputs.x"]
    assert found.sample.features.frame().rows() == sides[1].select("ward", "age", "price", "x").rows()
    assert not found.quality
    assert not found.schema.left_out
    assert_sql_agrees(found, relation)


def test_unknown_rows_are_exported_with_their_payload(tmp_path):
    batch = packed(patients(400, 2, age=pl.when(pl.col("x") > 1).then(500).otherwise("age")))
    result = shiftwatch.audit(packed(patients(400, 1)), batch, **ROLES)
    result.export("unknown", tmp_path / "rows.csv")
    assert {json.loads(text)["who"]["age"] for text in pl.read_csv(tmp_path / "rows.csv")["inputs"]} == {500}
    [region] = result.audit.overlap.regions
    assert len(duckdb.from_arrow(batch.to_arrow()).filter(region.sql)) == region.production_rows


def test_a_map_gives_its_keys():
    sides = [duckdb.from_arrow(side.to_arrow()).project("score, label, MAP {'a/b': x} AS m") for side in both(100)]
    for given in (sides, [pl.DataFrame(side) for side in sides]):
        found = dataset_of(*given)
        assert found.sample.features["m.a/b"].to_list() == both(100)[1]["x"].to_list()
        assert_sql_agrees(found, sides[1])


def test_settings_name_a_field_or_the_whole_column():
    sides = [side.select(inputs=PAYLOAD, out=pl.struct("score", "label").struct.json_encode()) for side in both(200)]
    roles = {"score": "out.score", "label": "out.label"}
    assert dataset_of(*sides, **roles, features=("inputs.who",)).sample.features.frame().width == 2
    assert (
        dataset_of(*sides, **roles, features=("inputs.x",), segments=("inputs.ward",)).sample.features.frame().width
        == 1
    )
    assert dataset_of(*sides, **roles, ignore=("inputs.who", "inputs.x")).sample.features.names == ["inputs.ward"]
    assert set(left_out(dataset_of(*sides, score=None, label=None))) == {"out.score", "out.label"}


def test_a_lost_key_is_broken_and_a_damaged_row_is_not(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 100)
    validation, batch = (side.select("score", "label", inputs=PAYLOAD.struct.json_encode()) for side in both(300))
    batch[250, "inputs"] = '{"x": 1, "wa'
    renamed = batch.with_columns(pl.col("inputs").str.replace('"age"', '"years"'))
    assert checks(dataset_of(validation, renamed)) == {("nulls", "inputs.who.age", True)}
    found = dataset_of(validation, batch)
    assert found.production_fingerprint == load(batch, "production").fingerprint()
    assert type_like(found, load(packed(patients(90, 3)), "recent"), 1000)[0].features.frame().shape == (90, 4)


def tagged(rows, seed, **shares):
    def make(rng, rows):
        chosen = [[tag for tag, share in shares.items() if rng.random() < share] for _ in range(rows)]
        return [None, *([*tags, f"own {at}"] if at % 5 == 0 else tags for at, tags in enumerate(chosen[1:]))]

    return patients(rows, seed, tags=make).select("score", "label", "tags")


@pytest.mark.parametrize("form", FORMS)
def test_each_common_tag_is_a_share(form, tmp_path):
    batch = tagged(300, 2, red=0.8, é=0.3, new=0.2)
    source, relation = stored(batch, form, tmp_path / "b")
    found = dataset_of(tagged(300, 1, red=0.3, é=0.3), source)
    assert found.sample.features.names == ["tags.(other)", "tags.new", "tags.red", "tags.é"]
    assert found.sample.features["tags.é"].to_list() == [None, *("é" in tags for tags in batch["tags"].to_list()[1:])]
    assert found.sample.features["tags.(other)"].sum() == 60
    assert_sql_agrees(found, relation)


def test_a_tag_that_spreads_is_named():
    audit = audited(tagged(1000, 1, red=0.2, blue=0.3), tagged(1000, 2, red=0.7, blue=0.3))
    assert [entry["name"] for entry in audit["features"] if entry["drifted"]] == ["tags.red"]


def test_what_is_left_out_says_whether_a_model_may_read_it():
    columns = {
        "vector": pl.concat_list("x", "price"),
        "review": pl.format("It cost {} or so", pl.col("x")),
        "image": pl.col("x").cast(pl.String).cast(pl.Binary),
        "ticket": pl.format("T{}", pl.col("x")),
        "user_id": pl.col("x").cast(pl.String).cast(pl.Binary),
        "unwanted": pl.concat_list("x", "price"),
        "same": pl.lit(1),
    }
    found = dataset_of(*both(200, **columns), ignore=("unwanted",)).schema.left_out
    assert {entry.name for entry in found} == set(columns)
    assert {entry.name for entry in found if entry.may_be_input} == {"vector", "review", "image"}


def scored(seed, names=CLASSES):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet([0.5] * len(names), 400)
    label = np.array(names)[rng.multinomial(1, scores).argmax(axis=1)]
    return pl.DataFrame({"x": rng.random(400), "label": label, "score": scores.tolist()})


@pytest.mark.parametrize("form", ["polars", "pandas", "duckdb", "csv", "ndjson"])
@pytest.mark.parametrize("names", [CLASSES, [0, 1], [2, 10, 30]])
def test_a_score_may_be_a_list(names, form, tmp_path):
    batch = scored(2, names).with_columns(other="score")
    found = dataset_of(
        scored(1, names).with_columns(other="score"), stored(batch, form, tmp_path / "b")[0], challengers=("other",)
    )
    expected = np.array(batch["score"].to_list())
    assert found.schema.classes == tuple(map(str, names))
    for outputs in (found.sample.outputs, found.sample.challengers["other"][0]):
        np.testing.assert_array_equal(outputs.scores, expected if len(names) > 2 else expected[:, 1])
    assert (found.sample.features.names, found.schema.left_out) == (["x"], ())


def test_arrays_as_pandas_saves_them(tmp_path):
    frame = scored(1).with_columns(tags=pl.concat_list("label", pl.lit("big 2 cm")))
    frame.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    found, expected = (dataset_of(frame, batch).sample for batch in (tmp_path / "a.csv", frame))
    np.testing.assert_allclose(found.outputs.scores, expected.outputs.scores, atol=1e-7)
    assert found.features.frame().equals(expected.features.frame())


def test_scores_in_another_order_need_their_names():
    sides = [scored(seed, CLASSES[::-1]) for seed in (1, 2)]
    with pytest.raises(DataError, match="not in the sorted order"):
        dataset_of(*sides)
    named = [side.with_columns(pl.col("score").list.to_struct(fields=CLASSES[::-1])) for side in sides]
    np.testing.assert_array_equal(dataset_of(*named).sample.outputs.scores[:, ::-1], sides[1]["score"].to_list())
    with pytest.raises(DataError, match="2 scores a row, for 3 classes"):
        dataset_of(*(side.with_columns(pl.col("score").list.head(2)) for side in sides))


@pytest.mark.parametrize(
    ("label", "setting"),
    [
        (pl.concat_list("label", pl.lit("dog")).list.unique(), "label"),
        (pl.col("score").list.eval((pl.element() > 0.3).cast(pl.Int8)), "label"),
        (pl.format('["{}", "dog"]', "label"), "label"),
        (pl.when(pl.col("x") > 0.9).then(pl.lit("cat|dog")).otherwise("label"), "label"),
        (pl.col("label"), "label_{class}"),
    ],
)
def test_multilabel_outputs_are_refused_by_name(label, setting):
    sides = [scored(seed).with_columns(pl.col("score").list.to_struct(fields=CLASSES), label=label) for seed in (1, 2)]
    with pytest.raises(DataError, match=r"multilabel.*one label at a time"):
        dataset_of(*sides, label=setting)


def test_categories_of_integers_are_levels(tmp_path):
    frame = pd.DataFrame({"shop": pd.Categorical([*range(30), None] * 9), "other": np.arange(279) / 7})
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, pa.table(frame), tmp_path / "a.parquet"):
        found = dataset_of(source, pl.DataFrame({"shop": [3, 4], "other": 0.5}), label=None, score=None)
        assert found.sample.features["shop"].to_list() == ["3", "4"]
