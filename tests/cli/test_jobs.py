import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shiftwatch.cli.main import main
from shiftwatch.nightly.job import JobFile, Source, load_job
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import job_history
from shiftwatch.settings import AuditSettings
from tests.nightly.shop import Shop, cli, day, start

DOCS = Path(__file__).parents[2] / "docs"
HEAVY = {"numpy", "scipy", "sklearn", "lightgbm", "polars", "pandas", "pyarrow", "duckdb", "evidently", "httpx"}


def test_the_demo_tells_its_story_and_can_be_run_twice(tmp_path):
    first = cli("demo", "--out", tmp_path)
    assert first.exit_code == 0
    batches = job_history(load_job(tmp_path / "readmission.toml")).batches
    ordinary = ("stable", [], "as it does on ordinary nights")
    story = [
        ordinary,
        ("model_degraded", ["golden"], "1 of 6 golden examples wrong: frail-at-95"),
        *[ordinary] * 2,
        ("bad_data", ["bad_data/days_in_hospital"], "a change of unit?"),
        ("bad_data", ["bad_data/age"], "a default value?"),
        ordinary,
        ("model_degraded", ["gap/accuracy"], "points worse"),
        ("outputs_changed", ["score_shift/score"], "no longer follow 'prior_admissions'"),
    ]
    for batch, (verdict, alerts, words) in zip(batches, story, strict=True):
        assert (batch.verdict, [alert.key for alert in batch.alerts]) == (verdict, alerts)
        assert words in batch.summary
    assert batches[2].psi["admission"] > 0.25 < batches[3].psi["temperature"]  # quiet, though far from validation
    assert batches[-1].labelled == 0
    assert "Moving the threshold to" in first.stdout
    assert Path(first.stdout.splitlines()[-1].split(": ")[1]).is_file()
    assert cli("demo", "--out", tmp_path).stdout == first.stdout
    assert len(list(tmp_path.rglob("audit.json"))) == 9


def test_the_demo_overwrites_no_one_s_job(tmp_path):
    (tmp_path / "readmission.toml").write_text("mine")
    assert cli("demo", "--out", tmp_path).exit_code == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_undelivered_alert_shows_in_the_exit_status(shop, hook):
    shop.night(1, shift=1.0)
    shop.job(tail=hook.notify)
    hook.status = 404
    run_job(load_job(shop.path), Plan(date=day(1)))  # here, where the libraries are loaded already
    result = cli("run", shop.path, "--date", day(1), "--fail-on", "never")
    assert result.exit_code == 4
    assert "undelivered" in result.stderr
    hook.status = 200
    assert cli("run", shop.path, "--date", day(1), "--fail-on", "never").exit_code == 0
    assert len(hook.posts) == 1


def test_a_mistyped_date_pages_no_one(shop, hook):
    shop.job(tail=hook.notify)
    result = cli("run", shop.path, "--date", "1 March")
    assert (result.exit_code, result.stderr.count("\n"), hook.posts) == (1, 1, [])


def test_backfill_then_history(shop):
    shop.night(1)
    shop.night(2, broken=True)
    shop.job()
    assert json.loads(cli("history", shop.path, "--json").stdout) == []
    assert cli("backfill", shop.path, "--from", day(1), "--to", day(2)).exit_code == 3
    result = cli("backfill", shop.path, "--from", day(1), "--to", day(20))
    assert (result.exit_code, result.stderr.count("Error:")) == (1, 1)
    assert re.search(rf"batch {day(3)} and 17 more \({day(4)}, .*{day(20)}\): .*has no rows", result.stderr)
    assert "18 missing, 2 unchanged" in result.stdout

    audits = json.loads(cli("history", shop.path, "--json").stdout)
    assert [(audit["batch"], audit["verdict"]["code"]) for audit in audits] == [
        (day(1), "stable"),
        (day(2), "model_degraded"),
    ]
    assert cli("history", shop.path, "--last", 1).stdout.splitlines()[1].split()[:3] == [day(2), "1", "model_degraded"]

    for words in (["--help"], ["history", shop.path], ["history", shop.path, "--json"]):
        done = subprocess.run([sys.executable, "-X", "importtime", "-m", "shiftwatch", *words], capture_output=True)
        loaded = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
        assert (done.returncode, "click" in loaded, loaded & HEAVY) == (0, True, set())


def test_init_writes_a_job_that_checks_and_runs(shop):
    shop.append("outcomes", shop.night(1, late=True))
    shop.sql(
        "CREATE OR REPLACE TABLE validation AS SELECT *, DATE '2026-01-01' + to_hours(id) AS scored_at FROM validation"
    )
    assert cli("init", shop.path).exit_code == 0
    checked = cli("check", shop.path)
    assert checked.exit_code == 0
    assert re.search(r"next runs +\w+ [\d-]+ 02:30 UTC.*a run now would alert.*features +x, z\n", checked.stdout, re.S)
    assert not (shop.folder / "audits").exists()
    job = load_job(shop.path)
    assert (job.evidently, job.audit.time, "[alerts]" in shop.path.read_text()) == (True, "scored_at", False)
    shop.path.write_text("evidently = false\n" + shop.path.read_text())
    assert run_job(load_job(shop.path), Plan(date=day(1))).results[0].entry.summary.labelled == 400
    assert "exists already" in cli("init", shop.path).stderr


def test_init_asks_for_what_names_do_not_settle(shop):
    shop.night(1)
    shop.sql('ALTER TABLE predictions RENAME TO "a ""b"" ${C}"; CREATE TABLE other AS SELECT 1')
    result = cli("init", shop.path)
    assert (result.exit_code, shop.path.exists()) == (1, False)
    assert "--production" in result.stderr
    assert cli("init", shop.path, "--production", 'a "b" ${C}').exit_code == 0
    assert "400 rows" in cli("check", shop.path, "--date", day(1)).stdout


def test_check_finds_a_wrong_column_and_tests_channels_on_request(shop, hook):
    shop.night(1)
    shop.job(audit='segments = ["zz"]')
    result = cli("check", shop.path)
    assert result.exit_code == 1
    assert "'zz'" in result.stderr
    shop.job(tail=hook.notify)
    assert (cli("check", shop.path).exit_code, hook.posts) == (0, [])
    assert (cli("check", shop.path, "--send-test").exit_code, len(hook.posts)) == (0, 1)


@pytest.mark.parametrize("name", main.commands)
def test_the_docs_have_each_command_and_flag(name):
    page = (DOCS / "commands.md").read_text()
    assert f"## {name}\n" in page
    flags = [flag for parameter in main.commands[name].params for flag in parameter.opts if flag.startswith("--")]
    own = [
        flag for flag in flags if name != "audit" or flag[2:].replace("-", "_") not in AuditSettings.__struct_fields__
    ]
    section = page.split(f"## {name}\n")[1].split("\n## ")[0]
    assert [flag for flag in own if not re.search(rf"{flag}(?![\w-])", section)] == []


def test_the_docs_have_each_job_key():
    page = (DOCS / "jobs.md").read_text()
    keys = [key for model in (JobFile, Source, AuditSettings) for key in model.__struct_fields__]
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", page)] == []


def test_a_reader_that_has_left_changes_no_exit_status(tmp_path):
    shop = Shop(tmp_path)
    shop.night(1, broken=True)
    shop.job()
    for command, status in (("check", 0), ("run", 3)):
        with start(command, shop.path, "--date", day(1)) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == ("", status)
