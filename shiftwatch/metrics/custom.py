"""Metrics that the user defines: by a cost for each outcome, or by a per-row loss."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.errors import SettingsError, suggest
from shiftwatch.metrics.definition import UNBOUNDED, Definition, mean_loss
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.ranking import with_unseen
from shiftwatch.metrics.sums import mean, row_dots
from shiftwatch.settings import AuditSettings

OUTCOMES = {"tn": (0, 0), "fp": (0, 1), "fn": (1, 0), "tp": (1, 1)}
Costs = Mapping[str, float | dict[str, float]] | Sequence[Sequence[float]]


def cost_matrix(costs: Costs, classes: tuple[str, ...]) -> Floats:
    """A row for each true class and a column for each predicted one. An outcome left out costs 0.

    >>> cost_matrix({"fp": 200, "tp": -8000}, ("no", "yes")).tolist()
    [[0.0, 200.0], [0.0, -8000.0]]
    """
    size = len(classes)
    if not size:
        raise SettingsError(
            "A regression model has no outcomes to cost. Remove costs, or use pinball or your own loss."
        )
    matrix = np.zeros((size, size))
    if isinstance(costs, Mapping):
        for cell, cost in _cells(costs, classes):
            matrix[cell] = cost
    elif len(costs) == size and all(len(row) == size for row in costs):
        matrix[:] = costs
    else:
        order = ", ".join(map(repr, classes[:20])) + (", ..." if size > 20 else "")
        raise SettingsError(f"The cost matrix is not {size} by {size}. Give a row for each true class: {order}.")
    if not np.isfinite(matrix).all():
        raise SettingsError("A cost is infinite or not a number. Give a finite cost for each outcome.")
    if not matrix.any():
        raise SettingsError("Every cost is zero. Give the cost of at least one outcome, or remove costs.")
    return matrix


def _cells(
    costs: Mapping[str, float | dict[str, float]], classes: tuple[str, ...]
) -> Iterator[tuple[tuple[int, int], float]]:
    nested = "{true class: {predicted class: cost}}"
    if len({isinstance(entry, dict) for entry in costs.values()}) > 1:
        raise SettingsError(f"The costs mix two forms. Give either tp, fp, fn and tn, or {nested}.")
    for key, entry in costs.items():
        if isinstance(entry, dict):
            yield from (((_class(key, classes), _class(name, classes)), cost) for name, cost in entry.items())
        elif len(classes) > 2 or key in classes:
            raise SettingsError(f"The cost {key!r} names no pair of classes. Give costs as {nested}.")
        elif key.casefold() not in OUTCOMES:
            raise SettingsError(f"Unknown outcome {key!r} in costs. {suggest(key, OUTCOMES)}")
        else:
            yield OUTCOMES[key.casefold()], entry


def _class(name: str, classes: tuple[str, ...]) -> int:
    if name not in classes:
        raise SettingsError(f"Unknown class {name!r} in costs. {suggest(name, classes)}")
    return classes.index(name)


def row_costs(matrix: Floats, outputs: Outputs, labels: LabelMass) -> Floats:
    return with_unseen(matrix.T.take(outputs.predicted.astype(np.intp, copy=False), axis=0), labels)


def _profit(total: Floats) -> Floats:
    return -mean(total)


def cost_definition(matrix: Floats) -> Definition:
    return mean_loss("cost", "Cost per row", partial(row_costs, matrix), (float(matrix.min()), float(matrix.max())))


def _call(name: str, loss: Callable[..., Any], label: Floats, output: Any) -> Floats:
    fix = "It must take arrays of labels and outputs, and return one number a row."
    try:
        # Copies, since the function may write to its arguments. It is tried on labels that did not occur.
        with np.errstate(all="ignore"):
            losses = np.asarray(loss(label.copy(), output.copy()), dtype=float)
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise SettingsError(f"The loss {name!r} failed ({cause}). {fix}") from error
    if losses.shape != label.shape:
        raise SettingsError(f"The loss {name!r} returned shape {losses.shape} for {len(label)} rows. {fix}")
    return losses


def _own_loss(name: str, loss: Callable[..., Any], outputs: Outputs, labels: LabelMass) -> Floats:
    rows, columns = labels.mass.shape
    if not rows:
        return np.zeros(0)
    output = outputs.predicted if outputs.scores is None else outputs.scores
    possible = np.broadcast_to(np.arange(columns - 1), (rows, columns - 1)) if labels.values is None else labels.values
    losses = np.column_stack([_call(name, loss, label, output) for label in possible.T])
    if labels.values is None:
        losses = np.column_stack([losses, losses.max(axis=1)])
    return row_dots(labels.mass, np.where(labels.mass == 0, 0, np.where(np.isfinite(losses), losses, np.nan)))


def definitions(classes: tuple[str, ...], settings: AuditSettings) -> Iterator[Definition]:
    if settings.costs is not None:
        cost = cost_definition(cost_matrix(settings.costs, classes))
        bounds = -cost.bounds[1], -cost.bounds[0]
        yield cost
        yield replace(
            cost, name="profit", title="Profit per row", formula=_profit, higher_is_better=True, bounds=bounds
        )
    for name, loss in settings.losses.items():
        own = mean_loss(name, name, partial(_own_loss, name, loss), UNBOUNDED)
        yield replace(own, reads="either", undefined_when="The loss is infinite or not a number on some rows.")
