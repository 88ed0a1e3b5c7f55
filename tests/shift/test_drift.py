"""PSI and its test, against direct calculation and simulation."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from shiftwatch.shift.drift import feature_drift, score_drift
from shiftwatch.stats.psi import jensen_shannon, kl, p_value, psi, share_covariance
from tests.dataset.samples import both, dataset_of, patients


def drifts(found, weights=None, known=None):
    known = np.ones(len(found.sample), dtype=bool) if known is None else known
    return {drift.name: drift for drift in feature_drift(found, weights, known, {}, {})}


def test_distances_match_scipy():
    p, q = np.array([50, 30, 20]), np.array([100, 300, 600])
    assert kl(p, q) == pytest.approx(stats.entropy(q, p))
    assert psi(p, q) == pytest.approx(stats.entropy(q, p) + stats.entropy(p, q))
    assert jensen_shannon(p, q) == pytest.approx(jensenshannon(p, q) ** 2)
    assert p_value(p, q) == pytest.approx(stats.chi2_contingency([p, q], lambda_="log-likelihood").pvalue)


def test_an_empty_bin_is_finite_and_a_small_sample_is_not_blamed_for_it():
    assert 5 < psi([1000, 0], [0, 1000]) < 20
    assert psi([300, 0], [49_999, 1]) < 1e-6


def test_the_test_holds_its_level_on_clustered_rows():
    rng, units = np.random.default_rng(0), np.arange(1000) // 40

    def draw():
        bins = np.digitize(rng.standard_normal(25)[units] + rng.standard_normal(1000), [-1.5, -0.5, 0, 0.5, 1.5])
        return np.bincount(bins, minlength=6), share_covariance(bins, units, 6)

    pairs = [(draw(), draw()) for _ in range(400)]
    assert np.mean([p_value(a, b) < 0.05 for (a, _), (b, _) in pairs]) > 0.4
    assert 0.02 < np.mean([p_value(a, b, first + second, 25) < 0.05 for (a, first), (b, second) in pairs]) < 0.08


def test_psi_is_on_validation_deciles_over_every_row():
    validation, production = patients(5000, 1), patients(9000, 2, x=pl.col("x") + 0.5, score=pl.col("score") ** 2)
    found = dataset_of(validation, production, sample_rows=1000)
    measured = {"x": drifts(found)["x"].psi, "score": score_drift(found, None, np.ones(1000, dtype=bool))[0]}
    for name, value in measured.items():
        edges = np.quantile(validation[name], np.arange(1, 10) / 10)
        shares = np.bincount(np.digitize(production[name], edges)) / 9000
        assert value == pytest.approx(np.sum((shares - 0.1) * np.log(shares / 0.1)), rel=0.01)


def test_true_weights_remove_the_drift_outside_unknown_territory():
    validation, production = patients(8000, 1), patients(8000, 2, x=pl.col("x") + 0.5)
    production[list(range(2000)), "x"] = 99.0
    drift = drifts(
        dataset_of(validation, production), np.exp(0.5 * validation["x"].to_numpy()), np.arange(8000) >= 2000
    )
    assert drift["x"].p_value < 1e-6
    assert drift["x"].psi_reweighted < 0.01


def test_a_rare_level_that_surges_gets_its_own_bin():
    def town(share):
        return lambda rng, rows: np.where(np.arange(rows) < share * rows, "Surge", rng.zipf(1.2, rows).astype(str))

    drift = drifts(dataset_of(patients(2000, 1, town=town(0.001)), patients(2000, 2, town=town(0.2))))["town"]
    assert drift.p_value < 1e-6
    assert "Surge" in drift.histogram.bins


def test_no_rare_value_is_shown():
    validation, production = both(500, flag=pl.lit(0.0))
    validation[0, "ward"], production[0, "ward"], validation[0, "flag"] = "Ann Lee", "Bob Roy", 987654.0
    found = dataset_of(validation, production)
    shown = repr((drifts(found), found.quality))
    assert not [value for value in ("Ann Lee", "Bob Roy", "987654", "988000") if value in shown]
