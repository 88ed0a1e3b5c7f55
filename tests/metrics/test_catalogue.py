import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shiftwatch.errors import SettingsError
from shiftwatch.metrics.catalogue import guards
from shiftwatch.metrics.custom import cost_matrix
from tests.metrics.samples import definitions, sample, values


def chosen(classes, **settings):
    return [definition.name for definition in definitions(classes, **{"metrics": ()} | settings)]


@pytest.mark.parametrize(("task", "classes"), [("regression", 0), ("binary", 2), ("multiclass", 3)])
def test_guards_are_among_the_defaults(task, classes):
    assert set(guards(task)) < set(chosen(classes))


def test_the_primary_metric_leads_and_none_comes_twice():
    assert chosen(0) == ["mae", "rmse", "r2", "mean_error"]
    assert chosen(0, primary_metric="wape", metrics=("mse", "r2")) == ["wape", "mae", "rmse", "r2", "mean_error", "mse"]
    assert chosen(2, costs={"fp": 1.0}, losses={"mine": abs})[-2:] == ["cost", "mine"]


def test_without_scores_their_metrics_are_absent_unless_asked_for():
    assert "roc_auc" not in chosen(2, has_scores=False, metrics=("all",))
    assert "needs the model's scores" in definitions(2, False, primary_metric="roc_auc")[0].unavailable


def test_margins_make_probability_metrics_unavailable():
    unavailable = {
        d.name: d.unavailable for d in definitions(2, not_probabilities="Margins.", metrics=()) if d.unavailable
    }
    assert unavailable == {"log_loss": "Margins.", "brier": "Margins."}


@pytest.mark.parametrize(
    ("classes", "settings", "message"),
    [
        (2, {"metrics": ("acuracy",)}, "Did you mean 'accuracy'"),
        (2, {"primary_metric": "AUC"}, "Did you mean 'roc_auc'"),
        (0, {"metrics": ("neg_mean_absolute_error",)}, "Did you mean 'mae'"),
        (2, {"metrics": ("mae",)}, "does not apply to a binary model"),
        (2, {"primary_metric": "ece"}, "noise alone"),
        (2, {"metrics": ("profit",)}, "Set costs"),
        (0, {"losses": {"mae": abs}}, "Rename your loss"),
        (0, {"costs": {"fp": 1.0}}, "regression model"),
        (2, {"costs": {"fpp": 1.0}}, "Did you mean 'fp'"),
        (2, {"costs": {"false_negative": 1.0}}, "Choose from 'tn'"),
        (3, {"costs": {"fp": 1.0}}, "no pair of classes"),
        (3, {"costs": {"c0": {"c11": 1.0}}}, "Did you mean 'c1'"),
        (2, {"costs": {"fp": 1.0, "c0": {"c1": 1.0}}}, "mix two forms"),
        (2, {"costs": ((0.0, 1.0), (1.0,))}, "not 2 by 2"),
        (2, {"costs": {"fp": float("inf")}}, "finite"),
        (2, {"costs": {}}, "Every cost is zero"),
    ],
)
def test_wrong_settings_are_refused_with_a_mend(classes, settings, message):
    with pytest.raises(SettingsError, match=message):
        definitions(classes, **settings)


def test_the_three_forms_of_costs_agree():
    forms = {"fp": 2, "FN": 5}, {"no": {"yes": 2}, "yes": {"no": 5}}, ((0, 2), (5, 0))
    assert [cost_matrix(costs, ("no", "yes")).tolist() for costs in forms] == [[[0, 2], [5, 0]]] * 3


@pytest.mark.parametrize(("loss", "message"), [(lambda y, p: 1.0, "returned shape"), (lambda y: y, "TypeError")])
def test_a_faulty_loss_is_named(loss, message):
    with pytest.raises(SettingsError, match=f"'mine'.*{message}"):
        values(sample(0), losses={"mine": loss})


def test_an_infinite_loss_is_undefined():
    assert np.isnan(values(sample(2), losses={"mine": lambda y, p: p / y})["mine"])


def test_a_loss_cannot_change_the_rows():
    data = sample(0)
    assert values(data, losses={"mine": lambda y, p: np.subtract(y, p, out=p)})["mae"] == values(sample(0))["mae"]
    assert (data.outputs.predicted == sample(0).outputs.predicted).all()


def test_every_metric_is_documented():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/metrics.md").read_text()))
    assert {name for classes in (0, 2, 3) for name in chosen(classes, metrics=("all",))} <= documented


def test_no_slow_library_is_imported():
    modules = ", ".join(
        f"shiftwatch.diagnostics.{name}" for name in ("classes", "calibration", "threshold", "challengers")
    )
    code = f"import sys, shiftwatch.metrics.catalogue, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "pandas", "scipy.stats", "scipy.optimize"} & set(loaded)


def test_mean_error_cannot_lead_a_verdict():
    with pytest.raises(SettingsError, match="cancel"):
        chosen(0, primary_metric="mean_error")
