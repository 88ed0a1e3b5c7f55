"""A batch larger than the sample that the models are fitted on."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import shiftwatch
from tests.pipeline.samples import (
    BINARY,
    ROW,
    accuracy,
    audit,
    error_of,
    labelled_only,
    matching,
    near,
    sampling_error,
    shuffled,
    sides,
    where,
)


def large(task="binary"):
    return sides(task, 0.6, rows=5000, batch=20_000)


def test_observed_metrics_cover_every_row():
    validation, production = large()
    found = audit(validation, production, sample_rows=1000)
    assert (found.rows.sampled, found.rows.production, found.rows.labelled) == (1000, 20_000, 20_000)
    assert any("sample" in note for note in found.notes)
    observed, y, score = (
        {k: m.observed.value for k, m in found.metrics.items()},
        production["label"],
        production["score"],
    )
    assert observed["accuracy"] == pytest.approx(accuracy(production), abs=1e-9)
    assert observed["log_loss"] == pytest.approx(sk.log_loss(y, score), abs=1e-9)
    assert observed["roc_auc"] == pytest.approx(sk.roc_auc_score(y, score), abs=1e-4)
    assert near(found.metrics["accuracy"].gap, 0, sampling_error(5000, 20_000, auc=0.6))


def test_sampling_widens_the_expected_interval():
    whole, sampled = (audit(*large("regression"), "regression", sample_rows=rows) for rows in (20_000, 1000))
    assert error_of(sampled.metrics["mae"].expected) > error_of(whole.metrics["mae"].expected)
    losses = large("regression")[1].select(pl.col("label") - pl.col("prediction")).to_series().abs()
    assert near(sampled.metrics["mae"].expected, losses.mean(), sampling_error(5000, 1000, 0.6, losses.std()))
    assert {f.name: f.psi for f in sampled.features} == pytest.approx({f.name: f.psi for f in whole.features})


def test_the_order_of_rows_changes_no_value():
    validation, production = large()
    first, second = (audit(validation, batch, sample_rows=1000) for batch in (production, shuffled(production)))
    assert first.shift == second.shift
    assert first.metrics["accuracy"].gap.value == pytest.approx(second.metrics["accuracy"].gap.value)


@pytest.mark.parametrize("beside", [0, 4000], ids=["alone", "beside a large one"])
@pytest.mark.parametrize(
    ("column", "small", "big"), [("x1", -50.0, 50.0), ("x4", pl.lit("new"), pl.lit("newer"))], ids=["range", "level"]
)
def test_a_region_too_small_to_sample_is_counted_exactly(column, small, big, beside):
    validation, production = large()
    production = where(where(production, ROW < 130, **{column: small}), 20_000 - beside <= ROW, **{column: big})
    result = shiftwatch.audit(validation, production, sample_rows=1000, **BINARY)
    assert result.unknown_rows[:130].all()
    by_sql = [matching(production, region.sql) for region in result.audit.overlap.regions]
    assert [region.production_rows for region in result.audit.overlap.regions] == [rows.sum() for rows in by_sql]
    assert (np.any(by_sql, axis=0) == result.unknown_rows).all()
    known = production.filter(~result.unknown_rows)
    assert result.audit.metrics["accuracy"].observed.value == pytest.approx(accuracy(known))


def test_a_large_batch_without_outputs_is_audited():
    validation, production = (side.select("^x.*$") for side in large())
    result = shiftwatch.audit(validation, where(production, ROW < 2000, x4=pl.lit("new")), sample_rows=1000)
    assert np.flatnonzero(result.unknown_rows).tolist() == list(range(2000))


def test_a_few_labels_are_all_used():
    validation, production = large()
    found = audit(validation, labelled_only(production, ROW < 300), sample_rows=1000)
    metric = found.metrics["accuracy"]
    assert found.rows.labelled == 300
    assert metric.observed.value == pytest.approx(accuracy(production[:300]))
    assert near(metric.gap, 0, sampling_error(5000, 300))
    assert error_of(metric.gap) < 1.5 * sampling_error(5000, 300)


def test_a_rare_predicted_class_keeps_its_share_and_its_precision():
    rare = [side.with_columns(prediction=(pl.col("score") > 0.985).cast(int)) for side in large()]
    flagged = rare[1].filter(prediction=1)
    assert len(flagged) < 200
    found = audit(*rare, sample_rows=1000)
    assert found.metrics["precision"].observed.value == pytest.approx(flagged["label"].mean())
    assert found.classes.table[1].precision.observed.value == pytest.approx(flagged["label"].mean())
    assert sum(row[1] for row in found.classes.expected) == pytest.approx(len(flagged) / 20_000, abs=1e-4)
