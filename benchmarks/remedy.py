"""Is the remedy's advice right, and is its predicted gain what retraining really gives?

Usage: python -m benchmarks.remedy simulate [--runs N] [--strength S]
       python -m benchmarks.remedy streams STREAMS_FOLDER
"""

import json
from pathlib import Path

import click
import lightgbm as lgb
import numpy as np
import polars as pl

import shiftwatch
from benchmarks.changes import CHANGES, SETTINGS

VALIDATION_ROWS, BATCH_ROWS = 5000, (1500, 6000)
FIRST_SEED = 500_000  # the design was tried on lower ones
RECENT, LATER = 28, 14  # batches: those that the audit is given, and those on which the new models are scored
TREES = {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 30, "num_threads": 1, "verbosity": -1}


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--runs", default=5, help="For each model, change and batch size.")
@click.option("--strength", default=1.0, help="Of the changes.")
def simulate(runs: int, strength: float) -> None:
    """The runs whose advice is that which the change calls for. No advice counts as wrong."""
    print(f"| Model and metric | {' | '.join(CHANGES)} |\n{'|---' * (len(CHANGES) + 1)}|")
    right = np.zeros((len(SETTINGS), len(CHANGES), len(BATCH_ROWS), runs), dtype=bool)
    for at, setting in enumerate(SETTINGS):
        for kind, size, run in np.ndindex(right.shape[1:]):
            change, seed = list(CHANGES)[kind], FIRST_SEED + 1000 * at + 2 * run + size
            sides = setting.draw(VALIDATION_ROWS, seed), setting.draw(BATCH_ROWS[size], seed, change, 1, strength)
            remedy = shiftwatch.audit(*sides, remedy=True, **setting.settings).audit.remedy
            right[at, kind, size, run] = bool(remedy and remedy.advice == CHANGES[change])
        print(f"| {setting.name} | {' | '.join(f'{each.sum()}/{each.size}' for each in right[at])} |", flush=True)
    for name, part in (("All", right), *((f"{n:,} labels", right[:, :, [at]]) for at, n in enumerate(BATCH_ROWS))):
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in part.mean(axis=(0, 2, 3)))} |")


class Stream:
    def __init__(self, folder: Path) -> None:
        self.about = json.loads((folder / "stream.json").read_text())
        self.binary, model = self.about["task"] == "binary", lgb.Booster(model_file=folder / "model.txt")
        sides = [pl.read_parquet(folder / f"{side}.parquet") for side in ("validation", "production")]
        self.validation, production = (side.with_columns(output=model.predict(self.x(side))) for side in sides)
        start = pl.col("scored_at").dt.truncate({"day": "1d", "week": "1w"}[self.about["period"]])
        self.batches = production.sort("scored_at").with_columns(start=start).partition_by("start", include_key=False)

    def x(self, rows: pl.DataFrame) -> np.ndarray:
        coded = [pl.col(c).replace_strict(v, range(len(v)), default=None) for c, v in self.about["levels"].items()]
        return rows.select(self.about["features"]).with_columns(coded).cast(pl.Float64).to_numpy()

    def merit(self, rows: pl.DataFrame, outputs: np.ndarray) -> float:
        """Accuracy, or minus the MAE."""
        labels = rows["label"].to_numpy()
        return float(np.mean((outputs >= 0.5) == labels if self.binary else -np.abs(outputs - labels)))

    def retrained(self, rows: pl.DataFrame, later: pl.DataFrame) -> np.ndarray:
        """A new LightGBM model. The old one's training rows are gone, so its output stands in for them as a feature."""
        x, new = (np.column_stack([self.x(each), each["output"]]) for each in (rows, later))
        levels = [at for at, name in enumerate(self.about["features"]) if name in self.about["levels"]]
        data = lgb.Dataset(x, rows["label"].to_numpy(), categorical_feature=levels)
        return np.asarray(lgb.train(TREES | {"objective": "binary" if self.binary else "l1"}, data, 200).predict(new))

    def compare(self, night: int) -> tuple[float, ...] | None:
        """The predicted gain and its interval; the real gain from those batches, and from all; whether advised."""
        given = {"score" if self.binary else "prediction": "output", "label": "label", "task": self.about["task"]}
        *recent, batch = self.batches[night - RECENT : night]
        metric = "accuracy" if self.binary else "mae"
        audit = shiftwatch.audit(self.validation, batch, recent=recent, remedy=True, primary_metric=metric, **given)
        if not ((remedy := audit.audit.remedy) and remedy.advice):
            return None
        later = pl.concat(self.batches[night : night + LATER])
        deployed, gain = self.merit(later, later["output"].to_numpy()), remedy.retrain
        taught = self.batches[night - remedy.batches : night], [self.validation, *self.batches[:night]]
        real = [self.merit(later, self.retrained(pl.concat(each), later)) - deployed for each in taught]
        unit = 100 if self.binary else -100 / deployed
        return *(unit * (each or 0) for each in (gain.value, gain.low, gain.high, *real)), remedy.advice != "none"


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
def streams(folder: Path) -> None:
    """Gains are points of accuracy, or percent of the MAE."""
    columns = "Stream, Dates, Predicted, Real, Mean error, In the interval, Real where advised, Elsewhere, All labels"
    print(f"| {columns.replace(', ', ' | ')} |\n{'|---' * 9}|")
    for each in sorted(path for path in folder.iterdir() if path.is_dir()):
        stream = Stream(each)
        found = list(filter(None, map(stream.compare, range(RECENT, len(stream.batches) - LATER + 1, LATER))))
        predicted, low, high, real, from_all, advised = np.array(found).T
        cells = [each.name, len(found), f"{predicted.mean():+.1f}", f"{real.mean():+.1f}"]
        cells += [f"{np.abs(predicted - real).mean():.1f}", ((low <= real) & (real <= high)).sum()]
        cells += [f"{part.mean():+.1f} ({len(part)})" if len(part := real[advised == side]) else "" for side in (1, 0)]
        print(f"| {' | '.join(map(str, cells))} | {from_all.mean():+.1f} |", flush=True)


if __name__ == "__main__":
    main()
