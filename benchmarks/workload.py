"""Synthetic scored tables of any size, for timing. They are written once and kept under benchmarks/.work."""

import shutil
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, softmax

WORK = Path(__file__).parent / ".work"
FILE_ROWS = 1_000_000
ROW, FEATURES = pl.int_range(pl.len()), pl.col(r"^f\d+$")
LOT = ROW.hash(1) % 1000


class Form(NamedTuple):
    """A way in which users hold the same rows. `change` also learns whether they are production's."""

    change: Callable[[pl.DataFrame, bool], pl.DataFrame] = lambda rows, moved: rows
    settings: dict[str, object] = {}


def _picked(rows: pl.DataFrame, moved: bool) -> pl.DataFrame:
    kept = pl.when(LOT < 20)
    return rows.with_columns(label=kept.then("label"), label_weight=kept.then(50.0)) if moved else rows


def _dated(rows: pl.DataFrame, moved: bool) -> pl.DataFrame:
    seconds = 60 * 86_400 + ROW * 86_400 // pl.len() if moved else ROW * 60 * 86_400 // pl.len()
    return rows.with_columns(scored_at=pl.datetime(2026, 1, 1) + pl.duration(seconds=seconds))


FORMS = {
    "parquet": Form(),
    "csv": Form(),
    "json": Form(lambda rows, _: rows.with_columns(inputs=pl.struct(FEATURES).struct.json_encode()).drop(FEATURES)),
    "weights": Form(lambda rows, _: rows.with_columns(w=1 + LOT / 300), {"weight": "w"}),
    "versions": Form(lambda rows, _: rows.with_columns(v=LOT % 10), {"model_version": "v"}),
    "picked": Form(_picked),
    "dated": Form(_dated),
}


@dataclass(frozen=True)
class Workload:
    """One feature in five is text; others are skewed, whole numbers or partly null. Three move in production."""

    validation: int
    production: int
    features: int
    classes: int = 2  # 0 for regression
    levels: int = 400  # of the widest text feature
    embedding: int = 0
    form: str = "parquet"  # or another of FORMS

    def __str__(self) -> str:
        return f"{self.validation:,} / {self.production:,} x {self.features}"

    @property
    def settings(self) -> dict[str, object]:
        score = {0: {}, 2: {"score": "score"}}.get(self.classes, {"score": "score_{class}"})
        return {"label": "label", "prediction": "prediction", **score, **FORMS[self.form].settings}

    def files(self) -> tuple[Path, Path]:
        """The validation file, and production's file or, beyond a million rows, its folder of files."""
        folder = WORK / "-".join(map(str, astuple(self)))
        suffix = ".csv" if self.form == "csv" else ".parquet"
        validation = folder / f"validation{suffix}"
        production = folder / (f"production{suffix}" if self.production <= FILE_ROWS else "production")

        def write(count: int, moved: bool, path: Path) -> None:
            rows = FORMS[self.form].change(self.rows(count, moved, rng), moved)
            (rows.write_csv if suffix == ".csv" else rows.write_parquet)(path)

        if not validation.exists():
            shutil.rmtree(folder, ignore_errors=True)
            (folder if production.suffix else production).mkdir(parents=True)
            rng = np.random.default_rng(astuple(self)[:-1])
            for start in range(0, self.production, FILE_ROWS):
                path = production if production.suffix else production / f"{start:012}{suffix}"
                write(min(FILE_ROWS, self.production - start), True, path)
            write(self.validation, False, validation)
        return validation, production

    def rows(self, count: int, moved: bool, rng: np.random.Generator) -> pl.DataFrame:
        drivers = rng.standard_normal((4, count)) + moved * np.array([[0.55], [0], [-0.25], [0]])
        columns = {}
        for at in range(self.features):
            values = pl.Series(drivers[at] if at < 4 else rng.standard_normal(count))
            if at % 5 == 4:
                levels = (6, self.levels, 3, 40)[at // 5 % 4]
                codes = (levels * rng.random(count) ** (1.4 if moved and at == 4 else 2)).astype(int)
                values = pl.Series([f"kind {code}" for code in range(levels)]).gather(codes)
            elif at % 7 == 5:
                values = (values.exp() * 30).round().cast(pl.Int64)
            else:
                values = values.round(5).set(pl.Series(rng.random(count) < 0.04 * (at % 8 == 7)), None)
            columns[f"f{at}"] = values
        if self.embedding:
            columns["vector"] = pl.Series(rng.standard_normal((count, self.embedding), np.float32) + 0.01 * moved)
        return pl.DataFrame(columns | self._outputs(drivers, rng))

    def _outputs(self, drivers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        seen, missed = 1.4 * drivers[0] - drivers[1], 0.7 * drivers[2] * drivers[3]
        if self.classes == 0:
            return {"prediction": seen, "label": seen + missed + rng.standard_normal(len(seen))}
        if self.classes == 2:
            label = rng.random(len(seen)) < expit(0.8 * seen + missed)
            return {"score": expit(seen), "prediction": (seen > 0).astype(int), "label": label.astype(int)}
        logits = np.random.default_rng(0).normal(0, 2, (self.classes, 4)) @ drivers
        scores = {f"score_{at}": values for at, values in enumerate(softmax(logits, axis=0))}
        label = (0.9 * logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
        return scores | {"prediction": logits.argmax(axis=0), "label": label}
