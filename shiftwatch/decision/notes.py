"""What a reader should know about how the figures were reached."""

from collections.abc import Iterator

from shiftwatch.dataset.reading import Dataset
from shiftwatch.formatting import show, show_count
from shiftwatch.results.audit import Audit


def notes(audit: Audit, dataset: Dataset) -> Iterator[str]:
    rows = audit.rows
    if rows.sampled:
        yield (
            f"Models were fitted on a seeded sample of {show_count(rows.sampled)} production rows, and the intervals "
            "allow for that. Counts, PSI, region shares and observed metrics cover every row; segments, classes, "
            "calibration and challengers use the sample."
        )
    if dataset.dependence:
        yield dataset.dependence
    if audit.metrics and 0 < rows.labelled < rows.production:
        yield (
            f"{show(rows.labelled / rows.production, 'share')} of the batch has labels. The gap compares those rows "
            "with validation weighted to match them, so it need not equal observed minus expected."
        )
    if audit.metrics and audit.score_shift and not audit.score_shift.trusted:
        yield "The outputs do not follow the inputs as they did, so expected metrics come from the weights alone."
        if any(metric.forecast for metric in audit.metrics.values()):
            yield "The forecast still reads the outputs, so do not rely on it for this batch."
    if clipped := audit.weights.clipped_share:
        yield f"{show(clipped, 'share')} of the weights were clipped at {audit.weights.clipped_at:.0f}."
    weak = "; ".join([segment.description for segment in audit.segments if segment.degraded][:3])
    if weak and audit.verdict.code != "model_degraded":
        yield f"The batch as a whole is not degraded, but the model does worse than expected where {weak}."
