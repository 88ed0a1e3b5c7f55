"""What there is to know about one metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.metrics.sums import Need, RowLoss, Total, mean

NO_ROWS = "There is no labelled row to compute it on."
NO_SCORES = "It needs the model's scores. Name their column with the score setting."
NOT_NEGATIVE = (0.0, np.inf)
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    formula: Callable[..., Floats]  # takes one block of sums for each need; NaN where undefined
    needs: tuple[Need, ...]
    row_loss: RowLoss  # its own, or the nearest; higher is worse
    higher_is_better: bool = True
    scale: Literal["share", "unit", "loss"] = "share"
    bounds: tuple[float, float] = (0.0, 1.0)
    reads: Literal["predictions", "scores", "probabilities", "either"] = "predictions"
    undefined_when: str = NO_ROWS
    unavailable: str | None = None  # why this model's outputs cannot give it on any rows
    noise_power: int = 0  # where noise inflates it: the power of it to which noise adds its variance

    @property
    def is_loss(self) -> bool:
        return self.scale == "loss" or self.bounds[1] == np.inf

    @property
    def needs_scores(self) -> bool:
        return self.reads in ("scores", "probabilities")


def mean_loss(name: str, title: str, loss: RowLoss, bounds: tuple[float, float] = NOT_NEGATIVE) -> Definition:
    """The metric that is the mean of a per-row loss."""
    return Definition(name, title, mean, (Total(loss),), loss, higher_is_better=False, scale="loss", bounds=bounds)
