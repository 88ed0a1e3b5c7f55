"""Putting an attempt on record: the audit into the store, then its alerts into the outbox."""

from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from shiftwatch.alerts.notification import timestamp
from shiftwatch.decision.history import History
from shiftwatch.errors import ShiftwatchError, StoreError
from shiftwatch.files import writing
from shiftwatch.nightly.attempts import Attempt, Audited, Failure
from shiftwatch.nightly.batches import AFTER, Clock, named_batch
from shiftwatch.nightly.evidently import hold_place
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.entry import Entry, advantages, summarise
from shiftwatch.nightly.store.folders import Versioned
from shiftwatch.nightly.store.history import alerts_of, link_to, store_of
from shiftwatch.nightly.store.links import refresh_links
from shiftwatch.nightly.store.past import Past
from shiftwatch.nightly.store.places import Place
from shiftwatch.results.audit import Alert, Audit, Measurements, Run

PENDING = "unannounced"  # the stored name of PendingAlerts


class Result(NamedTuple):
    batch: str
    state: Literal["audited", "unchanged", "missing", "failed"]
    message: str  # the verdict's summary, or why there is none
    alerts: tuple[Alert, ...] = ()
    entry: Entry | None = None
    order: str = ""


class PendingAlerts(Versioned, frozen=True, kw_only=True):
    """Written before an audit is stored, and removed once its alerts are queued: a crash between loses none."""

    batch: str
    quiet: bool


class Recorder:
    """The caller holds the job's lock around `recover`, and then `record`."""

    def __init__(self, job: Job, *, quiet: bool) -> None:
        self.job, self.store, self.quiet = job, store_of(job), quiet
        self.past = Past(job)

    def recover(self) -> None:
        alerts_of(self.job).repair()
        if pending := self.store.recall(PENDING, PendingAlerts):
            if entry := self.store.latest(pending.batch):
                self._raise_alerts(entry, self.store.audit(entry), pending.quiet)
                self._link(entry)
            self.store.forget(PENDING)

    def record(self, attempt: Attempt) -> Result:
        if isinstance(attempt, Failure):
            return self._fail(attempt)
        entry = self.store.latest(attempt.batch.name)  # another process may have stored it meanwhile
        if isinstance(attempt, Audited) and (entry is None or entry.inputs != attempt.inputs):
            entry, audit = self._store(attempt, entry)
            alerts = self._raise_alerts(entry, audit, self.quiet)
            self._link(entry)
            self.store.forget(PENDING)
            return Result(entry.batch, "audited", entry.summary.summary, alerts, entry, entry.order)
        if entry is None:
            return self._fail(Failure(attempt.batch, "Its stored audit was deleted during the run. Run again."))
        alerts = self._raise_alerts(entry, self.store.audit(entry), self.quiet)
        return Result(entry.batch, "unchanged", entry.summary.summary, alerts, entry, entry.order)

    def _store(self, audited: Audited, previous: Entry | None) -> tuple[Entry, Audit]:
        from shiftwatch.conclusion import conclude
        from shiftwatch.nightly.remedy import try_remedies
        from shiftwatch.report.page import render_report
        from shiftwatch.stats.parallel import one_blas_thread

        batch, revision = audited.batch, self.store.next_revision(audited.batch.name)
        start, end = (at.astimezone(self.job.zone).isoformat() if at else None for at in (batch.start, batch.end))
        run = Run(self.job.name, batch.name, revision, timestamp(), start, end, self._label_wait(audited, previous))
        history = self.past.history(batch.order, revision, audited.periods, alerts_of(self.job).accepted())
        with one_blas_thread():
            measured = replace(self._forecast(audited.measured, history), run=run)
            if self.job.source.golden and not measured.golden and previous and previous.golden_fingerprint:
                measured = replace(measured, golden=self.store.audit(previous).golden)
            audit = conclude(measured, history, self.job.alerts, partial(try_remedies, self.past, batch, history))
        evidently = f"evidently-{revision}.html" if audited.comparison else None
        if not evidently and previous and (previous.summary.rows, previous.summary.psi) == _drift(audit):
            evidently = previous.evidently  # only labels arrived, and Evidently's report shows none
        entry = Entry(
            summary=summarise(audit, run, self.store.batch_folder(batch.name).name),
            order=batch.order,
            inputs=audited.inputs,
            production_fingerprint=audit.provenance.production_fingerprint,
            advantages=advantages(audit),
            higher_is_better=all(audit.metrics[challenger.metric].higher_is_better for challenger in audit.challengers),
            evidently=evidently,
            validation_fingerprint=audit.provenance.validation_fingerprint,
            golden_fingerprint=audit.golden.fingerprint if audit.golden else None,
            label_wait=run.label_wait,
            stored_at=timestamp("microseconds"),
        )
        page = render_report(audit, job_page="../../../index.html", evidently=evidently and f"../{evidently}")
        try:
            self.store.remember(PENDING, PendingAlerts(batch=batch.name, quiet=self.quiet))
            entry = replace(entry, periods=self.store.add_periods(audited.periods))
            self.store.add(entry, {"audit.json": audit.to_json(), "report.html": page.encode()})
        except StoreError:
            with suppress(StoreError):  # what the audit found is worth sending, even with no report to link to
                link = link_to(self.job, "index.html")
                alerts_of(self.job).observe(audit, order=batch.order, link=link, quiet=self.quiet, stored=False)
            raise
        self.past.add(entry, audit)
        if evidently and audited.comparison:
            hold_place(self.store.batch_folder(batch.name) / evidently)
        return entry, audit

    def _link(self, entry: Entry) -> None:
        places = self.past.places
        refresh_links(self.store, places, bisect_left(places, Place(entry.order, entry.batch)))

    def _forecast(self, measured: Measurements, history: History) -> Measurements:
        from shiftwatch.decision.models.versions import history_of
        from shiftwatch.estimation.forecast import with_forecasts

        if measured.versions:
            versions = (self._forecast(each, history_of(each.version, history)) for each in measured.versions)
            return replace(measured, versions=tuple(versions))
        return with_forecasts(measured, history.periods, history.nights, most=self.job.forecast_batches)

    def _label_wait(self, audited: Audited, previous: Entry | None) -> int | None:
        if self.quiet or not audited.measured.rows.labelled:
            return None
        if previous and previous.summary.labelled:
            return previous.label_wait
        return sum(place.order > audited.batch.order for place in self.past.places) + bool(previous)

    def _raise_alerts(self, entry: Entry, audit: Audit, quiet: bool) -> tuple[Alert, ...]:
        with writing(self.store.folder):
            link = link_to(self.job, entry.summary.report)
            return alerts_of(self.job).observe(audit, order=entry.order, link=link, quiet=quiet)

    def _fail(self, attempt: Failure) -> Result:
        batch, message, missing = attempt
        rule: Literal["missing_batch", "failed_audit"] = "missing_batch" if missing else "failed_audit"
        order = self._place(attempt)
        with writing(self.store.folder):
            alerts = alerts_of(self.job).observe_failure(
                batch.name,
                order=order,
                owed=order == batch.order and self._can_wait(attempt),
                rule=rule,
                message=message,
                quiet=self.quiet,
                link=link_to(self.job, "index.html"),
            )
        return Result(batch.name, "missing" if missing else "failed", message, alerts, order=order)

    def _can_wait(self, attempt: Failure) -> bool:
        """Whether a later run could still audit this batch. One from before the job's first is a mistyped date."""
        from shiftwatch.nightly.reader import Reader

        batch, places = attempt.batch, self.past.places
        if self.quiet or (places and batch.order < places[0].order):
            return False
        if self.job.source.batch_column:
            return not attempt.missing and batch == named_batch(batch.name)
        try:
            return Reader(self.job).keeps_the_past
        except (ShiftwatchError, OSError):
            return False

    def _place(self, attempt: Failure) -> str:
        """No later than the present. No older batch can end an alert, so one for a mistyped 2062 would never end."""
        job, order = self.job, attempt.batch.order
        if job.source.batch_column is None:
            return min(order, Clock(job.period, job.zone).last_full(datetime.now(UTC)).order)
        newest = self.past.places[-1].order if self.past.places else ""
        return newest if attempt.missing and order.partition(AFTER)[0] > newest else order


def _drift(audit: Audit) -> tuple[int, dict[str, float]]:
    return audit.rows.production, {feature.name: feature.psi for feature in audit.features}
