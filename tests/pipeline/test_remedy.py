import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import f1_score

import shiftwatch
from benchmarks.changes import CHANGES, Setting
from shiftwatch.decision.decide import decide
from shiftwatch.diagnostics.threshold import best_threshold
from shiftwatch.metrics.catalogue import catalogue
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.report.page import render_report
from shiftwatch.results.audit import Audit
from shiftwatch.settings import AuditSettings
from tests.nightly.shop import cli, rows
from tests.pipeline.samples import shuffled

PLAIN = Setting("")
SCORED = {"id": "id", "label": "label", "score": "score"}


def audited(change, setting=PLAIN, count=1500, **more):
    sides = setting.draw(2000, 1), setting.draw(count, 1, change, 1)
    return shiftwatch.audit(*sides, **setting.settings | more).audit


def rarer(count, seed, by=2.5):
    """The log odds have fallen by `by`, so the best threshold is expit(by)."""
    frame = rows(count, seed)
    chance = expit(logit(frame["score"].to_numpy()) - by)
    return frame.with_columns(label=(np.random.default_rng([seed, 1]).random(count) < chance).astype(int))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("change", CHANGES)
def test_each_change_gets_its_advice_in_the_action(task, change):
    found = audited(change, Setting("", task))
    assert found.remedy.advice == CHANGES[change]
    assert found.remedy.summary in found.verdict.action


def test_the_gain_and_the_threshold_are_the_true_ones():
    found = shiftwatch.audit(rows(1500, 0), rarer(4000, 1), **SCORED).audit
    fresh, remedy = rarer(200_000, 2), found.remedy
    best, deployed = (((fresh["score"] >= at) == fresh["label"]).mean() for at in (expit(2.5), 0.5))
    assert remedy.recalibrate.low < best - deployed < remedy.recalibrate.high < remedy.recalibrate.low + 0.04
    assert remedy.threshold == pytest.approx(expit(2.5), abs=0.03)
    assert found.verdict.action.startswith("Moving the threshold to 0.9")
    assert remedy.flagged == pytest.approx((0.5, (fresh["score"] >= remedy.threshold).mean()), abs=0.02)
    assert "Advised" in render_report(found)
    assert decide(Audit.from_json(found.to_json())).verdict == found.verdict


def test_a_quiet_batch_tries_nothing_and_the_setting_overrides():
    assert audited(None, count=400).remedy is None
    assert audited("new cause", count=400, remedy=False).remedy is None


def test_a_model_that_was_never_good_has_recovered_nothing():
    validation, batch = (rarer(2000, seed) for seed in (0, 1))
    remedy = shiftwatch.audit(validation, batch, remedy=True, **SCORED).audit.remedy
    assert (remedy.advice, remedy.recalibrate.low > 0.05) == ("none", True)
    assert "in validation too" in remedy.summary


def test_too_few_labels_give_a_reason_and_no_advice():
    found = shiftwatch.audit(rows(600, 0), rows(150, 1, broken=True), **SCORED).audit
    assert (found.remedy.advice, found.remedy.retrain.value) == (None, None)
    assert "the recent batches have 150, and it takes 200" in found.verdict.action


def test_weights_undo_a_sample_that_looks_like_a_new_base_rate():
    batch = rows(5000, 1).filter((pl.col("label") == 1) | (pl.col("id") % 8 == 0))
    batch = batch.with_columns(weight=8 - 7 * pl.col("label"))
    remedy = shiftwatch.audit(rows(1000, 0), batch, weight="weight", remedy=True, **SCORED).audit.remedy
    assert (remedy.advice, remedy.threshold) == ("none", pytest.approx(0.5, abs=0.12))


def test_earlier_batches_count_from_the_change_on_and_in_time_order():
    recent = [rows(500, 1), rows(500, 2), rarer(500, 3), rarer(500, 4)]
    found = shiftwatch.audit(rows(1000, 0), rarer(500, 5), recent=recent, **SCORED).audit.remedy
    assert (found.advice, found.batches, found.rows, found.in_time_order) == ("recalibrate", 3, 1500, True)
    assert "rests on 3 batches" in found.summary
    assert shiftwatch.audit(rows(1000, 0), shuffled(rarer(500, 5)), recent=recent, **SCORED).audit.remedy == found


def test_a_bad_spell_among_batches_that_differ_is_not_acted_on_until_it_lasts():
    ordinary = [rarer(500, seed, by=0.8 * (-1) ** seed * (seed % 3 > 0)) for seed in range(1, 9)]

    def after(count):
        *recent, batch = (rarer(500, 20 + seed, by=4) for seed in range(count))
        return shiftwatch.audit(rows(1000, 0), batch, recent=ordinary + recent, **SCORED).audit.remedy

    early, late = after(2), after(7)
    assert (early.advice, early.batches, late.advice, late.batches) == ("none", 2, "recalibrate", 7)
    assert early.retrain.low < 0 < early.retrain.value
    assert "too soon" in early.summary


def test_a_gain_that_only_some_batches_share_is_not_clear():
    *recent, batch = (rarer(500, seed, by=4 if seed % 3 else 0.5) for seed in range(1, 10))
    steady = [rarer(500, seed, by=3) for seed in range(1, 10)]
    uneven, even = (
        shiftwatch.audit(rows(1000, 0), each[-1], recent=each[:-1], remedy=True, **SCORED).audit.remedy.retrain
        for each in ([*recent, batch], steady)
    )
    assert uneven.low < 0 < uneven.value
    assert even.low > 0


def test_large_batches_leave_room_for_a_week_of_them(monkeypatch):
    monkeypatch.setattr("shiftwatch.pipeline.remedy.MOST_LABELS", 1400)
    *recent, batch = (rarer(1500, seed) for seed in range(1, 9))
    remedy = shiftwatch.audit(rows(1000, 0), batch, recent=recent, **SCORED).audit.remedy
    assert (remedy.batches, remedy.rows <= 1400) == (7, True)


def test_a_new_base_rate_asks_for_recalibration_though_no_ranking_changes():
    remedy = audited("base rate", primary_metric="roc_auc").remedy
    assert (remedy.advice, remedy.recalibrate.value) == ("recalibrate", 0)
    assert "log loss" in remedy.summary


def test_recall_is_not_recovered_by_flagging_everything():
    assert audited("noise", primary_metric="recall").remedy.advice == "none"


def test_without_scores_only_retraining_is_tried():
    def hidden(frame):
        return frame.with_columns(prediction=(pl.col("score") >= 0.5).cast(int)).drop("score")

    sides = map(hidden, (PLAIN.draw(1000, 1), PLAIN.draw(1000, 1, "new cause", 1)))
    remedy = shiftwatch.audit(*sides, label="label", prediction="prediction").audit.remedy
    assert (remedy.advice, remedy.recalibrate.value) == ("retrain", None)


def test_the_version_with_the_finding_gets_the_remedy():
    def both(first, second):
        return pl.concat([first.with_columns(version=pl.lit("v1")), second.with_columns(version=pl.lit("v2"))])

    sides = both(rows(600, 0), rows(600, 0)), both(rows(900, 1), rarer(800, 2))
    found = shiftwatch.audit(*sides, model_version="version", **SCORED).audit
    assert [each.remedy and each.remedy.rows for each in found.versions] == [None, 800]
    assert found.remedy.summary in found.verdict.action


def test_the_flag(tmp_path):
    files = tmp_path / "validation.csv", tmp_path / "batch.csv"
    for seed, file in enumerate(files):
        rows(400, seed).write_csv(file)
    found = json.loads(cli("audit", *files, "--label=label", "--score=score", "--id=id", "--remedy", "--json").stdout)
    assert found["remedy"]["advice"] == "none"
    assert "--remedy" in found["provenance"]["command"].split()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=2, max_size=40).filter(
        lambda r: any(y for _, y in r)
    )
)
def test_the_best_threshold_is_the_best_by_scikit_learn(pairs):
    scores, labels = np.array(pairs, dtype=float).T
    best = best_threshold(scores, LabelMass.of(labels, 2), catalogue(("0", "1"), AuditSettings())["f1"])
    assert f1_score(labels, scores >= best) == pytest.approx(max(f1_score(labels, scores >= at) for at in set(scores)))
