"""Simulated models, and three changes in what their labels mean: noise, a new base rate, and a new cause."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax

CHANGES = {"noise": "none", "base rate": "recalibrate", "new cause": "retrain"}  # and the advice that each calls for
CLASSES = np.array(["a", "b", "c", "d"])


@dataclass(frozen=True)
class Setting:
    """Each seed draws its own coefficients, its own strength of change, and its own kind of new cause."""

    name: str
    task: str = "binary"
    rare: bool = False  # about 7% positives
    flawed: bool = False  # the model never knew one of the causes, and is miscalibrated
    skewed: bool = False  # a regression's errors
    weighted: bool = False  # the commonest outcome is kept one time in two
    timed: bool = False
    flips: bool = False  # noise turns a label over, and so moves the base rate. Otherwise it redraws the label
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        score = {"binary": {"score": "score"}, "multiclass": {"score": "score_{class}"}}
        given = score.get(self.task, {"prediction": "prediction"}) | {"label": "label", "task": self.task}
        return given | ({"weight": "weight"} if self.weighted else {}) | self.options

    def draw(
        self, rows: int, seed: int, change: str | None = None, batch: int = 0, strength: float = 1
    ) -> pl.DataFrame:
        world, rng = np.random.default_rng(seed), np.random.default_rng([seed, batch, change is not None])
        x, region = rng.standard_normal((8, rows)), rng.integers(4, size=rows)
        slopes = world.standard_normal((4, 4))
        slopes *= world.uniform(1.8, 2.8) / np.linalg.norm(slopes, axis=1, keepdims=True)
        seen = slopes @ x[:4] - 4.2 * self.rare
        strength, sign = strength * world.uniform(0.8, 1.2), world.choice([-1, 1])
        causes = 2 * x[5], 3.5 * (x[5] > 0.5) - 1, -4.0 * (region == 1) + 1, 2 * np.abs(x[5]) * np.sign(x[6])
        moved = {"base rate": 2.0 * sign, "new cause": 1.2 * causes[world.integers(4)]}.get(change or "", 0) * strength
        truth = seen.copy()
        truth[0] += moved * (1.5 if self.task == "multiclass" else 1) + self.flawed * (0.9 * x[4] + 0.4)
        noisy = rng.random(rows) < 0.25 * strength * (change == "noise")
        columns: dict[str, Any] = {f"x{at}": values for at, values in enumerate(x)} | {"region": CLASSES[region]}
        if self.task == "regression":
            errors = rng.exponential(size=rows) - np.log(2) if self.skewed else rng.standard_normal(rows)
            label = 20 + truth[0] + errors * (1 + strength * (change == "noise"))
            columns |= {"prediction": 20 + seen[0], "label": label}
        elif self.task == "binary":
            label = rng.random(rows) < expit(truth[0])
            score = expit(seen[0] * (1 + 0.5 * self.flawed))
            label = np.where(noisy, rng.random(rows) < 0.5 if self.flips else rng.permutation(label), label)
            columns |= {"score": score, "label": label.astype(int)}
        else:
            label = (truth + rng.gumbel(size=truth.shape)).argmax(axis=0)
            columns |= {f"score_{name}": each for name, each in zip(CLASSES, softmax(seen, axis=0), strict=True)}
            columns["label"] = CLASSES[np.where(noisy, rng.permutation(label), label)]
        frame = pl.DataFrame(columns)
        if self.timed:
            start = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=batch)
            frame = frame.with_columns(
                at=pl.datetime_range(start, start + timedelta(seconds=rows - 1), "1s", eager=True)
            )
        if self.weighted:
            frame = frame.filter((pl.col("label") == 1) | pl.Series(rng.random(rows) < 0.5))
            frame = frame.with_columns(weight=2.0 - pl.col("label"))
        return frame


def _by(metric: str) -> dict[str, str]:
    return {"primary_metric": metric}


SETTINGS = (
    Setting("Binary, accuracy"),
    Setting("Binary, accuracy, flawed model", flawed=True),
    Setting("Binary, accuracy, row weights", weighted=True),
    Setting("Binary, accuracy, in time order", timed=True, options={"time": "at"}),
    Setting("Binary, cost", options=_by("cost") | {"costs": {"fp": 1, "fn": 3}, "threshold": 0.25}),
    Setting("Binary, Brier score", options=_by("brier")),
    Setting("Binary, accuracy, labels flipped", flips=True),
    Setting("Binary, log loss, labels flipped", flips=True, options=_by("log_loss")),
    Setting("Rare positives, average precision", rare=True, options=_by("average_precision")),
    Setting("Binary, ROC AUC", options=_by("roc_auc")),
    Setting("Rare positives, F1", rare=True, options=_by("f1") | {"threshold": 0.3}),
    Setting("Four classes, accuracy", "multiclass"),
    Setting("Four classes, macro F1, flawed model", "multiclass", flawed=True, options=_by("f1_macro")),
    Setting("Regression, MAE", "regression"),
    Setting("Regression, MAE, skewed errors", "regression", skewed=True),
    Setting("Regression, RMSE, flawed model", "regression", flawed=True, options=_by("rmse")),
)
