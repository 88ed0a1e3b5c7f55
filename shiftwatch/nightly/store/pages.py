"""The static pages: one for a job, and the index of every job that shares its output folder."""

import logging
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from shiftwatch.errors import SettingsError, StoreError
from shiftwatch.files import replace_file
from shiftwatch.nightly.job import Job, load_job
from shiftwatch.nightly.store import archive
from shiftwatch.nightly.store.challengers import rank_challengers
from shiftwatch.nightly.store.faults import Fault, clear_fault, faults_in, note_fault, with_faults
from shiftwatch.nightly.store.folders import SHORT_WAIT, Versioned, locked, read_record
from shiftwatch.nightly.store.history import StoredRanking, job_history, store_of
from shiftwatch.results.history import JobStatus

log = logging.getLogger(__name__)
RANKED_BATCHES = 500  # far more than the tests need, and a bound on what a run reads


class StoredStatus(Versioned, frozen=True, kw_only=True):
    """Left for the index, which a run draws without knowing the other jobs' files."""

    status: JobStatus


def refresh_ranking(job: Job) -> None:
    """Judged when audits change, and stored, so that reading history needs no statistics library."""
    store = store_of(job)
    entries = store.entries(RANKED_BATCHES) if job.audit.challengers else []
    store.remember("contest", StoredRanking(ranking=rank_challengers(entries)))


def refresh_pages(job: Job, *, whole: bool = False) -> None:
    refresh_job_page(job, whole=whole)
    refresh_index(job.output)


def refresh_job_page(job: Job, *, whole: bool = False) -> None:
    """The caller holds the job's lock. `whole` is as in `refresh_archive`."""
    from shiftwatch.report.dashboard import render_job_page
    from shiftwatch.report.navigation import render_comparison

    store = store_of(job)
    store.refresh_catalogue()
    history = replace(
        job_history(job, archive.PAGE_BATCHES), older=archive.refresh_archive(store, job.name, whole=whole)
    )
    store.remember("status", StoredStatus(status=history.status))
    clear_fault(job.output, job.path)
    replace_file(store.folder / "compare.html", render_comparison(job.name, history.batches).encode())
    replace_file(store.folder / "index.html", render_job_page(history, datetime.now(UTC)).encode())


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
