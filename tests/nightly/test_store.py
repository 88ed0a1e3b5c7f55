import json

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from shiftwatch.errors import StoreError
from shiftwatch.files import folder_in, folder_name
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.challengers import rank_challengers
from shiftwatch.nightly.store.history import job_history, latest_audit, store_of
from tests.nightly.shop import BY_TIME, day, rows


@settings(derandomize=True, deadline=None)
@given(st.text() | st.sampled_from(["..", ".", ".state", "/", "a/..", "index.html", "x" * 300, "a\n"]), st.text())
def test_any_name_is_one_visible_folder_of_its_own(name, other):
    folder = folder_name(name)
    assert folder[0].isalnum()
    assert len(folder) <= 80
    assert all(letter.isascii() and (letter.isalnum() or letter in "_.+-~") for letter in folder)
    assert folder != "index.html"
    assert (folder == folder_name(other)) == (name == other)


@pytest.fixture
def job(shop):
    shop.night(1)
    shop.night(2, shift=1.0)
    job = shop.job(
        production=BY_TIME.replace(" FROM", ", 1 - score AS challenger FROM"), audit='challengers = ["challenger"]'
    )
    shop.sql("CREATE OR REPLACE TABLE validation AS SELECT *, 1 - score AS challenger FROM validation")
    backfill(job, day(1), day(2))
    return job


def test_the_views_show_the_latest_revisions(shop, job):
    shop.sql("DELETE FROM predictions WHERE id % 4 = 0")
    backfill(job, day(2), day(2))
    audit = latest_audit(job, day(2))
    with duckdb.connect() as connection:
        connection.execute(store_of(job).views())

        def ask(query):
            return connection.execute(query.replace("LAST", f"batch = '{day(2)}'")).fetchall()

        assert ask("SELECT count(*) FROM revisions") == [(3,)]
        assert ask("SELECT revision, production_rows FROM audits ORDER BY batch") == [(1, 400), (2, 300)]
        assert ask("SELECT expected FROM metrics WHERE LAST AND metric = 'f1'") == [
            (audit.metrics["f1"].expected.value,)
        ]
        assert ask("SELECT feature FROM features WHERE LAST AND drifted") == [("z",)]
        assert {rule for (rule,) in ask("SELECT rule FROM alerts")} == {alert.rule for alert in audit.alerts}


def test_a_damaged_audit_is_passed_over_and_a_later_format_is_refused(shop, job, caplog):
    summary = shop.output / f"audits/{day(1)}/1/summary.json"
    content = json.loads(summary.read_text())
    summary.write_text(json.dumps(content | {"added_later": 1}))
    assert len(job_history(job).batches) == 2
    summary.write_text(json.dumps(content | {"format_version": 2}))
    with pytest.raises(StoreError, match="later release"):
        job_history(job)
    summary.write_text("{")
    assert [batch.batch for batch in job_history(job).batches] == [day(2)]
    assert "damaged" in caplog.text
    assert backfill(job, day(1), day(1))[0].entry.summary.revision == 2


def test_the_ranking_agrees_with_scipy(job):
    [standing] = job_history(job).ranking.standings
    assert (standing.name, standing.batches, standing.wins, standing.outcome) == ("challenger", 2, 0, "unclear")

    entry = store_of(job).entries()[0]
    better, same, worse = np.random.default_rng(0).normal([[0.02], [0], [-0.02]], 0.01, size=(3, 20))
    rounds = [{"better": b, "same": s, "worse": w, "twin": 0.0} for b, s, w in zip(better, same, worse, strict=True)]
    ranking = rank_challengers([replace(entry, advantages=margins, higher_is_better=False) for margins in rounds])
    assert [standing.outcome for standing in ranking.standings] == ["better", "unclear", "worse", "unclear"]
    assert ranking.standings[0].median_difference == pytest.approx(-np.median(better))  # a loss falls
    least = min(stats.wilcoxon(margins).pvalue for margins in (better, worse))
    assert min(standing.p_value for standing in ranking.standings) == pytest.approx(4 * least)
    zeros = np.zeros(20)
    assert ranking.friedman_p_value == pytest.approx(stats.friedmanchisquare(zeros, better, same, worse, zeros).pvalue)


def test_folders_are_safe_where_case_is_ignored_and_devices_have_names(tmp_path):
    names = ["Run-a", "run-A", "RUN-A", "aux", "NUL.txt", "com1", "console"]
    folders = []
    for name in names:
        folders.append(folder_in(tmp_path, name))
        folders[-1].mkdir()
    assert len({folder.name.lower() for folder in folders}) == len(names)
    assert [folder.name for folder in folders if "~" not in folder.name] == ["Run-a", "console"]
    folders[0].rmdir()
    assert [folder_in(tmp_path, name) for name in names[1:]] == folders[1:]
    (tmp_path / "prn").mkdir()  # as release 0.1 made it
    assert folder_in(tmp_path, "prn").name == "prn"


def test_jobs_and_batches_that_differ_in_case_keep_their_own_audits(shop):
    for number, part in enumerate(("a", "A", "con"), 1):
        shop.append("predictions", rows(100 + number, number).with_columns(part=pl.lit(part)))
    keys = {"source": 'batch_column = "part"', "production": "predictions"}
    jobs = [shop.job(name=name, path=shop.folder / f"{at}.toml", **keys) for at, name in enumerate(("shop", "Shop"))]
    for job, parts in zip(jobs, (("a", "A", "con"), ("a",)), strict=True):
        for part in parts:
            run_job(job, Plan(date=part))
    store = store_of(jobs[0])
    assert {entry.batch: entry.summary.rows for entry in store.entries()} == {"a": 101, "A": 102, "con": 103}
    assert len({entry.summary.report.lower() for entry in store.entries()}) == 3
    assert all((store.folder / entry.summary.report).exists() for entry in store.entries())
    assert store_of(jobs[1]).folder.name.startswith("Shop~")
