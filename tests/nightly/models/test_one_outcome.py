"""`unlabelled_as`: feeds that report only the positives."""

import json

import polars as pl
import pytest

import shiftwatch
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import latest_audit
from tests.nightly.shop import cli, day, rows

RULE, LATE = "unlabelled_as = { label = 0, after_batches = 4 }", 'labels = "outcomes"'


def test_positives_blame_no_one_and_the_batch_is_revised_once(shop, hook):
    truth = [shop.night(number, late=True) for number in range(1, 7)]
    shop.append("outcomes", truth[0].head(0))
    job = shop.job(source=LATE, audit=RULE, tail=hook.notify)  # its late_label_batches is less than 4
    for number in range(1, 7):
        shop.append("outcomes", truth[0].filter(pl.col("id") % 5 == number - 1, label=1))
        shop.append("outcomes", truth[number - 1].filter(number > 1, label=1))
        run_job(job, Plan(date=day(number)))
        assert latest_audit(job, day(1)).rows.labelled == (400 if number > 4 else 0)
    run_job(job, Plan(date=day(1)))
    assert [name for name in shop.stored() if not name.endswith("/1")] == [f"{day(1)}/2", f"{day(2)}/2"]
    full = rows(400, 1)
    accuracy = ((full["score"] >= 0.5) == full["label"]).mean()
    assert latest_audit(job, day(1)).metrics["accuracy"].observed.value == pytest.approx(accuracy, abs=0.005)
    assert hook.posts == []


def test_a_backfill_fills_in_the_old_batches_and_shows_a_real_drop(shop):
    for number in range(1, 6):
        shop.append("outcomes", shop.night(number, late=True, broken=True).filter(label=1))
    results = backfill(shop.job(source=LATE, audit=RULE), day(1), day(5))
    assert [result.entry.summary.labelled for result in results] == [400, 0, 0, 0, 0]
    assert results[0].entry.summary.verdict == "model_degraded"


def test_a_single_audit_fills_in_only_where_no_wait_is_asked(tmp_path):
    validation, batch = rows(500, 0), rows(300, 1)
    reported = batch.with_columns(pl.when(label=1).then("label"))
    roles = {"label": "label", "score": "score", "id": "id"}
    waiting = shiftwatch.audit(validation, reported, unlabelled_as={"label": 0, "after_batches": 30}, **roles).audit
    assert (waiting.rows.labelled, "set aside" in " ".join(waiting.notes)) == (0, True)
    validation.write_csv(tmp_path / "v.csv"), reported.write_csv(tmp_path / "p.csv")
    flags = [word for name, column in roles.items() for word in (f"--{name}", column)]
    printed = cli("audit", tmp_path / "v.csv", tmp_path / "p.csv", *flags, "--unlabelled-as", "label=0", "--json")
    whole = shiftwatch.audit(validation, batch, **roles).to_dict()
    assert (
        json.loads(printed.stdout)["metrics"]["f1"]["observed"]["value"] == whole["metrics"]["f1"]["observed"]["value"]
    )
