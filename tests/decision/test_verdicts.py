"""Each verdict, from data whose story is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import shiftwatch
from benchmarks.worlds import World, lose_accuracy
from tests.pipeline.samples import ROW, TASKS, audit, audited, fired, labelled_only, near, sampling_error, sides, where

SCORE, PREDICTION = pl.col("score"), pl.col("prediction")


@pytest.mark.parametrize("task", TASKS)
def test_no_shift_is_stable(task):
    found = audited(task).audit
    assert (found.verdict.code, found.alerts, found.segments) == ("stable", (), ())


def test_a_shift_in_a_column_that_does_not_matter_is_harmless():
    rng, (validation, production) = np.random.default_rng(1), sides()
    found = audit(
        validation.with_columns(idle=rng.normal(size=3000)), production.with_columns(idle=rng.normal(0.8, size=3000))
    )
    assert found.verdict.code == "shift_harmless"
    assert "idle" in found.verdict.summary
    assert fired(found) == {"shift_auc": "warning", "psi": "warning"}


def test_a_shift_without_labels_says_that_nothing_was_judged():
    found = shiftwatch.audit(*(side.select("^x.*$") for side in sides(auc=0.7))).audit
    assert (found.verdict.code, found.metrics) == ("shift_harmless", {})
    assert "no labels" in found.verdict.summary


@pytest.mark.parametrize("labels", [True, False])
def test_a_shift_to_where_errors_are_larger_is_harmful(labels):
    validation, production = sides("regression", 0.7)
    found = audit(validation, production if labels else production.drop("label"), "regression")
    assert (found.verdict.code, found.verdict.metric) == ("shift_harmful", "mae")
    assert "x0" in found.verdict.summary
    assert fired(found).keys() & {"expected_drop", "gap"} == {"expected_drop"}


@pytest.mark.parametrize("seed", range(3))
def test_five_points_lost_on_top_of_a_shift_is_degradation(seed):
    validation, production = sides(auc=0.65, rows=10_000, batch=5000, seed=seed)
    found = audit(validation, lose_accuracy(production, 0.05, np.random.default_rng(seed)))
    assert found.verdict.code == "model_degraded"
    assert "unmeasured" in found.verdict.action
    assert "gap" in fired(found)
    assert near(found.metrics["accuracy"].gap, -0.05, sampling_error(10_000, 5000, auc=0.65))


def test_broken_calibration_is_degradation_though_accuracy_and_ranking_hold():
    validation, production = sides()
    found = audit(validation, production.with_columns(score=expit(3 * logit(production["score"].to_numpy()))))
    assert (found.verdict.code, found.verdict.metric) == ("model_degraded", "log_loss")
    assert not found.metrics["accuracy"].degraded
    assert not found.metrics["roc_auc"].degraded


def test_a_significant_gap_below_the_threshold_is_no_finding():
    validation, production = sides()
    batch = lose_accuracy(production, 0.08, np.random.default_rng(0))
    found = audit(validation, batch, alerts={"gap": {"warning": 0.3}})
    assert found.metrics["accuracy"].gap.high < 0
    assert (found.verdict.code, found.alerts) == ("stable", ())
    assert "no fault" not in found.verdict.summary


def test_the_first_verdict_leads_and_the_other_findings_still_alert():
    validation, production = sides()
    unknown = where(production, ROW < 300, x4=pl.lit("new"))
    degraded = lose_accuracy(unknown, 0.15, np.random.default_rng(0))
    found = [audit(validation, batch) for batch in (unknown, degraded, degraded.drop("x3"))]
    assert [each.verdict.code for each in found] == ["unknown_territory", "model_degraded", "bad_data"]
    assert fired(found[-1]).keys() >= {"bad_data", "gap", "unknown_share"}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("rows", "batch"), [(4, 500), (500, 1), (500, 20)])
def test_too_few_rows_are_inconclusive_and_say_how_many_would_do(task, rows, batch):
    validation, production = sides(task, rows=500)
    validation = validation.sort(pl.int_range(pl.len()).over("label"), maintain_order=True)
    found = audit(validation[:rows], production[:batch], task)
    assert found.verdict.code == "inconclusive"
    assert found.rows.needed > min(rows, batch)
    assert "too_few_rows" in fired(found)


def test_a_small_effective_sample_is_inconclusive():
    found = audit(*sides(auc=0.75, rows=150, batch=1000))
    assert found.weights.ess < 100
    assert found.verdict.code == "inconclusive"
    assert found.rows.needed == pytest.approx(150 * 100 / found.weights.ess, abs=1)
    assert "ess" in fired(found)


@pytest.mark.parametrize("labels", [6, 60])
def test_few_validation_labels_are_inconclusive_however_many_rows(labels):
    validation, production = sides()
    assert audit(labelled_only(validation, labels > ROW), production).verdict.code == "inconclusive"


def test_a_batch_where_only_positives_have_labels_yet_is_not_degraded():
    validation, production = sides(rows=5000)
    found = audit(validation, labelled_only(production, (pl.col("label") == 1) & (ROW % 10 > 0)), threshold=0.5)
    assert found.verdict.code != "model_degraded"
    assert "gap" not in fired(found)


@pytest.mark.parametrize("auc", [0.5, 0.7])
def test_one_wild_prediction_is_not_cleared_and_ten_are_a_finding(auc):
    validation, production = sides("regression", auc)
    one, ten = (audit(validation, where(production, wild > ROW, prediction=1e5), "regression") for wild in (1, 10))
    told = one.verdict.summary + one.verdict.action
    assert "no fault" not in told
    assert "no clear fault" not in told
    assert ten.verdict.code == "model_degraded"


def test_no_verdict_rests_on_a_signed_metric():
    with pytest.raises(shiftwatch.ShiftwatchError, match="mae"):
        audit(*sides("regression"), "regression", primary_metric="mean_error")


@pytest.mark.parametrize("levels", [100, 1000])
def test_a_shift_among_many_levels_is_not_degradation(levels):
    rng = np.random.default_rng(0)
    ease = rng.random(levels)

    def orders(popularity):
        shop, x = rng.choice(levels, 20_000, p=popularity / popularity.sum()), rng.normal(size=20_000)
        label = rng.random(20_000) < expit(x * (0.3 + 4 * ease[shop]))
        return pl.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x, "score": expit(2 * x), "label": label})

    found = shiftwatch.audit(orders(np.ones(levels)), orders(np.exp(-2.5 * ease)), label="label", score="score").audit
    assert found.verdict.code == "shift_harmful"
    assert near(found.metrics["accuracy"].gap, 0, sampling_error(20_000 / 1.47, 20_000))  # 1.47 is E[weight^2]


@pytest.mark.parametrize("task", TASKS)
def test_a_perfect_model_is_stable_until_it_errs(task):
    validation, production = sides(task, rows=500)
    perfect = [side.with_columns(label=PREDICTION) for side in (validation, production)]
    assert audit(*perfect, task).verdict.code == "stable"
    assert audit(perfect[0], production, task).verdict.code == "model_degraded"


@pytest.mark.parametrize("task", TASKS)
def test_constant_outputs_and_infinite_features_are_audited(task):
    frames = sides(task, rows=500)
    constant = [pl.lit(column[0]).alias(column.name) for column in frames[0].select("^score.*$", "prediction")]
    found = audit(*(where(side, ROW % 20 == 0, x0=np.inf, x1=-1e308).with_columns(constant) for side in frames), task)
    assert found.verdict.code == "stable"
    label, guess = frames[0]["label"], frames[0]["prediction"][0]
    losses = (label - guess).abs() if task == "regression" else (label != guess).cast(int)
    assert near(found.metrics[found.primary_metric].gap, 0, sampling_error(500, 500, spread=losses.std()))


def test_few_groups_are_inconclusive_for_want_of_groups():
    world, rng = World(features=5, cluster=200), np.random.default_rng(0)
    found = audit(world.draw(600, rng), world.draw(600, rng, production=True), group="group")
    assert found.verdict.code == "inconclusive"
    assert any(word in found.verdict.summary + found.verdict.action for word in ("group", "unit", "independent"))


FAULTS = {
    "swapped": {"score": 1 - SCORE, "prediction": 1 - PREDICTION},
    "constant": {"score": pl.lit(0.3), "prediction": pl.lit(0)},
    "shrunk": {"score": 0.5 + 0.7 * (SCORE - 0.5)},
    "new threshold": {"prediction": (SCORE > 0.65).cast(int)},
    "joined to the wrong rows": {"score": SCORE.reverse(), "prediction": PREDICTION.reverse()},
}


@pytest.mark.parametrize("auc", [0.5, 0.7])
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_outputs_are_seen_without_labels(fault, auc):
    validation, production = sides(auc=auc, rows=5000)
    found = audit(validation, production.drop("label").with_columns(**FAULTS[fault]))
    assert (found.verdict.code, fired(found)["score_shift"]) == ("outputs_changed", "warning")
    assert found.metrics["accuracy"].expected.value == found.metrics["accuracy"].ipw.value


def test_swapped_class_columns_are_seen_without_labels():
    validation, production = sides("multiclass")
    swapped = production.drop("label").rename({"score_a": "score_b", "score_b": "score_a"})
    swapped = swapped.with_columns(PREDICTION.replace({"a": "b", "b": "a"}))
    assert "score_shift" in fired(audit(validation, swapped, "multiclass"))


@pytest.mark.parametrize("rows", [20, 3000])
def test_predictions_far_beyond_any_validated_are_seen_without_labels(rows):
    validation, production = sides("regression")
    found = audit(validation, where(production.drop("label"), rows > ROW, prediction=1e5), "regression")
    assert fired(found).keys() & {"score_shift", "bad_data"}


@pytest.mark.parametrize("task", TASKS)
def test_outputs_that_follow_shifted_inputs_raise_nothing(task):
    assert not audited(task, 0.7).audit.score_shift.unexplained


def test_a_small_costly_group_that_grows_is_harm_though_the_auc_hardly_moves():
    rng = np.random.default_rng(0)

    def orders(rows, share):
        bulk, x = rng.random(rows) < share, rng.normal(size=rows)
        label = x + rng.normal(size=rows) * np.where(bulk, 60, 1)
        return pl.DataFrame({"kind": np.where(bulk, "bulk", "retail"), "x": x, "prediction": x, "label": label})

    found = shiftwatch.audit(
        orders(20_000, 0.01), orders(5000, 0.03)[:, :3], label="label", prediction="prediction"
    ).audit
    assert found.shift.auc < 0.52
    assert (found.verdict.code, list(fired(found))) == ("shift_harmful", ["expected_drop"])
    assert "kind" in found.verdict.summary


@pytest.mark.parametrize(
    ("before", "now", "verdict"), [(0, 0.02, "stable"), (0, 0.1, "bad_data"), (0.2, 0.2, "stable")]
)
def test_null_scores_are_bad_data_where_their_share_rose_materially(before, now, verdict):
    frames = (where(side, 3000 * share > ROW, score=None) for side, share in zip(sides(), (before, now), strict=True))
    assert audit(*frames).verdict.code == verdict


SCORES = pl.col("^score.*$")


@pytest.mark.parametrize(
    ("task", "before", "now"),
    [
        ("binary", SCORE, SCORE * 100),
        ("binary", SCORE * 100, SCORE),
        ("binary", SCORE, SCORE / 100),
        ("binary", SCORE, (SCORE / (1 - SCORE)).log()),
        ("multiclass", SCORES, SCORES * 100),
        ("regression", PREDICTION, PREDICTION * 100),
        ("regression", PREDICTION, PREDICTION / 60),
    ],
)
def test_outputs_on_another_scale_are_bad_data(task, before, now):
    validation, production = sides(task, rows=1000)
    found = audit(validation.with_columns(before), production.with_columns(now), task)
    assert (found.verdict.code, fired(found)["bad_data"]) == ("bad_data", "critical")
    assert "another scale" in found.verdict.summary


@pytest.mark.parametrize("role", [{"segments": ["ward"]}, {"group": "ward"}, {"challengers": ["ward"]}])
def test_a_vanished_column_is_bad_data_whatever_else_it_is_for(role):
    validation, production = sides(rows=1000)
    found = audit(validation.with_columns(ward=ROW % 50 / 50), production, **role)
    assert [(alert.rule, alert.subject) for alert in found.alerts] == [("bad_data", "ward")]
    assert found.primary.gap.value is not None


def test_an_undefined_primary_metric_is_no_pass():
    found = audit(*(side.drop("score") for side in sides(rows=1000)), score=None, primary_metric="roc_auc")
    assert (found.verdict.code, fired(found)) == ("inconclusive", {"unjudged": "warning"})
