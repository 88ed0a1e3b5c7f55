"""Each metric against an independent implementation, with weights and with ties."""

import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from tests.metrics.samples import sample, values


def same(found, truth):
    assert {name: found[name] for name in truth} == pytest.approx(truth, abs=1e-9, rel=0)


@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize("rows", [25, 400])
def test_predicted_classes(classes, rows):
    data = sample(classes, rows)
    pair, weighted = (data.labels, data.outputs.predicted), {"sample_weight": data.weights}
    truth = {
        "accuracy": sk.accuracy_score(*pair, **weighted),
        "balanced_accuracy": sk.recall_score(*pair, labels=np.unique(data.labels), average="macro", **weighted),
        "mcc": sk.matthews_corrcoef(*pair, **weighted),
        "cohen_kappa": sk.cohen_kappa_score(*pair, **weighted),
    }
    averages = {
        "": "binary" if classes == 2 else "macro",
        "_macro": "macro",
        "_micro": "micro",
        "_weighted": "weighted",
    }
    for suffix, average in averages.items():
        options = {"average": average, "zero_division": 0, **weighted}
        truth[f"precision{suffix}"] = sk.precision_score(*pair, **options)
        truth[f"recall{suffix}"] = sk.recall_score(*pair, **options)
        truth[f"f1{suffix}"] = sk.f1_score(*pair, **options)
        truth[f"fbeta{suffix}"] = sk.fbeta_score(*pair, beta=0.5, **options)
    cells = sk.multilabel_confusion_matrix(*pair, labels=[1] if classes == 2 else None, **weighted)
    truth["specificity"] = np.mean(cells[:, 0, 0] / cells[:, 0].sum(axis=1))
    truth["fpr"] = 1 - truth["specificity"]
    same(values(data, beta=0.5), truth)


@pytest.mark.parametrize("ties", [False, True])
def test_binary_scores(ties):
    data = sample(2, 2000, ties=ties)
    pair, weighted = (data.labels, data.outputs.scores), {"sample_weight": data.weights}
    fpr, tpr, _ = sk.roc_curve(*pair, **weighted)
    truth = {
        "roc_auc": sk.roc_auc_score(*pair, **weighted),
        "average_precision": sk.average_precision_score(*pair, **weighted),
        "log_loss": sk.log_loss(*pair, **weighted),
        "brier": sk.brier_score_loss(*pair, **weighted),
        "hinge": sk.hinge_loss(*pair, **weighted),
        "tar_at_far": np.interp(0.05, fpr, tpr),
        "eer": brentq(lambda rate: 1 - rate - np.interp(rate, fpr, tpr), 0, 1),
    }
    same(values(data, far=0.05), truth)


@pytest.mark.parametrize("ties", [False, True])
def test_multiclass_scores(ties):
    data = sample(5, 1500, ties=ties)
    pair, weighted = (data.labels, data.outputs.scores), {"sample_weight": data.weights}
    truth = {
        "roc_auc": sk.roc_auc_score(*pair, multi_class="ovr", **weighted),
        "roc_auc_weighted": sk.roc_auc_score(*pair, multi_class="ovr", average="weighted", **weighted),
        "average_precision": sk.average_precision_score(*pair, **weighted),
        "log_loss": sk.log_loss(*pair, **weighted),
        "brier": np.average(np.square(pair[1] - np.eye(5)[data.labels.astype(int)]).sum(axis=1), weights=data.weights),
        "hinge": sk.hinge_loss(*pair, **weighted),
        "top_k_accuracy": sk.top_k_accuracy_score(*pair, k=2, **weighted),
    }
    same(values(data, top_k=2), truth)


def test_scores_of_exactly_zero_and_one():
    data = sample(2)
    data.outputs.scores[:40] = np.arange(40) % 2
    same(values(data), {"log_loss": sk.log_loss(data.labels, data.outputs.scores, sample_weight=data.weights)})


def test_margins_rank_like_probabilities():
    data = sample(2)
    expected = values(data)
    data.outputs.scores[:] = 7 * np.log(data.outputs.scores) + 3
    found = values(data, not_probabilities="Margins.")
    same(found, {name: expected[name] for name in ("roc_auc", "average_precision", "eer", "lift_at_k")})


def test_top_share_and_quantile_bins():
    data = sample(2, 1000)._replace(weights=np.ones(1000))
    labels, scores = data.labels, data.outputs.scores
    top = labels[np.argsort(-scores)[:200]].mean()
    rate, score = calibration_curve(labels, scores, n_bins=10, strategy="quantile")
    truth = {
        "precision_at_k": top,
        "lift_at_k": top / labels.mean(),
        "ece": np.abs(rate - score).mean(),
        "brier_reliability": np.square(rate - score).mean(),
        "brier_uncertainty": labels.var(),
    }
    found = values(data, top_share=0.2)
    same(found, truth)
    assert found["brier_resolution"] == pytest.approx(rate.var(), abs=0.005)


def test_multiclass_ece_is_about_the_top_score():
    data = sample(4, 1000)._replace(weights=np.ones(1000))
    right = data.labels == data.outputs.predicted
    rate, score = calibration_curve(right, data.outputs.scores.max(axis=1), n_bins=10, strategy="quantile")
    same(values(data), {"ece": np.abs(rate - score).mean()})


@pytest.mark.parametrize("classes", [2, 4])
def test_murphy_terms_add_up_to_brier(classes):
    found = values(sample(classes))
    same(found, {"brier": found["brier_reliability"] - found["brier_resolution"] + found["brier_uncertainty"]})


def test_regression():
    data = sample(0)
    pair, weighted = (data.labels, data.outputs.predicted), {"sample_weight": data.weights}
    error = data.outputs.predicted - data.labels
    size = np.abs(error)
    truth = {
        "mae": sk.mean_absolute_error(*pair, **weighted),
        "mse": sk.mean_squared_error(*pair, **weighted),
        "rmse": sk.root_mean_squared_error(*pair, **weighted),
        "r2": sk.r2_score(*pair, **weighted),
        "mape": sk.mean_absolute_percentage_error(*pair, **weighted),
        "pinball": sk.mean_pinball_loss(*pair, alpha=0.9, **weighted),
        "mean_error": np.average(error, weights=data.weights),
        "wape": (size @ data.weights) / (np.abs(data.labels) @ data.weights),
        "huber": np.average(np.where(size < 1.5, error**2 / 2, 1.5 * (size - 0.75)), weights=data.weights),
        "log_cosh": np.average(np.log(np.cosh(error)), weights=data.weights),
    }
    same(values(data, quantile=0.9, huber_delta=1.5), truth)


def test_r2_keeps_its_precision_on_large_labels():
    data = sample(0)
    data.labels[:] += 1e10
    data.outputs.predicted[:] += 1e10
    same(values(data), {"r2": sk.r2_score(data.labels, data.outputs.predicted, sample_weight=data.weights)})


def test_cost_and_profit():
    data, costs = sample(3), ((-1.0, 2.0, 3.0), (5.0, 0.0, 7.0), (11.0, 13.0, -4.0))
    cells = sk.confusion_matrix(data.labels, data.outputs.predicted, sample_weight=data.weights, normalize="all")
    same(values(data, costs=costs), {"cost": (cells * costs).sum(), "profit": -(cells * costs).sum()})


@pytest.mark.parametrize(
    ("classes", "loss", "twin"),
    [
        (0, lambda y, predicted: np.abs(y - predicted), "mae"),
        (2, lambda y, score: (y - score) ** 2, "brier"),
        (4, lambda y, scores: -np.log(scores[np.arange(len(y)), y]), "log_loss"),
    ],
)
def test_own_loss(classes, loss, twin):
    found = values(sample(classes), losses={"mine": loss})
    same(found, {"mine": found[twin]})
