"""The few facts about a stored audit that history needs, so that it never opens the audits themselves."""

from msgspec.structs import replace

from shiftwatch.files import folder_name
from shiftwatch.results.audit import Audit, Run
from shiftwatch.results.estimate import Estimate, Record
from shiftwatch.results.history import BatchSummary
from shiftwatch.results.versions import largest

STORE_VERSION = 1


class Entry(Record, frozen=True, kw_only=True):
    """The content of `summary.json`."""

    format_version: int = STORE_VERSION
    summary: BatchSummary
    order: str  # sorts a job's batches
    inputs: str  # a hash of the data and settings: a rerun that finds the same does nothing
    production_fingerprint: str
    advantages: dict[str, float] = {}  # observed, of each challenger over the champion; above 0 is better
    higher_is_better: bool = True  # of the primary metric
    evidently: str | None = None  # the name of its Evidently report, in the batch's folder
    periods: str | None = None  # the name under which validation's own periods are stored
    validation_fingerprint: str | None = None
    golden_fingerprint: str | None = None
    label_wait: int | None = None  # as in its run
    stored_at: str | None = None  # to the microsecond

    @property
    def batch(self) -> str:
        return self.summary.batch

    @property
    def made_at(self) -> str:
        return self.stored_at or self.summary.audited_at


def summarise(audit: Audit, run: Run, folder: str | None = None) -> BatchSummary:
    """With several versions the figures are the largest one's, so that a chart does not jump to a canary and back."""
    main = largest(audit.versions or [audit])
    metric = main.primary
    return BatchSummary(
        batch=run.batch,
        revision=run.revision,
        audited_at=run.audited_at,
        report=f"audits/{folder or folder_name(run.batch)}/{run.revision}/report.html",
        verdict=audit.verdict.code,
        summary=audit.verdict.summary,
        rows=audit.rows.production,
        labelled=audit.rows.labelled,
        auc=Estimate(main.shift.auc, main.shift.low, main.shift.high),
        ess=main.weights.ess,
        unknown_share=main.overlap.unknown_share,
        metric=main.primary_metric,
        metric_title=metric.title if metric else None,
        scale=metric.scale if metric else None,
        validation=metric.validation if metric else None,
        expected=metric.expected if metric else None,
        observed=metric.observed if metric else None,
        forecast=metric.forecast if metric else None,
        psi={feature.name: feature.psi for feature in main.features},
        alerts=audit.alerts,
        overall=metric.overall if metric else None,
        extrapolated_share=main.overlap.extrapolated_share,
        findings=audit.findings,
        ordinary=main.ordinary and replace(main.ordinary, psi={}),
        auc_has_levels=(main.shift.warning, main.shift.critical) != (None, None),
        start=run.start,
        end=run.end,
        version=main.version,
        release=audit.release,
    )


def advantages(audit: Audit) -> dict[str, float]:
    # Expected differences all rest on one validation set, so across batches they are not independent evidence.
    return {
        challenger.name: difference if audit.metrics[challenger.metric].higher_is_better else -difference
        for challenger in audit.challengers
        if (difference := challenger.observed_difference.value) is not None
    }
