"""A job's night against one audit of its batch, then against the job's age; and a backtest of a year.

python -m benchmarks.night
"""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from msgspec.structs import replace

from benchmarks.backfill import child_seconds
from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.entry import summarise
from shiftwatch.nightly.store.history import alerts_of, store_of
from shiftwatch.nightly.store.pages import refresh_pages
from tests.nightly.shop import COMMAND, Shop, day, rows

NIGHTS, REPEATS = 40, 3


def wide(count: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng([seed, 1])
    return rows(count, seed).with_columns(**{f"f{n}": random.normal(size=count) for n in range(18)})


def build(folder: Path) -> Shop:
    """Forty nights are stored. The next is due, and the labels of two nights before it have come."""
    shop, nights = Shop(folder), [wide(5000, night) for night in range(1, NIGHTS + 2)]
    shop.sql("DROP TABLE validation")
    shop.append("validation", validation := wide(30_000, 0))
    validation.write_parquet(folder / "validation.parquet")
    nights[-1].drop("label").write_parquet(folder / "batch.parquet")
    for number, night in enumerate(nights, 1):
        shop.append("predictions", night.drop("label").with_columns(scored_at=pl.lit(day(number)).str.to_datetime()))
    shop.append("outcomes", pl.concat(nights[:-3]).select("id", "label"))
    shop.job(source='labels = "outcomes"')
    shop.path.write_text(shop.path.read_text().replace("late_label_batches = 3\n", ""))
    backfill(load_job(shop.path), day(1), day(NIGHTS - 1))
    run_job(load_job(shop.path), Plan(date=day(NIGHTS)))
    shop.append("outcomes", nights[-3].select("id", "label"))
    return shop


def age(shop: Shop, batches: int) -> None:
    """Copies audits onto earlier nights. Only those that the alert state remembers are copied whole."""
    job = load_job(shop.path)
    store = store_of(job)
    entries = store.entries()
    audits = [(entry, store.audit(entry)) for entry in entries[-NIGHTS:-3]]
    for count in range(len(entries), batches):
        (entry, audit), name = audits[count % len(audits)], day(NIGHTS - count)
        audit = replace(audit, run=replace(audit.run, batch=name, start=None, end=None))
        copy = replace(entry, summary=summarise(audit, audit.run), order=f"{name}T00:00:00+00:00", stored_at=name)
        store.add(copy, {"audit.json": audit.to_json()} if count < 800 else {})
        if count < 800:
            alerts_of(job).observe(audit, order=copy.order, link="", quiet=True)
    refresh_pages(job)


def seconds(shop: Shop, *words: object) -> float:
    """The median CPU time, each time in a fresh copy. Links suffice, since a run replaces files and changes none."""
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cp", "-al", f"{shop.folder}/.", folder], check=True)
            before = child_seconds()
            subprocess.run([*COMMAND, *map(str, words)], cwd=folder, stdout=subprocess.DEVNULL, check=True)
            times.append(child_seconds() - before)
    return median(times)


def main(folder: Path) -> None:
    shop, night = build(folder), ("run", "job.toml", "--date", day(NIGHTS + 1), "--fail-on", "never")
    roles = ("--id", "id", "--label", "label", "--score", "score", "--fail-on", "never")
    print(f"One audit: {seconds(shop, 'audit', 'validation.parquet', 'batch.parquet', *roles, '--out', 'out'):.2f} s")
    for batches in (NIGHTS, 100, 365, 10_000):
        age(shop, batches)
        if batches == 365:
            print(f"A backtest of {batches} nights: {seconds(shop, 'backtest', 'job.toml'):.2f} s")
        else:
            page = (shop.output / "index.html").stat().st_size
            print(f"A night with {batches:,} stored: {seconds(shop, *night):.2f} s; its page is {page / 1e3:.0f} KB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
