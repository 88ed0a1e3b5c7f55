"""The remedies in a job: tried on a batch and the labelled ones before it, which are read again for that."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from shiftwatch.cache import Cache
from shiftwatch.dataset.reading import read_dataset
from shiftwatch.decision.history import History
from shiftwatch.decision.models.releases import since_release
from shiftwatch.decision.models.remedy import has_fallen, is_broken
from shiftwatch.decision.models.versions import history_of
from shiftwatch.errors import EmptyBatchError
from shiftwatch.estimation.outcome_model import fit_outcome_model
from shiftwatch.nightly.attempts import BatchAuditor
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.store.past import Past
from shiftwatch.nightly.store.validation import ValidationSets
from shiftwatch.pipeline.remedy import measure_remedy, of_version, too_few
from shiftwatch.results.audit import Audit
from shiftwatch.results.remedy import Remedy
from shiftwatch.runtime.logs import explain
from shiftwatch.shift.comparison import in_order
from shiftwatch.sources.table import Table


def try_remedies(past: Past, batch: Batch, history: History, audit: Audit) -> Remedy:
    """Earlier batches count where the same model scored them, and nothing was broken."""
    job, auditor = past.job, BatchAuditor(past.job)
    reader = auditor.reader
    nights = since_release(audit, history_of(audit.version, history) if audit.version else history).nights

    def labelled() -> Iterator[Table]:
        sound = [night for night in reversed(nights) if reader.keeps_the_past and not is_broken(night)]
        age = reader.ages(batch, past.places)
        for night in (audit, *sound):
            if night.run and night.primary and night.rows.labelled:
                each = batch if night is audit else reader.calendar.named(night.run.batch)[-1]
                with suppress(EmptyBatchError):  # it has been purged
                    yield auditor.sides(each, age(each))[1]

    try:
        validation = ValidationSets(past.store).load(audit.provenance.validation_fingerprint) or reader.sides(batch)[0]
        settings = job.batch_settings()
        validation, batches = (
            next(of_version([validation], settings, audit.version)),
            of_version(labelled(), settings, audit.version),
        )
        if (newest := next(batches, None)) is None:
            return Remedy(summary=too_few(0))
        if audit.version and settings.model_version:
            settings = replace(settings, ignore=(*settings.ignore, settings.model_version))
        dataset = read_dataset(validation, newest, settings, calendar=auditor.calendar)
        model = fit_outcome_model(dataset, in_order(dataset.validation), settings, Cache(past.store.cache))
        return measure_remedy(dataset, model, chain([newest], batches), has_fallen(audit))
    except Exception as error:  # noqa: BLE001 (advice must not cost the batch its audit)
        return Remedy(summary=f"The remedies could not be tried. {explain(error, job.secrets)}")
