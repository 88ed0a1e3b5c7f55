"""An hourly job with 10,000 stored batches against one with 100: its runs, its page, `history` and the web.

The batches are copies of one folder, which no index knows of. The alert state is as full as that age allows.

python -m benchmarks.age
"""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from starlette.testclient import TestClient

from benchmarks.night import default_job, median, timed
from shiftwatch.alerts.state import load, save
from shiftwatch.alerts.tracking import EVENTS_KEPT, READINGS_KEPT
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.results.history import AlertEvent
from shiftwatch.server.app import build_app
from tests.nightly.shop import Shop, rows

AGES, REPEATS, START = (100, 10_000), 5, datetime(2026, 6, 1, tzinfo=UTC)
ROUTES = ("/", "/shop/index.html", "/metrics", "/api/jobs/shop/alerts", "/api/jobs/shop/batches?last=30")


def hour(number: int) -> str:
    return f"{START + timedelta(hours=number):%Y-%m-%dT%H}"


def build(folder: Path, batches: int) -> Shop:
    shop, scored = Shop(folder, validation_rows=5000), pl.lit(START.replace(tzinfo=None))
    for number in range(2 * REPEATS + 1):
        shop.append("predictions", rows(1000, number + 1).with_columns(scored_at=scored + timedelta(hours=number)))
    default_job(shop, top='period = "hour"')
    run_job(load_job(shop.path), Plan(date=hour(0)))
    original = shop.output / "audits" / hour(0) / "1"
    texts = {name: (original / name).read_text() for name in ("audit.json", "summary.json")}
    for number in range(1 - batches, 0):
        (copy := shop.output / "audits" / hour(number) / "1").mkdir(parents=True)
        (copy / "report.html").hardlink_to(original / "report.html")
        for name, text in texts.items():
            (copy / name).write_text(text.replace(hour(0), hour(number)).replace(hour(1), hour(number + 1)))
    state = load(path := shop.output / ".state/alerts/alerts.json")
    orders = [f"{hour(number)}:00:00+00:00" for number in range(1 - min(batches, READINGS_KEPT), 1)]
    state.readings = {rule: dict.fromkeys(orders, each[orders[-1]]) for rule, each in state.readings.items()}
    state.events = [
        AlertEvent(START.isoformat(), hour(10 * number), "psi", "firing", "warning", "'z' moved. " * 15, True, "z", 1)
        for number in range(1 - min(batches // 10, EVENTS_KEPT), 1)
    ]
    save(state, path)
    return shop


def forget_pages(shop: Shop) -> None:
    for path in [*shop.output.glob("older-*.html"), *shop.output.glob(".state/archive.json")]:
        path.unlink()


def main(folder: Path) -> None:
    young, old = shops = [build(folder / str(batches), batches) for batches in AGES]
    times: dict[tuple[Shop, int], list] = {(shop, later): [] for later in (0, 1) for shop in shops}
    for repeat in range(REPEATS):
        forget_pages(old)
        for (shop, later), found in times.items():
            date = hour(2 * repeat + later + 1)
            found.append(timed(shop.folder, "run", "job.toml", "--date", date, "--fail-on", "never"))
    for later, title in enumerate(("The first run", "The next")):
        usual = median(times[young, later])
        print(f"{title}: with {AGES[0]} batches {usual}; with {AGES[1]:,} {median(times[old, later]).against(usual)}")
    largest = max(path.stat().st_size for path in old.output.glob("*.html"))
    print(f"The largest of the job's pages: {largest / 1e3:.0f} KB")
    for words in (["--last", "30"], [], ["--json"]):
        print(f"{' '.join(['history', *words])}: {timed(old.folder, 'history', 'job.toml', *words)}")
    with TestClient(build_app([load_job(old.path)], None, lambda: True), base_url="http://localhost") as client:
        for route in (*ROUTES, "/api/jobs/shop/batches"):
            start = time.perf_counter()
            client.get(route).raise_for_status()
            print(f"{route}: {1e3 * (time.perf_counter() - start):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
