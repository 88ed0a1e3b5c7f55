"""`check`: everything that a run needs, tried without auditing or storing anything."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from shiftwatch.dataset.reading import read_dataset
from shiftwatch.decision.models.golden import describe_faults
from shiftwatch.errors import EmptyBatchError, StoreError
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.checksums import checksums
from shiftwatch.nightly.cron import times_after
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.reader import Reader
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.pages import check_ownership
from shiftwatch.pipeline.golden import check_golden
from shiftwatch.pipeline.performance import make_scorer
from shiftwatch.pipeline.versions import split_versions
from shiftwatch.report.sections.golden import golden_tally
from shiftwatch.sources.table import Table

Line = tuple[str, str]  # the topic, and what was found
ALL_TIME = (datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC))
STAND_IN_ROWS = 10_000  # enough to check columns, and quick to copy
STAND_IN_BATCHES = 7  # a feed that has been dry for longer is worth an error


def check_job(job: Job, date: str | None, now: datetime) -> Iterator[Line]:
    """Raises at the first thing that would stop a run."""
    yield from _schedule(job, now)
    yield _output(job)
    check_ownership(job)
    reader = Reader(job)
    batch = reader.calendar.named(date)[-1] if date else reader.calendar.last_full(now)
    try:
        validation, production = reader.sides(batch)
        yield "batch", f"{batch.name}: {production.rows:,} rows"
    except EmptyBatchError as error:
        if date or batch.start is None:
            raise
        validation, production = _stand_in(reader, batch, error)
        yield "warning", f"Batch {batch.name} has no rows, so a run now would alert. Other rows were checked instead."
    if not reader.keeps_the_past:
        yield "warning", "source.production has no $start and $end, so each run audits all of it."
    yield "validation", f"{validation.rows:,} rows"
    yield from _versions(job, validation, production)
    yield from _columns(job, validation, production, reader.golden(batch) if job.source.golden else None)
    reader.ages(batch, ())  # refuses `unlabelled_as` where no batch can be read again
    yield from _labels(job, reader, batch)
    yield "channels", f"{len(job.notify)} set" if job.notify else "none: alerts show in the exit status and the pages"


def _stand_in(reader: Reader, missing: Batch, error: EmptyBatchError) -> tuple[Table, Table]:
    """Any rows of all time; or, where a source goes by `$date`, those of a recent batch."""
    for batch in (Batch(missing.name, "", *ALL_TIME), *islice(reader.calendar.before(missing), STAND_IN_BATCHES)):
        with suppress(EmptyBatchError):
            return reader.sides(batch, most=STAND_IN_ROWS)
    raise error


def _versions(job: Job, validation: Table, production: Table) -> Iterator[Line]:
    if column := job.audit.model_version:
        validated = split_versions(validation, column, "validation")
        yield "versions", ", ".join(f"{name} ({table.rows:,} validation rows)" for name, table in validated.items())
        for name in sorted(split_versions(production, column, "production").keys() - validated.keys()):
            yield "warning", f"Version {name} has no validation rows, so a run now would alert."


def _labels(job: Job, reader: Reader, newest: Batch) -> Iterator[Line]:
    """Tests the join on the batches for which labels are awaited."""
    if not (job.source.labels and reader.keeps_the_past):
        return
    window = [newest, *islice(reader.calendar.before(newest), job.late_label_batches)]
    found = checksums(reader, dict.fromkeys(window, 0))
    ages = [age for age, batch in enumerate(window) if found[batch.name].labelled]
    if not ages:
        fix = f"Check that {job.audit.id!r} is written alike on both sides, or raise late_label_batches."
        yield "warning", f"No label matches an id of the last {len(window)} batches. {fix}"
    else:
        name = window[ages[0]].name
        yield "labels", f"they match {found[name].labelled:,} rows of {name}, the newest batch that has any"
    wait = ages[0] if ages else job.late_label_batches
    wait = max(wait, job.audit.unlabelled_as.after_batches) if job.audit.unlabelled_as else wait
    if job.keep_batches and job.keep_batches < wait:
        yield "warning", f"keep_batches deletes a batch before its labels come. Raise it to at least {wait}."


def _schedule(job: Job, now: datetime) -> Iterator[Line]:
    if job.schedule is None:
        yield "next runs", "none: the job has no schedule"
    else:
        times = (time.astimezone(job.zone) for time in islice(times_after(job.schedule, job.zone, now), 3))
        yield "next runs", "; ".join(f"{time:%a %Y-%m-%d %H:%M %Z}" for time in times)


def _output(job: Job) -> Line:
    folder = store_of(job).folder
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise StoreError(f"Cannot write to {nearest}. Check `output`, and the folder's permissions.")
    return "output", str(folder)


def _columns(job: Job, validation: Table, production: Table, golden: Table | None) -> Iterator[Line]:
    settings = job.batch_settings()
    ignored = (*settings.ignore, *filter(None, [settings.model_version]))
    found = read_dataset(validation, production, replace(settings, ignore=ignored))
    schema = found.schema
    if scorer := make_scorer(found, job.audit):
        yield "task", f"{schema.task}; {found.labelled:,} of {found.rows:,} production rows have labels"
        yield "metrics", ", ".join(metric.name for metric in scorer.definitions)
    else:
        yield "task", "shift alone: with no label and model output, no metric is judged"
    yield "features", ", ".join(feature.name for feature in schema.features) or "none"
    yield from (("left out", f"{column.name}: {column.reason}") for column in schema.left_out)
    yield from (("warning", finding.message) for finding in found.quality if finding.broken)
    if golden is not None:
        examples = check_golden(golden, found.plan)
        yield "golden", golden_tally(examples)
        if fault := describe_faults(examples):
            yield "warning", f"{fault} A run now would alert."
