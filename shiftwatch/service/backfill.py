"""Auditing a span of past batches. It pages no one, and picks up where it stopped."""

from shiftwatch.errors import SettingsError
from shiftwatch.service.cluster import Map, cluster_mapper
from shiftwatch.service.drafts import Draft, Drafter, Request
from shiftwatch.service.history import store_of
from shiftwatch.service.job import Job
from shiftwatch.service.keeper import Keeper, Result
from shiftwatch.service.pages import refresh_contest, refresh_pages
from shiftwatch.service.progress import batch_bar
from shiftwatch.service.runner import attempts, write_evidently


def backfill(job: Job, first: str, last: str, *, evidently: bool = False, scheduler: str | None = None) -> list[Result]:
    drafter, store, wait = Drafter(job), store_of(job), 60 * job.time_limit_minutes
    batches = drafter.reader.calendar.between(first, last)
    if not drafter.reader.keeps_the_past:
        mend = "Filter it on $start and $end, or set source.batch_column."
        raise SettingsError(f"source.production gives the same rows for every batch. {mend}")
    keeper, results = Keeper(job, quiet=True), []
    requests = [Request(batch, keeper.entries.get(batch.name), evidently) for batch in batches]
    with cluster_mapper(scheduler) as cluster, batch_bar(job.name, len(batches)) as advance:
        each: Map = cluster or map
        for attempt in attempts(job, each, drafter, requests):
            with store.lock(wait):  # batch by batch, so that the nightly run need not wait for a year
                results.append(keeper.record(attempt))
            if isinstance(attempt, Draft):
                write_evidently(job, attempt, results[-1])
            advance()
    with store.lock(wait):
        refresh_contest(job)
        refresh_pages(job)
    return results
