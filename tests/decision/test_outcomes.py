"""Outcomes that are rare, at another level than predicted, or too good to be true."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import shiftwatch
from shiftwatch.sources.loading import load
from tests.decision.measurements import metric, severities
from tests.decision.nights import FIRST_DAY, Job
from tests.pipeline.samples import ROW, audit, fired, labelled_only, sides, where


def rare(rows, seed, offset=-5.3, rate=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    score = expit(1.3 * x + offset)
    return pl.DataFrame(
        {"x": x, "z": rng.normal(size=rows), "score": score, "label": 1 * (rng.random(rows) < rate * score)}
    )


def audited(validation, production, **settings):
    return shiftwatch.audit(validation, production, label="label", **settings or {"score": "score"}).audit


@pytest.mark.parametrize(("offset", "primary"), [(-5.3, "average_precision"), (-1, "accuracy"), (5.3, "f1_macro")])
def test_the_primary_metric_suits_the_class_balance(offset, primary):
    found = audited(rare(15_000, 0, offset), rare(4000, 1, offset))
    assert (found.primary_metric, found.verdict.code) == (primary, "stable")
    assert any("accuracy says little" in note for note in found.notes) == (primary != "accuracy")


@pytest.mark.parametrize(("rate", "verdict"), [(0, "bad_data"), (0.3, "model_degraded")])
def test_rare_positives_that_vanish_or_dwindle_are_a_finding(rate, verdict):
    found = audited(rare(30_000, 0), rare(10_000, 1, rate=rate))
    assert found.verdict.code == verdict
    assert rate or "0% of labels are '1', where this data mix should give 1" in found.verdict.summary


@pytest.mark.parametrize("labelled", [9000, 8000])
def test_rare_positives_that_vanish_are_a_finding_before_all_labels_are_in(labelled):
    assert audited(rare(30_000, 0), labelled_only(rare(10_000, 1, rate=0), labelled > ROW)).verdict.code == "bad_data"


def test_rare_positives_that_only_wait_for_their_labels_are_no_finding():
    assert audited(rare(30_000, 0), labelled_only(rare(10_000, 1), (pl.col("label") == 0) & (ROW < 9000))).alerts == ()


def test_a_small_batch_without_a_positive_is_no_finding():
    assert audited(rare(30_000, 0), rare(300, 1, rate=0)).alerts == ()


def test_healthy_nights_with_ten_positives_stay_quiet(tmp_path):
    job = Job(tmp_path)
    dates = pl.lit(FIRST_DAY) - pl.duration(days=1 + ROW % 28)
    job.validation = load(rare(28_000, 0).with_columns(scored_at=dates), "validation")
    assert [alert for seed in range(1, 11) for alert in job.run(rare(1000, seed)).alerts] == []


def test_the_level_waits_for_the_labels():
    assert "level" not in fired(audited(rare(30_000, 0), labelled_only(rare(10_000, 1, rate=0.3), ROW < 6000)))


@pytest.mark.parametrize("labelled", [4000, 3700])
@pytest.mark.parametrize(("scale", "rules"), [(1, set()), (0.5, {"level"})])
def test_heavy_tailed_costs_that_halve_are_a_finding(scale, rules, labelled):
    def claims(rows, seed, scale):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=rows)
        cost = scale * np.exp(0.4 * x + rng.normal(0, 1.2, rows))
        return pl.DataFrame({"x": x, "prediction": np.exp(0.4 * x + 0.72), "label": cost})

    found = audited(
        claims(15_000, 0, 1), labelled_only(claims(4000, 1, scale), labelled > ROW), prediction="prediction"
    )
    assert set(fired(found)) == rules
    assert ("lower on average" in found.verdict.summary) == bool(rules)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_labels_that_copy_the_predictions_are_too_good(task):
    validation, production = sides(task)
    found = audit(validation, where(production, ROW % 3 > 0, label=pl.col("prediction")), task)
    assert found.verdict.code not in ("stable", "shift_harmless")
    assert fired(found).keys() & {"too_good", "level", "gap"}
    assert "too_good" in fired(found) or task == "multiclass"


def test_a_small_metric_is_judged_in_proportion():
    assert severities(metrics={"accuracy": metric(gap=0.012, error=0.001, validation=0.1)}) == {"gap": "warning"}
    assert severities(metrics={"accuracy": metric(gap=0.012, error=0.001)}) == {}
