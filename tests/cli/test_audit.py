import json
import os
import shlex
import subprocess
import sys

import polars as pl
import pytest

from shiftwatch.cli.flags import read_rules
from shiftwatch.cli.main import main
from shiftwatch.settings import AuditSettings, Levels
from tests.nightly.shop import cli, rows

ROLES = ("--label", "label", "--score", "score", "--id", "id")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows(800, 0).write_parquet("validation.parquet")
    rows(400, 1).write_parquet("same.parquet")
    rows(400, 2, shift=0.8).write_csv("it's moved.csv")
    rows(0, 3).write_parquet("empty.parquet")


def audit(production, *flags):
    return cli("audit", "validation.parquet", production, *ROLES, *flags)


def test_every_setting_has_a_flag():
    flags = {parameter.name for parameter in main.commands["audit"].params}
    assert set(AuditSettings.__struct_fields__) - flags == {"losses"}


def test_json_is_alone_on_stdout_and_equals_the_file(tmp_path):
    result = audit("same.parquet", "--json", "--out", "out")
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout) == json.loads((tmp_path / "out/audit.json").read_text())
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["audit.json", "report.html"]


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ((), 3),
        (("--fail-on", "critical"), 0),
        (("--fail-on", "critical", "--alert", "shift_auc.critical=0.61"), 3),
        (("--fail-on", "never", "--markdown"), 0),
    ],
)
def test_the_exit_status_follows_the_alerts(flags, status):
    assert audit("it's moved.csv", *flags).exit_code == status


def test_an_alert_flag_changes_only_what_it_names():
    rules = read_rules(["shift_auc.warning=0.7", "psi={}", "floor.f1.warning=0.5"])
    assert (rules.shift_auc, rules.psi.thresholds, rules.floor) == (Levels(0.7, 0.85), [], {"f1": Levels(0.5)})


def test_the_stored_command_repeats_the_audit():
    flags = ("--features", "x, z", "--costs", "fp=1,fn=5", "--metrics", "mcc", "--metrics", "fpr", "--threshold", 0.4)
    first = json.loads(audit("it's moved.csv", "--json", *flags).stdout)
    settings = first["provenance"]["settings"]
    assert (settings["features"], settings["costs"]) == (["x", "z"], {"fp": 1, "fn": 5})
    assert json.loads(cli(*shlex.split(first["provenance"]["command"])[1:], "--json").stdout) == first


def test_tables_and_queries_of_a_database(shop):
    shop.night(1)
    result = cli("audit", "validation", "SELECT * FROM predictions LIMIT 300", "--db", shop.database, "--json", *ROLES)
    found = json.loads(result.stdout)
    assert found["rows"]["production"] == 300
    assert json.loads(cli(*shlex.split(found["provenance"]["command"])[1:], "--json").stdout)["rows"] == found["rows"]


def test_exports():
    audit("same.parquet", "--export-weights", "w.csv", "--export-unknown", "u.csv", "--export-resampled", "r.parquet")
    assert pl.read_csv("w.csv")["weight"].mean() == pytest.approx(1)
    assert pl.read_csv("u.csv").is_empty()
    assert set(pl.read_parquet("r.parquet")["id"]) <= set(range(800))


@pytest.mark.parametrize(
    ("production", "flags", "cause"),
    [
        ("absent.parquet", (), "absent.parquet"),
        ("empty.parquet", (), "no rows"),
        ("same.parquet", ("--label", "lable"), "Did you mean 'label'"),
        ("predictions", ("--db", "absent.duckdb"), "absent.duckdb"),
        ("same.parquet", ("--export-weights", "w.csv", "--out", "same.parquet/out"), "Cannot write"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(tmp_path, production, flags, cause):
    before = set(tmp_path.rglob("*"))
    result = audit(production, "--out", "out", "--json", *flags)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_bug_is_one_line_too(monkeypatch):
    monkeypatch.setattr("shiftwatch.pipeline.versions.measure_batch", lambda *_, **__: 1 / 0)
    result = audit("same.parquet")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "SHIFTWATCH_DEBUG" in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ("--json", "--markdown"),
        ("--evidently",),
        ("--costs", "dear"),
        ("--top-share", 7),
        ("--alert", "shift_au.warning=0.7"),
        ("--export-weights", "validation.parquet"),
        ("--export-weights", "weights.txt"),
    ],
)
def test_wrong_usage_exits_2(flags):
    assert audit("same.parquet", *flags).exit_code == 2


@pytest.mark.filterwarnings("ignore")  # Evidently's own dependencies warn as they load
def test_evidently_s_report_is_written_and_linked(tmp_path):
    assert audit("same.parquet", "--out", "out", "--evidently").exit_code == 0
    assert (tmp_path / "out/evidently.html").stat().st_size > 100_000
    assert 'href="evidently.html"' in (tmp_path / "out/report.html").read_text()


def test_a_terminal_gets_a_progress_bar():
    pty = pytest.importorskip("pty")
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs, "wb") as terminal:
        words = ["audit", "validation.parquet", "absent.parquet"]
        subprocess.run([sys.executable, "-m", "shiftwatch", *words], stderr=terminal, check=False)
        assert b"0%|" in screen.read(1000)
