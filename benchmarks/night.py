"""A job's night, in which an earlier night's labels arrive, against one audit of its batch.

python -m benchmarks.night [VALIDATION_ROWS [NIGHTS]]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.backfill import child_seconds
from benchmarks.workload import Workload
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, run_job
from tests.nightly.shop import COMMAND, Shop, day

REPEATS = 7


class Seconds(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"

    def against(self, other: "Seconds") -> str:
        return f"{self}, {self.wall / other.wall:.2f} times as long ({self.cpu / other.cpu:.2f})"


def timed(folder: Path, *words: object) -> Seconds:
    before, start = child_seconds(), time.perf_counter()
    subprocess.run([*COMMAND, *map(str, words)], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return Seconds(time.perf_counter() - start, child_seconds() - before)


def median(times: list[Seconds]) -> Seconds:
    return Seconds(*np.median(times, axis=0).tolist())


def default_job(shop: Shop, **parts: str) -> None:
    shop.job(**parts)
    shop.path.write_text(shop.path.read_text().replace("late_label_batches = 3\n", ""))


def build(folder: Path, workload: Workload, stored: int) -> Shop:
    """The next night is due, and the labels of two nights before it have come."""

    def rows(count: int, night: int) -> pl.DataFrame:
        drawn = workload.rows(count, night > 0, np.random.default_rng(night))
        return drawn.with_columns(id=night * 10**8 + np.arange(count))

    shop, nights = Shop(folder), [rows(workload.production, night) for night in range(1, stored + 2)]
    shop.sql("DROP TABLE validation")
    shop.append("validation", validation := rows(workload.validation, 0))
    validation.write_parquet(folder / "validation.parquet")
    nights[-1].drop("label").write_parquet(folder / "batch.parquet")
    dated = (rows.with_columns(scored_at=pl.lit(day(n)).str.to_datetime()) for n, rows in enumerate(nights, 1))
    shop.append("predictions", pl.concat(dated).drop("label"))
    shop.append("outcomes", pl.concat(nights[:-3]).select("id", "label"))
    default_job(shop, source='labels = "outcomes"', audit='prediction = "prediction"')
    backfill(load_job(shop.path), day(1), day(stored - 1))
    run_job(load_job(shop.path), Plan(date=day(stored)))
    shop.append("outcomes", nights[-3].select("id", "label"))
    return shop


def main(folder: Path, validation_rows: int = 30_000, stored: int = 40) -> None:
    shop = build(folder / "shop", workload := Workload(validation_rows, 5000, 20), stored)
    roles = ("--id", "id", "--label", "label", "--score", "score", "--prediction", "prediction", "--fail-on", "never")
    audits, nights = [], []
    for repeat in range(REPEATS):  # in turn, so that both meet the same machine
        # Links suffice, since a run replaces files and changes none.
        subprocess.run(["cp", "-al", shop.folder, copy := folder / str(repeat)], check=True)
        audits.append(timed(copy, "audit", "validation.parquet", "batch.parquet", *roles, "--out", "out"))
        nights.append(timed(copy, "run", "job.toml", "--date", day(stored + 1), "--fail-on", "never"))
        assert (copy / f"audits/shop/audits/{day(stored - 1)}/2").exists(), "the labels made no revision"
    print(f"One audit of {workload}: {median(audits)}")
    print(f"A night with {stored} stored: {median(nights).against(median(audits))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
