"""Cross-fitted LightGBM that improves on a starting model, for as long as held-out rows agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import lightgbm as lgb
import numpy as np
from scipy.special import logit

from shiftwatch.arrays import Floats, Ints
from shiftwatch.stats.linear import log_loss
from shiftwatch.stats.parallel import side_by_side

Objective = Literal["binary", "l2", "gamma"]
LOSSES: dict[Objective, Callable[[Floats, Floats], Floats]] = {
    "binary": log_loss,
    "l2": lambda raw, y: (raw - y) ** 2,
    "gamma": lambda raw, y: raw + y * np.exp(-raw),
}
LINKS: dict[Objective, Callable[[Floats], Floats]] = {
    "binary": lambda p: logit(p.clip(1e-300, 1 - 1e-16)),
    "l2": np.asarray,
    "gamma": np.log,
}
FEWEST_ROWS, FEWEST_TRAINING_ROWS = 100, 40  # in all, and for one fold's model: 40 rows fill two leaves
ROUNDS_PER_CHECK = 6  # for speed: each check scores every held-out row
MOST_CHECKS = 30  # bounds the time
# A check must save this share of the starting loss, plus this share of what is saved so far; both are choices.
LEAST_GAIN, LEAST_FURTHER_GAIN = 2e-4, 0.005
QUIET: dict[str, Any] = {"verbosity": -1}  # LightGBM keeps its log level for each thread


@dataclass(frozen=True)
class Problem:
    x: Floats
    y: Floats
    folds: Ints
    starts: Sequence[Floats]  # for each fold's model, the starting raw score of every row
    categorical: Sequence[int]
    objective: Objective
    least_z: float = 0.0  # standard errors by which the trees must beat the start to be kept


@dataclass(frozen=True)
class Trees:
    """What the trees add to the start. There are no boosters where they add nothing."""

    boosters: Sequence[lgb.Booster]
    rounds: int
    held_out: Floats

    def predict(self, x: Floats, fold: int) -> Floats:
        if not self.boosters or not len(x):
            return np.zeros(len(x))
        booster = self.boosters[fold]
        return np.asarray(booster.predict(x, num_iteration=self.rounds, raw_score=True, num_threads=1, **QUIET))

    def gains(self, features: int) -> Floats:
        by_fold = [booster.feature_importance("gain", self.rounds) for booster in self.boosters]
        return np.asarray(np.sum([np.zeros(features), *by_fold], axis=0))


def boost(problem: Problem) -> Trees:
    """Grow every fold's trees in step, and stop where the loss over all held-out rows is least."""
    rows, loss_of = len(problem.y), LOSSES[problem.objective]
    held = [np.flatnonzero(problem.folds == fold) for fold in range(len(problem.starts))]
    nothing = Trees((), 0, np.zeros(rows))
    if rows < FEWEST_ROWS or rows - max(map(len, held)) < FEWEST_TRAINING_ROWS or not (boosters := _boosters(problem)):
        return nothing
    start, added = np.zeros(rows), np.zeros(rows)
    for index, fold_start in zip(held, problem.starts, strict=True):
        start[index] = fold_start[index]

    def grow(fold: int) -> None:
        boosters[fold].reset_parameter(QUIET)
        for _ in range(ROUNDS_PER_CHECK):
            boosters[fold].update()
        boosters[fold].eval_valid(partial(record, held[fold]))

    def record(index: Ints, predictions: Floats, _: lgb.Dataset) -> list[tuple[str, float, bool]]:
        added[index] = LINKS[problem.objective](predictions)
        return []

    first = loss_of(start, problem.y)
    best, least = nothing, first
    for check in range(1, MOST_CHECKS + 1):
        side_by_side(grow, range(len(boosters)))
        losses = loss_of(start + added, problem.y)
        gain = least.mean() - losses.mean()
        if gain > 0:
            best, least = Trees(boosters, check * ROUNDS_PER_CHECK, added.copy()), losses
        if gain <= LEAST_GAIN * abs(first.mean()) + LEAST_FURTHER_GAIN * (first.mean() - least.mean()):
            break
    saved = first - least
    for booster in boosters:
        booster.free_dataset()
    return best if saved.mean() > problem.least_z * saved.std() / np.sqrt(rows) else nothing


def _boosters(problem: Problem) -> list[lgb.Booster]:
    settings = _settings(len(problem.y), problem.objective)
    whole = lgb.Dataset(problem.x, problem.y, categorical_feature=list(problem.categorical), params=settings)
    whole.construct()
    if not any(whole.feature_num_bin(column) for column in range(problem.x.shape[1])):
        return []
    boosters = []
    for fold, start in enumerate(problem.starts):
        train = np.flatnonzero(problem.folds != fold)
        part = whole.subset(train, params=settings).construct()  # type: ignore[arg-type]
        booster = lgb.Booster(settings, part.set_init_score(start[train]))
        if len(held := np.flatnonzero(problem.folds == fold)):  # LightGBM scores these from its bins as it grows
            booster.add_valid(whole.subset(held, params=settings), "held out")  # type: ignore[arg-type]
        boosters.append(booster)
    return boosters


def _settings(rows: int, objective: Objective) -> dict[str, Any]:
    return {
        "objective": objective,
        # The figures are choices. More rows bear larger trees and longer steps, and so need fewer rounds.
        "num_leaves": int(np.clip(np.sqrt(rows) / 10, 4, 24)),
        "learning_rate": float(np.clip(np.sqrt(rows) / 700, 0.12, 0.3)),
        "min_data_in_leaf": int(np.clip(rows / 200, 20, 100)),
        "lambda_l2": 5.0,
        "max_delta_step": 0.0 if objective == "l2" else 4.0,
        "max_bin": 127,
        "min_data_in_bin": 1,
        "bin_construct_sample_cnt": int(np.clip(rows / 20, 4000, 20_000)),  # five or more of the smallest leaf's rows
        "cat_smooth": 20.0,
        "cat_l2": 30.0,
        "max_cat_to_onehot": 16,
        "enable_bundle": False,
        "boost_from_average": False,
        "metric": "none",
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        **QUIET,
    }
