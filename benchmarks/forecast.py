"""The forecast's error on real data that drifts, as a share of NannyML's.

Usage: python -m benchmarks.forecast CASES_FOLDER

Each batch is forecast without its labels, from earlier batches that share no rows with it.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import shiftwatch
from benchmarks.cases import Case, read_cases

EQUAL_BY_CHANCE = 0.01  # windows that overlap share far more of their rows than this


def overlap(first: pl.DataFrame, second: pl.DataFrame) -> bool:
    return first.hash_rows().is_in(second.hash_rows().implode()).mean() > EQUAL_BY_CHANCE


def score(case: Case) -> tuple[float, float, float]:
    ours, theirs, covered, batches = [], [], [], list(case.batches.items())
    for at, (name, batch) in enumerate(batches):
        recent = []
        for _, earlier in reversed(batches[:at]):
            if not any(overlap(earlier, later) for later in (batch, *recent)):
                recent.insert(0, earlier)
        if recent:
            metrics = shiftwatch.audit(
                case.validation, batch.drop("label"), recent=recent, **case.settings
            ).audit.metrics
            ours += case.errors(name, {key: metric.forecast.value for key, metric in metrics.items()})
            theirs += case.errors(name, case.nannyml(name))
            actual = case.marks.filter(batch=name).select("metric", "actual").iter_rows()
            covered += [metrics[key].forecast.low <= value <= metrics[key].forecast.high for key, value in actual]
    return np.mean(ours), np.mean(theirs), np.mean(covered)


def main() -> None:
    print("| Case | forecast | NannyML | ratio | covered |\n|---|---|---|---|---|")
    ratios = []
    for case in read_cases(Path(sys.argv[1])):
        if case.kind == "natural":
            ours, theirs, covered = score(case)
            ratios.append(ours / theirs)
            print(f"| {case.name} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} | {covered:.2f} |", flush=True)
    print(f"| mean | | | {np.mean(ratios):.2f} | |")


if __name__ == "__main__":
    main()
