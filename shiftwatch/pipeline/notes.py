"""What a reader should know about how the figures were reached."""

from collections.abc import Iterator

from shiftwatch.dataset.label_weights import LabelWeightCounts
from shiftwatch.dataset.reading import Dataset
from shiftwatch.estimation.arrival import Arrival
from shiftwatch.formatting import counted, show, show_count
from shiftwatch.pipeline.performance import class_shares
from shiftwatch.results.audit import Measurements

BATCH_LEVEL = {
    "conditioned": "These describe the batch rather than its rows, so they are no shift, and estimates allow for them",
    "pooled": "These describe the batch, and have moved on from validation's values, so estimates pool over them",
}


def _of_picks(measured: Measurements, counts: LabelWeightCounts) -> Iterator[str]:
    returned = f"Labels have come for {counts.returned:,} of the {counts.weighted:,} rows with a label weight."
    if not measured.rows.picked:
        if counts.drawn and measured.metrics:
            unneeded = " Picking hardly changed which rows have labels, so all labels count alike."
            yield returned + unneeded * bool(counts.drawn_returned)
        return
    if measured.primary and (observed := measured.primary.overall or measured.primary.observed).value is None:
        yield f"There is no observed figure yet. {observed.reason}"
        return
    yield (
        f"{returned} They are weighted to stand for the whole batch, and the interval of an observed metric is for "
        "the figure that labelling every row would give."
    )
    if aside := round((1 - counts.standing_alone) * counts.others):
        yield (
            f"{counted(aside, 'more label')} came unasked, on rows that the picked ones stand for. They are set aside "
            "until nearly every row has one."
        )


def notes(measured: Measurements, dataset: Dataset, arrival: Arrival | None) -> Iterator[str]:
    rows = measured.rows
    if rows.sampled:
        yield (
            f"Models were fitted on a seeded sample of {show_count(rows.sampled)} production rows, and the intervals "
            "allow for that. Counts, PSI, region shares and observed metrics cover every row; segments, classes, "
            "calibration and challengers use the sample."
        )
    if (rule := dataset.plan.settings.unlabelled_as) and not rows.labelled:
        yield (
            f"Labels are of one outcome, so they are set aside until the batch is {rule.after_batches} batches old. "
            "Outside a job, set unlabelled_as.after_batches to 0 once all have come."
        )
    if (
        measured.primary
        and measured.primary_metric != "accuracy"
        and dataset.schema.classes
        and not measured.provenance.settings["primary_metric"]
    ):
        yield (
            f"The primary metric is {measured.primary_metric}: {show(max(class_shares(dataset)), 'share')} of "
            "validation's labels are of one class, so accuracy says little. Set primary_metric to choose another."
        )
    if dataset.dependence:
        yield dataset.dependence
    yield from _of_picks(measured, dataset.label_weights)
    if arrival:
        (least, slowest), *_, (most, fastest) = sorted(zip(1 / arrival.weights, dataset.schema.classes, strict=False))
        yield (
            f"Labels come sooner for some outcomes: about {most:.0%} of {fastest!r} have come, and {least:.0%} of "
            f"{slowest!r}. Observed figures weight the labels to stand for the whole batch, and their intervals allow "
            "for that."
        )
    elif measured.metrics and 0 < rows.observed_share < 1:
        yield (
            f"{show(rows.labelled / rows.production, 'share')} of the batch has labels. The gap compares those rows "
            "with validation weighted to match them, so it need not equal observed minus expected."
        )
    if measured.metrics and measured.score_shift and not measured.score_shift.trusted:
        yield "The outputs do not follow the inputs as they did, so expected metrics come from the weights alone."
    if share := measured.overlap.extrapolated_share:
        yield (
            f"For {show(share, 'share')} of the rows the estimates rest on extrapolation: no weights reach them, "
            "so the model is taken to do as well there as on validation rows with similar outputs."
        )
    for level, sentence in BATCH_LEVEL.items():
        if names := [repr(feature.name) for feature in measured.features if feature.batch_level == level]:
            yield f"{sentence}: {', '.join(sorted(names))}."
    if clipped := measured.weights.clipped_share:
        yield f"{show(clipped, 'share')} of the weights were clipped at {measured.weights.clipped_at:.0f}."
