"""How many labels picking saves, and whether the intervals from picked labels hold.

Run as `python -m benchmarks.labels [--cases FOLDER]`. The truth is the metric of the fully labelled batch.
Each batch is audited once, and its models serve every draw, since no model reads a production label. `--whole N` runs N
complete audits of each batch too, and says how far their figures differ. `--verdicts N` instead goes from report
to pick to verdict, on N fresh pairs of sides.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import numpy as np
import polars as pl
from scipy.special import expit

import shiftwatch
from benchmarks.cases import read_cases
from benchmarks.worlds import World, lose_accuracy
from shiftwatch.dataset.label_weights import LabelWeightCounts, drawn
from shiftwatch.estimation.estimators import cell_errors
from shiftwatch.estimation.picked import Picks
from shiftwatch.pipeline.performance import make_scorer
from shiftwatch.results.estimate import Estimate
from shiftwatch.shift.comparison import arrange
from shiftwatch.stats.parallel import one_blas_thread

UNIFORM_DRAWS, REDRAWS = 4000, 600
RARE = 0.15  # share of positives


@dataclass(frozen=True)
class Trial:
    name: str
    metric: str
    validation: pl.DataFrame
    batch: pl.DataFrame
    settings: dict[str, object]

    def audit(self, weights: np.ndarray) -> shiftwatch.Result:
        picked = pl.Series(weights > 0)
        batch = self.batch.with_columns(
            label=pl.when(picked).then("label"), label_weight=pl.when(picked).then(pl.Series(weights))
        )
        return shiftwatch.audit(self.validation, batch, **self.settings, primary_metric=self.metric)

    def plain(self, rows: np.ndarray) -> np.ndarray:
        """The metric of each set of rows, by its textbook formula."""
        label, predicted = (self.batch[name].to_numpy() for name in ("label", "prediction"))
        if self.metric == "f1":
            both, either = (label == 1) & (predicted == 1), 1.0 * (label == 1) + (predicted == 1)
            return 2 * both[rows].sum(axis=-1) / np.maximum(1, either[rows].sum(axis=-1))
        return (np.abs(label - predicted) if self.metric == "mae" else label == predicted)[rows].mean(axis=-1)


def picked_estimates(
    trial: Trial, labels: int, draws: int, names: list[str]
) -> Iterator[tuple[np.ndarray, dict[str, Estimate]]]:
    result = trial.audit(np.zeros(len(trial.batch)))
    dataset = result._outcome.dataset
    settings, (rows, order) = dataset.plan.settings, arrange(dataset.sample)
    model = result._outcome.model
    side, scorer = model.side(rows), make_scorer(dataset, settings).only(names)
    rows, remembering = rows.only([]), SimpleNamespace(side=lambda *_: side)
    classes, truth = dataset.schema.classes, trial.batch["label"]
    truth = truth.cast(pl.String).replace_strict(classes, range(len(classes))) if classes else truth
    for seed in range(draws):
        weights = result._picker.weights(labels, crc32(trial.name.encode()) + seed)
        given = np.where(weights > 0, weights, np.nan)[order]
        now = replace(rows, labels=truth.to_numpy()[order] + 0 * given, keys=rows.keys.with_columns(label_weight=given))
        picks = Picks(LabelWeightCounts.of(now), now[drawn(now)], None)
        _, picked = picks.weigh(now, np.ones(len(now)), picks.rows.usable, remembering)
        weighted = model.weighted(picked, None, model.rows.usable, True, 0.0)
        found = replace(weighted, cell_errors=cell_errors(picked, model.seed)).picking_draws(scorer)
        yield weights, {each.name: found[each.name].estimate(each.bounds) for each in scorer.definitions}


def uniform_labels(trial: Trial, truth: float, error: float, labels: int) -> float:
    """How many uniform labels have that error: measured near the answer, and scaled from there."""
    rng, size, count = np.random.default_rng(0), len(trial.batch), float(labels)
    for _ in range(2):
        near = min(round(count), size - 1)
        rows = np.array([rng.choice(size, near, replace=False) for _ in range(UNIFORM_DRAWS)])
        count = 1 / (1 / size + (1 / near - 1 / size) * error**2 / np.mean((trial.plain(rows) - truth) ** 2))
    return count


def judge(trial: Trial, labels: int, draws: int, whole: int) -> dict[str, object]:
    truth = float(trial.plain(np.arange(len(trial.batch))))
    weights, found = zip(*picked_estimates(trial, labels, draws, [trial.metric]), strict=True)
    estimates = [each[trial.metric] for each in found]
    errors = np.array([each.value for each in estimates]) - truth
    error = float(np.sqrt(np.mean(errors**2)))
    differences = [0.0]  # copies of a row can swap places once some have labels
    for each, estimate in zip(weights[:whole], estimates, strict=False):
        metric = trial.audit(each).audit.metrics[trial.metric]
        found = metric.overall or metric.observed
        apart = np.subtract([found.value, found.low, found.high], [estimate.value, estimate.low, estimate.high])
        differences.append(np.abs(apart).max() / (found.high - found.low))
    return {
        "batch": trial.name,
        "metric": trial.metric,
        "truth": truth,
        "bias_in_errors": float(errors.mean() / error),
        "labels_saved": 1 - labels / uniform_labels(trial, truth, error, labels),
        "whole_differs_by_widths": float(max(differences)),
        "coverage": float(np.mean([each.low <= truth <= each.high for each in estimates])),
    }


def simulated() -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    worlds = {
        "binary": (World(auc=0.6), "accuracy"),
        "rare positives": (World(auc=0.6, rare=True), "f1"),
        "multiclass": (World("multiclass", 0.6), "accuracy"),
        "regression": (World("regression", 0.6), "mae"),
    }
    for name, (world, metric) in worlds.items():
        validation, batch = world.draw(5000, rng), world.draw(10_000, rng, production=True)
        yield Trial(name, metric, validation, batch, world.settings)
        shuffled = batch.with_columns(label=batch["label"].shuffle(0))
        yield Trial(f"{name}, shuffled labels", metric, validation, shuffled, world.settings)
        if name == "binary":
            yield Trial(f"{name}, 30 points lost", metric, validation, lose_accuracy(batch, 0.3, rng), world.settings)
        if world.task == "binary":  # the rows that are least likely to be picked hide the fault
            hidden = (batch["score"] < batch["score"].quantile(0.3)) & pl.Series(rng.random(len(batch)) < 0.2)
            faulty = batch.with_columns(label=pl.when(hidden).then(1).otherwise("label"))
            yield Trial(f"{name}, wrong where surest", metric, validation, faulty, world.settings)
    for name, metric, draw in (("sharp binary", "accuracy", _sharp), ("errors that grow", "mae", _growing)):
        settings = World("binary" if metric == "accuracy" else "regression").settings
        yield Trial(name, metric, draw(5000, rng), draw(10_000, rng), settings)


def _sharp(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """A calibrated model that is right 84% of the time."""
    score = expit(3 * (x := rng.standard_normal(rows)))
    return pl.DataFrame({"x": x, "score": score, "prediction": 1 * (x > 0), "label": 1 * (rng.random(rows) < score)})


def _growing(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Errors in proportion to the prediction, as with prices."""
    prediction = np.exp(0.5 * (x := rng.standard_normal(rows)))
    return pl.DataFrame({"x": x, "prediction": prediction, "label": prediction * rng.normal(1, 0.2, rows)})


def real(root: Path) -> Iterator[Trial]:
    """The first and the last batch of each case."""
    for case in read_cases(root):
        task = case.settings["task"]
        metrics = ["mae" if task == "regression" else "accuracy"]
        metrics += ["f1"] * (task == "binary" and case.validation["label"].mean() < RARE)
        for name in dict.fromkeys([next(iter(case.batches)), next(reversed(case.batches))]):
            for metric in metrics:
                yield Trial(f"{case.name} {name}", metric, case.validation, case.batches[name], case.settings)


def verdicts(runs: int) -> pl.DataFrame:
    """With as many labels as the report asks for: on a sound model, and after the decline that they should show."""
    world, found = World(), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        trial = Trial("", "accuracy", _sharp(10_000, rng), _sharp(5000, rng), world.settings)
        result = trial.audit(np.zeros(len(trial.batch)))
        weights = result._picker.weights(result.audit.labels_wanted.rows, seed)
        for lost in (0.0, result.audit.labels_wanted.size):
            audit = replace(trial, batch=lose_accuracy(trial.batch, lost, rng)).audit(weights).audit
            covered = audit.primary.gap.low <= -lost <= audit.primary.gap.high
            found.append((lost, audit.rows.picked, audit.verdict.code == "model_degraded", covered))
    table = pl.DataFrame(found, ["accuracy_lost", "labels", "model_degraded", "gap_coverage"], orient="row")
    return table.group_by("accuracy_lost", maintain_order=True).mean()


def against_the_best(labels: int, draws: int) -> pl.DataFrame:
    """For weak classifiers: the saving, and that of Neyman allocation with each row's true chance of being right."""
    found = []
    for trial in (each for each in simulated() if each.name in ("binary", "multiclass")):
        world, size, rng = World(trial.name, 0.6), len(trial.batch), np.random.default_rng(1)
        x, outcomes = rng.standard_normal((world.features, size)), getattr(world, f"_{trial.name}")
        x[:2] += world.shift
        redrawn = (outcomes(x, rng.standard_normal(size), rng) for _ in range(REDRAWS))
        right = np.mean([each["label"] == each["prediction"] for each in redrawn], axis=0)
        spread = np.sqrt(right * (1 - right) * REDRAWS / (REDRAWS - 1))
        least = (spread.mean() ** 2 / labels - np.mean(spread**2) / size) / (right.mean() * (1 - right.mean()))
        truth = float(trial.plain(np.arange(size)))
        values = np.array([each["accuracy"].value for _, each in picked_estimates(trial, labels, draws, ["accuracy"])])
        ours = np.mean((values - truth) ** 2) / (truth * (1 - truth))
        found.append((trial.name, truth, *(1 - labels * (variance + 1 / size) for variance in (ours, least))))
    return pl.DataFrame(found, ["batch", "accuracy", "labels_saved", "best_possible"], orient="row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a folder of real cases, in place of the simulation")
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--draws", type=int, default=600)
    parser.add_argument("--whole", type=int, default=1)
    parser.add_argument("--verdicts", type=int, default=0)
    parser.add_argument("--best", action="store_true", help="compare with the best that any design could do")
    options = parser.parse_args()
    if options.best:
        print(against_the_best(options.labels, options.draws))
        return
    if options.verdicts:
        print(verdicts(options.verdicts))
        return
    trials = real(options.cases) if options.cases else simulated()
    with one_blas_thread():
        table = pl.DataFrame([judge(trial, options.labels, options.draws, options.whole) for trial in trials])
    with pl.Config(tbl_rows=-1, float_precision=3, fmt_str_lengths=60, tbl_width_chars=160):
        print(table)
        print(table.group_by("metric", maintain_order=True).agg(pl.median("labels_saved"), pl.mean("coverage")))


if __name__ == "__main__":
    main()
