"""Known values, undefined metrics, unseen labels, predicted distributions and large grids."""

import numpy as np
import pytest
from sklearn import metrics as sk

from shiftwatch.metrics import curves
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from tests.metrics.samples import Sample, definitions, from_matrix, sample, scorer_for, tally, values

MATRIX = [[370, 10, 20, 0], [15, 265, 20, 0], [25, 20, 205, 0], [20, 18, 10, 2]]


def reason(data, name, **settings):
    scorer = scorer_for(data, **settings)
    return scorer.reason(name, tally(scorer, data.outputs, data.mass).exact)


def test_known_confusion_matrix():
    found = values(from_matrix(MATRIX))
    known = {"accuracy": 0.842, "f1_micro": 0.842, "f1_macro": 0.661, "f1_weighted": 0.823}
    assert {name: round(found[name], 3) for name in known} == known
    assert round(2 / (1 / found["precision"] + 1 / found["recall"]), 3) == 0.758
    found = values(from_matrix([*MATRIX[:3], [20, 18, 10, 22]]))
    assert (round(found["f1_macro"], 3), round(found["f1_micro"], 3)) == (0.762, 0.845)


def test_uniform_scores_over_34_classes():
    outputs = Outputs(np.zeros(68, int), np.full((68, 34), 1 / 34))
    found = values(Sample(outputs, np.arange(68.0) % 34, np.ones(68), 34))
    assert [round(found[name], 3) for name in ("log_loss", "brier", "roc_auc")] == [3.526, 0.971, 0.5]


def test_a_class_never_predicted_has_f1_zero():
    assert values(from_matrix([[5, 0, 0], [0, 5, 0], [0, 5, 0]]))["f1_macro"] == pytest.approx((1 + 2 / 3 + 0) / 3)


@pytest.mark.parametrize(("rule", "f1"), [("skip", 1), ("zero", 2 / 3)])
def test_an_absent_class_follows_the_rule(rule, f1):
    assert values(from_matrix(np.diag([5, 5, 0])), undefined_classes=rule)["f1_macro"] == pytest.approx(f1)


def test_labels_of_one_class():
    data = sample(2)._replace(labels=np.zeros(400))
    undefined = {name for name, value in values(data).items() if np.isnan(value)}
    ranking = {"roc_auc", "average_precision", "precision_at_k", "lift_at_k", "eer", "tar_at_far"}
    assert undefined == {"recall", "mcc", *ranking}
    assert "one class" in reason(data, "roc_auc")


def test_a_scored_class_without_labels():
    data = sample(4)
    data = data.rows(data.labels != 2)
    found = values(data)
    assert "no labelled row" in reason(data, "roc_auc")
    assert np.isfinite([found[name] for name in ("roc_auc_weighted", "log_loss", "f1_macro")]).all()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_no_labels(classes):
    data = sample(classes)._replace(labels=np.full(400, np.nan))
    assert {reason(data, name) for name in values(data)} == {"There is no labelled row to compute it on."}


@pytest.mark.parametrize("classes", [2, 3])
def test_an_unseen_label_is_an_error(classes):
    data, costs = sample(classes), {"c0": {"c1": 1.0}, "c1": {"c0": 1.0}}
    before = values(data, costs=costs)
    data.labels[np.flatnonzero(data.labels == data.outputs.predicted)[:60]] = classes
    after, pair = values(data, costs=costs), (data.labels, data.outputs.predicted)
    assert after["accuracy"] == pytest.approx(sk.accuracy_score(*pair, sample_weight=data.weights))
    assert after["f1_macro"] == pytest.approx(sk.f1_score(*pair, average="macro", sample_weight=data.weights))
    assert after["mcc"] == pytest.approx(sk.matthews_corrcoef(*pair, sample_weight=data.weights))
    assert all(after[name] > before[name] for name in ("log_loss", "brier", "hinge", "cost"))
    assert all(after[name] < before[name] for name in ("precision", "balanced_accuracy", "roc_auc"))


def test_one_stray_label_hardly_moves_macro_averages():
    data = sample(3, 20_000)._replace(weights=np.ones(20_000))
    before = values(data)
    data.labels[0] = 3
    after = values(data)
    assert all(0 < before[name] - after[name] < 0.002 for name in ("f1_macro", "balanced_accuracy"))


def test_mape_is_undefined_at_a_zero_label_that_counts():
    data = sample(0)
    data.labels[0] = 0
    assert "zero" in reason(data, "mape")
    assert reason(data, "wape") is None
    data.weights[0] = 0
    assert reason(data, "mape") is None


def test_r2_is_undefined_on_constant_labels():
    assert "same value" in reason(sample(0)._replace(labels=np.full(400, 0.1)), "r2")


def test_atoms_equal_rows_of_their_own():
    rng, data = np.random.default_rng(0), sample(0, 50)
    atoms = LabelMass(rng.random((50, 24)), data.labels[:, None] + rng.normal(size=(50, 24)))
    flat = Sample(data.outputs[np.repeat(np.arange(50), 24)], atoms.values.ravel(), atoms.mass.ravel(), 0)
    scorer = scorer_for(data)
    assert scorer.values(tally(scorer, data.outputs, atoms).exact) == pytest.approx(values(flat))


@pytest.mark.parametrize("near_zero", [0.0, 1e-12])
def test_an_atom_near_zero_does_not_blow_up_mape(near_zero):
    data = Sample(Outputs(np.array([10.0])), np.array([10.0]), np.ones(1), 0)
    atoms, scorer = LabelMass(np.ones((1, 24)), np.array([[near_zero, *np.full(23, 10.0)]])), scorer_for(data)
    assert 0 < scorer.values(tally(scorer, data.outputs, atoms).exact)["mape"] < 0.5


def test_log_cosh_of_a_huge_error():
    assert values(Sample(Outputs(np.zeros(1)), np.array([1e6]), np.ones(1), 0))["log_cosh"] == pytest.approx(
        1e6 - 0.693
    )


def ranking_on(reference, data):
    scorer = Scorer(definitions(data.classes), data.classes, [reference]).only(["roc_auc", "average_precision"])
    return list(scorer.values(tally(scorer, data.outputs, data.mass).exact).values())


def test_rows_outside_the_reference_are_near_exact():
    data = sample(2, 50_000)
    data.outputs.scores[::3] = 0.4
    assert ranking_on(data.outputs[:20_000], data) == pytest.approx(ranking_on(data.outputs, data), abs=1e-4)


def test_a_thinned_grid_is_near_exact(monkeypatch):
    data = sample(10, 20_000)
    exact = ranking_on(data.outputs, data)
    monkeypatch.setattr(curves, "MOST_CELLS", 40_000)
    thinned = ranking_on(data.outputs, data)
    assert thinned != exact
    assert thinned == pytest.approx(exact, abs=5e-4)


def test_single_precision_and_infinite_scores():
    data = sample(2)
    scores = data.outputs.scores.astype(np.float32)
    scores[:2], scores[2:4] = 9, -9
    truth = sk.roc_auc_score(data.labels, scores, sample_weight=data.weights)
    scores[:2], scores[2:4] = np.inf, -np.inf
    data = data._replace(outputs=Outputs(data.outputs.predicted, scores))
    assert values(data, not_probabilities="Margins.")["roc_auc"] == pytest.approx(truth, abs=1e-9)
