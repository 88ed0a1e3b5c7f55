"""How many labels would settle the batch's question, and the command that picks them."""

import shlex
from dataclasses import dataclass

from shiftwatch.files import folder_name
from shiftwatch.formatting import counted, lower, show_change
from shiftwatch.report.blocks import Code
from shiftwatch.report.templating import Block
from shiftwatch.results.audit import Audit

SETTLED = ("model_degraded", "bad_data")  # labels have answered, or the data must be fixed first


@dataclass
class Labelling(Block):
    sentence: str
    code: Code


def labelling_advice(audit: Audit) -> Labelling | None:
    if not (wanted := audit.labels_wanted) or not (metric := audit.primary) or audit.verdict.code in SETTLED:
        return None
    labels = counted(wanted.rows, "more label" if audit.rows.labelled else "label")
    size = show_change(wanted.size, metric.scale, wanted.size)
    answer = (
        f"show a decline of {size} in {lower(metric.title)}"
        if wanted.decline
        else f"give {lower(metric.title)} to within {size}"
    )
    return Labelling(f"About {labels} would {answer}.", Code(_command(audit, wanted.rows), "command"))


def _command(audit: Audit, rows: int) -> str:
    if not (command := audit.provenance.command):
        return f"result.rows_to_label({rows})"
    if not audit.run:
        return f"{command} --pick {rows} --export-picked to-label.csv"
    out = shlex.quote(f"to-label-{folder_name(audit.run.batch)}.csv")
    return f"{command.replace('shiftwatch run', 'shiftwatch pick', 1)} --rows {rows} --out {out}"
