"""Backfill a year of nights in one command, watching its memory; then time `history` over 1,000 audits.

python -m benchmarks.backfill [NIGHTS]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil
from msgspec.structs import replace

from shiftwatch.nightly.store.entry import summarise
from shiftwatch.nightly.store.history import store_of
from tests.nightly.shop import COMMAND, Shop, day, rows, start

ROWS, EXTRA_FEATURES, AUDITS = 2000, 18, 1000


def build(folder: Path, nights: int) -> Shop:
    shop = Shop(folder, validation_rows=5000)
    batches = (
        rows(ROWS, night, shift=night / nights).with_columns(scored_at=pl.lit(day(night)).str.to_datetime())
        for night in range(1, nights + 1)
    )
    shop.append("predictions", pl.concat(batches))
    extra = ", ".join(f"(md5_number_lower(id || '/{n}') % 10000) / 100 AS f{n}" for n in range(EXTRA_FEATURES))
    for table in ("validation", "predictions"):
        shop.sql(f"CREATE OR REPLACE TABLE {table} AS SELECT *, {extra} FROM {table}")
    return shop


def watch_backfill(shop: Shop, nights: int) -> None:
    before, peaks = child_seconds(), [0] * 4
    span = ("--from", day(1), "--to", day(nights))
    process = start("backfill", shop.path, *span, "--fail-on", "never", stdout=None, stderr=None)
    while process.poll() is None:
        quarter = min(3, 4 * len(shop.stored()) // nights)
        peaks[quarter] = max(peaks[quarter], psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.2)
    assert (process.returncode, len(shop.stored())) == (0, nights)
    print(f"{nights} nights: {child_seconds() - before:.0f} s of CPU.")
    print("Peak memory by quarter:", ", ".join(f"{peak / 1e6:.0f} MB" for peak in peaks))


def pad(job, nights: int) -> None:
    """Copies the last audit onto later nights."""
    store = store_of(job)
    entry = store.entries()[-1]
    audit = store.audit(entry)
    with store.lock(0):
        for night in range(nights + 1, AUDITS + 1):
            run = replace(audit.run, batch=day(night))
            copy = replace(entry, summary=summarise(audit, run), order=day(night))
            store.add(copy, {"audit.json": replace(audit, run=run).to_json()})


def time_history(shop: Shop) -> None:
    for flags in ([], ["--json"]):
        before = child_seconds()
        printed = subprocess.run([*COMMAND, "history", shop.path, *flags], capture_output=True, check=True).stdout
        assert len(json.loads(printed) if flags else printed.splitlines()) >= AUDITS
        print(f"{' '.join(['history', *flags])} over {AUDITS:,} audits: {child_seconds() - before:.2f} s of CPU.")


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(nights: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shop = build(Path(folder), nights)
        job = shop.job()
        watch_backfill(shop, nights)
        pad(job, nights)
        time_history(shop)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 365)
