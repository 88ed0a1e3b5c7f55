"""Real data sets with a scored model. None ships with the project; docs/accuracy.md gives the folder layout."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

SCORES = {"binary": "score", "multiclass": "score_{class}", "regression": None}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    settings: dict[str, object]
    validation: pl.DataFrame
    batches: dict[str, pl.DataFrame]  # in order of time
    marks: pl.DataFrame  # batch, metric, actual, standard_error, nannyml

    def errors(self, batch: str, estimates: dict[str, float]) -> list[float]:
        """Each marked metric's error, in standard errors of the batch's own metric."""
        marks = self.marks.filter(batch=batch).iter_rows(named=True)
        return [abs(estimates[mark["metric"]] - mark["actual"]) / mark["standard_error"] for mark in marks]

    def nannyml(self, batch: str) -> dict[str, float]:
        return dict(self.marks.filter(batch=batch).select("metric", "nannyml").iter_rows())


def read_cases(root: Path) -> list[Case]:
    cases = []
    for path in sorted(root.glob("*/case.json")):
        about, folder = json.loads(path.read_text()), path.parent
        settings = {"label": "label", "prediction": "prediction", "score": SCORES[about["task"]]}
        parts = pl.read_parquet(folder / "production.parquet").partition_by("batch", as_dict=True, include_key=False)
        cases.append(
            Case(
                folder.name,
                about["kind"],
                settings | {"task": about["task"], "features": about["features"]},
                pl.read_parquet(folder / "validation.parquet"),
                {name: rows for (name,), rows in parts.items()},
                pl.read_csv(folder / "yardstick.csv", schema_overrides={"batch": pl.String}),
            )
        )
    return sorted(cases, key=lambda case: case.kind, reverse=True)
