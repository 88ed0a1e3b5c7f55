"""Simulated models whose true metrics are known, for the coverage and verdict benchmarks and the tests."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, ndtri, softmax

CLASSES = np.array(["a", "b", "c", "d"])


@dataclass(frozen=True)
class World:
    """Normal features, of which the first two move in production. The model misses part of the truth."""

    task: str = "binary"
    auc: float = 0.5  # of the best possible classifier between validation and production
    features: int = 8
    rare: bool = False  # about 3% positives
    cluster: int = 1  # rows that share a group, part of their features and part of their noise

    @property
    def settings(self) -> dict[str, str]:
        score = {"binary": {"score": "score"}, "multiclass": {"score": "score_{class}"}, "regression": {}}[self.task]
        group = {"group": "group"} if self.cluster > 1 else {}
        return {"task": self.task, "label": "label", "prediction": "prediction", **score, **group}

    @property
    def shift(self) -> np.ndarray:
        return np.sqrt(2) * ndtri(self.auc) * np.array([[0.8], [0.6]])

    def draw(self, rows: int, rng: np.random.Generator, production: bool = False) -> pl.DataFrame:
        group = np.arange(rows) // self.cluster

        def normal(columns: int) -> np.ndarray:
            own = rng.standard_normal((columns, rows))
            shared = rng.standard_normal((columns, group[-1] + 1))[:, group]
            return own if self.cluster == 1 else (own + shared) / np.sqrt(2)

        x = normal(self.features)
        if production:
            x[:2] += self.shift
        columns = {f"x{at}": values for at, values in enumerate(x)}
        columns["x3"] = np.exp(x[3])
        columns["x4"] = np.array(["north", "east", "south", "west"])[np.digitize(x[4], [-0.5, 0.3, 1.2])]
        if self.cluster > 1:
            columns["group"] = group + production * 10**9
        return pl.DataFrame(columns | getattr(self, f"_{self.task}")(x, normal(1)[0], rng))

    def _binary(self, x: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        base = -4.6 if self.rare else -0.3
        seen = 0.5 * x[0] + 1.5 * x[2] - 0.7 * x[3] + base
        truth = base + (seen - base) * (0.4 + 0.9 * expit(-1.5 * x[0])) + 0.5 * x[1] * x[2] + 0.4 * (x[4] > 0.3)
        score = expit(seen)
        label = rng.random(len(noise)) < expit(truth + 0.8 * noise)
        return {
            "score": score,
            "prediction": (score >= (0.1 if self.rare else 0.5)).astype(int),
            "label": label.astype(int),
        }

    def _multiclass(self, x: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        seen = np.array([1.5 * x[2], 0.5 * x[0] - 1.5 * x[2], 1.5 * x[3], 0.4 * x[1] - 1.2 * x[3] - 0.5])
        truth = seen * (0.6 + 1.2 * expit(-1.5 * x[0])) + np.array(
            [0.5 * x[1] * x[2], 0.8 * noise, x[4] > 0.3, 0 * noise]
        )
        label = (truth + rng.gumbel(size=truth.shape)).argmax(axis=0)
        scores = {f"score_{name}": values for name, values in zip(CLASSES, softmax(seen, axis=0), strict=True)}
        return scores | {"prediction": CLASSES[seen.argmax(axis=0)], "label": CLASSES[label]}

    def _regression(self, x: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        prediction = 50 + 2 * x[0] + 5 * x[2] - 3 * x[3]
        missed = 0.8 * x[1] * x[2] + 0.7 * np.maximum(x[1], 0) + (x[4] > 0.3)
        return {"prediction": prediction, "label": prediction + missed + noise * (1 + 3 * expit(1.5 * x[0]))}


def lose_accuracy(batch: pl.DataFrame, points: float, rng: np.random.Generator) -> pl.DataFrame:
    """A binary batch whose labels have turned against the model on this share of rows."""
    right = (batch["label"] == batch["prediction"]).to_numpy()
    turned = right & (rng.random(len(batch)) < points / right.mean())
    return batch.with_columns(label=np.where(turned, 1 - batch["label"].to_numpy(), batch["label"].to_numpy()))
