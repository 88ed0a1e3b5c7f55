"""One run of a job: audit again the batches that have changed, audit what is due, then notify."""

import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import IO, TYPE_CHECKING, NamedTuple

from shiftwatch.alerts.heartbeat import beat
from shiftwatch.alerts.notification import timestamp
from shiftwatch.errors import SettingsError, StoreError
from shiftwatch.files import writing
from shiftwatch.nightly.arrivals import overdue
from shiftwatch.nightly.attempts import Attempt, Audited, BatchAuditor, Failure, Request, Unchanged, failure
from shiftwatch.nightly.batches import Batch, Clock, named_batch
from shiftwatch.nightly.evidently import write_comparison
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.lookahead import Lookahead
from shiftwatch.nightly.recorder import Recorder, Result
from shiftwatch.nightly.store.folders import SHORT_WAIT, BusyError
from shiftwatch.nightly.store.history import LastRun, alerts_of, link_to, store_of
from shiftwatch.nightly.store.killed import mark_end, mark_start
from shiftwatch.nightly.store.links import refresh_links
from shiftwatch.nightly.store.pages import refresh_pages, refresh_ranking, show_fault
from shiftwatch.nightly.store.validation import ValidationSets
from shiftwatch.results.audit import Alert
from shiftwatch.results.history import Acknowledgement
from shiftwatch.runtime.cluster import Map, cluster_mapper
from shiftwatch.runtime.logs import explain
from shiftwatch.runtime.progress import stage_bar
from shiftwatch.runtime.startup import importing

if TYPE_CHECKING:
    from shiftwatch.nightly.revisits import Revisits

log = logging.getLogger(__name__)
AUDITING = ("shiftwatch.pipeline.versions", "shiftwatch.decision.models.versions", "shiftwatch.report.page")
SAME_FAILURES = 3  # so many in a row are a fault of the job, not of a batch


class Plan(NamedTuple):
    date: str | None = None  # names the batch; otherwise it is the last full one
    now: datetime | None = None
    catch_up: bool = False
    scheduler: str | None = None
    by_parts: bool = True  # on a cluster: spread each batch's parts, rather than send each batch whole
    progress: bool = False

    def moment(self) -> datetime:
        return self.now or datetime.now(UTC)


class Report(NamedTuple):
    results: Sequence[Result]  # of the batches that were due, oldest first
    revisited: Sequence[Result] = ()  # earlier batches, audited again since they have changed
    firing: Sequence[Alert] = ()
    undelivered: int = 0
    acknowledged: Mapping[str, Acknowledgement] = {}  # by the key of an alert
    shown_by: Mapping[str, str] = {}  # likewise: the newest batch that showed it

    @property
    def failures(self) -> list[Result]:
        return [result for result in (*self.results, *self.revisited) if result.entry is None]


def run_job(job: Job, plan: Plan, done: Callable[[Report], None] = lambda report: None) -> Report:
    """`done` hears the report as soon as the audits are stored and the alerts sent, before Evidently starts."""
    with ExitStack() as stack:
        with store_of(job).lock(job.time_limit_seconds):
            later = stack.enter_context(tempfile.TemporaryFile())
            report = _Run(job, plan, later).audit()
            mark_end(store_of(job))
            report = _finish(job, report, whole=plan.date is None)
        done(report)
        later.seek(0)
        while later.peek():
            write_evidently(job, *pickle.load(later))
    return report


def record_failure(job: Job, plan: Plan, message: str) -> Report:
    """Raise the alert for a run that could not raise its own."""
    batch = Batch(plan.date or "latest", "")
    try:
        with ExitStack() as stack:
            try:
                batch = _best_guess(job, plan)
                stack.enter_context(store_of(job).lock(SHORT_WAIT))
                alerts_of(job).repair()
                recorder = Recorder(job, quiet=False)
            except StoreError as error:
                if not isinstance(error, BusyError):  # the run that holds the lock raises its own alerts
                    alerts_of(job).send_failure(batch.name, message, link_to(job, "index.html"))
                raise
            return _finish(job, Report([recorder.record(Failure(batch, message))]), whole=plan.date is None)
    except StoreError:
        show_fault(job.output, job.path, message)
        raise


class _Run:
    def __init__(self, job: Job, plan: Plan, later: IO[bytes]) -> None:
        self.job, self.plan, self.later = job, plan, later
        with suppress(StoreError):  # so that new folders are opened only once. The run says if it cannot write
            store_of(job).refresh_catalogue()
        self.recorder = Recorder(job, quiet=False)

    def audit(self) -> Report:
        from shiftwatch.nightly.revisits import Revisits

        job, plan = self.job, self.plan
        self.recorder.recover()
        if killed := mark_start(store_of(job)):  # sent at once, since this run may end as they did
            _finish(job, Report([self.recorder.record(Failure(_best_guess(job, plan), killed))]), whole=not plan.date)
        with ExitStack() as stack:
            auditor = BatchAuditor(job, progress=stack.enter_context(stage_bar(shown=plan.progress)))
            if plan.date and not job.source.batch_column:
                _check_date(auditor, plan.date, plan.moment())  # a mistyped date is no reason to page anyone
            try:
                cluster = stack.enter_context(cluster_mapper(plan.scheduler))
                due = self._due(auditor)
                revisits = Revisits(auditor.reader, self.recorder.past, due)
            except Exception as error:  # noqa: BLE001 (every failure becomes an alert)
                return Report([self.recorder.record(failure(job, _best_guess(job, plan), error))])
            auditor.mapper = cluster if plan.by_parts else None
            if not cluster:
                auditor.reader.hold()
                stack.callback(auditor.reader.release)
            lookahead = stack.enter_context(Lookahead(auditor))
            revisited, results = self._audit_all(lookahead, None if plan.by_parts else cluster, revisits)
        if plan.date is None and results[-1].entry and (late := overdue(job, due[-1], plan.moment())):
            results.append(self.recorder.record(late))
        return Report(results, revisited)

    def _due(self, auditor: BatchAuditor) -> list[Batch]:
        calendar, places = auditor.reader.calendar, self.recorder.past.places
        if self.plan.date:
            return calendar.named(self.plan.date)
        last = calendar.last_full(self.plan.moment())
        # An audit of a later batch, such as today's, made by hand, must not hide the nights missed before it.
        earlier = (place for place in reversed(places) if place.order <= last.order)
        reached = next((place.order for place in earlier if self.recorder.past.entry(place.batch)), None)
        if not (self.plan.catch_up and reached and auditor.reader.keeps_the_past):
            return [last]
        missed = takewhile(lambda batch: batch.order > reached, calendar.before(last))
        return [*reversed(list(islice(missed, self.job.catch_up_batches))), last]

    def _keep(self, attempt: Attempt) -> Result:
        result = self.recorder.record(attempt)
        if isinstance(attempt, Audited) and attempt.comparison and result.state == "audited":
            try:
                self.later.write(pickle.dumps((attempt, result)))  # on disk, so that catching up takes flat memory
            except OSError as error:
                log.warning("The audit is complete, but Evidently's report is not: %s.", error.strerror)
        return result

    def _audit_all(
        self, lookahead: Lookahead, cluster: Map | None, revisits: "Revisits"
    ) -> tuple[list[Result], list[Result]]:
        """The earlier batches, and those that are due."""
        job, past = self.job, self.recorder.past
        newest = past.places[-1].batch if past.places else None

        def run(requests: Sequence[Request], then: Sequence[Request] = ()) -> list[Result]:
            results = []
            answers = cluster(lookahead.auditor, requests) if cluster else lookahead.attempts(requests, then)
            for request, attempt in zip(requests, attempts(job, requests, answers), strict=True):
                if not (request.revisit and isinstance(attempt, Unchanged)) or revisits.missed(request.batch):
                    results.append(self._keep(attempt))
                revisits.done(request.batch)
            return results

        due = [
            Request(
                batch,
                past.entry(batch.name),
                job.evidently,
                revalidate=bool(self.plan.date) and batch.name == newest,
                age=revisits.age(batch),
                newest=batch == revisits.due[-1] and past.is_newest(batch.order),
            )
            for batch in revisits.due
        ]
        with importing(*AUDITING):
            answered = revisits.look()
        if answered:  # the earlier ones go first, since each batch is decided on those before it
            revisited, results = run(revisits.requests(), then=due), run(due)
        else:  # where the warehouse itself has failed, it is tonight's batch that must say so
            revisited, results = [], run(due)
            if results[-1].state != "failed":
                revisited = [*map(self.recorder.record, revisits.look_one_by_one()), *run(revisits.requests())]
        revisits.save()
        return revisited, results


def _check_date(auditor: BatchAuditor, date: str, now: datetime) -> None:
    start = auditor.reader.calendar.named(date)[0].start
    # Today's rows, stored under that name, would be the newest batch for years, and no batch could end its alerts.
    if start and start > now and not auditor.reader.keeps_the_past:
        raise SettingsError(f"{date} is in the future. Correct --date, or leave it out.")


def attempts(job: Job, requests: Sequence[Request], answers: Iterable[Attempt]) -> Iterator[Attempt]:
    """An attempt for each request. Once the same fault keeps coming back, the rest fail without being tried."""
    fault, repeats, count = "", 0, 0
    try:
        for attempt in answers:
            count += 1
            yield attempt
            message = attempt.message if isinstance(attempt, Failure) and not attempt.missing else ""
            fault, repeats = message, repeats + 1 if message == fault else 1
            if fault and repeats == SAME_FAILURES:
                break
    except Exception as error:  # noqa: BLE001 (the cluster failed)
        fault = explain(error, job.secrets)
    yield from (Failure(request.batch, fault) for request in requests[count:])


def deliver(job: Job) -> int:
    """The number of alerts still undelivered. The caller holds the job's lock."""
    with writing(store_of(job).folder):
        return alerts_of(job).deliver()


def write_evidently(job: Job, audited: Audited, result: Result) -> None:
    if audited.comparison and result.state == "audited" and result.entry and result.entry.evidently:
        store = store_of(job)
        path = store.batch_folder(result.batch) / result.entry.evidently
        write_comparison(audited.comparison, store.audit(result.entry), path, job.locate(job.evidently_workspace))


def _finish(job: Job, report: Report, *, whole: bool) -> Report:
    """`whole` makes the report speak for the job as it stands, rather than for the batches named."""
    results, store = (*report.results, *report.revisited), store_of(job)
    undelivered, newest = deliver(job), report.results[-1]
    last = store.recall("last-run", LastRun)
    failures = [result for result in (newest, *report.failures) if result.entry is None]
    cause = next((each.message if each is newest else f"Batch {each.batch}: {each.message}" for each in failures), None)
    # A run of an old batch says nothing of whether the job keeps up.
    if whole or not last or newest.order > last.order or (newest.order == last.order and (last.failure or cause)):
        store.remember("last-run", LastRun(at=timestamp(), failure=cause, order=newest.order))
    if newest.entry and job.keep_batches:
        store.prune(job.keep_batches, spare={result.batch for result in report.results})
        kept = store.places()
        for oldest in range(max(len(kept) - job.keep_batches, 0) + 1):  # each may have lost the batch before it
            refresh_links(store, kept, oldest)
    ValidationSets(store).prune(job.late_label_batches + 1)
    if any(result.state == "audited" for result in results):
        refresh_ranking(job)
    refresh_pages(job)
    if job.heartbeat_url and not failures and not undelivered:
        beat(job.heartbeat_url)
    alerts = alerts_of(job)
    in_order = sorted(results, key=lambda result: result.order)  # so that the newest batch words each alert
    firing = [*(alert for result in in_order for alert in result.alerts), *(alerts.firing() if whole else ())]
    return report._replace(
        firing=firing, undelivered=undelivered, acknowledged=alerts.acknowledged(), shown_by=alerts.shown_by()
    )


def _best_guess(job: Job, plan: Plan) -> Batch:
    """The batch to file a failure under, where the warehouse cannot be asked."""
    if job.source.batch_column is None:
        clock = Clock(job.period, job.zone)
        return clock.named(plan.date)[-1] if plan.date else clock.last_full(plan.moment())
    places = store_of(job).places()
    newest = named_batch(places[-1].batch) if places else Batch("first", "")
    # The value may be mistyped, and no batch would ever end an alert filed after them all.
    return Batch(plan.date, min(named_batch(plan.date).order, newest.order)) if plan.date else newest
