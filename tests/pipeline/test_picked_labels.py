import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

import shiftwatch
from benchmarks.labels import Trial, judge, picked_estimates
from benchmarks.worlds import World

BINARY = {"label": "label", "score": "score", "id": "id"}


def rows(count, seed, slope=3):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, count))
    score, other = 1 / (1 + np.exp(-3 * x)), 1 / (1 + np.exp(-3 * x - 2 * noise))
    label = (rng.random(count) < 1 / (1 + np.exp(-slope * x))).astype(int)
    columns = {"id": np.arange(count) * 7, "x": x, "z": z, "shop": np.where(z > 0, "a", "b")}
    return pl.DataFrame(columns | {"score": score, "other": other, "label": label})


VALIDATION, BATCH = rows(1500, 0), rows(4000, 1)


def audit(batch, **settings):
    return shiftwatch.audit(VALIDATION, batch, **BINARY | {"features": ["x", "z"]} | settings)


@cache
def unlabelled():
    return audit(BATCH.drop("label"))


def returned(picked, batch=BATCH, also=False, only=True):
    joined = batch.with_row_index("row").join(picked.select("row", "label_weight"), on="row", how="left")
    has_label = (pl.col("label_weight").is_not_null() & only) | also
    return joined.with_columns(label=pl.when(has_label).then("label")).drop("row")


def accuracy(batch, score="score"):
    return ((batch[score] >= 0.5) == (batch["label"] == 1)).mean()


def holds(estimate, truth):
    """Within one and a half half-widths, which is three standard errors."""
    return abs(estimate.value - truth) < 0.75 * (estimate.high - estimate.low)


def test_rows_are_the_inputs_own_and_lean_to_the_unsure():
    picked = unlabelled().rows_to_label(600)
    assert picked.columns == ["row", "id", "label_weight"]
    assert (picked["row"].n_unique(), picked["label_weight"].sum()) == (600, len(BATCH))
    assert picked["id"].equals(BATCH["id"][picked["row"]])
    assert accuracy(BATCH[picked["row"]]) < accuracy(BATCH) - 0.03
    assert not picked.equals(unlabelled().rows_to_label(600, seed=1))
    shuffled = pickle.loads(pickle.dumps(audit(BATCH.drop("label").sample(fraction=1, shuffle=True, seed=0))))
    assert shuffled.rows_to_label(600).drop("row").sort("id").equals(picked.drop("row"))
    assert unlabelled().rows_to_label(10**6)["label_weight"].to_list() == [1] * len(BATCH)


@pytest.mark.parametrize("sample_rows", [100_000, 1000])
def test_every_figure_is_the_whole_batchs(sample_rows):
    picked = audit(BATCH.drop("label"), sample_rows=sample_rows).rows_to_label(1200)
    result = audit(returned(picked), sample_rows=sample_rows, segments="shop", challengers="other", metrics="ece")
    found, label, flagged = result.audit, BATCH["label"], BATCH["score"] >= 0.5
    assert (found.rows.picked, found.verdict.code) == (1200, "stable")
    assert holds(found.primary.observed, accuracy(BATCH))
    assert not holds(found.primary.observed, accuracy(BATCH[picked["row"]]))
    assert found.primary.gap.value == pytest.approx(found.primary.observed.value - found.primary.expected.value)
    assert holds(found.metrics["roc_auc"].observed, roc_auc_score(label, BATCH["score"]))
    assert holds(found.classes.table[1].f1.observed, f1_score(label, flagged))
    assert holds(found.challengers[0].observed, accuracy(BATCH, "other"))
    assert found.metrics["ece"].observed.low < 0.02
    for segment in found.segments:
        assert holds(segment.observed, accuracy(BATCH.filter(shop=segment.description[-2])))
    assert sum(segment.labelled_rows for segment in found.segments) == 1200
    assert "from the picked rows" in result._repr_html_()


def test_a_degraded_model_is_caught_and_measured():
    batch = rows(4000, 1, slope=-1)
    found = audit(returned(unlabelled().rows_to_label(400), batch)).audit
    assert found.verdict.code == "model_degraded"
    assert holds(found.primary.observed, accuracy(batch))


@pytest.mark.parametrize(
    ("world", "metric", "saved"),
    [(World(rare=True), "f1", 0.5), (World("regression"), "mae", -0.3), (World("multiclass"), "accuracy", -0.3)],
)
def test_repeated_draws_are_unbiased_and_covered(world, metric, saved):
    rng = np.random.default_rng(0)
    found = judge(Trial("", metric, world.draw(1500, rng), world.draw(1500, rng), world.settings), 150, 80, whole=1)
    assert abs(found["bias_in_errors"]) < 0.35
    assert found["whole_differs_by_widths"] < 1e-6
    assert found["coverage"] > 0.87
    assert found["labels_saved"] > saved


def test_labels_that_came_before_the_pick_count_for_themselves():
    wrong = pl.col("label") != (pl.col("score") >= 0.5)  # complaints: they would skew any figure
    early = BATCH.with_columns(label=pl.when(wrong).then("label"))
    picked = audit(early).rows_to_label(300)
    assert early["label"][picked["row"]].null_count() == 300
    assert audit(returned(picked, also=wrong)).audit.primary.observed.value == pytest.approx(accuracy(BATCH), abs=0.02)


def test_labels_that_came_after_it_are_set_aside_until_all_count_alike():
    picked = unlabelled().rows_to_label(600)
    alone, beside = (audit(returned(picked, also=also)).audit for also in (False, pl.col("label") == 1))
    assert beside.primary.observed == alone.primary.observed
    assert any("set aside" in note for note in beside.notes)
    most = audit(returned(picked, also=pl.col("id") % 50 > 0)).audit
    assert most.rows.picked == 0
    assert most.primary.observed.value == pytest.approx(accuracy(BATCH), abs=0.004)


def test_some_labels_do_not_come_back():
    picked = unlabelled().rows_to_label(1500)
    half = audit(returned(picked, only=(pl.col("score") - 0.5).abs().lt(0.3) | (pl.col("id") % 3 == 0))).audit
    assert holds(half.primary.observed, accuracy(BATCH))
    sooner = audit(returned(picked, only=(pl.col("label") == 1) | (pl.col("id") % 4 == 0))).audit
    assert holds(sooner.classes.table[1].share.observed, BATCH["label"].mean())
    assert sooner.verdict.code == "stable"
    one_class = audit(returned(picked, only=pl.col("label") == 1)).audit
    assert one_class.primary.gap.value is None
    flagged = audit(returned(picked, only=pl.col("score") >= 0.5)).audit
    assert "Label the rest of the pick" in flagged.primary.observed.reason
    few = audit(returned(picked, only=pl.col("id") <= picked["id"][6])).audit
    assert "for 7 of the picked rows" in few.primary.observed.reason
    assert few.classes.observed is few.primary.gap.value is None


def test_row_weights_steer_the_pick_and_the_figures():
    batch = BATCH.with_columns(w=pl.when(pl.col("x").abs() < 0.3).then(10).otherwise(1))
    picked = audit(batch.drop("label"), weight="w").rows_to_label(500)
    assert (batch["w"][picked["row"]] == 10).mean() > 0.7
    found = audit(returned(picked, batch), weight="w").audit
    assert holds(found.primary.observed, np.average((batch["score"] >= 0.5) == batch["label"], weights=batch["w"]))


def test_unknown_territory_gets_more_than_its_share():
    strange = pl.col("id") % 20 == 0
    batch = BATCH.with_columns(
        z=pl.when(strange).then(50).otherwise("z"), label=pl.when(strange).then(1).otherwise("label")
    )
    result = audit(batch.drop("label"))
    picked = result.rows_to_label(500)
    assert result.unknown_rows[picked["row"]].mean() > 0.12
    assert "--pick" in result.audit.verdict.action
    found = audit(returned(picked, batch)).audit.primary
    assert holds(found.overall, accuracy(batch))
    assert holds(found.observed, accuracy(batch.filter(~strange)))


def test_each_version_gets_picks_of_its_own():
    version = pl.when(pl.col("id") % 10 == 0).then(pl.lit("new")).otherwise(pl.lit("old")).alias("v")
    validation = pl.concat([VALIDATION.with_columns(v=pl.lit(name)) for name in ("old", "new")])
    batch, settings = BATCH.with_columns(version), BINARY | {"features": ["x"], "model_version": "v"}
    picked = shiftwatch.audit(validation, batch.drop("label"), **settings).rows_to_label(400)
    assert (batch["v"][picked["row"]] == "new").sum() == 100
    for each in shiftwatch.audit(validation, returned(picked, batch), **settings).audit.versions:
        assert holds(each.primary.observed, accuracy(batch.filter(v=each.version)))


def test_an_earlier_batch_of_picked_labels_does_not_drag_the_forecast():
    recent = [returned(unlabelled().rows_to_label(1500, seed)) for seed in range(3)]
    forecast = audit(BATCH.drop("label"), recent=recent).audit.primary.forecast
    assert forecast.value == pytest.approx(accuracy(BATCH), abs=0.02)


def test_the_column_needs_no_setting_and_is_never_a_feature():
    batch = returned(unlabelled().rows_to_label(300)).drop("other")
    validation = VALIDATION.drop("other").with_columns(label_weight=pl.col("x").abs() + 1)
    plain = shiftwatch.audit(validation, batch, **BINARY).audit
    named = shiftwatch.audit(
        validation, batch.rename({"label_weight": "w"}), **BINARY, label_weight="w", ignore="label_weight"
    ).audit
    assert {feature.name for feature in plain.features} == {"x", "z", "shop"}
    assert (plain.rows.picked, plain.primary.observed) == (300, named.primary.observed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("label_weight").fill_null(0), "is 0 on row .* must be a positive number"),
        (-pl.col("label_weight"), "must be a positive number"),
        (pl.col("label_weight") * np.inf, "is inf on row"),
        (pl.col("label_weight").cast(pl.String).fill_null("heavy"), "holds text"),
        (1 / pl.col("label_weight"), "not the chance"),
    ],
)
def test_a_bad_weight_is_named(change, message):
    with pytest.raises(shiftwatch.DataError, match=message):
        audit(returned(unlabelled().rows_to_label(100)).with_columns(label_weight=change))


def test_other_mistakes_are_named():
    batch = returned(unlabelled().rows_to_label(100))
    with pytest.raises(shiftwatch.DataError, match="the picked rows alone"):
        audit(batch.drop_nulls())
    with pytest.raises(shiftwatch.SettingsError, match=r"No column 'w' \(label_weight\)"):
        audit(batch, label_weight="w")
    for size in (0, -1, 2.5, "9"):
        with pytest.raises(shiftwatch.SettingsError, match="whole number"):
            unlabelled().rows_to_label(size)
    with pytest.raises(shiftwatch.SettingsError, match="Give the audit a label"):
        shiftwatch.audit(VALIDATION[:60], BATCH[:60]).rows_to_label(5)


def test_the_summary_asks_for_labels_until_they_are_enough():
    wanted = unlabelled().audit.labels_wanted
    assert f"rows_to_label({wanted.rows})" in repr(unlabelled())
    assert f"About {wanted.rows:,} labels" in unlabelled()._repr_html_()
    assert audit(returned(unlabelled().rows_to_label(wanted.rows))).audit.labels_wanted is None


def test_metrics_of_the_highest_scores_allow_for_errors_that_no_pick_showed():
    false_rate, true_rate, _ = roc_curve(BATCH["label"], BATCH["score"], drop_intermediate=False)
    truths = {
        "tar_at_far": np.interp(0.01, false_rate, true_rate),
        "precision_at_k": BATCH.top_k(400, by="score")["label"].mean(),
    }
    trial = Trial("top", "accuracy", VALIDATION, BATCH, BINARY | {"metrics": list(truths)})
    found = [each for _, each in picked_estimates(trial, 200, 30, list(truths))]
    for name, truth in truths.items():
        assert sum(each[name].low <= truth <= each[name].high for each in found) >= 28
