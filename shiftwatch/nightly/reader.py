"""A job's rows, taken from its warehouse. The database is open only while rows are being copied out."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice

from shiftwatch.errors import EmptyBatchError, NoFilesError, SettingsError
from shiftwatch.nightly.batches import MOST_BATCHES, Batch, Clock, Column
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.picks import warn_of_unknown_ids
from shiftwatch.nightly.store.places import Place
from shiftwatch.settings import LABEL_WEIGHT
from shiftwatch.sources.loading import open_warehouse
from shiftwatch.sources.partition import FilePartition, Partition, partition_files
from shiftwatch.sources.table import Table
from shiftwatch.sources.warehouse import Warehouse

log = logging.getLogger(__name__)
HELD_ROWS = 100_000  # with more, a writer would wait while their labels are joined and they are hashed


class Reader:
    """Lives for one run or one backfill, and reads once what its batches share."""

    def __init__(self, job: Job) -> None:
        self.job, self.source = job, job.source
        self._shared: dict[str, Table] = {}
        self._held: Warehouse | None = None

    def hold(self) -> None:
        """The reads until `release` share one connection. For small batches, opening it is most of their cost."""
        self._held = self.warehouse()
        self._held.stays_open = True

    def release(self) -> None:
        if self._held:
            self._held.close()
        self._held = None

    def warehouse(self) -> Warehouse:
        job, source = self.job, self.source
        return self._held or open_warehouse(
            source.database,
            setup=source.setup,
            base=job.path.parent,
            wait=source.wait_seconds,
            time_limit=job.time_limit_seconds,
            timezone=job.timezone,
        )

    @cached_property
    def calendar(self) -> Clock | Column:
        if (column := self.source.batch_column) is None:
            return Clock(self.job.period, self.job.zone)
        if self.varies(self.source.production):
            raise SettingsError("batch_column picks each batch's rows. Take the $ filter out of source.production.")
        if self.files:
            values = self.files.values
        else:
            with self.warehouse() as warehouse:
                values = warehouse.batch_values(warehouse.resolve(self.source.production), column, MOST_BATCHES + 1)
        if len(values) > MOST_BATCHES:
            raise SettingsError(f"{column!r} has over {MOST_BATCHES:,} values. Cut batches by period instead.")
        if None in values:
            log.warning("Some production rows have no value in %r, so they are in no batch.", column)
        return Column(column, (value for value in values if value is not None))

    @cached_property
    def keeps_the_past(self) -> bool:
        """False where the source is whatever is there today, so that an earlier batch cannot be read again."""
        return bool(self.source.batch_column) or self.varies(self.source.production)

    def ages(self, newest: Batch, stored: Sequence[Place]) -> Callable[[Batch], int]:
        """Counts the batches after one, up to `unlabelled_as.after_batches`.

        It counts to the newest batch that the job has reached, since the clock says nothing of what was loaded.
        """
        if not (rule := self.job.audit.unlabelled_as):
            return lambda batch: 0
        if rule.after_batches and not self.keeps_the_past:
            fix = "Filter source.production on $start and $end, or set source.batch_column."
            raise SettingsError(f"unlabelled_as must read a batch again when it is older. {fix}")
        if stored and stored[-1].order > newest.order:
            newest = self.calendar.named(stored[-1].batch)[-1]
        later = [newest, *islice(self.calendar.before(newest), rule.after_batches)]
        return lambda batch: sum(each.order > batch.order for each in later)

    def sides(self, batch: Batch, most: int | None = None) -> tuple[Table, Table]:
        """Validation, and production with the labels that have arrived."""
        with self.warehouse() as warehouse:
            validation = self._extract(warehouse, self.source.validation, "validation", batch)
            production = self.production(warehouse, batch, most)
            if production.rows == 0:
                fix = "Check that the batch was loaded, and what source.production selects."
                if batch.end and batch.end > datetime.now(UTC):
                    fix = "That batch has not ended yet: check the date."
                raise EmptyBatchError(f"Batch {batch.name} has no rows in {production.description}. {fix}")
            labels = self.labels(warehouse, batch)
        if production.rows > HELD_ROWS:
            self.release()
        return validation, self._join(production, labels)

    def production(self, warehouse: Warehouse, batch: Batch, most: int | None = None) -> Table:
        """`most` narrows a query, to save copying. Data files are not copied, so they come whole."""
        source = self.source.production
        if self.files:
            return self.files.batch(batch.name)
        if warehouse.is_files(source):
            return self._files_of(warehouse, source, "production", batch)
        if self.source.batch_column or most is not None:
            source = self.select(warehouse)
            source = source if most is None else f"SELECT * FROM ({source}) AS batch_rows LIMIT {most}"
        return warehouse.extract(source, "production", self.parameters(batch))

    def select(self, warehouse: Warehouse) -> str:
        """The query for one batch's rows."""
        select, column = warehouse.resolve(self.source.production), self.source.batch_column
        return warehouse.select_batch(select, column) if column else select

    @cached_property
    def files(self) -> Partition | FilePartition | None:
        warehouse, source = self.warehouse(), self.source
        if not (source.batch_column and warehouse.is_files(source.production)):
            return None
        return partition_files(warehouse.files(source.production, "production"), source.batch_column, MOST_BATCHES)

    def labels(self, warehouse: Warehouse, batch: Batch) -> Table | None:
        source = self.source.labels
        if source and warehouse.is_files(source) and warehouse.varies(source):
            table = self._files_of(warehouse, source, "labels", batch)
            return table if table.columns else None
        return self._extract(warehouse, source, "labels", batch) if source else None

    def _files_of(self, warehouse: Warehouse, source: str, role: str, batch: Batch) -> Table:
        """A batch's own path leads nowhere until its rows have come."""
        params = self.parameters(batch)
        try:
            return warehouse.extract(source, role, params)
        except NoFilesError:
            if not warehouse.varies(source):
                raise
            return Table(warehouse.path_of(source, role, params), {}, ())

    def golden(self, batch: Batch) -> Table:
        assert self.source.golden
        with self.warehouse() as warehouse:
            return self._extract(warehouse, self.source.golden, "golden", batch)

    def _join(self, production: Table, labels: Table | None) -> Table:
        audit = self.job.audit
        if labels is None or audit.id is None or audit.label is None:
            return production
        production = production.with_labels(labels, audit.id, audit.label)
        if weight := labels.names("the labels").find(audit.label_weight or LABEL_WEIGHT):
            weighted = production.with_labels(labels, audit.id, weight)
            # A batch that no weight is for stays as it was, so that it is not audited again.
            if audit.label_weight or weighted.read([weighted.names("production").require(weight, "")])[:, 0].count():
                return weighted
        return production

    def _extract(self, warehouse: Warehouse, source: str, role: str, batch: Batch) -> Table:
        if role in self._shared:
            return self._shared[role]
        table = warehouse.extract(source, role, self.parameters(batch))
        if role == "labels":
            warn_of_unknown_ids(self.job, table)
        if not self.varies(source):
            self._shared[role] = table
        return table

    def varies(self, source: str | None) -> bool:
        return source is not None and self.warehouse().varies(source)

    def parameters(self, batch: Batch) -> dict[str, object]:
        if batch.start is None:
            return {"batch": batch.name}
        day = batch.start.astimezone(self.job.zone).date()
        return {"batch": batch.name, "start": batch.start, "end": batch.end, "date": day}
