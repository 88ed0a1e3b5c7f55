"""Auditing one batch of a job, without touching its store: the part of a run that any machine can do."""

import hashlib
import logging
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from shiftwatch.errors import EmptyBatchError, mask_secrets
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.evidently import Comparison
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.entry import Entry
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.validation import ValidationSets
from shiftwatch.results.audit import Measurements
from shiftwatch.results.golden import Golden
from shiftwatch.results.periods import Period
from shiftwatch.runtime.cluster import Map
from shiftwatch.runtime.logs import explain
from shiftwatch.runtime.progress import Progress
from shiftwatch.settings import AlertRules, Levels, Settings

if TYPE_CHECKING:
    from shiftwatch.dataset.periods import Calendar
    from shiftwatch.pipeline.measure import Outcome
    from shiftwatch.sources.table import Table

log = logging.getLogger(__name__)
FILES_A_BATCH = 12  # in the cache, while it awaits labels: room for two model versions


class Request(NamedTuple):
    batch: Batch
    stored: Entry | None
    evidently: bool = False
    revisit: bool = False  # only to follow a change in its rows or labels
    revalidate: bool = False  # against the present validation set, even if it was first audited against another
    age: int = 0  # the batches since, as far as `unlabelled_as` counts them
    newest: bool = False  # of the job's batches


class Audited(NamedTuple):
    batch: Batch
    inputs: str
    measured: Measurements
    periods: tuple[Period, ...]
    comparison: Comparison | None


class Unchanged(NamedTuple):
    batch: Batch


class Failure(NamedTuple):
    batch: Batch
    message: str
    missing: bool = False  # the batch has no rows


Attempt = Audited | Unchanged | Failure
Step = TypeVar("Step")


class Loaded(NamedTuple):
    """A batch whose rows are out of the warehouse."""

    cells: int
    finish: Callable[[], Attempt]


def failure(job: Job, batch: Batch, error: BaseException) -> Failure:
    return Failure(batch, explain(error, job.secrets), isinstance(error, EmptyBatchError))


class BatchAuditor:
    def __init__(self, job: Job, mapper: Map | None = None, progress: Progress | None = None) -> None:
        from shiftwatch.nightly.reader import Reader

        self.job, self.reader, self.mapper, self.progress = job, Reader(job), mapper, progress
        self.picks: dict[str, bytes] | None = None  # the store's files of picked rows, on a worker that may not see it

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker reads the rows for itself, and has no need of the channels' secrets.
        source = repr(self.job.source)
        secrets = {value: name for value, name in self.job.secrets.items() if repr(value)[1:-1] in source}
        picks = {path.name: path.read_bytes() for path in store_of(self.job).picks.glob("*.parquet")}
        return BatchAuditor, (replace(self.job, notify=(), heartbeat_url=None, secrets=secrets),), {"picks": picks}

    def __call__(self, request: Request) -> Attempt:
        loaded = self.load(request)
        return loaded.finish() if isinstance(loaded, Loaded) else loaded

    def load(self, request: Request) -> Loaded | Unchanged | Failure:
        return self._or_failure(request.batch, lambda: self._load(request))

    def _or_failure(self, batch: Batch, work: Callable[[], Step]) -> Step | Failure:
        try:
            return work()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # noqa: BLE001 (every failure becomes an alert; a polars panic is no Exception)
            return failure(self.job, batch, error)

    def _load(self, request: Request) -> Loaded | Unchanged:
        job, (batch, stored, evidently, revisit, revalidate, age, _) = self.job, request
        validation, production = self.sides(batch, age)
        kept = ValidationSets(store_of(job))
        if stored and not revalidate and (own := kept.fingerprint_of(stored)) != validation.fingerprint(own):
            if copy := kept.load(own):
                validation = copy
            elif revisit:
                log.warning(
                    "Batch %s stays as it is: the validation set that it was audited against is gone.", batch.name
                )
                return Unchanged(batch)
        golden = self._read_golden(request)
        mark = stored.golden_fingerprint if stored and job.source.golden else None
        if golden is not None:
            mark = golden.fingerprint if isinstance(golden, Golden) else golden.fingerprint()
        marks = [mark] if mark else []
        if stored and self._is_stored(stored, validation, production, revisit, marks):
            return Unchanged(batch)

        def finish() -> Audited:
            outcome = self.measure(validation, production)
            measured = replace(self._sign(outcome.measured, batch), golden=self._check_golden(golden, outcome))
            if self._revisited:
                kept.keep(validation, measured.provenance.validation_fingerprint)
            origin = measured.provenance
            inputs = self._inputs(origin.validation_fingerprint, origin.production_fingerprint, *marks)
            return Audited(batch, inputs, measured, outcome.periods, Comparison.of(outcome) if evidently else None)

        return Loaded(validation.cells + production.cells, lambda: self._or_failure(batch, finish))

    @property
    def _revisited(self) -> bool:
        return bool(self.job.late_label_batches) and self.reader.keeps_the_past

    def sides(self, batch: Batch, age: int) -> tuple["Table", "Table"]:
        """Validation, and production with its labels and the weights of the rows that were picked for them."""
        from shiftwatch.nightly.picks import recall, with_label_weights
        from shiftwatch.pipeline.unlabelled import settle_labels

        validation, production = self.reader.sides(batch)
        production = with_label_weights(self.job, batch.name, production, recall(self.job, batch.name, self.picks))
        return validation, settle_labels(production, self.job.audit, age)

    @property
    def calendar(self) -> "Calendar":
        from shiftwatch.dataset.periods import Calendar

        return Calendar(None if self.job.source.batch_column else self.job.period, self.job.zone.key)

    def measure(self, validation: "Table", production: "Table") -> "Outcome":
        from shiftwatch.cache import NO_CACHE, Cache
        from shiftwatch.pipeline.versions import measure_versions

        job = self.job
        batch_cache = Cache(store_of(job).cache, "batch", FILES_A_BATCH * (job.late_label_batches + 1))
        return measure_versions(
            validation,
            production,
            job.batch_settings(),
            extra_metrics=job.alerts.floor,
            period=self.calendar,
            forecast=False,
            cache=Cache(store_of(job).cache),
            batch_cache=batch_cache if self._revisited and job.audit.label else NO_CACHE,
            mapper=self.mapper,
            progress=self.progress,
        )

    def _read_golden(self, request: Request) -> "Table | Golden | None":
        """None where the batch keeps what it has. A source without parameters speaks only for the present."""
        if not (source := self.job.source.golden) or (request.revisit and request.stored):
            return None
        try:
            if not (request.newest or self.reader.varies(source)):
                return None
            table = self.reader.golden(request.batch)
            table.fingerprint()
        except Exception as error:  # noqa: BLE001 (it becomes a finding, and must not cost the batch its audit)
            return Golden("unreadable", error=explain(error, self.job.secrets))
        return table

    def _check_golden(self, golden: "Table | Golden | None", outcome: "Outcome") -> Golden | None:
        from shiftwatch.pipeline.golden import check_golden

        if golden is None or isinstance(golden, Golden):
            return golden
        try:
            return check_golden(golden, outcome.dataset.plan)
        except Exception as error:  # noqa: BLE001 (likewise)
            return Golden(golden.fingerprint(), error=explain(error, self.job.secrets))

    def _is_stored(
        self, stored: Entry, validation: "Table", production: "Table", revisit: bool, golden: list[str]
    ) -> bool:
        if self.mapper:
            from shiftwatch.sources.fingerprints import digest_rows

            columns = production.columns
            digests = self.mapper(lambda chunk: sum(map(digest_rows, chunk.pieces(columns))), production.chunks)
            production.digest = sum(digests)
        like = stored.production_fingerprint
        if revisit:  # new settings are no reason to rewrite the past
            return production.fingerprint(like) == like
        fingerprints = validation.fingerprint(like), production.fingerprint(like), *golden
        return stored.inputs in (
            self._inputs(*fingerprints),
            self._hash(fingerprints, _as_in_format_1(self.job.alerts)),
        )

    def _inputs(self, *fingerprints: str) -> str:
        return self._hash(fingerprints, [_chosen(self.job.alerts)])  # in a list, so that it equals no hash of format 1

    def _hash(self, fingerprints: tuple[str, ...], rules: object) -> str:
        parts = (fingerprints, _chosen(self.job.audit), rules)
        return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()

    def _sign(self, measured: Measurements, batch: Batch) -> Measurements:
        job = self.job
        provenance = replace(
            measured.provenance,
            validation_source=mask_secrets(job.hide(job.source.validation)),
            production_source=mask_secrets(job.hide(job.source.production)),
            command=shlex.join(["shiftwatch", "run", str(job.path), "--date", batch.name]),
        )
        versions = tuple(self._sign(each, batch) for each in measured.versions)
        return replace(measured, provenance=provenance, versions=versions)


def _chosen(settings: Settings) -> dict[str, Any]:
    """Only what differs from the defaults, so that a release that adds a setting revises nothing."""
    defaults = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != defaults[name]}


class _Format1Levels(msgspec.Struct):
    warning: float | None
    critical: float | None
    for_batches: int


def _as_in_format_1(rules: AlertRules) -> dict[str, Any]:
    """The rules as release 0.1 hashed them, when no level adapted."""

    def plain(rule: Any) -> Any:
        if isinstance(rule, Levels) and not getattr(rule, "features", None):
            return _Format1Levels(rule.warning, rule.critical, rule.for_batches)
        return {name: plain(each) for name, each in rule.items()} if isinstance(rule, dict) else rule

    given, defaults = plain(asdict(rules)), plain(asdict(AlertRules()))
    return {name: rule for name, rule in given.items() if rule != defaults[name]}
