import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from shiftwatch.diagnostics.calibration import check_calibration
from shiftwatch.diagnostics.recalibration import Points, fit_isotonic
from shiftwatch.settings import AuditSettings
from tests.metrics.samples import MEAN_SQUARED_WEIGHT, sample, shifted, values, weighted_rows
from tests.pipeline.samples import near


def check(weighted, labelled=True, expected=True, **settings):
    return check_calibration(weighted, weighted if labelled else None, AuditSettings(**settings), expected)


def helping(calibration):
    return {tried.method for tried in calibration.recalibrations if tried.helps}


@pytest.mark.parametrize("classes", [2, 5])
def test_ece_is_the_metric_of_that_name(classes):
    validation = sample(classes, 1000)
    found = check(weighted_rows(validation, sample(classes, 1000, seed=1)))
    assert [curve.basis for curve in found.curves] == ["validation", "ipw", "expected", "observed"]
    assert found.curves[1].ece == pytest.approx(values(validation)["ece"])
    assert found.top_class == (classes > 2)


def test_a_calibrated_model_sits_at_its_noise_floor_and_needs_nothing():
    found = [check(shifted(1500, seed)) for seed in range(40)]
    ece, floor = np.mean([[(curve.ece, curve.ece_noise_floor) for curve in one.curves] for one in found], axis=0).T
    np.testing.assert_allclose(ece, floor, rtol=0.12)
    assert not any(map(helping, found))


def test_copies_of_rows_leave_the_noise_floor_as_it_was():
    weighted, copies = shifted(600, 0), np.repeat(np.arange(600), 5)
    once, five_times = (check(rows).curves[-1] for rows in (weighted, weighted.where(copies, copies)))
    assert five_times.ece_noise_floor == pytest.approx(once.ece_noise_floor, rel=0.02)


@pytest.mark.parametrize("labelled", [True, False])
def test_platt_fixes_overconfidence(labelled):
    found = check(shifted(20_000, 0, score=lambda z: expit(2 * z + 1)), labelled)
    assert found.basis == ("observed" if labelled else "expected")
    assert helping(found) == {"platt", "isotonic"}
    platt = found.recalibrations[0]
    slope, intercept = map(float, re.fullmatch(r"p = sigmoid\((.*) \* logit\(s\) - (.*)\)", platt.formula).groups())
    assert (slope, intercept) == pytest.approx((0.5, 0.5), abs=0.06)
    z = np.random.default_rng(1).normal(1, 2, 500_000)
    labels = np.random.default_rng(2).random(len(z)) < expit(z)
    changes = (expit(z) - labels) ** 2 - (expit(2 * z + 1) - labels) ** 2
    assert near(
        platt.brier_change, changes.mean(), changes.std() * np.sqrt((1 if labelled else MEAN_SQUARED_WEIGHT) / 20_000)
    )


def test_isotonic_fixes_a_step_better_than_platt():
    platt, isotonic = check(shifted(10_000, 0, truth=lambda z: np.where(z > 1, 0.8, 0.3))).recalibrations
    assert isotonic.brier_change.high < platt.brier_change.value


def test_isotonic_fit_equals_sklearn():
    rng = np.random.default_rng(0)
    score, mass = np.linspace(0, 1, 50), rng.random(50)
    rate = score + rng.normal(0, 0.3, 50)
    truth = IsotonicRegression(y_min=0, y_max=1).fit_transform(score, rate, sample_weight=mass)
    np.testing.assert_allclose(fit_isotonic(Points(score, rate * mass, mass)), truth, atol=1e-9)


def test_prior_correction_helps_only_an_undersampled_model():
    undersampled = shifted(4000, 0, score=lambda z: expit(z - np.log(0.1)))
    assert "prior_correction" in helping(check(undersampled, negative_share=0.1))
    assert not helping(check(shifted(4000, 0), negative_share=0.1))


@pytest.mark.parametrize("score", [lambda z: np.full(len(z), 0.3), lambda z: 1.0 * (z > 0)])
def test_few_distinct_scores(score):
    found = check(shifted(3000, 0, score=score))
    points = found.curves[-1].points
    assert len(points) <= 3
    assert sum(point.share for point in points) == pytest.approx(1)
    assert helping(found) == {"platt", "isotonic"}


def test_few_labels_fall_back_on_the_estimate_or_on_nothing():
    weighted = shifted(2000, 0)
    few = replace(weighted, production=weighted.production[np.arange(2000) < 40])
    assert check_calibration(weighted, few, AuditSettings(), True).basis == "expected"
    alone = check(weighted, labelled=False, expected=False)
    assert ([curve.basis for curve in alone.curves], alone.recalibrations) == (["validation"], ())
