"""A job's rows, taken from its warehouse. The file is open only while rows are being copied out."""

import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from shiftwatch.errors import EmptyBatchError, SettingsError
from shiftwatch.nightly.batches import MOST_BATCHES, Batch, Clock, Column
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.partition import Partition
from shiftwatch.sources.cells import as_text
from shiftwatch.sources.loading import Warehouse
from shiftwatch.sources.quoting import quote_name
from shiftwatch.sources.table import Table

log = logging.getLogger(__name__)
PARAMETER = re.compile(r"\$(start|end|date|batch)\b", re.IGNORECASE)


class Reader:
    """Lives for one run or one backfill, and reads once what its batches share."""

    def __init__(self, job: Job) -> None:
        self.job, self.source = job, job.source
        self._shared: dict[str, Table] = {}
        self._label_counts: dict[str, int] = {}

    def warehouse(self) -> Warehouse:
        job, source = self.job, self.source
        return Warehouse(
            job.locate(source.database),
            setup=source.setup,
            base=job.path.parent,
            wait=source.wait_seconds,
            timezone=job.timezone,
        )

    @cached_property
    def calendar(self) -> Clock | Column:
        if (column := self.source.batch_column) is None:
            return Clock(self.job.period, self.job.zone)
        if self._varies(self.source.production):
            raise SettingsError("batch_column picks each batch's rows. Take the $ filter out of source.production.")
        if self._files:
            values = list(self._files.chunks)
        else:
            with self.warehouse() as warehouse:
                rows = f"({warehouse.resolve(self.source.production)})"
                distinct = f"SELECT DISTINCT {_text(column)} FROM {rows} LIMIT {MOST_BATCHES + 1}"
                values = warehouse.fetch(distinct).to_series().to_list()
        if len(values) > MOST_BATCHES:
            raise SettingsError(f"{column!r} has over {MOST_BATCHES:,} values. Cut batches by period instead.")
        if None in values:
            log.warning("Some production rows have no value in %r, so they are in no batch.", column)
        return Column(column, (value for value in values if value is not None))

    @cached_property
    def keeps_the_past(self) -> bool:
        """False where the source is whatever is there today, so that an earlier batch cannot be read again."""
        return bool(self.source.batch_column) or self._varies(self.source.production)

    def sides(self, batch: Batch, most: int | None = None) -> tuple[Table, Table]:
        """Validation, and production with the labels that have arrived."""
        with self.warehouse() as warehouse:
            validation = self._extract(warehouse, self.source.validation, "validation", batch)
            production = self._production(warehouse, batch, rest=f"LIMIT {most}" if most else "")
            if production.rows == 0:
                fix = "Check that the batch was loaded, and what source.production selects."
                if batch.end and batch.end > datetime.now(UTC):
                    fix = "That batch has not ended yet: check the date."
                raise EmptyBatchError(f"Batch {batch.name} has no rows in {production.description}. {fix}")
            labels = self._labels(warehouse, batch)
        return validation, self._join(production, labels)

    def labelled(self, batch: Batch) -> int:
        """How many of a batch's rows have a label now."""
        self._count_labels([batch])
        return self._label_counts[batch.name]

    def _count_labels(self, batches: Sequence[Batch]) -> None:
        """Copies only ids and labels, and opens the warehouse once."""
        if not (new := [batch for batch in batches if batch.name not in self._label_counts]):
            return
        label = self.job.audit.label or ""
        with self.warehouse() as warehouse:
            names = self._production(warehouse, new[0], rest="LIMIT 0").names("production")
            found = [names.find(label), self.source.labels and names.find(self.job.audit.id or "")]
            columns = ", ".join(quote_name(name) for name in found if name)
            parts = [(self._production(warehouse, b, columns), self._labels(warehouse, b)) for b in new if columns]
        self._label_counts |= {batch.name: 0 for batch in new if not columns}
        for batch, (rows, labels) in zip(new, parts, strict=False):
            self._label_counts[batch.name] = _count(self._join(rows, labels), label) if rows.rows else 0

    def _production(self, warehouse: Warehouse, batch: Batch, columns: str = "*", rest: str = "") -> Table:
        """`columns` and `rest` narrow a query, to save copying. Data files are not copied, so they come whole."""
        source, column = self.source.production, self.source.batch_column
        if self._files:
            return self._files.batch(batch.name)
        if column:
            source = f"SELECT * FROM ({warehouse.resolve(source)}) WHERE {_text(column)} = $batch"
        if (rest or columns != "*") and not warehouse.is_files(source):
            source = f"SELECT {columns} FROM ({warehouse.resolve(source)}) AS batch_row {rest}"
        return warehouse.extract(source, "production", self._parameters(batch))

    @cached_property
    def _files(self) -> Partition | None:
        with self.warehouse() as warehouse:
            if not (self.source.batch_column and warehouse.is_files(self.source.production)):
                return None
            table = warehouse.extract(self.source.production, "production")
        return Partition(table, self.source.batch_column, MOST_BATCHES)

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
        if not self._varies(source):
            self._shared[role] = table
        return table

    def _varies(self, source: str) -> bool:
        with self.warehouse() as warehouse:
            return bool(PARAMETER.search(warehouse.resolve(source)))

    def _parameters(self, batch: Batch) -> dict[str, object]:
        if batch.start is None:
            return {"batch": batch.name}
        day = batch.start.astimezone(self.job.zone).date()
        return {"batch": batch.name, "start": batch.start, "end": batch.end, "date": day}


def _text(column: str) -> str:
    return f"CAST({quote_name(column)} AS VARCHAR)"


def _count(table: Table, label: str) -> int:
    column = table.names("production").require(label, "label")
    return sum(as_text(piece.to_series()).count() for piece in table.pieces([column]))
