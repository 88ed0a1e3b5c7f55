"""`shiftwatch pick` for a job's batch."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from shiftwatch.errors import SettingsError
from shiftwatch.files import replacing
from shiftwatch.nightly import picks
from shiftwatch.nightly.attempts import BatchAuditor
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.pipeline.exports import write_rows
from shiftwatch.pipeline.picking import Picker
from shiftwatch.runtime.progress import Progress
from shiftwatch.settings import LABEL_WEIGHT

OUTSTANDING = 0.5  # with labels for less than this share of a pick, asking for it again gives the same rows


class Picked(NamedTuple):
    batch: str
    rows: pl.DataFrame
    repeated: bool = False  # they are those of the last pick
    earlier: int = 0  # rows picked before, which still count
    why_forgotten: str | None = None


def pick_rows(job: Job, date: str | None, size: int, seed: int, out: Path, progress: Progress | None) -> Picked:
    """The file takes its name only once the job has remembered its rows."""
    auditor, store = BatchAuditor(job, progress=progress), store_of(job)
    with store.lock(job.time_limit_seconds), replacing(out) as aside:
        batch = _batch(auditor, date)
        validation, production = auditor.sides(batch, auditor.reader.ages(batch, store.places())(batch))
        picker = Picker.of(auditor.measure(validation, production))
        request, before = f"{size} rows, seed {seed}", picks.recall(job, batch.name)
        if job.audit.id and before is not None:
            ids = picks.ids_of(job, production)
            last = ids.is_in(before.filter(request=request)["id"].implode()) & ids.is_first_distinct()
            again = last.fill_null(False).to_numpy()
            if again.any() and picker.labelled[again].mean() < OUTSTANDING:
                write_rows(rows := picker.table(np.where(again, picker.earlier, 0)), aside)
                return Picked(batch.name, rows, repeated=True)
        new, earlier = picker.weights(size, seed), np.nan_to_num(picker.earlier)
        if picker.labelled[new > 0].any():
            write_rows(rows := picker.table(new), aside)
            return Picked(batch.name, rows, why_forgotten="Every row has a label already, so no weight is needed.")
        if not job.audit.id:
            write_rows(rows := picker.table(new, every_column=True), aside)
            fix = f"Bring {LABEL_WEIGHT} back in source.production with the labels, or set audit.id and pick again."
            return Picked(batch.name, rows, why_forgotten=f"The job has no id, so it cannot remember them. {fix}")
        weights = picks.combined(earlier, new, picker.labelled)
        write_rows(rows := picker.table(np.where(new > 0, weights, 0)), aside)
        picks.remember(job, batch.name, picks.ids_of(job, production), weights, new > 0, request)
    return Picked(batch.name, rows, earlier=int(np.count_nonzero(earlier > 1)))


def _batch(auditor: BatchAuditor, date: str | None) -> Batch:
    """By default the newest that was audited, or else the one that a run would audit."""
    calendar, places = auditor.reader.calendar, store_of(auditor.job).places()
    if not (name := date or (places[-1].batch if places else None)):
        return calendar.last_full(datetime.now(UTC))
    batch, *others = calendar.named(name)
    if others:
        raise SettingsError(f"{name} holds {len(others) + 1} of this job's batches. Name one, such as {batch.name}.")
    if places and batch.order < places[-1].order and not auditor.reader.keeps_the_past:
        raise SettingsError(f"source.production holds only the present rows, so batch {name} cannot be read again.")
    return batch
