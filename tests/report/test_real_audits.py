import re

import numpy as np
import polars as pl
import pytest

import shiftwatch
from shiftwatch.report.page import render_report
from shiftwatch.report.sections.data import columns
from shiftwatch.report.text import markdown_summary, terminal_summary

OUTPUTS = {
    "binary": {"label": "sick", "score": "risk", "costs": {"fp": 1, "fn": 5}, "segments": ["ward"]},
    "multiclass": {"label": "band", "prediction": "guessed_band"},
    "regression": {"label": "days", "prediction": "guessed_days", "metrics": ["all"]},
    "shift alone": {},
}


def patients(seed, mean_age, rows=600):
    random = np.random.default_rng(seed)
    age = random.normal(mean_age, 10, rows)
    risk = 1 / (1 + np.exp((60 - age) / 10))
    days = age / 10 + random.normal(size=rows)
    return pl.DataFrame(
        {
            "id": [f"secret-{seed}-{n}" for n in range(rows)],
            "age": age,
            "ward": ["secret-ward"] * 2 + random.choice(["east", "west"], rows - 2).tolist(),
            "sick": random.random(rows) < risk,
            "risk": risk,
            "days": days,
            "guessed_days": age / 10,
            "band": np.digitize(days, [5.5, 6.5]),
            "guessed_band": np.digitize(age, [55, 65]),
        }
    )


def test_an_embedding_is_listed_once_among_the_columns():
    sides = (pl.DataFrame({"note": np.random.default_rng(seed).normal(size=(200, 6))}) for seed in (0, 1))
    html = columns(shiftwatch.audit(*sides, embeddings="note").audit).__html__()
    assert html.count("6 dimensions") == 1


@pytest.mark.parametrize("task", OUTPUTS)
def test_a_real_audit_shows_no_raw_value_and_no_broken_number(task):
    audit = shiftwatch.audit(patients(0, 60), patients(1, 66), features=["age", "ward"], id="id", **OUTPUTS[task]).audit
    page = re.sub(r"<(style|script)>.*?</\1>", "", render_report(audit), flags=re.DOTALL)
    for text in (page, terminal_summary(audit), markdown_summary(audit)):
        assert "Shift AUC" in text
        assert re.findall(r"secret-\w+|\b(?:nan|inf|None(?! of))\b", text) == []


def test_null_scores_are_given_as_the_reason():
    batch = patients(1, 60).with_columns(risk=pl.lit(None, pl.Float64), rival="risk")
    validation = patients(0, 60).with_columns(rival="risk")
    audit = shiftwatch.audit(
        validation, batch, features=["age"], label="sick", score="risk", challengers=["rival"]
    ).audit
    page = render_report(audit)
    assert "Observed, Gap: undefined. No row of the batch has a usable score" in page
    assert re.findall("no labels yet|too few rows, or no features|is unlike the validation|clearly beat", page) == []


@pytest.mark.parametrize("in_validation", [1, 100])
def test_a_challenger_on_another_scale_is_not_called_worse(in_validation):
    risk = pl.col("risk")
    sides = (
        patients(seed, 60).with_columns(percent=risk * times, margin=(risk / (1 - risk)).log())
        for seed, times in enumerate((in_validation, 100))
    )
    audit = shiftwatch.audit(
        *sides, features=["age"], label="sick", score="risk", challengers=["percent", "margin"]
    ).audit
    percent, margin = audit.challengers
    assert (percent.p_value, margin.observed_difference.value) == (None, 0)
    assert "on another scale" in render_report(audit)
    assert "Not compared" in render_report(audit)
