"""A job's rows, taken from its warehouse. The file is open only while rows are being copied out."""

import logging
import re
from functools import cached_property
from itertools import islice

from shiftwatch.data.schema import quote_name
from shiftwatch.data.sources import Warehouse
from shiftwatch.data.table import Table
from shiftwatch.errors import EmptyBatchError, SettingsError
from shiftwatch.service.batches import MOST_BATCHES, Batch, Clock, Column
from shiftwatch.service.job import Job

log = logging.getLogger(__name__)
PARAMETER = re.compile(r"\$(start|end|date|batch)\b", re.IGNORECASE)
FORECAST_ROWS = 30_000  # labelled rows taken from each recent batch


class Reader:
    """Lives for one run or one backfill, and reads once what every batch shares."""

    def __init__(self, job: Job) -> None:
        self.job, self.source = job, job.source
        self._shared: dict[str, Table] = {}
        self._labelled: dict[str, Table | None] = {}

    def warehouse(self) -> Warehouse:
        job, source = self.job, self.source
        return Warehouse(
            job.locate(source.database),
            setup=source.setup,
            base=job.path.parent,
            wait=source.wait_seconds,
            timezone=job.timezone,
            settings=job.audit,
        )

    @cached_property
    def calendar(self) -> Clock | Column:
        if (column := self.source.batch_column) is None:
            return Clock(self.job.period, self.job.zone)
        with self.warehouse() as warehouse:
            select = warehouse.resolve(self.source.production)
            if PARAMETER.search(select):
                raise SettingsError("batch_column picks each batch's rows. Take the $ filter out of source.production.")
            distinct = f"SELECT DISTINCT {_text(column)} FROM ({select}\n) LIMIT {MOST_BATCHES + 1}"
            values = warehouse.fetch(distinct).to_series()
        if len(values) > MOST_BATCHES:
            raise SettingsError(f"{column!r} has over {MOST_BATCHES:,} values. Cut batches by period instead.")
        if values.null_count():
            log.warning("Some production rows have no value in %r, so they are in no batch.", column)
        return Column(column, values.drop_nulls())

    @cached_property
    def keeps_the_past(self) -> bool:
        """False where the source is whatever is there today, so that an earlier batch cannot be read again."""
        if self.source.batch_column:
            return True
        with self.warehouse() as warehouse:
            return bool(PARAMETER.search(warehouse.resolve(self.source.production)))

    def sides(self, batch: Batch, most: int | None = None) -> tuple[Table, Table]:
        """Validation, and production with the labels that have arrived."""
        with self.warehouse() as warehouse:
            validation = self._extract(warehouse, self.source.validation, "validation", batch)
            source = self._production(warehouse)
            if most is not None:
                source = f"SELECT * FROM ({warehouse.resolve(source)}\n) LIMIT {most}"
            production = warehouse.extract(source, "production", self._parameters(batch))
            if production.rows == 0:
                mend = "Check that the batch was loaded, and what source.production selects."
                raise EmptyBatchError(f"Batch {batch.name} has no rows in {production.description}. {mend}")
            labels = self._labels(warehouse, batch)
        return validation, self._join(production, labels)

    def recent(self, batch: Batch, production: Table) -> list[Table]:
        """A bounded sample of the labelled rows of the last batches that have any, oldest first."""
        job, label = self.job, self.job.audit.label
        can_have_labels = label and (self.source.labels or _has(production, label))
        if not (can_have_labels and job.forecast_batches and self.keeps_the_past):
            return []
        window = list(islice(self.calendar.before(batch), max(job.late_label_batches, job.forecast_batches)))
        found: dict[str, Table | None] = {}
        with self.warehouse() as warehouse:
            for earlier in window:
                known = earlier.name in self._labelled
                found[earlier.name] = self._labelled[earlier.name] if known else self._sample(warehouse, earlier)
                if sum(table is not None for table in found.values()) == job.forecast_batches:
                    break
        self._labelled = found  # the next batch of a backfill needs nearly the same ones
        return [table for table in reversed(found.values()) if table is not None]

    def _sample(self, warehouse: Warehouse, batch: Batch) -> Table | None:
        audit, parameters = self.job.audit, self._parameters(batch)
        select = warehouse.resolve(self._production(warehouse))
        labelled = f"{quote_name(audit.label or '')} IS NOT NULL"
        if self.source.labels and audit.id:
            key, labels = _text(audit.id), warehouse.resolve(self.source.labels)
            labelled = f"{key} IN (SELECT {key} FROM ({labels}\n) WHERE {labelled})"
        rows = f"FROM ({select}\n) AS batch_row WHERE {labelled}"
        if warehouse.fetch(f"SELECT 1 {rows} LIMIT 1", parameters).is_empty():
            return None
        sample = f"SELECT * {rows} ORDER BY hash(batch_row) LIMIT {FORECAST_ROWS}"
        return self._join(warehouse.extract(sample, "production", parameters), self._labels(warehouse, batch))

    def _production(self, warehouse: Warehouse) -> str:
        if (column := self.source.batch_column) is None:
            return self.source.production
        return f"SELECT * FROM ({warehouse.resolve(self.source.production)}\n) WHERE {_text(column)} = $batch"

    def _labels(self, warehouse: Warehouse, batch: Batch) -> Table | None:
        return self._extract(warehouse, self.source.labels, "labels", batch) if self.source.labels else None

    def _join(self, production: Table, labels: Table | None) -> Table:
        audit = self.job.audit
        if labels is None or audit.id is None or audit.label is None:
            return production
        return production.with_labels(labels, audit.id, audit.label)

    def _extract(self, warehouse: Warehouse, source: str, role: str, batch: Batch) -> Table:
        if role in self._shared:
            return self._shared[role]
        table = warehouse.extract(source, role, self._parameters(batch))
        if not PARAMETER.search(warehouse.resolve(source)):
            self._shared[role] = table
        return table

    def _parameters(self, batch: Batch) -> dict[str, object]:
        if batch.start is None:
            return {"batch": batch.name}
        day = batch.start.astimezone(self.job.zone).date()
        return {"batch": batch.name, "start": batch.start, "end": batch.end, "date": day}


def _text(column: str) -> str:
    return f"CAST({quote_name(column)} AS VARCHAR)"


def _has(table: Table, column: str) -> bool:
    return column.casefold() in map(str.casefold, table.columns)
