"""A store of many batches, most of them copies of one folder, which people also delete and restore by hand."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shiftwatch.files import folder_name
from shiftwatch.nightly.batches import Clock, named_batch
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store import archive, folders
from shiftwatch.nightly.store.history import job_history, store_of
from shiftwatch.nightly.store.pages import refresh_pages
from shiftwatch.nightly.store.past import NIGHTS, Past
from shiftwatch.nightly.store.places import Place, place_of
from shiftwatch.report.dashboard import render_job_page
from shiftwatch.results.audit import Finding
from shiftwatch.results.history import AlertEvent
from shiftwatch.zones import zone_named
from tests.nightly.shop import Shop, day

LAST = 60


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("first"))
    shop.night(LAST), shop.night(LAST + 1)
    run_job(shop.job(), Plan(date=day(LAST)))
    return shop


@pytest.fixture
def shop(first, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "PAGE_BATCHES", 5)
    shop = Shop(tmp_path)
    shutil.copytree(first.folder, tmp_path, dirs_exist_ok=True)
    return shop


@pytest.fixture
def opened(monkeypatch):
    names, read = set(), folders._readable
    monkeypatch.setattr(folders, "_readable", lambda folder, numbers: names.add(folder.name) or read(folder, numbers))
    return names


def copy(shop, *names):
    for name in names:
        (folder := shop.output / "audits" / name / "1").mkdir(parents=True)
        for path in (shop.output / "audits" / day(LAST) / "1").iterdir():
            (folder / path.name).hardlink_to(path)


def reports(shop):
    """Each report that is at most two clicks from the job's page."""
    front = (shop.output / "index.html").read_text()
    older = re.findall(r'href="\./(older-[^"]+)"', front)
    assert {path.name for path in shop.output.glob("older-*")} == set(older)
    text = front + "".join((shop.output / name).read_text() for name in older)
    found = set(re.findall(r'href="\./audits/([^"]+)/report.html"', text))
    assert all((shop.output / "audits" / each / "report.html").exists() for each in found)
    return found


def plain_pages(shop):
    return sum('class="link-list"' in path.read_text() for path in shop.output.glob("older-*"))


@settings(derandomize=True, deadline=None)
@given(
    st.integers(16 * 10**8, 19 * 10**8).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))
    | st.integers(0, 48).map(lambda hours: datetime(2026, 10, 24, tzinfo=UTC) + timedelta(hours=hours)),
    st.sampled_from(["hour", "day", "week", "month"]),
    st.sampled_from(["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
)
def test_a_batchs_name_gives_its_order(moment, period, zone):
    batch = Clock(period, zone_named(zone)).last_full(moment)
    assert place_of(folder_name(batch.name), zone) == Place(batch.order, batch.name)
    assert place_of(batch.name, None) == Place(named_batch(batch.name).order, batch.name)


def test_folders_new_to_a_store_are_linked_unopened_and_get_their_figures_run_by_run(shop, opened):
    job = shop.job()
    copy(shop, *map(day, range(1, LAST)))
    refresh_pages(job)
    assert (reports(shop), plain_pages(shop)) == ({f"{day(n)}/1" for n in range(1, LAST + 1)}, 11)
    assert len(opened) == 5
    refresh_pages(job)
    assert (plain_pages(shop), len(opened)) == (10, 10)
    refresh_pages(job, whole=True)
    assert (plain_pages(shop), len(reports(shop))) == (0, LAST)
    opened.clear()
    refresh_pages(job)
    assert len(opened) == 5


def test_pages_follow_folders_that_are_deleted_restored_and_revised_and_are_rebuilt(shop, tmp_path):
    job, audits, every = shop.job(), shop.output / "audits", {f"{day(n)}/1" for n in range(1, LAST + 1)}
    copy(shop, *map(day, range(1, LAST)))
    refresh_pages(job, whole=True)
    for number in (1, 23):
        (audits / day(number)).rename(tmp_path / day(number))
    refresh_pages(job)
    assert (reports(shop), plain_pages(shop)) == (every - {f"{day(1)}/1", f"{day(23)}/1"}, 0)
    for number in (1, 23):
        (tmp_path / day(number)).rename(audits / day(number))
    for name in map(day, (12, 32, 42)):
        entry = store_of(job).latest(name)
        summary = replace(entry.summary, revision=2, report=f"audits/{name}/2/report.html")
        store_of(job).add(replace(entry, summary=summary), {"report.html": b""})
        every = every - {f"{name}/1"} | {f"{name}/2"}
    refresh_pages(job)
    assert reports(shop) == every
    (shop.output / f"older-{day(31)}.html").write_text("")
    (shop.output / f"older-{day(41)}.html").unlink()
    refresh_pages(job)
    assert reports(shop) == every
    for name in ("archive", "catalogue"):
        (shop.output / f".state/{name}.json").write_text("{")
    refresh_pages(job, whole=True)
    assert reports(shop) == every


def test_what_is_no_batch_is_neither_listed_nor_deleted_and_hides_no_missed_night(shop):
    job, audits = shop.job("keep_batches = 2"), shop.output / "audits"
    copy(shop, day(1), day(2), f"{day(LAST)}.bak", f"{day(LAST)} copy")
    (audits / ".DS_Store").touch(), (audits / "notes").mkdir(), (audits / day(LAST + 1)).mkdir()
    assert [batch.batch for batch in job_history(job).batches] == [day(1), day(2), day(LAST)]
    shop.night(LAST + 2)
    report = run_job(job, Plan(now=datetime.fromisoformat(f"{day(LAST + 3)}T01:00Z"), catch_up=True))
    assert [result.batch for result in report.results] == [day(LAST + 1), day(LAST + 2)]
    strays = {".DS_Store", "notes", f"{day(LAST)}.bak", f"{day(LAST)} copy"}
    assert {path.name for path in audits.iterdir()} == strays | {day(LAST + 1), day(LAST + 2)}


def test_names_that_give_no_order_are_opened_once(shop, opened):
    job = shop.job(source='batch_column = "run"', production="predictions")
    store, names = store_of(job), [f"run {number}" for number in range(1, 31)]
    entry = store.latest(day(LAST))
    for name in names:
        store.add(replace(entry, summary=replace(entry.summary, batch=name), order=named_batch(name).order), {})
    refresh_pages(job)
    opened.clear()
    assert [place.batch for place in store.places()] == [day(LAST), *names]
    assert opened == {folder_name("run 30")}


def test_retention_opens_few_folders_and_deletes_the_periods_that_no_batch_uses(shop, opened):
    store = store_of(shop.job())
    entry = store.latest(day(LAST))
    (shop.output / "periods").mkdir()
    for number in range(1, LAST):
        periods = "old" if number < 3 else "new"
        (shop.output / f"periods/{periods}.json").touch()
        summary = replace(entry.summary, batch=day(number))
        store.add(replace(entry, summary=summary, order=place_of(day(number), "UTC").order, periods=periods), {})
    opened.clear()
    store.prune(LAST - 1, spare=())
    assert (opened, len(list(shop.output.glob("periods/*")))) == ({day(1), day(2), day(LAST)}, 2)
    store.prune(LAST - 3, spare=())
    assert [path.stem for path in shop.output.glob("periods/*")] == ["new"]


def test_an_hourly_batch_sees_the_sizes_of_its_hour_in_five_weeks_and_opens_no_others(shop, opened):
    job, now = shop.job('period = "hour"'), datetime(2026, 9, 1, 7, tzinfo=UTC)
    copy(shop, *(f"{now - timedelta(hours=hours):%Y-%m-%dT%H}" for hours in range(1, 900)))
    starts = [size.start for size in Past(job).history(now.isoformat(), 1, (), ()).sizes]
    assert (sum(start.hour == 7 for start in starts), starts) == (35, sorted(set(starts)))
    assert len(opened) < NIGHTS + 35


def test_the_page_of_a_job_on_which_everything_goes_wrong_is_under_500_kb(first):
    history = job_history(first.job())
    names = [f"a_long_name_from_a_nested_payload.{'field.' * 8}{number}" for number in range(200)]
    batches = [
        replace(
            history.batches[0],
            batch=day(number),
            psi=dict.fromkeys(names, 0.15 * (number % 3)),
            findings=tuple(Finding("bad_data", name, "critical", "It broke.") for name in names[number % 2 :: 2]),
        )
        for number in range(150)
    ]
    events = [AlertEvent("2026-03-01T00:00:00+00:00", day(1), "psi", "firing", "warning", "'x' " * 500, True)] * 1000
    older = [(f"{day(1)}T00 to {day(1)}T00", f"older-{day(1)}T00.html")] * (10_000 // 150)
    page = render_job_page(replace(history, batches=batches, events=events, older=older), datetime.now(UTC))
    assert len(page.encode()) < 500_000
    assert all(f">{batch.batch}</a>" in page for batch in batches)
