"""The rule `bad_data`: columns that a pipeline broke."""

from collections.abc import Iterator

from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import percent
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.settings import AlertRules

ACTION = "Fix the pipeline, then audit this batch again."
MATERIAL_SHARE = 0.05  # of rows: as many as make unknown territory a finding
OTHER_SCALE = 5  # times: a new model moves outputs by less, and a new unit, such as percent or cents, by more


def bad_data(measured: Measurements, rules: AlertRules) -> list[Finding] | None:
    faults = [*((issue.column, issue.message) for issue in measured.quality if issue.broken), *_outputs(measured)]
    first = dict(reversed(faults))  # one for each column
    found = [
        Finding("bad_data", column, mildest(rules.bad_data), first[column], "bad_data", ACTION)
        for column in dict(faults)
    ]
    return found or (None if measured.shift.auc is None else [])


def output_column(measured: Measurements) -> str | None:
    settings = measured.provenance.settings
    name: str | None = settings.get("score") or settings.get("prediction")
    return name


def _outputs(measured: Measurements) -> Iterator[tuple[str | None, str]]:
    name = output_column(measured)
    for issue in measured.quality:
        if issue.check == "null_outputs" and issue.rise >= MATERIAL_SHARE:
            yield name, issue.message
    if not (outputs := measured.score_shift) or not (scale := outputs.scale):
        return
    before, now = scale.improbable
    if before == 0 and now >= MATERIAL_SHARE:
        yield name, f"{name!r} is on another scale: it was a probability, and is none on {percent(now)} of rows."
    elif before > 1 / 2 and now == 0 and measured.shift.auc is not None:
        yield name, f"{name!r} is on another scale: it lies within 0 to 1, and in validation it mostly does not."
    elif outputs.unexplained and scale.size and scale.spread:
        low, high = sorted((scale.size, scale.spread))
        if high < 2 * low and (low >= OTHER_SCALE or high <= 1 / OTHER_SCALE):
            yield name, f"{name!r} is on another scale: {scale.size:.3g} times its values in validation."
