"""Awkward inputs give the same answer through the Python call, the command and a job."""

import json

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from shiftwatch.cli.main import main
from tests.dataset.samples import audited, patients
from tests.nightly.fixtures import logging_as_it_was  # noqa: F401

HOSTILE = "'); DROP TABLE validation; -- <script>"
FIFTH = pl.int_range(pl.len()) % 5 == 0
VALIDATION = patients(600, 1, row=pl.int_range(pl.len()))
CLEAN = patients(400, 2, row=pl.int_range(pl.len()) + 600)
BATCHES = {
    "stable": pl.concat([CLEAN.with_columns(pl.col("age") * 1.0, pl.col("label") == 1).rename(str.upper)] * 3),
    "inconclusive": CLEAN[:8],
    "bad_data": CLEAN.with_columns(age=pl.lit("unknown")),
    "unknown_territory": CLEAN.with_columns(ward=pl.when(FIFTH).then(pl.lit(HOSTILE)).otherwise("ward")),
}
JOB = """evidently = false
[source]
database = "ward.duckdb"
validation = "validation"
production = "SELECT * FROM batch"
[audit]
label = "label"
score = "score"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_job(tmp_path, batch):
    with duckdb.connect("ward.duckdb") as connection:
        for name, frame in (("validation", VALIDATION), ("batch", batch)):
            connection.from_arrow(frame.to_arrow()).create(name)
    (tmp_path / "job.toml").write_bytes(JOB.replace("\n", "\r\n").encode("utf-8-sig"))


def gist(audit):
    drift = [(entry["name"], entry["psi"]) for entry in audit["features"]]
    return audit["verdict"], audit["metrics"], audit["left_out"], audit["quality"], drift


@pytest.mark.parametrize("code", BATCHES)
def test_the_call_the_command_and_a_job_agree(code, tmp_path):
    expected = audited(VALIDATION, BATCHES[code])
    assert expected["verdict"]["code"] == code
    VALIDATION.write_parquet("validation.parquet")
    text = BATCHES[code].write_csv(separator=";", decimal_comma=True)
    (tmp_path / "batch.csv").write_bytes(f"Night report\r\n\r\n{text}".encode("cp1252"))
    write_job(tmp_path, BATCHES[code])
    command = CliRunner().invoke(main, "audit validation.parquet batch.csv --label label --score score --json")
    job = CliRunner().invoke(main, "run job.toml")
    assert command.exit_code == job.exit_code == (0 if code == "stable" else 3)
    [stored] = tmp_path.glob("audits/**/audit.json")
    assert gist(json.loads(command.stdout)) == gist(json.loads(stored.read_bytes())) == gist(expected)


def test_an_empty_batch_names_the_query(tmp_path):
    write_job(tmp_path, CLEAN.clear())
    for words in (["run", "job.toml"], ["audit", "validation", "SELECT * FROM batch", "--db", "ward.duckdb"]):
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 1
        assert "SELECT * FROM batch" in result.stderr
        assert "no rows" in result.stderr
