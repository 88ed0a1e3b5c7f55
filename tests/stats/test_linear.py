import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge

from shiftwatch.stats.design import Coded
from shiftwatch.stats.linear import apply_linear, fit_least_squares, fit_logistic, fit_tilt, log_loss

quick = settings(derandomize=True, deadline=None, max_examples=20, database=None)
seeds, ridges = st.integers(0, 10**6), st.floats(0.01, 100)


def sample(seed, rows=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, (rng.random(rows) < expit(x @ [1, -2, 0] + 0.5)).astype(float), rng.exponential(size=rows)


@quick
@given(seeds, ridges)
def test_logistic_equals_scikit_learn(seed, ridge):
    x, y, weights = sample(seed)
    truth = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(x, y, sample_weight=weights / ridge)
    assert fit_logistic(x, y, weights, ridge=ridge) == pytest.approx([*truth.coef_[0], *truth.intercept_], abs=1e-3)


def test_an_offset_is_taken_from_the_coefficients():
    x, y, _ = sample(0)
    moved = fit_logistic(x, y, offset=2 * x[:, 0] - 1)
    assert moved + np.array([2, 0, 0, -1]) == pytest.approx(fit_logistic(x, y), abs=1e-3)


def test_shares_recover_their_curve():
    x = np.linspace(-3, 3, 50)[:, None]
    assert fit_logistic(x, expit(1.5 * x[:, 0] - 1)) == pytest.approx([1.5, -1], abs=1e-3)


@pytest.mark.parametrize("y", [np.arange(20) >= 10, np.ones(20), np.zeros(20)], ids=["separable", "ones", "zeros"])
def test_degenerate_labels_and_repeated_columns_still_fit(y):
    x = np.column_stack([np.arange(20.0), np.arange(20.0), np.zeros(20)])
    assert expit(apply_linear(x, fit_logistic(x, y.astype(float)))) == pytest.approx(y.astype(float), abs=0.02)


@quick
@given(seeds, ridges)
def test_least_squares_equals_scikit_learn(seed, ridge):
    x, _, y = sample(seed)
    assert apply_linear(x, fit_least_squares(x, y, ridge)) == pytest.approx(Ridge(ridge).fit(x, y).predict(x))


@quick
@given(seeds, st.floats(-1, 1), st.floats(1e-6, 1))
def test_a_tilt_reaches_its_target_less_the_penalty(seed, target, ridge):
    x, _, offset = sample(seed)
    tilt = fit_tilt(x, offset, np.full(3, target), np.full(3, ridge))
    assert softmax(offset + x @ tilt) @ x == pytest.approx(target - ridge * tilt, abs=1e-4)


def test_a_target_out_of_reach_tilts_to_the_nearest_row():
    x = np.linspace(0, 1, 20)[:, None]
    tilt = fit_tilt(x, np.zeros(20), np.array([5.0]), np.array([1e-3]))
    assert softmax(x @ tilt)[-1] == pytest.approx(1)


def test_log_loss_holds_at_extreme_logits():
    logit = np.array([-1000.0, -2, 0, 3, 1000])
    assert log_loss(logit, np.ones(5)) == pytest.approx(np.logaddexp(0, -logit))


def test_a_coded_design_gives_the_products_of_its_dense_matrix():
    rng, places = np.random.default_rng(0), [np.array([0, 3]), np.array([4]), np.array([2, 1, 5])]
    tables = [rng.normal(size=(size, len(place))) for size, place in zip((3, 7, 4), places, strict=True)]
    codes = [rng.integers(0, len(table) - 1, 50) for table in tables]
    x = np.hstack([table[each] for table, each in zip(tables, codes, strict=True)])[:, np.argsort(np.hstack(places))]
    design, weights, beta = Coded(codes, tables, places), rng.random(50), rng.normal(size=6)
    np.testing.assert_allclose(design.times(beta), x @ beta)
    np.testing.assert_allclose(design.sums(weights), x.T @ weights)
    np.testing.assert_allclose(design.gram(weights), x.T @ np.diag(weights) @ x)
