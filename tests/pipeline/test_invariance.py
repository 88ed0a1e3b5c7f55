"""What must not change an audit, and what dependent rows must."""

import os
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import shiftwatch
from benchmarks.worlds import World
from shiftwatch.cache import Cache
from shiftwatch.decision.decide import decide
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load
from tests.pipeline.samples import (
    BINARY,
    ROW,
    TASKS,
    assert_same,
    audit,
    audited,
    error_of,
    labelled_only,
    shuffled,
    sides,
)


def coarse(frame):
    """Many rows tie on every feature and output."""
    return frame.with_columns(pl.col("x0", "x1", "x2", "x3").round(), pl.col("score").round(1))


@pytest.mark.parametrize("task", TASKS)
def test_the_order_of_rows_and_columns_changes_nothing(task):
    numbered = [shuffled(side.with_row_index()) for side in sides(task, 0.7)]
    result = shiftwatch.audit(*(side.select(side.columns[:0:-1]) for side in numbered), **World(task).settings)
    assert_same(result, audited(task, 0.7))
    assert result.weights == pytest.approx(audited(task, 0.7).weights[numbered[0]["index"].to_numpy()])


@pytest.mark.parametrize("settings", [{"ignore": "rival"}, {"challengers": "rival"}], ids=["alone", "challenger"])
def test_the_order_of_tied_rows_changes_nothing(settings):
    rng = np.random.default_rng(0)
    frames = [coarse(side).with_columns(rival=rng.random(len(side))) for side in sides(auc=0.7)]
    assert_same(*(shiftwatch.audit(*given, **BINARY, **settings) for given in (frames, map(shuffled, frames))))


@pytest.mark.parametrize("prepare", [pl.DataFrame.clone, coarse])
@pytest.mark.parametrize("sample_rows", [1000, 100_000])
def test_estimates_are_blind_to_production_labels(prepare, sample_rows):
    validation, production = map(prepare, sides(auc=0.7, rows=2000))
    flipped = production.with_columns(label=1 - pl.col("label"))
    batches = production.drop("label"), flipped, labelled_only(production, ROW % 3 == 0)
    blind, *others = (shiftwatch.audit(validation, batch, sample_rows=sample_rows, **BINARY) for batch in batches)
    for other in others:
        assert other.weights == pytest.approx(blind.weights)
        assert other.audit.shift == blind.audit.shift
        for name, metric in blind.audit.metrics.items():
            assert other.audit.metrics[name].expected.value == pytest.approx(metric.expected.value)


def test_the_shift_is_blind_to_outputs():
    validation, production = sides(rows=2000)
    found = audit(validation, production.with_columns(score=pl.col("score") / 10, prediction=0, label=1))
    assert found.shift.p_value > 0.001


def test_the_thread_count_changes_nothing():
    script = "from tests.pipeline.samples import audited; print(audited(auc=0.7).audit.to_json().decode())"
    threads = "1" if pl.thread_pool_size() > 1 else "3"
    env = os.environ | dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
    root = os.path.commonpath([__file__, sys.modules[World.__module__].__file__])
    printed = subprocess.run([sys.executable, "-c", script], env=env, cwd=root, capture_output=True, check=True)
    assert printed.stdout.strip() == audited(auc=0.7).audit.to_json()


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_the_cache_is_reused_across_batches_and_changes_nothing(task, tmp_path):
    validation, production = sides(task, 0.7)

    def run(batch):
        tables = load(validation, "validation"), load(batch, "production")
        return decide(measure_batch(*tables, AuditSettings(**World(task).settings), cache=Cache(tmp_path)).measured)

    run(sides(task, rows=500)[1])
    written = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert written
    assert run(production).metrics == audited(task, 0.7).audit.metrics
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == written
    for path in written:
        path.write_bytes(path.read_bytes()[:100])
    assert run(production).metrics == audited(task, 0.7).audit.metrics


@pytest.mark.parametrize("grouped", [True, False])
def test_five_copies_of_each_row_are_no_shift_and_no_more_evidence(grouped):
    validation, production = sides(rows=1000)
    copies = [
        pl.concat([side.with_columns(patient=ROW + start)] * 5) for side, start in ((validation, 0), (production, 5000))
    ]
    found = audit(*copies, **{"group" if grouped else "ignore": "patient"})
    assert found.verdict.code == "stable"
    assert found.shift.auc == pytest.approx(0.5, abs=0.04)
    for estimate in (found.metrics["accuracy"].validation, found.metrics["accuracy"].observed):
        assert error_of(estimate) == pytest.approx(np.sqrt(0.7 * 0.3 / 1000), rel=0.2)


def test_groups_that_share_their_features_are_no_shift():
    rng = np.random.default_rng(0)

    def visits(first):
        traits = rng.normal(size=(100, 4)).repeat(30, axis=0) + rng.normal(0, 0.05, (3000, 4))
        return pl.DataFrame(traits).with_columns(patient=first + ROW // 30)

    frames = visits(0), visits(1000)
    assert shiftwatch.audit(*frames, ignore="patient").audit.shift.auc > 0.8
    found = shiftwatch.audit(*frames, group="patient").audit
    assert (found.verdict.code, found.alerts) == ("stable", ())


def test_neighbours_in_time_are_no_shift():
    rng = np.random.default_rng(0)

    def weather(year):
        hours = [datetime.fromisoformat(f"{year}-01-01") + timedelta(hours=hour) for hour in range(3000)]
        readings = lfilter([1], [1, -0.98], rng.normal(size=(3500, 5)), axis=0)[500:]
        return shuffled(pl.DataFrame(readings).with_columns(at=pl.Series(hours)))

    frames = weather(2020), weather(2021)
    assert shiftwatch.audit(*frames, ignore="at").audit.shift.auc > 0.75
    found = shiftwatch.audit(*frames, time="at").audit
    assert (found.verdict.code, found.alerts) == ("stable", ())


def test_equal_rows_of_a_few_discrete_features_are_not_copies():
    rng = np.random.default_rng(0)
    validation, production = (pl.DataFrame({"plan": rng.choice(["a", "b"], 4000, p=[p, 1 - p])}) for p in (0.5, 0.8))
    result = shiftwatch.audit(validation, production)
    assert result.audit.shift.auc == pytest.approx(0.65, abs=0.02)
    assert result.weights == pytest.approx(np.where(validation["plan"] == "a", 1.6, 0.4), rel=0.15)
