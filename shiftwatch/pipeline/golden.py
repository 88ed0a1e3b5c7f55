"""Which golden examples the model gets wrong. They are read as production is, and need no features."""

from dataclasses import replace as changed

import numpy as np
import polars as pl
from msgspec.structs import replace

from shiftwatch.dataset.columns.outcomes import read_outcome
from shiftwatch.dataset.columns.plan import Plan, preview
from shiftwatch.errors import SettingsError
from shiftwatch.pipeline.measure import Outcome
from shiftwatch.results.golden import Golden, Miss
from shiftwatch.results.history import natural_order
from shiftwatch.sources.cells import as_key
from shiftwatch.sources.table import Table

ROLE = "the golden set"
MOST_MISSES = 1000  # that an audit lists, to bound its size
ROUNDING = 1e-6  # of the label: storing a prediction in 32 bits must not fail it


def with_golden(outcome: Outcome, table: Table | None = None) -> Outcome:
    if table is None:
        return outcome
    return changed(outcome, measured=replace(outcome.measured, golden=check_golden(table, outcome.dataset.plan)))


def check_golden(given: Table, plan: Plan) -> Golden:
    settings, classes = plan.settings, plan.target.classes.names
    if not (settings.label and (settings.score or settings.prediction)):
        raise SettingsError("Golden examples compare a label with an output. Set label, and score or prediction.")
    if not given.rows:
        return Golden(given.fingerprint())
    table = plan.flattening.alike(given.in_memory())
    side = preview(ROLE, table, settings)
    side.names.require(settings.label, "label")
    outcomes = plan.target.outcomes(side, challengers=False)
    assert outcomes.label
    assert outcomes.champion
    key, version = (name and side.names.find(name) for name in (settings.id, settings.model_version))
    frame = table.read(list(dict.fromkeys([*outcomes.sources, *filter(None, (key, version))])))
    labels, (outputs, usable) = read_outcome(outcomes.label, frame)[0], outcomes.champion.read(frame)

    tolerance = None if classes else settings.golden_tolerance
    right = np.abs(labels - outputs.predicted) <= (0 if tolerance is None else tolerance + ROUNDING * np.abs(labels))
    written, output = as_key(frame[outcomes.label.source]), pl.Series([None] * frame.height, dtype=pl.String)
    if prediction := outcomes.champion.prediction:
        output = as_key(frame[prediction.source])
    if prediction and plan.target.task == "multiclass":  # a class new to validation is compared as it is written
        new = read_outcome(prediction, frame)[0] == len(classes)
        right, usable = np.where(new, (output == written).fill_null(False).to_numpy(), right), usable | new
    blank = ~usable | np.isnan(labels)

    def miss(row: int) -> Miss:
        name = (ids[row] if ids is not None else None) or f"row {row + 1}"
        name += f" (version {versions[row]})" if versions is not None else ""
        said = output[row] or (classes[int(outputs.predicted[row])] if classes else None)
        return Miss(name, None if np.isnan(labels[row]) else written[row], said if usable[row] else None)

    ids, versions = (as_key(frame[name]) if name else None for name in (key, version))
    misses = sorted(
        map(miss, np.flatnonzero(blank | ~right).tolist()),
        key=lambda each: (None in (each.label, each.output), natural_order(each.id)),
    )
    wrong = int((~right & ~blank).sum())
    return Golden(given.fingerprint(), given.rows, wrong, int(blank.sum()), tuple(misses[:MOST_MISSES]), tolerance)
