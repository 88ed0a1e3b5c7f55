"""How often 95% intervals hold the truth, and how often each verdict is given, in simulation.

Usage: python -m benchmarks.coverage [--draws 200] [--only WORD] [--workers 2] [--seed 0]

The truth is scikit-learn's metric on a large fresh sample of the production distribution, outside the regions
that the audit set aside. The truth of the gap is 0.
"""

import argparse
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from multiprocessing import get_context

import duckdb
import numpy as np
import polars as pl
from sklearn import metrics

import shiftwatch
from benchmarks.worlds import World, lose_accuracy

TRUTH_ROWS = 50  # for each row of the batch, so that the truth's own error is slight
BASES = ("ipw", "expected", "observed", "gap")
SCORERS = {
    "binary": {
        "accuracy": lambda t: metrics.accuracy_score(t["label"], t["prediction"]),
        "f1": lambda t: metrics.f1_score(t["label"], t["prediction"]),
        "roc_auc": lambda t: metrics.roc_auc_score(t["label"], t["score"]),
        "log_loss": lambda t: metrics.log_loss(t["label"], t["score"]),
    },
    "multiclass": {
        "accuracy": lambda t: metrics.accuracy_score(t["label"], t["prediction"]),
        "f1_macro": lambda t: metrics.f1_score(t["label"], t["prediction"], average="macro"),
    },
    "regression": {
        "mae": lambda t: metrics.mean_absolute_error(t["label"], t["prediction"]),
        "rmse": lambda t: metrics.root_mean_squared_error(t["label"], t["prediction"]),
        "r2": lambda t: metrics.r2_score(t["label"], t["prediction"]),
    },
}


@dataclass(frozen=True)
class Setting:
    world: World
    validation: int
    production: int
    loss: float = 0.0

    def __str__(self) -> str:
        world = self.world
        traits = ["rare"] * world.rare + ["clustered"] * (world.cluster > 1) + ["5-point loss"] * bool(self.loss)
        sizes = f"{self.validation:,}/{self.production:,} x {world.features}"
        return ", ".join([world.task, f"AUC {world.auc}", sizes, *traits])


SETTINGS = [
    Setting(World("binary", 0.5), 1000, 1000),
    Setting(World("binary", 0.5, features=50), 300, 5000),
    Setting(World("binary", 0.5, features=50), 5000, 300),
    Setting(World("multiclass", 0.5), 2000, 2000),
    Setting(World("regression", 0.5), 2000, 2000),
    Setting(World("binary", 0.65), 1000, 1000),
    Setting(World("binary", 0.75), 5000, 5000),
    Setting(World("binary", 0.85), 1000, 1000),
    Setting(World("binary", 0.85), 5000, 5000),
    Setting(World("binary", 0.75), 50_000, 50_000),
    Setting(World("binary", 0.7, rare=True), 5000, 5000),
    Setting(World("binary", 0.7, cluster=10), 5000, 5000),
    Setting(World("multiclass", 0.7), 2000, 2000),
    Setting(World("multiclass", 0.85), 5000, 5000),
    Setting(World("regression", 0.7), 1000, 1000),
    Setting(World("regression", 0.85), 5000, 5000),
    Setting(World("regression", 0.7, cluster=10), 5000, 5000),
    Setting(World("binary", 0.7), 5000, 5000, loss=0.05),
]


@lru_cache(maxsize=1)
def population(setting: Setting) -> pl.DataFrame:
    world = setting.world
    rows = world.draw(TRUTH_ROWS * max(setting.production, 8000), np.random.default_rng(2**31), production=True)
    return (
        rows.with_columns(pl.selectors.by_name("label", "prediction").cast(pl.Enum(list("abcd"))).to_physical())
        if world.task == "multiclass"
        else rows
    )


def true_metrics(world: World, rows: pl.DataFrame) -> dict[str, float]:
    columns = {name: rows[name].to_numpy() for name in ("label", "prediction", "score") if name in rows.columns}
    return {name: score(columns) for name, score in SCORERS[world.task].items()}


@lru_cache(maxsize=1)
def whole_truth(setting: Setting) -> dict[str, float]:
    return true_metrics(setting.world, population(setting))


def truth(setting: Setting, overlap: dict) -> dict[str, float]:
    if not overlap["regions"]:
        return whole_truth(setting)
    unknown = " OR ".join(f"({region['sql']})" for region in overlap["regions"])
    known = duckdb.from_arrow(population(setting).to_arrow()).filter(f"NOT coalesce({unknown}, false)")
    return true_metrics(setting.world, pl.DataFrame(known))


def one_draw(setting: Setting, seed: int, draw: int) -> dict[str, float]:
    rng, world = np.random.default_rng([seed, SETTINGS.index(setting), draw]), setting.world
    validation, batch = world.draw(setting.validation, rng), world.draw(setting.production, rng, production=True)
    if setting.loss:
        batch = lose_accuracy(batch, setting.loss, rng)
    audit = shiftwatch.audit(validation, batch, seed=draw, **world.settings).to_dict()
    found = {"alert": bool(audit["alerts"]), "degraded": audit["verdict"]["code"] == "model_degraded"}
    # Rows that no rule describes cannot be taken out of the truth.
    if not setting.loss and not audit["overlap"]["diffuse_share"]:
        for name, value in truth(setting, audit["overlap"]).items():
            for basis in BASES:
                estimate, target = audit["metrics"][name][basis], 0 if basis == "gap" else value
                found[f"{basis} {name}"] = (
                    estimate["value"] is not None and estimate["low"] <= target <= estimate["high"]
                )
    return found


def row(setting: Setting, draws: list[dict[str, float]]) -> str:
    values = defaultdict(list)
    for draw in draws:
        for key, value in draw.items():
            values[key].append(value)
    share = {key: 100 * np.mean(seen) for key, seen in values.items()}
    covered = [" ".join(f"{value:.0f}" for key, value in share.items() if key.startswith(basis)) for basis in BASES]
    return f"| {setting} | {' | '.join(covered)} | {share['alert']:.1f} | {share['degraded']:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", nargs="*", default=[""], help="settings whose name holds one of these")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["POLARS_MAX_THREADS"] = "1"
    print(f"| Setting | {' | '.join(BASES)} | any alert | degraded |\n{'|---' * 7}|")
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        for setting in SETTINGS:
            if any(word in str(setting) for word in options.only):
                draws = pool.map(partial(one_draw, setting, options.seed), range(options.draws), chunksize=5)
                print(row(setting, list(draws)), flush=True)


if __name__ == "__main__":
    main()
