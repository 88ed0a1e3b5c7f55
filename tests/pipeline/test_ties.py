"""Rows that are equal in their features, and sides that are equal in their times."""

import numpy as np
import polars as pl
import pytest

from shiftwatch.cache import NO_CACHE, Cache
from shiftwatch.dataset import dependence
from shiftwatch.dataset.periods import Calendar
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load

DAY = 86_400_000
START = np.datetime64("2026-01-10", "ms")


def measured(validation, batch, cache=NO_CACHE, **settings):
    tables = load(validation, "validation"), load(batch, "production")
    chosen = AuditSettings(time="at", **settings)
    return measure_batch(*tables, chosen, batch_cache=cache, period=Calendar("day", "UTC")).measured


def few_kinds(count, seed, days, share=0.5):
    rng = np.random.default_rng(seed)
    a, b = rng.binomial(3, share, count), rng.integers(0, 3, count)
    at, score = START + rng.integers(days.start * DAY, days.stop * DAY, count), (a + b + 1) / 7
    columns = {"a": a, "b": b, "at": at, "weight": rng.integers(1, 9, count), "score": score}
    return pl.DataFrame(columns | {"label": rng.binomial(1, score)})


def test_equal_rows_with_unequal_weights_and_times_depend_on_neither_labels_nor_order(tmp_path):
    validation, batch = few_kinds(2000, 0, range(6)), few_kinds(800, 1, range(6, 7), 0.6)
    roles = {"label": "label", "score": "score", "weight": "weight"}
    truth = measured(validation, batch, **roles)
    measured(validation, batch.drop("label"), Cache(tmp_path), **roles)
    assert measured(validation, batch, Cache(tmp_path), **roles) == truth
    other = measured(validation.reverse(), batch.reverse(), **roles)
    assert other.summary == truth.summary
    assert other.primary.expected.value == pytest.approx(truth.primary.expected.value)


def test_a_nights_summary_samples_equal_rows_one_by_one():
    sides = few_kinds(2000, 0, range(6)), few_kinds(50_000, 1, range(6, 7))
    column = measured(*(side.select("a", "b", "at") for side in sides)).summary.columns["a"]
    assert column.common == pytest.approx({"0": 1 / 8, "1": 3 / 8, "2": 3 / 8, "3": 1 / 8}, abs=0.01)
    assert column.psi < 0.02


def dated_by_a_feature(seed, shift=0.0):
    x, z = np.random.default_rng(seed).normal([[0], [shift]], size=(2, 2000))
    return pl.DataFrame({"x": x, "z": z, "at": START + DAY // 2 + (x * DAY / 10).astype(int)})


@pytest.mark.parametrize(("shift", "auc"), [(0.0, 0.5), (0.7, 0.69)])  # the normal law's, at 0.7 over the root of 2
def test_sides_that_overlap_in_time_show_their_true_shift(shift, auc):
    found = measured(dated_by_a_feature(0), dated_by_a_feature(1, shift)).shift
    assert found.auc == pytest.approx(auc, abs=0.04)


def test_an_auc_far_under_a_half_is_reported_as_unsure(monkeypatch):
    monkeypatch.setattr(dependence, "OVERLAPPING_BLOCKS", 99)
    found = measured(dated_by_a_feature(0), dated_by_a_feature(1)).shift
    assert (found.auc, found.auc_reweighted) == (0.5, None)
    assert found.low < 0.3 < 0.7 < found.high
