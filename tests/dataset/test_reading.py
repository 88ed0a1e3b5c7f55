"""The streaming pass: exact counts, fair samples, and units."""

import pickle

import duckdb
import numpy as np
import polars as pl
import pytest

from shiftwatch.dataset.reading import read_dataset, type_like
from shiftwatch.dataset.rows import Rows
from shiftwatch.settings import AuditSettings
from shiftwatch.sources import table as tables
from shiftwatch.sources.files import parquet
from shiftwatch.sources.loading import load
from tests.dataset.samples import ROLES, assert_same_rows, audited, both, checks, dataset_of, patients

VALIDATION = patients(3000, 1)
BATCH = patients(
    20_000,
    2,
    age=pl.col("age") + 5,
    ward=pl.when(pl.col("x") > 2).then(pl.lit("annex")).otherwise("ward"),
    label=pl.when(pl.col("price") > 1000).then("label"),
)
SAMPLED = {"sample_rows": 2000, "threshold": 0.95}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 3000)


def test_counts_are_exact_over_all_parts():
    found = dataset_of(VALIDATION, BATCH, **SAMPLED)
    assert (len(found.parts), len(found.sample), found.rows) == (7, 2000, 20_000)
    assert found.labelled == BATCH["label"].count()
    assert found.predicted_counts.tolist() == [(BATCH["score"] < 0.95).sum(), (BATCH["score"] >= 0.95).sum()]
    assert found.outside["age"].above == (BATCH["age"] > 89).sum()
    assert found.outside["ward"].unseen == {"annex": (BATCH["x"] > 2).sum()}
    assert_same_rows(Rows.concat([part.read() for part in found.parts]), dataset_of(VALIDATION, BATCH).sample)


def test_samples_hold_the_rare_class_and_the_labelled_rows():
    found = dataset_of(VALIDATION, BATCH, **SAMPLED)
    drawn = Rows.concat([found.sample, found.rare])
    assert len(set(drawn.positions)) == len(drawn)
    assert drawn.outputs.predicted.sum() == found.predicted_counts[1]
    assert len(found.labelled_sample) == 2000
    assert not np.isnan(found.labelled_sample.labels).any()
    assert found.sample.features["x"].to_list() == BATCH["x"].gather(found.sample.positions).to_list()
    assert found.sample.positions.mean() == pytest.approx(10_000, abs=400)


def test_the_sample_ignores_order_parts_and_labels_but_not_the_seed(monkeypatch):
    expected = dataset_of(VALIDATION, BATCH, **SAMPLED)
    monkeypatch.setattr(tables, "CHUNK_ROWS", 7000)
    found = dataset_of(VALIDATION, BATCH.sort("x").drop("label"), **SAMPLED)
    assert found.sample.features.frame().equals(expected.sample.features.frame())
    assert found.rare.features.frame().equals(expected.rare.features.frame())
    assert found.schema == expected.schema
    assert (
        not dataset_of(VALIDATION, BATCH, **SAMPLED, seed=1)
        .sample.features.frame()
        .equals(expected.sample.features.frame())
    )


def test_equal_rows_are_sampled_one_by_one():
    found = dataset_of(VALIDATION, BATCH, features=("ward",), **SAMPLED)
    assert (found.sample.features["ward"] == "north").mean() == pytest.approx(
        (BATCH["ward"] == "north").mean(), abs=0.03
    )


def test_parts_can_be_summarised_elsewhere(tmp_path):
    def elsewhere(function, parts):
        return (
            pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(part)))))
            for part in parts
        )

    BATCH.write_parquet(tmp_path / "batch.parquet")
    sides = load(VALIDATION, "validation"), load(tmp_path / "batch.parquet", "production")
    found, expected = (
        read_dataset(*sides, AuditSettings(**ROLES, **SAMPLED), elsewhere),
        dataset_of(VALIDATION, BATCH, **SAMPLED),
    )
    assert_same_rows(found.sample, expected.sample)
    assert (found.outside, found.quality) == (expected.outside, expected.quality)
    assert found.production_fingerprint == expected.production_fingerprint


@pytest.mark.parametrize("group_rows", [700, 5000, 9000, 20_000])
def test_row_groups_of_any_size_give_the_same_rows(group_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MOST_STREAMED_ROWS", 8000)
    batch = BATCH.with_row_index("id")
    batch.drop("label").write_parquet(tmp_path / "batch.parquet", row_group_size=group_rows)
    table = load(tmp_path / "batch.parquet", "production").with_labels(load(batch, "labels"), "id", "label")
    assert max(piece.height for piece in table.pieces(table.columns)) <= 5000
    assert table.select_rows((batch["x"] > 1).to_numpy()).equals(batch.filter(pl.col("x") > 1))
    assert_same_rows(dataset_of(VALIDATION, table, **SAMPLED).sample, dataset_of(VALIDATION, batch, **SAMPLED).sample)


def test_another_batch_is_typed_alike():
    found = dataset_of(*both(500))
    rows = type_like(found, load(BATCH.rename(str.upper), "recent"), 1000)[0]
    assert len(rows) == 1000
    assert rows.labels.tolist() == BATCH["label"].gather(rows.positions).to_list()
    assert rows.features.names == found.sample.features.names
    assert len(type_like(found, load(BATCH.drop("age"), "recent"), 1000)[0]) == 0


def units(found):
    return None if found.sample.units is None else len(np.unique(found.sample.units))


def test_a_group_is_one_unit_on_both_sides_and_a_null_group_is_none():
    group = pl.int_range(pl.len()) // 10
    found = dataset_of(patients(100, 1, g=group), patients(100, 2, g=pl.when(group < 9).then(group * 1.0)), group="g")
    assert units(found) == 9 + 10
    assert found.sample.units[0] == found.validation.units[0]


def test_time_is_cut_into_contiguous_blocks_whatever_the_row_order():
    found = dataset_of(*both(5000, t=pl.col("x").rank("ordinal")), time="t")
    in_time = found.sample.units[np.argsort(found.sample.keys["time"])]
    assert units(found) == np.count_nonzero(np.diff(in_time)) + 1 == 25
    np.testing.assert_array_equal(np.concatenate([part.read([]).units for part in found.parts]), found.sample.units)


@pytest.mark.parametrize("features", [None, ("x",), ("ward",)])
def test_copies_are_found_whichever_features_are_chosen(features):
    found = dataset_of(VALIDATION, pl.concat([patients(200, 2)] * 5), features=features)
    assert units(found) == pytest.approx(200, abs=2)
    np.testing.assert_array_equal(found.parts[0].read([]).units, found.sample.units)


def test_rows_equal_by_chance_are_independent():
    discrete = [side.select("ward", "age", "label", score=pl.col("age") / 100) for side in both(3000)]
    assert units(dataset_of(*discrete)) is None
    stores = np.random.default_rng(0).random((150, 6))  # rich features, all fixed by one of a few stores
    sides = [pl.DataFrame(stores[np.random.default_rng(seed).integers(150, size=2000)]) for seed in (1, 2)]
    assert units(dataset_of(*sides, label=None, score=None)) is None


def test_a_block_of_default_rows_is_a_shift():
    validation, production = both(2000)
    production = pl.concat([production, *[production[:1]] * 600])
    found = dataset_of(validation, production)
    assert units(found) is None
    assert ("identical_rows", None, False) in checks(found)
    assert audited(validation, production)["shift"]["low"] > 0.55


def embedded(rows, seed, shift=0.0, spread=0.0):
    """Vectors that vary in 40 of 64 dimensions. The last is all but unused, unless it is shifted or spread."""
    rng = np.random.default_rng(seed)
    vectors = rng.standard_normal((rows, 64)) * np.where(np.arange(64) < 40, 1, 0.01)
    vectors[:, -1] += shift + spread * rng.standard_normal(rows)
    return patients(rows, seed, e=vectors.astype(np.float32))


def test_an_unshifted_embedding_shows_no_shift():
    audit = audited(embedded(600, 1), embedded(3000, 2), embeddings=["e"])
    assert audit["verdict"]["code"] == "stable"
    [summary] = audit["embeddings"]
    pooled = np.vstack([embedded(600, 1)["e"], embedded(3000, 2)["e"]])
    variances = np.linalg.eigvalsh(np.cov(pooled.T))[::-1]
    assert summary["explained_variance"] == pytest.approx(
        variances[: summary["components"]].sum() / variances.sum(), abs=0.02
    )


@pytest.mark.parametrize("change", [{"shift": 0.3}, {"spread": 0.3}])
def test_a_shift_in_a_direction_that_validation_lacks_is_kept(change):
    assert audited(embedded(1000, 1), embedded(1000, 2, **change), embeddings=["e"])["shift"]["auc"] > 0.85


def test_an_embedding_may_be_lists_text_or_columns_and_its_sql_agrees():
    sides = [embedded(300, seed).with_columns(pl.col("e").arr.to_list()) for seed in (1, 2)]
    sides[1] = sides[1].with_columns(e=pl.when(pl.int_range(pl.len()) > 0).then("e"))
    expected = dataset_of(*sides, embeddings=("e",)).sample.features["e[0]"].to_numpy()
    forms = {
        "e": lambda side: side.with_columns(e=pl.format("[{}]", pl.col("e").cast(pl.List(pl.String)).list.join(", "))),
        "E": lambda side: side,
        "e_*": lambda side: side.with_columns(pl.col("e").list.get(i).alias(f"e_{i:02}") for i in range(64)).drop("e"),
    }
    for name, form in forms.items():
        found = dataset_of(*map(form, sides), embeddings=(name,))
        [first] = [feature for feature in found.schema.features if feature.name == f"{name}[0]"]
        np.testing.assert_allclose(found.sample.features[first.name].to_numpy(), expected)
        selected = pl.DataFrame(duckdb.from_arrow(form(sides[1]).to_arrow()).project(first.sql)).to_series()
        np.testing.assert_allclose(selected.to_numpy(), expected, atol=1e-4)
