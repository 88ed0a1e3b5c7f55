"""The setting `weight`, against scikit-learn, repeated rows and simulation."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import shiftwatch
from benchmarks.worlds import World
from shiftwatch.errors import DataError, SettingsError
from tests.pipeline.samples import BINARY, ROW, TASKS, accuracy, assert_same, audit, shuffled, sides, where

SCORERS = {
    "binary": {
        "f1": (metrics.f1_score, "prediction"),
        "roc_auc": (metrics.roc_auc_score, "score"),
        "average_precision": (metrics.average_precision_score, "score"),
        "log_loss": (metrics.log_loss, "score"),
    },
    "multiclass": {"balanced_accuracy": (metrics.balanced_accuracy_score, "prediction")},
    "regression": {"mae": (metrics.mean_absolute_error, "prediction"), "r2": (metrics.r2_score, "prediction")},
}


def weighted(frame):
    return frame.with_columns(w=ROW % 3 + 3 * (pl.col("x0") > 0.5) + (pl.col("x2") > 0))


def repeated(frame):
    return frame[np.repeat(np.arange(len(frame)), frame["w"])].drop("w")


def down_sampled(frame, rng):
    """A fifth of the negatives."""
    kept = frame.filter((pl.col("label") == 1) | pl.Series(rng.random(len(frame)) < 0.2))
    return kept.with_columns(w=5 - 4 * pl.col("label"))


@pytest.mark.parametrize("task", TASKS)
def test_metrics_are_scikit_learns(task):
    validation, batch = map(weighted, sides(task, 0.65))
    result = shiftwatch.audit(validation, batch, weight="w", **World(task).settings)
    for name, (score, column) in SCORERS[task].items():
        found = result.audit.metrics[name]
        cases = (found.validation, validation, validation["w"]), (found.ipw, validation, result.weights)
        for estimate, frame, weights in (*cases, (found.observed, batch, batch["w"])):
            assert estimate.value == pytest.approx(score(frame["label"], frame[column], sample_weight=weights))
    assert result.audit.weights.ess == pytest.approx(result.weights.sum() ** 2 / (result.weights**2).sum())
    assert "w" not in [feature.name for feature in result.audit.features]


@pytest.mark.parametrize("sample_rows", [100_000, 2000], ids=["whole", "streamed"])
def test_weights_are_like_repeated_rows(sample_rows):
    validation, batch = map(
        weighted, (side.filter(pl.col("x0") < 2, pl.col("x1") < 2) for side in sides(auc=0.7, rows=6000))
    )
    batch = where(batch, ROW % 12 == 2, x4=pl.lit("abroad"))
    found = audit(validation, batch, weight="w", segments=["x4"], sample_rows=sample_rows)
    plain = audit(repeated(validation), repeated(batch), segments=["x4"])
    assert found.overlap.unknown_share == pytest.approx(plain.overlap.unknown_share)
    assert found.shift.auc == pytest.approx(plain.shift.auc, abs=0.025)
    psi = [{feature.name: feature.psi for feature in each.features if feature.name != "x4"} for each in (found, plain)]
    assert psi[0] == pytest.approx(psi[1], rel=0.01, abs=0.001)
    for name, metric in found.metrics.items():
        assert metric.overall.value == pytest.approx(plain.metrics[name].overall.value, abs=1e-3)
        assert metric.expected.low < plain.metrics[name].expected.value < metric.expected.high
    shares = [{segment.sql: segment.validation_share for segment in each.segments} for each in (found, plain)]
    assert shares[0] == pytest.approx(shares[1])


def test_scale_and_order_do_not_matter():
    plain = audit(*sides(auc=0.7))
    even = audit(*(side.with_columns(w=250.0) for side in sides(auc=0.7)), weight="w")
    assert even.primary.gap.low == pytest.approx(plain.primary.gap.low)
    assert even.shift.auc == pytest.approx(plain.shift.auc)
    uneven = [weighted(side) for side in sides(auc=0.7)]
    assert_same(*(shiftwatch.audit(*each, weight="w", **BINARY) for each in (uneven, map(shuffled, uneven))))


def test_a_down_sampled_validation_set_is_no_fault_among_periods():
    rng, world = np.random.default_rng(0), World(features=5)

    def draw(rows, days):
        frame = world.draw(rows, rng).with_columns(at=pl.lit(date(2026, 1, 1)) + pl.duration(days=days))
        return where(frame, (pl.col("label") == 1) & pl.Series(rng.random(rows) < 0.4), x1=None)

    batch = draw(3000, 20)
    found = audit(down_sampled(draw(30_000, ROW % 15), rng), batch, weight="w", time="at")
    assert (found.verdict.code, found.findings, found.quality) == ("stable", (), ())
    assert max(feature.psi for feature in found.features) < 0.02
    assert max(column.psi for column in found.summary.columns.values()) < 0.02
    assert found.ordinary.observed.low < accuracy(batch) < found.ordinary.observed.high
    assert found.primary.forecast.value == pytest.approx(accuracy(batch), abs=0.02)


def test_intervals_hold_the_truth():
    rng, world = np.random.default_rng(1), World(auc=0.65, features=5)
    truth, errors = accuracy(world.draw(300_000, rng, production=True)), []
    for _ in range(30):
        frames = (down_sampled(world.draw(2000, rng, production), rng) for production in (False, True))
        found = audit(*frames, weight="w").primary
        estimates = (found.ipw, truth), (found.expected, truth), (found.observed, truth), (found.gap, 0)
        errors.append([(e.value - value) / ((e.high - e.low) / 3.92) for e, value in estimates])
    assert np.abs(np.mean(errors, axis=0)).max() < 0.6
    assert np.std(errors, axis=0) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (pl.when(ROW == 6).then(-1).otherwise(1), "'w' is negative on row 7"),
        (pl.when(ROW != 6).then(1), "null or not a number on row 7"),
        (pl.when(ROW == 6).then(np.inf).otherwise(1), "infinite on row 7"),
        (pl.lit("heavy"), "not a number on row 1"),
        (pl.lit(0), "is 0 on every"),
    ],
)
def test_bad_weights_are_refused(side, weight, message):
    frames = list(sides(rows=300))
    frames[side] = frames[side].with_columns(w=weight)
    with pytest.raises(DataError, match=message):
        audit(*frames, weight="w")


def test_a_weight_that_neither_side_has_is_refused():
    with pytest.raises(SettingsError, match="weight"):
        shiftwatch.audit(*sides(rows=300), weight="w", **BINARY)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weight", [pl.when(ROW == 0).then(1e9).otherwise(1), ROW < 3], ids=["one huge", "three"])
def test_a_few_rows_that_outweigh_the_rest_do_not_blame_the_model(side, task, weight):
    frames = list(sides(task, rows=400))
    frames[side] = frames[side].with_columns(w=weight.cast(pl.Float64))
    assert audit(*frames, task, weight="w").verdict.code == "inconclusive"


def test_the_primary_metric_suits_the_weighted_class_balance():
    validation, batch = (side.with_columns(w=30 - 29 * pl.col("label")) for side in sides(rows=1000))
    assert audit(validation, batch, weight="w").primary_metric == "average_precision"
