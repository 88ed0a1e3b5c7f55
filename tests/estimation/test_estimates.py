"""Each estimator of a metric against scikit-learn, a plain doubly robust estimator, and a large draw."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import PolynomialFeatures

import shiftwatch
from benchmarks.worlds import lose_accuracy
from shiftwatch.cache import NO_CACHE
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.stats.outcome import Labelled, fit_outcome
from tests.pipeline.samples import (
    BINARY,
    ROW,
    TASKS,
    accuracy,
    audit,
    audited,
    error_of,
    labelled_only,
    near,
    sampling_error,
    sides,
    where,
)


def by_sklearn(task, frame, weights=None):
    y, predicted, w = frame["label"].to_numpy(), frame["prediction"].to_numpy(), {"sample_weight": weights}
    if task == "regression":
        functions = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
        return {name: function(y, predicted, **w) for name, function in functions.items()}
    y, predicted = (np.unique(column.astype(str), return_inverse=True)[1] for column in (y, predicted))
    scores, average = frame.select("^score.*$").to_numpy().squeeze(), "binary" if task == "binary" else "macro"
    return {
        "accuracy": sk.accuracy_score(y, predicted, **w),
        "precision": sk.precision_score(y, predicted, average=average, **w),
        "recall": sk.recall_score(y, predicted, average=average, **w),
        "f1_macro": sk.f1_score(y, predicted, average="macro", **w),
        "roc_auc": sk.roc_auc_score(y, scores, multi_class="ovr", **w),
        "log_loss": sk.log_loss(y, scores, **w),
        "brier": sk.brier_score_loss(y, scores, **w),
    }


def row_spreads(task, frames, weigh=lambda frame: None):
    """Each metric's standard deviation over independent draws, scaled to one row."""
    draws = pl.DataFrame([by_sklearn(task, frame, weigh(frame)) for frame in frames])
    return (draws.std() * np.sqrt(len(frames[0]))).row(0, named=True)


@pytest.mark.parametrize("task", TASKS)
def test_validation_ipw_and_observed_equal_scikit_learn(task):
    result, (validation, production) = audited(task, 0.7), sides(task, 0.7)
    bases = {"validation": (validation,), "ipw": (validation, result.weights), "observed": (production,)}
    for basis, rows in bases.items():
        for name, truth in by_sklearn(task, *rows).items():
            assert getattr(result.audit.metrics[name], basis).value == pytest.approx(truth, abs=1e-9), (basis, name)


@pytest.mark.parametrize("task", TASKS)
def test_expected_and_ipw_find_the_metric_of_the_new_mix(task):
    def true_weights(frame):
        return np.exp(np.sqrt(2) * stats.norm.ppf(0.7) * (0.8 * frame["x0"] + 0.6 * frame["x1"]).to_numpy())

    metrics, (validation, production) = audited(task, 0.7).audit.metrics, sides(task, 0.7, 60_000, seed=1)
    weighted = row_spreads(task, list(validation.iter_slices(3000)), true_weights)
    plain = row_spreads(task, list(production.iter_slices(3000)))
    for name, truth in by_sklearn(task, production).items():
        error = weighted[name] / np.sqrt(3000)
        assert near(metrics[name].expected, truth, error), name
        assert near(metrics[name].ipw, truth, error), name
        assert near(metrics[name].gap, 0, np.hypot(error, plain[name] / np.sqrt(3000))), name


def test_expected_agrees_with_a_plain_doubly_robust_estimator():
    validation, production = sides(auc=0.7)
    both, side = pl.concat([validation, production]), np.repeat([0, 1], 3000)
    x = both.select("x0", "x1", "x2", pl.col("x3").log(), pl.col("x4").is_in(["south", "west"])).to_numpy()
    p = cross_val_predict(LogisticRegression(), x, side, method="predict_proba")[:3000, 1]
    design = PolynomialFeatures(2, include_bias=False).fit_transform(x)
    model, y = LogisticRegression(solver="newton-cholesky"), validation["label"].to_numpy()
    held_out = cross_val_predict(model, design[:3000], y, method="predict_proba")
    tonight = model.fit(design[:3000], y).predict_proba(design[3000:])
    own, other = validation["prediction"].to_numpy(), production["prediction"].to_numpy()
    promised = tonight[np.arange(3000), other]
    residuals, weights = (y == own) - held_out[np.arange(3000), own], p / (1 - p) / (p / (1 - p)).sum()
    error = np.sqrt(promised.var() / 3000 + weights**2 @ residuals**2)
    expected = audited(auc=0.7).audit.metrics["accuracy"].expected
    assert expected.value == pytest.approx(promised.mean() + weights @ residuals, abs=error / 2)
    assert error_of(expected) == pytest.approx(error, rel=0.25)


def test_intervals_of_a_share_are_binomial():
    metric = audited().audit.metrics["accuracy"]
    for estimate in (metric.validation, metric.observed):
        assert error_of(estimate) == pytest.approx(np.sqrt(estimate.value * (1 - estimate.value) / 3000), rel=0.15)
    assert error_of(metric.gap) == pytest.approx(
        np.hypot(error_of(metric.expected), error_of(metric.observed)), rel=0.15
    )


def test_one_labelled_row_does_not_give_a_certain_metric():
    validation, production = sides("regression", rows=500)
    observed = audit(validation, labelled_only(production, ROW < 1), "regression").metrics["mae"].observed
    assert observed.value is None or observed.low < observed.high


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("labelled", [ROW >= 0, pl.col("x2") > 0], ids=["all", "some"])
def test_the_decomposition_sums_exactly(task, labelled):
    validation, production = sides(task, 0.65, 1500)
    production = labelled_only(where(production, ROW < 150, x4=pl.lit("new")), labelled)
    parts = audit(validation, production, task).decomposition
    total = parts.validation.value + parts.data_mix.value + parts.model.value + parts.unknown_territory.value
    assert total == pytest.approx(parts.observed.value, abs=1e-12)
    assert parts.observed.value == pytest.approx(by_sklearn(task, production.drop_nulls("label"))[parts.metric])
    assert parts.unknown_territory.value != 0


@pytest.mark.parametrize(
    "labelled",
    [ROW < 500, pl.col("x0") > 0.5, pl.col("prediction") == 1, pl.col("score") > 0.8],
    ids=["random", "by feature", "by prediction", "by score"],
)
def test_labels_on_some_rows_are_compared_on_those_rows(labelled):
    validation, production = sides(auc=0.6, rows=5000)
    found, seen = audit(validation, labelled_only(production, labelled)), production.filter(labelled)
    metric = found.metrics["accuracy"]
    assert found.rows.labelled == len(seen)
    assert metric.observed.value == pytest.approx(accuracy(seen))
    assert near(metric.gap, 0, sampling_error(len(validation.filter(labelled)), len(seen), auc=0.6))
    assert found.verdict.code != "model_degraded"


def test_a_loss_is_seen_through_labels_on_the_easiest_rows():
    validation, production = sides(rows=5000)
    batch = labelled_only(lose_accuracy(production, 0.08, np.random.default_rng(0)), pl.col("score") > 0.7)
    found = audit(validation, batch)
    assert found.verdict.code == "model_degraded"
    assert near(found.metrics["accuracy"].gap, -0.08 * 0.77 / 0.7, sampling_error(*[batch["label"].count()] * 2))


def test_only_the_shifted_feature_that_matters_moves_the_metric():
    rng = np.random.default_rng(0)

    def rows(noisy_share, idle_mean):
        noisy = rng.random(6000) < noisy_share
        prediction = rng.integers(0, 2, 6000)
        label = prediction ^ (rng.random(6000) < np.where(noisy, 0.45, 0.05))
        columns = {"noisy": noisy, "idle": rng.normal(idle_mean, size=6000), "prediction": prediction, "label": label}
        return pl.DataFrame(columns)

    found = shiftwatch.audit(rows(0.2, 0), rows(0.45, 0.8), label="label", prediction="prediction").audit
    effects = {feature.name: feature.metric_effect for feature in found.features}
    assert found.features[0].name == "idle"
    assert effects == pytest.approx({"noisy": -0.25 * 0.4, "idle": 0}, abs=0.02)
    assert found.verdict.code == "shift_harmful"
    assert "chiefly noisy)" in found.verdict.summary


def test_power_follows_from_the_binomial_variances():
    validation, production = sides(rows=5000)
    found = audit(validation, production, drop_to_detect=0.06)
    errors = stats.norm.isf(0.005 / 4) + stats.norm.ppf(0.8)
    variance = accuracy(validation) * (1 - accuracy(validation))
    assert found.power.smallest_drop == pytest.approx(errors * np.sqrt(2 * variance / 5000), rel=0.15)
    assert found.power.labels_needed == pytest.approx(variance / ((0.06 / errors) ** 2 - variance / 5000), rel=0.3)
    unlabelled = audit(validation, production.drop("label"), drop_to_detect=0.01).power
    assert unlabelled.smallest_drop is unlabelled.labels_needed is None


def test_a_model_of_34_small_classes_audits_cleanly():
    rng, names = np.random.default_rng(0), np.array([f"c{at:02}" for at in range(34)])

    def rows():
        label = np.repeat(np.arange(34), np.linspace(15, 139, 34).astype(int))
        x = rng.normal(size=(len(label), 3))
        scores = softmax(3 * np.eye(34)[label] + rng.normal(size=(len(label), 34)), axis=1)
        frame = pl.DataFrame(np.hstack([x, scores]), schema=["a", "b", "c", *(f"score_{name}" for name in names)])
        return frame.with_columns(label=names[label], prediction=names[scores.argmax(axis=1)])

    validation, production = rows(), rows()
    found = audit(validation, production, "multiclass")
    assert (found.verdict.code, found.alerts) == ("stable", ())
    assert found.classes.names == tuple(names)
    spreads = row_spreads("multiclass", [rows() for _ in range(12)])
    for name, truth in by_sklearn("multiclass", production).items():
        assert found.metrics[name].observed.value == pytest.approx(truth, abs=1e-9)
        assert near(
            found.metrics[name].gap, 0, sampling_error(len(validation), len(production), spread=spreads[name])
        ), name


def test_the_forecast_follows_recent_labels_and_expected_does_not():
    rng, validation = np.random.default_rng(0), sides()[0]
    *recent, tonight = (lose_accuracy(sides(seed=seed)[1], 0.15, rng) for seed in (1, 2, 3))
    metric = audit(validation, tonight.drop("label"), recent=recent).metrics["accuracy"]
    assert metric.forecast.value == pytest.approx(accuracy(tonight), abs=0.03)
    assert metric.forecast.low < metric.forecast.value < metric.forecast.high
    assert metric.expected == audit(validation, tonight.drop("label")).metrics["accuracy"].expected
    assert audit(validation, tonight, recent=recent).metrics["accuracy"].forecast == metric.forecast


def test_recent_batches_without_labels_give_no_forecast():
    validation, production = sides(rows=500)
    result = shiftwatch.audit(validation, production, recent=[production.drop("label")], **BINARY)
    assert result.audit.metrics["accuracy"].forecast is None


def test_the_weights_recover_a_shift_that_the_outcome_model_cannot_see(monkeypatch):
    def blind(data, classes, seed, cache):
        errors = np.quantile(data.labels - data.outputs.predicted, np.linspace(0.01, 0.99, 50))
        return lambda x, outputs, folds: LabelMass(np.full((len(x), 50), 0.02), outputs.predicted[:, None] + errors)

    monkeypatch.setattr("shiftwatch.estimation.outcome_model.fit_outcome", blind)
    found = [audit(*sides("regression", 0.7, seed=seed), "regression").metrics["mae"] for seed in range(4)]
    recovered = np.mean([metric.change.value / (metric.ipw.value - metric.validation.value) for metric in found])
    assert recovered > 0.88


def test_expected_rmse_does_not_overshoot_where_errors_grow_along_the_shift():
    def overshoot(seed):
        rng = np.random.default_rng(seed)
        x, new_x = rng.normal(size=(4000, 1)), rng.normal(1.4, size=(4000, 1)).clip(max=2.5)
        outputs, folds = Outputs(rng.normal(size=4000)), np.arange(4000) % 4
        labels = outputs.predicted + (3 + x[:, 0]).clip(0.2) * rng.normal(size=4000)
        soft = fit_outcome(Labelled(x, [], outputs, labels, folds, 4), 0, 0, NO_CACHE)(new_x, outputs, folds)
        squares = (soft.mass * (soft.values - outputs.predicted[:, None]) ** 2).sum(axis=1)
        return np.sqrt(squares.mean() / np.mean((3 + new_x) ** 2)) - 1

    assert abs(np.mean([overshoot(seed) for seed in range(8)])) < 0.02
