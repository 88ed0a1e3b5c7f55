"""Unknown territory, with each region's SQL run by DuckDB."""

import numpy as np
import polars as pl
import pytest

import shiftwatch
from tests.pipeline.samples import BINARY, ROW, accuracy, matching, sides, where, wrong_on

A, B = pl.col("a"), pl.col("b")
HOLES = {
    "corner": (A > 0.7) & (B > 0.7),
    "centre": A.is_between(0.35, 0.65) & B.is_between(0.35, 0.65),
    "gap": A.is_between(0.4, 0.5),
    "levels": (pl.col("country") == "PT") & (pl.col("device") == "o'tv"),
    "level and range": (pl.col("country") == "PT") & (A > 0.6),
    "new level": pl.col("country") == "FR",
    "missing": pl.col("c").is_null(),
}


def visitors(rows, rng):
    frame = pl.DataFrame(rng.random((rows, 3)), schema=["a", "b", "c"]).with_columns(
        country=pl.Series(rng.choice(["PT", "ES", "FR", "DE"], rows)),
        device=pl.Series(rng.choice(["o'tv", "pc", "phone"], rows)),
    )
    return frame.with_columns(c=pl.when(pl.col("c") > 0.1).then("c"))


def around(hole, rows):
    rng = np.random.default_rng(0)
    validation, production = visitors(3 * rows, rng).filter(~hole).head(rows), visitors(rows, rng)
    return validation, production, shiftwatch.audit(validation, production)


@pytest.mark.parametrize("name", HOLES)
def test_a_hole_is_found_and_its_sql_selects_its_rows(name):
    validation, production, result = around(HOLES[name], 5000)
    truth, (region,) = production.select(HOLES[name]).to_series().to_numpy(), result.audit.overlap.regions
    assert set(region.features) == set(HOLES[name].meta.root_names())
    assert (result.unknown_rows != truth).mean() < 0.02
    assert (matching(production, region.sql) == result.unknown_rows).all()
    assert region.production_rows == result.unknown_rows.sum()
    assert region.validation_rows == matching(validation, region.sql).sum()
    assert result.audit.verdict.code == "unknown_territory"


@pytest.mark.parametrize("name", ["corner", "centre"])
def test_a_hole_of_ninety_rows_against_none_is_found(name):
    assert around(HOLES[name], 1000)[2].audit.overlap.unknown_share > 0.05


def test_a_chequerboard_is_described_by_rules():
    overlap = around((A > 0.5) ^ (B > 0.5), 4000)[2].audit.overlap
    assert overlap.unknown_share == pytest.approx(0.5, abs=0.05)
    assert sum(region.share for region in overlap.regions) > 0.4


@pytest.mark.parametrize("sample_rows", [2000, 100_000])
def test_a_population_apart_in_many_features_at_once_is_unknown(sample_rows):
    """No one feature sets it apart, but along their sum it lies seven standard deviations off."""
    rng = np.random.default_rng(0)
    apart = np.arange(6000) < 1800
    production = rng.normal(size=(6000, 20)) + 1.6 * apart[:, None]
    result = shiftwatch.audit(
        pl.DataFrame(rng.normal(size=(3000, 20))), pl.DataFrame(production), sample_rows=sample_rows
    )
    assert result.unknown_rows[apart].mean() > 0.8
    assert result.unknown_rows[~apart].mean() < 0.02


def test_a_far_off_clump_is_unknown_to_a_small_validation_set():
    validation, production = sides(rows=500, batch=5000)
    result = shiftwatch.audit(validation, where(production, ROW < 275, x1=50.0), **BINARY)
    assert result.unknown_rows[:275].all()
    assert result.audit.verdict.code == "unknown_territory"


@pytest.mark.parametrize("seed", range(3))
def test_long_tails_make_no_region(seed):
    rng = np.random.default_rng(seed)

    def shoppers(rows):
        return pl.DataFrame({"shop": rng.zipf(1.6, rows).astype(str), "spend": rng.pareto(1.0, rows)})

    audit = shiftwatch.audit(shoppers(1000), shoppers(10_000)).audit
    assert (audit.overlap.unknown_share, audit.verdict.code) == (0, "stable")


def test_a_stray_validation_row_does_not_hide_a_region():
    validation, production = sides()
    result = shiftwatch.audit(where(validation, ROW == 0, x1=50.0), where(production, ROW < 450, x1=50.0), **BINARY)
    assert result.unknown_rows[:450].all()
    assert result.audit.overlap.unknown_share == pytest.approx(0.15, abs=0.01)


def test_unknown_rows_are_taken_out_of_the_comparison():
    validation, production = sides()
    production = wrong_on(where(production, ROW < 600, x4=pl.lit("new")), ROW < 600)
    audit = shiftwatch.audit(validation, production, **BINARY).audit
    assert audit.verdict.code == "unknown_territory"
    assert audit.metrics["accuracy"].observed.value == pytest.approx(accuracy(production[600:]))
    assert audit.decomposition.unknown_territory.value == pytest.approx(-0.2 * accuracy(production[600:]))


@pytest.mark.parametrize("share", [0.7, 1.0])
def test_a_batch_mostly_unknown_in_what_the_model_leans_on_gets_no_estimate(share):
    validation, production = sides()
    audit = shiftwatch.audit(validation, where(production, share * 3000 > ROW, x0=pl.col("x0") + 100), **BINARY).audit
    assert audit.verdict.code == "unknown_territory"
    assert "x0" in audit.verdict.action
    for metric in audit.metrics.values():
        assert metric.expected.value is metric.ipw.value is metric.gap.value is None
        assert "no estimate is possible" in metric.expected.reason


def embedded(frame, shift, seed):
    """Three factors in 24 dimensions, the first of them moved."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(len(frame), 3)) + np.array([shift, 0, 0])
    vectors = factors @ np.random.default_rng(0).normal(size=(3, 24)) + rng.normal(0, 0.05, (len(frame), 24))
    return frame.select("score", "prediction", "label", text=pl.Series(vectors))


def audit_embedding(shift):
    validation, production = sides(rows=2000)
    production = embedded(production, shift, 2)
    return production, shiftwatch.audit(embedded(validation, 0, 1), production, embeddings="text", **BINARY)


@pytest.mark.parametrize(("shift", "auc"), [(0, 0.5), (1, 0.76)])
def test_an_embedding_shows_the_shift_of_its_factors(shift, auc):
    audit = audit_embedding(shift)[1].audit
    assert audit.shift.auc == pytest.approx(auc, abs=0.03)
    assert audit.embeddings[0].width == 24
    assert 0.9 < audit.embeddings[0].explained_variance <= 1


def test_embeddings_that_separate_completely_are_one_region():
    production, result = audit_embedding(30)
    assert result.audit.overlap.extrapolated_share == 1
    assert matching(production, result.audit.overlap.regions[0].sql).mean() > 0.99
    assert "text[" not in result.audit.verdict.action, "only a whole column can be ignored"
