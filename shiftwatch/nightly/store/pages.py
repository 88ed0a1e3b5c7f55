"""The static pages: one for a job, and the index of every job that shares its output folder."""

from datetime import UTC, datetime
from pathlib import Path

from shiftwatch.files import replace_file
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.challengers import rank_challengers
from shiftwatch.nightly.store.folders import SHORT_WAIT, Versioned, locked, read_record
from shiftwatch.nightly.store.history import StoredRanking, job_history, store_of
from shiftwatch.results.history import JobStatus


class StoredStatus(Versioned, frozen=True, kw_only=True):
    """Left for the index, which a run draws without knowing the other jobs' files."""

    status: JobStatus


def refresh_ranking(job: Job) -> None:
    """Judged when audits change, and stored, so that reading history needs no statistics library."""
    store = store_of(job)
    store.remember("contest", StoredRanking(ranking=rank_challengers(store.entries())))


def refresh_pages(job: Job) -> None:
    refresh_job_page(job)
    refresh_index(job.output)


def refresh_job_page(job: Job) -> None:
    """The caller holds the job's lock."""
    from shiftwatch.report.dashboard import render_job_page

    store, history = store_of(job), job_history(job)
    store.remember("status", StoredStatus(status=history.status))
    replace_file(store.folder / "index.html", render_job_page(history, datetime.now(UTC)).encode())


def refresh_index(output: Path) -> None:
    from shiftwatch.report.dashboard import render_index

    with locked(output / ".state", SHORT_WAIT):
        stored = (read_record(path, StoredStatus) for path in sorted(output.glob("*/.state/status.json")))
        page = render_index([found.status for found in stored if found], datetime.now(UTC))
        replace_file(output / "index.html", page.encode())
