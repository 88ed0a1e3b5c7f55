import json

import polars as pl
import pytest

import shiftwatch
from shiftwatch.errors import SettingsError
from shiftwatch.report.page import render_report
from tests.nightly.shop import cli, rows
from tests.pipeline.samples import audit, fired, sides

SCORED = {"id": "id", "label": "label", "score": "score"}
VALIDATION, TINY = rows(300, 0), rows(5, 1)


def examples(scores, labels=(1, 0, 1)):
    return pl.DataFrame({"id": ["a", "<b>", "c"], "label": labels, "score": scores})


def checked(golden, batch=TINY, **settings):
    return shiftwatch.audit(VALIDATION, batch, golden=golden, **SCORED | settings).audit


def test_a_miss_leads_the_verdict_even_on_a_tiny_batch():
    found = checked(examples([0.9, 0.8, 0.7]))
    assert (found.verdict.code, fired(found)["golden"]) == ("model_degraded", "critical")
    assert found.verdict.summary == "The model gets 1 of 3 golden examples wrong: <b>."
    assert found.rows.needed
    assert "psi" not in found.checked
    assert "&lt;b&gt;" in (page := render_report(found))
    assert "2 of 3 examples right" in page


def test_a_pass_on_a_tiny_batch_is_checked_at_the_threshold():
    found = checked(examples([0.9, 0.8, 0.85]), threshold=0.85)
    assert "golden" in found.checked
    assert "golden" not in fired(found)


@pytest.mark.parametrize(
    ("golden", "words"),
    [
        (pl.DataFrame(), "has no rows"),
        (examples([0.9, None, 0.7]), "no usable output for 1 of 3 golden examples: <b>"),
        (examples([0.9, 0.1, 0.7], [None, 0, None]), "no usable label for 2 of 3 golden examples: a, c"),
    ],
)
def test_what_cannot_be_checked_is_no_pass_and_leaves_the_other_rules_judged(golden, words):
    found = checked(golden, rows(300, 1))
    assert (found.verdict.code, fired(found)) == ("inconclusive", {"golden": "critical"})
    assert words in found.verdict.summary
    assert "gap" in found.checked


def test_a_missing_column_is_named():
    with pytest.raises(SettingsError, match=r"'label'.*golden set"):
        checked(examples([0.9, 0.1, 0.7]).drop("label"))


def test_regression_takes_a_tolerance():
    golden = pl.DataFrame({"label": [0.1, 10, 10], "prediction": [0.4, 10.31, 9.0]})
    found = audit(*sides("regression", rows=200, batch=5), "regression", golden=golden, golden_tolerance=0.3)
    assert [(miss.id, miss.output) for miss in found.golden.misses] == [("row 2", "10.31"), ("row 3", "9")]


def test_a_class_that_validation_lacks_is_compared_as_written():
    known = pl.DataFrame({"x": range(60), "label": ["a", "b", "c"] * 20, "prediction": ["a", "c", "c"] * 20})
    golden = pl.DataFrame({"label": ["a", "z", "z", "z", "b"], "prediction": ["A", "z", "y", "a", "y"]})
    found = shiftwatch.audit(known, known.head(5), label="label", prediction="prediction", golden=golden).audit
    assert [(miss.label, miss.output) for miss in found.golden.misses] == [("z", "y"), ("z", "a"), ("b", "y")]


def test_each_version_answers_for_itself():
    def both(frame):
        return pl.concat([frame.with_columns(version=pl.lit(name)) for name in ("v1", "v2")])

    golden = both(examples([0.9, 0.1, 0.7])).with_columns(score=pl.Series([0.9, 0.1, 0.7, 0.9, 0.1, 0.2]))
    found = shiftwatch.audit(both(VALIDATION), both(TINY), golden=golden, model_version="version", **SCORED).audit
    assert found.verdict.summary.endswith("wrong: c (version v2).")
    assert found.golden.wrong == 1


def test_the_command(tmp_path):
    files = [tmp_path / name for name in ("validation.csv", "batch.csv", "golden.csv")]
    for frame, file in zip((VALIDATION, TINY, examples([0.9, 0.1, 0.2])), files, strict=True):
        frame.write_csv(file)
    words = ["audit", *files[:2], "--golden", files[2], *(f"--{k}={v}" for k, v in SCORED.items()), "--json"]
    ran = cli(*words, "--fail-on", "critical")
    found = json.loads(ran.stdout)
    assert (ran.exit_code, found["golden"]["misses"][0]["id"]) == (3, "c")
    assert "--golden" in found["provenance"]["command"]
    files[2].write_text("id,label,score\n")
    assert "has no rows" in json.loads(cli(*words).stdout)["alerts"][0]["message"]
