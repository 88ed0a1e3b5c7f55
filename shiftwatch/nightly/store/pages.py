"""The static pages: one for a job, and the index of every job that shares its output folder."""

import logging
import shlex
import zlib
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from shiftwatch.errors import SettingsError, StoreError
from shiftwatch.files import replace_file, writing
from shiftwatch.nightly.job import Job, load_job
from shiftwatch.nightly.store.challengers import rank_challengers
from shiftwatch.nightly.store.faults import Fault, clear_fault, faults_in, note_fault, with_faults
from shiftwatch.nightly.store.folders import SHORT_WAIT, Place, Store, Versioned, locked, read_record
from shiftwatch.nightly.store.history import StoredRanking, job_history, store_of
from shiftwatch.results.history import JobStatus

log = logging.getLogger(__name__)
PAGE_BATCHES = 150  # with the alert log, these keep a page under 500 KB
RANKED_BATCHES = 500  # far more than the tests need, and a bound on what a run reads


class StoredStatus(Versioned, frozen=True, kw_only=True):
    """Left for the index, which a run draws without knowing the other jobs' files."""

    status: JobStatus


class Archive(Versioned, frozen=True, kw_only=True):
    """The pages of older batches. Each keeps its first order, so that a change redraws one page and not all."""

    pages: dict[str, int] = {}  # a checksum of what the page shows, by that order


def refresh_ranking(job: Job) -> None:
    """Judged when audits change, and stored, so that reading history needs no statistics library."""
    store = store_of(job)
    entries = store.entries(RANKED_BATCHES) if job.audit.challengers else []
    store.remember("contest", StoredRanking(ranking=rank_challengers(entries)))


def refresh_pages(job: Job) -> None:
    refresh_job_page(job)
    refresh_index(job.output)


def refresh_job_page(job: Job) -> None:
    """The caller holds the job's lock."""
    from shiftwatch.report.dashboard import render_job_page
    from shiftwatch.report.navigation import render_comparison

    store = store_of(job)
    store.refresh_catalogue()
    history = replace(job_history(job, PAGE_BATCHES), older=_refresh_archive(job, store))
    store.remember("status", StoredStatus(status=history.status))
    clear_fault(job.output, job.path)
    replace_file(store.folder / "compare.html", render_comparison(job.name, history.batches).encode())
    replace_file(store.folder / "index.html", render_job_page(history, datetime.now(UTC)).encode())


def _refresh_archive(job: Job, store: Store) -> tuple[tuple[str, str], ...]:
    """The title and file of each page of the batches that the job's own page has no room for."""
    from shiftwatch.report.dashboard import render_older_page

    drawn, pages, links = (store.recall("archive", Archive) or Archive()).pages, {}, {}
    older = store.places()[:-PAGE_BATCHES]
    cuts = sorted({0, len(older), *(bisect_left(older, Place(order, "")) for order in drawn)})
    with writing(store.folder):
        for start, end in pairwise(cuts):
            for first in range(start, end, PAGE_BATCHES):
                places = older[first : min(first + PAGE_BATCHES, end)]
                order, path = places[0].order, store.folder / f"older-{store.batch_folder(places[0].batch).name}.html"
                changed = [store.batch_folder(place.batch).stat().st_mtime_ns for place in places]
                pages[order] = zlib.crc32(repr(changed).encode())  # a new revision changes its batch's folder
                links[path.name] = title = f"{places[0].batch} to {places[-1].batch}"
                if pages[order] != drawn.get(order) or not path.exists():
                    batches = [entry.summary for entry in store.entries_at(places)]
                    replace_file(path, render_older_page(job.name, title, batches).encode())
        for path in store.folder.glob("older-*.html"):
            if path.name not in links:
                path.unlink()
    if pages != drawn:
        store.remember("archive", Archive(pages=pages))
    return tuple((title, name) for name, title in links.items())


def refresh_index(output: Path) -> None:
    from shiftwatch.report.dashboard import render_index

    with locked(output / ".state", SHORT_WAIT):
        page = render_index(with_faults(_statuses(output), faults_in(output)), datetime.now(UTC))
        replace_file(output / "index.html", page.encode())


def _statuses(output: Path) -> list[JobStatus]:
    """One job's unreadable folder hides no other."""
    statuses = []
    for path in sorted(output.glob("*/.state/status.json")):
        with suppress(StoreError):
            statuses += [found.status] if (found := read_record(path, StoredStatus)) else []
    return statuses


def show_fault(output: Path, file: Path, cause: str) -> None:
    """Put it on the index, if there is one that can be written."""
    with suppress(StoreError, OSError):
        if (output / "index.html").exists():
            note_fault(output, Fault(file=str(file), cause=cause))
            refresh_index(output)


def check_ownership(job: Job) -> None:
    """Two files that share a store would resolve each other's alerts. A file that was moved keeps its store."""
    store = store_of(job)
    with suppress(StoreError):  # a run says so, with an alert
        stored = store.recall("status", StoredStatus)
        if stored and _same_store(job, other := Path(stored.status.file)):
            raise SettingsError(f"{job.path}: {other} has the same name and output. Give each job its own name.")
        # They are not resolved unasked: one file can be several live jobs, through a variable in its name.
        for old in _statuses(job.output):
            if old.file == str(job.path) and old.name != job.name and old.firing:
                words = ["shiftwatch", "accept", old.file, f"--former-name={old.name}", "--note", "Renamed"]
                log.warning(
                    "%s was named %r, which has open incidents: %s. To resolve them, run: %s",
                    *(job.path, old.name, ", ".join(alert.key for alert in old.firing), shlex.join(words)),
                )


def _same_store(job: Job, other: Path) -> bool:
    try:
        twin = load_job(other, read_only=True) if other.is_absolute() and not other.samefile(job.path) else None
    except (OSError, SettingsError):
        return False
    return twin is not None and store_of(twin).folder.resolve() == store_of(job).folder.resolve()
