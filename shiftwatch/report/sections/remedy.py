"""Would recalibrating or retraining help?"""

from shiftwatch.formatting import counted, percent, show, show_score, width_of
from shiftwatch.report.blocks import Flag, Note, Section
from shiftwatch.report.tables import Cell, Column, Row, estimate_cell, table
from shiftwatch.results.audit import Audit


def remedy(audit: Audit) -> Section | None:
    found, metric = audit.remedy, audit.primary
    if found is None:
        return None
    section = Section("remedy", "Would retraining help", found.summary)
    if not (found.advice and metric and found.observed is not None):
        return section
    how = found.formula or "From the model's outputs alone."
    if found.threshold is not None and found.flagged:
        before, after = map(percent, found.flagged)
        how = f"Flag scores of {show_score(found.threshold, 2)} or more: {after} of rows, against {before} now."
    options = {
        "recalibrate": (how, found.recalibrate, found.recalibrate_in_validation),
        "retrain": ("A booster on the model's output and the features.", found.retrain, found.retrain_in_validation),
    }
    width = width_of(found.recalibrate, found.retrain, found.recalibrate_in_validation, found.retrain_in_validation)
    rows = [
        Row(
            [
                Cell(name.title(), detail, block=Flag("Advised", "good") if name == found.advice else None),
                *(estimate_cell(gain, metric.scale, width, signed=True) for gain in gains),
            ]
        )
        for name, (detail, *gains) in options.items()
    ]
    columns = [
        Column("Option", kind="text"),
        Column("Gain", f"In {metric.title}, over the deployed model. Positive is better."),
        Column("Gain in validation", "What the same option gains there. That much was never lost, so is no recovery."),
    ]
    basis = (
        f"Tried on {found.rows:,} labelled rows of {counted(found.batches, 'batch', 'batches')}, where the deployed "
        f"model's {metric.title} is {show(found.observed, metric.scale)}. Each option is judged on "
        f"{'later' if found.in_time_order else 'other'} rows than fitted it. "
        "A gain lasts only as long as the change does. Retraining on many more rows than these may gain more."
    )
    section.blocks = [table("remedies", columns, rows), Note(basis)]
    return section
