"""Auditing a span of past batches. It pages no one, and picks up where it stopped."""

from msgspec.structs import replace

from shiftwatch.errors import SettingsError
from shiftwatch.nightly.attempts import Audited, BatchAuditor, Request
from shiftwatch.nightly.checksums import stamps
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.lookahead import Lookahead
from shiftwatch.nightly.recorder import Recorder, Result
from shiftwatch.nightly.runner import attempts, write_evidently
from shiftwatch.nightly.store.checks import Checks
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.pages import refresh_pages, refresh_ranking
from shiftwatch.nightly.store.validation import ValidationSets
from shiftwatch.runtime.cluster import Map, cluster_mapper
from shiftwatch.runtime.progress import batch_bar


def backfill(job: Job, first: str, last: str, *, evidently: bool = False, scheduler: str | None = None) -> list[Result]:
    auditor, store, wait = BatchAuditor(job), store_of(job), job.time_limit_seconds
    batches = auditor.reader.calendar.between(first, last)
    if not auditor.reader.keeps_the_past:
        fix = "Filter it on $start and $end, or set source.batch_column."
        raise SettingsError(f"source.production gives the same rows for every batch. {fix}")
    recorder, results = Recorder(job, quiet=True), []
    age = auditor.reader.ages(batches[-1], recorder.past.places)
    requests = [Request(batch, recorder.past.entry(batch.name), evidently, age=age(batch)) for batch in batches]
    requests[-1] = requests[-1]._replace(newest=recorder.past.is_newest(batches[-1].order))
    listed = stamps(auditor.reader, batches[::-1][: job.late_label_batches], age)
    with (
        cluster_mapper(scheduler) as cluster,
        batch_bar(job.name, len(batches)) as advance,
        Lookahead(auditor) as ahead,
    ):
        # Evidently changes the whole process's filters of warnings, so nothing is measured beside it.
        each: Map = cluster or map
        answers = each(auditor, requests) if cluster or evidently else ahead.attempts(requests)
        for attempt in attempts(job, requests, answers):
            with store.lock(wait):  # batch by batch, so that the nightly run need not wait for a year
                recorder.recover()
                results.append(recorder.record(attempt))
                ValidationSets(store).prune(job.late_label_batches + 1)
            if isinstance(attempt, Audited):
                write_evidently(job, attempt, results[-1])
            advance()
    with store.lock(wait):
        if stamped := {each.batch: listed[each.batch] for each in results if each.entry and each.batch in listed}:
            checks = store.recall("checks", Checks) or Checks()
            store.remember("checks", replace(checks, stamps=checks.stamps | stamped))
        refresh_ranking(job)
        refresh_pages(job, whole=True)
    return results
