"""Segments, thresholds, challengers and exports, through the Python call."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

import shiftwatch
from tests.pipeline.samples import (
    BINARY,
    ROW,
    accuracy,
    audit,
    audited,
    matching,
    near,
    sampling_error,
    sides,
    where,
    wrong_on,
)


@pytest.mark.parametrize("column", ["x4", "x0"])
def test_named_segments_split_the_batch_as_their_sql_does(column):
    validation, production = sides(auc=0.65)
    segments = audit(validation, production, segments=column).segments
    assert len(segments) == 4
    for segment in segments:
        own, other = (side.filter(matching(side, segment.sql)) for side in (validation, production))
        assert segment.validation.value == pytest.approx(accuracy(own))
        assert segment.observed.value == pytest.approx(accuracy(other))
        assert (segment.labelled_rows, segment.production_share) == (len(other), pytest.approx(len(other) / 3000))
        assert near(segment.gap, 0, sampling_error(len(own), len(other), auc=0.65))
        assert not segment.degraded
    assert sum(segment.labelled_rows for segment in segments) == 3000


def test_a_segment_of_a_mostly_unknown_batch_gives_the_true_reason():
    validation, production = sides()
    segments = audit(validation, where(production, ROW < 2000, x2=50.0), segments="x4").segments
    assert {"Too few validation rows" in segment.expected.reason for segment in segments} == {False}


def test_the_search_finds_the_broken_slice_and_confirms_it_on_other_rows():
    validation, production = sides(auc=0.65, rows=6000)
    broken = (pl.col("x4") == "south") & (pl.col("x1") > 0.5)
    found = audit(validation, wrong_on(production, broken & (ROW % 2 == 0)))
    segment, truth = found.segments[0], production.select(broken).to_series().to_numpy()
    inside = matching(production, segment.sql)
    assert segment.found
    assert segment.degraded
    assert (inside & truth).sum() / (inside | truth).sum() > 0.8
    assert segment.labelled_rows == pytest.approx(inside.sum() / 2, rel=0.2)
    error = sampling_error(len(validation.filter(broken)), truth.sum() / 2, auc=0.65)
    assert near(segment.gap, -accuracy(production.filter(broken)) / 2, error)
    assert segment.description in found.verdict.action


def calibrated(rows, mean, seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(mean, size=rows), rng.normal(size=rows)
    chance = expit(1.5 * x - 3)
    label = (rng.random(rows) < chance).astype(int)
    return pl.DataFrame({"x": x, "score": chance, "label": label, "guess": expit(1.5 * (x + 2 * noise) - 3)})


@pytest.mark.parametrize("basis", ["observed", "expected"])
def test_the_best_threshold_on_calibrated_scores_is_the_cost_ratio(basis):
    validation, production = calibrated(8000, 0, 0), calibrated(8000, 0.4, 1)
    batch = production if basis == "observed" else production.drop("label")
    costs = {"fp": 200, "tp": -8000}
    found = shiftwatch.audit(validation, batch, label="label", score="score", ignore="guess", costs=costs).audit
    score = production["score"].to_numpy()

    def cost(threshold):
        return np.mean((score >= threshold) * (200 * (1 - score) - 8000 * score))

    assert found.threshold.basis == basis
    assert found.threshold.if_calibrated == pytest.approx(200 / 8200)
    assert cost(found.threshold.best) == pytest.approx(cost(200 / 8200), rel=0.02)
    spread = np.std((score >= 0.5) * np.where(production["label"], -8000, 200))
    error = sampling_error(8000, np.inf, auc=0.61, spread=spread)  # a move of 0.4 deviations has this AUC
    assert near(found.threshold.current_cost, cost(0.5), error)
    assert near(found.metrics["cost"].expected, cost(0.5), error)
    assert found.threshold.saving.low > 0


@pytest.mark.parametrize(("champion", "rival", "outcome"), [("score", "guess", "worse"), ("guess", "score", "better")])
@pytest.mark.parametrize("labels", [True, False])
def test_a_challenger_is_judged_on_the_same_rows(champion, rival, outcome, labels):
    validation, production = calibrated(3000, 0, 0), calibrated(3000, 0.4, 1)
    batch = production if labels else production.drop("label")
    (challenger,) = shiftwatch.audit(
        validation, batch, label="label", score=champion, challengers=rival
    ).audit.challengers
    first, second = (((production[name] >= 0.5) == production["label"]).to_numpy() for name in (champion, rival))
    assert challenger.outcome == outcome
    assert challenger.expected_difference.value == pytest.approx(second.mean() - first.mean(), abs=0.035)
    if labels:
        wins, losses = int((second & ~first).sum()), int((first & ~second).sum())
        assert challenger.observed_difference.value == pytest.approx((wins - losses) / 3000)
        assert challenger.mcnemar.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, rel=1e-6, abs=0)


def test_exports_keep_ids_with_their_rows(tmp_path):
    validation, production = (
        side.with_columns(key=pl.format("k{}", ROW + at * 5000)) for at, side in enumerate(sides(auc=0.7))
    )
    production = where(production, ROW % 10 == 3, x4=pl.lit("=new"))
    result = shiftwatch.audit(validation, production, id="key", **BINARY)
    weights = result.table("weights")
    assert weights["key"].equals(validation["key"])
    assert (weights["weight"].to_numpy() == result.weights).all()
    result.export("unknown", tmp_path / "unknown.parquet")
    assert pl.read_parquet(tmp_path / "unknown.parquet").drop("row").equals(production.filter(x4="=new"))
    result.export("unknown", tmp_path / "unknown.csv")
    assert set(pl.read_csv(tmp_path / "unknown.csv")["x4"]) == {"'=new"}


def test_the_resampled_set_repeats_each_row_by_its_weight():
    result = audited(auc=0.7)
    resampled = result.table("resampled")
    assert np.abs(np.bincount(resampled["row"], minlength=3000) - result.weights).max() < 1
    assert resampled.drop("row").equals(sides(auc=0.7)[0][resampled["row"]])


def test_a_misspelt_export_is_refused():
    with pytest.raises(shiftwatch.ShiftwatchError, match="weights"):
        audited().table("weight")


def test_segments_of_a_column_that_is_whole_in_validation_alone_match_their_sql():
    validation, production = (side.with_columns(pl.col("x0") * 10) for side in sides())
    rounded = validation.with_columns(pl.col("x0").round())
    segments = audit(rounded, production, segments="x0").segments
    assert [segment.labelled_rows for segment in segments] == [matching(production, s.sql).sum() for s in segments]
    assert sum(segment.labelled_rows for segment in segments) == len(production)
