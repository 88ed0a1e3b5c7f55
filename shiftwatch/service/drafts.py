"""Auditing one batch of a job, without touching its store: the part of a run that any machine can do."""

import hashlib
import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from shiftwatch.errors import EmptyBatchError
from shiftwatch.results.audit import Audit
from shiftwatch.service.batches import Batch
from shiftwatch.service.cluster import Map
from shiftwatch.service.entry import Entry
from shiftwatch.service.evidently import Comparison
from shiftwatch.service.history import store_of
from shiftwatch.service.job import Job
from shiftwatch.service.logs import explain
from shiftwatch.service.progress import Progress
from shiftwatch.settings import Settings

if TYPE_CHECKING:
    from shiftwatch.data.table import Table


class Request(NamedTuple):
    batch: Batch
    stored: Entry | None
    evidently: bool = False
    revisit: bool = False  # only to see whether labels have arrived


class Draft(NamedTuple):
    batch: Batch
    inputs: str
    production_fingerprint: str
    audit: Audit
    comparison: Comparison | None


class Unchanged(NamedTuple):
    batch: Batch


class Failure(NamedTuple):
    batch: Batch
    message: str
    missing: bool = False  # the batch has no rows


Attempt = Draft | Unchanged | Failure


def failure(job: Job, batch: Batch, error: Exception) -> Failure:
    return Failure(batch, explain(error, job.secrets), isinstance(error, EmptyBatchError))


class Drafter:
    def __init__(self, job: Job, mapper: Map | None = None, progress: Progress | None = None) -> None:
        from shiftwatch.service.reader import Reader

        self.job, self.reader, self.mapper, self.progress = job, Reader(job), mapper, progress

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker reads the rows for itself, and has no need of the channels' secrets.
        source = repr(self.job.source)
        secrets = {value: name for value, name in self.job.secrets.items() if repr(value)[1:-1] in source}
        return Drafter, (replace(self.job, notify=(), heartbeat_url=None, secrets=secrets),)

    def __call__(self, request: Request) -> Attempt:
        try:
            return self._draft(request)
        except Exception as error:  # noqa: BLE001 (every failure becomes an alert)
            return failure(self.job, request.batch, error)

    def _draft(self, request: Request) -> Draft | Unchanged:
        job, (batch, stored, evidently, revisit) = self.job, request
        if revisit and not self.reader.keeps_the_past:
            return Unchanged(batch)
        validation, production = self.reader.sides(batch)
        fingerprint = production.fingerprint()
        inputs = _hash(validation.fingerprint(), fingerprint, _chosen(job.audit), _chosen(job.alerts))
        if stored and stored.inputs == inputs:
            return Unchanged(batch)
        # New settings are no reason to rewrite the past, and rows that the warehouse has purged since are none either.
        if (
            stored
            and revisit
            and (fingerprint == stored.production_fingerprint or production.rows < stored.summary.rows)
        ):
            return Unchanged(batch)

        from shiftwatch.analysis.pipeline import run_audit

        outcome = run_audit(
            validation,
            production,
            job.batch_settings(),
            rules=job.alerts,
            recent=self.reader.recent(batch, production),
            cache=store_of(job).cache,
            mapper=self.mapper,
            progress=self.progress,
        )
        audit = self._sign(outcome.audit, batch, validation, production)
        return Draft(batch, inputs, fingerprint, audit, Comparison.of(outcome) if evidently else None)

    def _sign(self, audit: Audit, batch: Batch, validation: "Table", production: "Table") -> Audit:
        provenance = replace(
            audit.provenance,
            validation_source=self.job.hide(validation.description),
            production_source=self.job.hide(production.description),
            command=shlex.join(["shiftwatch", "run", str(self.job.path), "--date", batch.name]),
        )
        return replace(audit, provenance=provenance)


def _chosen(settings: Settings) -> dict[str, Any]:
    """Only what differs from the defaults, so that a release that adds a setting revises nothing."""
    defaults = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != defaults[name]}


def _hash(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()
