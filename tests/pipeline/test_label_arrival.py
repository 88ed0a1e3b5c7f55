"""Labels that come sooner for one outcome."""

import numpy as np
import polars as pl
import pytest

from benchmarks.worlds import World, lose_accuracy
from tests.pipeline.samples import accuracy, audit, labelled_only, sides


def sooner(frame, first=1, seed=0):
    chance = np.where(frame["label"] == first, 0.8, 0.25)
    return labelled_only(frame, pl.Series(np.random.default_rng(seed).random(len(frame)) < chance))


def corrected(found):
    return any("sooner" in note for note in found.notes)


@pytest.mark.parametrize("sample_rows", [100_000, 4000], ids=["whole", "streamed"])
@pytest.mark.parametrize(("task", "first"), [("binary", 1), ("binary", 0), ("multiclass", "d")])
def test_the_labels_stand_for_the_batch(task, first, sample_rows):
    validation, batch = sides(task, 0.6, 8000)
    found, complete = (audit(validation, b, task, sample_rows=sample_rows) for b in (sooner(batch, first), batch))
    assert corrected(found)
    assert found.verdict.code == complete.verdict.code
    for name, metric in found.metrics.items():
        reach = metric.observed.high - metric.observed.low
        assert metric.observed.value == pytest.approx(complete.metrics[name].observed.value, abs=0.75 * reach)


def test_a_real_drop_shows_before_all_labels_are_in():
    validation, batch = sides(rows=8000)
    found = audit(validation, sooner(lose_accuracy(batch, 0.08, np.random.default_rng(0))))
    assert corrected(found)
    assert found.verdict.code == "model_degraded"


@pytest.mark.parametrize("picked", [pl.col("score") > 0.5, pl.col("x2") + pl.col("x1") > 0, pl.col("x0") > 0])
def test_rows_picked_by_a_score_or_a_feature_are_not_reweighted(picked):
    validation, batch = sides(rows=8000)
    found = audit(validation, labelled_only(batch, picked))
    assert found.primary.observed.value == pytest.approx(accuracy(batch.filter(picked)))


def test_the_forecast_is_not_misled():
    rng, world = np.random.default_rng(0), World(features=5)
    validation, batch, *recent = (world.draw(4000, rng) for _ in range(7))
    found = audit(validation, batch, recent=[sooner(each) for each in recent]).metrics["precision"]
    assert found.forecast.value == pytest.approx(found.observed.value, abs=0.04)  # uncorrected, it is 0.2 too high
