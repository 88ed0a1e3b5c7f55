"""What a reader should know about how the figures were reached."""

from collections.abc import Iterator

from shiftwatch.dataset.reading import Dataset
from shiftwatch.formatting import show, show_count
from shiftwatch.results.audit import Measurements


def notes(measured: Measurements, dataset: Dataset) -> Iterator[str]:
    rows = measured.rows
    if rows.sampled:
        yield (
            f"Models were fitted on a seeded sample of {show_count(rows.sampled)} production rows, and the intervals "
            "allow for that. Counts, PSI, region shares and observed metrics cover every row; segments, classes, "
            "calibration and challengers use the sample."
        )
    if dataset.dependence:
        yield dataset.dependence
    if measured.metrics and 0 < rows.labelled < rows.production:
        yield (
            f"{show(rows.labelled / rows.production, 'share')} of the batch has labels. The gap compares those rows "
            "with validation weighted to match them, so it need not equal observed minus expected."
        )
    if measured.metrics and measured.score_shift and not measured.score_shift.trusted:
        yield "The outputs do not follow the inputs as they did, so expected metrics come from the weights alone."
        if any(metric.forecast for metric in measured.metrics.values()):
            yield "The forecast still reads the outputs, so do not rely on it for this batch."
    if clipped := measured.weights.clipped_share:
        yield f"{show(clipped, 'share')} of the weights were clipped at {measured.weights.clipped_at:.0f}."
