"""Typed rows of either side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.metrics.mass import Outputs
from shiftwatch.stats.sampling import distinct_count, pick

Hashes = NDArray[np.uint64]
WILD_ERRORS = 0.001  # this share at each end is clipped, so that a few rows decide no test


@dataclass(frozen=True)
class Rows:
    features: Columns
    segments: Columns
    outputs: Outputs | None
    usable: Bools  # False where the score or prediction is missing; `outputs` holds 0 there
    labels: Floats  # a class index (one past the last for a label that validation never had) or a number; or NaN
    challengers: dict[str, tuple[Outputs, Bools]]
    units: Hashes | None  # equal for dependent rows; None where rows are independent
    positions: Ints  # row numbers in the input
    keys: pl.DataFrame  # what units and samples are made from: content, and id, group, time and weights where given

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Bools | Ints | slice) -> "Rows":
        at = np.arange(len(self))[rows]
        return Rows(
            self.features.take(at),
            self.segments.take(at),
            None if self.outputs is None else self.outputs[at],
            self.usable[at],
            self.labels[at],
            {name: (outputs[at], usable[at]) for name, (outputs, usable) in self.challengers.items()},
            None if self.units is None else self.units[at],
            self.positions[at],
            self.keys[at] if self.keys.width else self.keys,
        )

    def copied(self) -> "Rows":
        """A choice of rows keeps all the others in memory, until it is copied."""
        return replace(self, features=self.features.copied(), segments=self.segments.copied())

    @cached_property
    def unit_count(self) -> int:
        return len(self) if self.units is None else distinct_count(self.units)

    @property
    def weighted(self) -> bool:
        return "weight" in self.keys

    @cached_property
    def weights(self) -> Floats:
        """How many rows each stands for."""
        return self.keys["weight"].to_numpy() if self.weighted else np.ones(len(self))

    @cached_property
    def label_weights(self) -> Floats:
        """One over the chance that each was picked for labelling; NaN where it has none."""
        return self.keys["label_weight"].to_numpy() if "label_weight" in self.keys else np.full(len(self), np.nan)

    def reweighted(self, factors: Floats) -> "Rows":
        return replace(self, keys=self.keys.with_columns(weight=self.weights * factors))

    def share(self, members: Bools) -> float:
        return float(self.weights @ members / (self.weights.sum() or 1))

    def only(self, features: Sequence[str]) -> "Rows":
        return replace(self, features=self.features.only(features))

    @staticmethod
    def concat(pieces: Sequence["Rows"]) -> "Rows":
        first = pieces[0]
        if len(pieces) == 1:
            return first
        challengers = {
            name: (
                Outputs.concat([piece.challengers[name][0] for piece in pieces]),
                np.concatenate([piece.challengers[name][1] for piece in pieces]),
            )
            for name in first.challengers
        }
        return Rows(
            Columns.concat([piece.features for piece in pieces]),
            Columns.concat([piece.segments for piece in pieces]),
            None
            if first.outputs is None
            else Outputs.concat([piece.outputs for piece in pieces if piece.outputs is not None]),
            np.concatenate([piece.usable for piece in pieces]),
            np.concatenate([piece.labels for piece in pieces]),
            challengers,
            None if first.units is None else np.concatenate([p.units for p in pieces if p.units is not None]),
            np.concatenate([piece.positions for piece in pieces]),
            pl.concat([piece.keys for piece in pieces]),
        )


def outputs_of(rows: Rows) -> Outputs:
    assert rows.outputs is not None
    return rows.outputs


def typical_outputs(rows: Rows) -> Outputs:
    """The usable outputs, resampled where rows have weights."""
    outputs, weights = outputs_of(rows)[rows.usable], rows.weights[rows.usable]
    if not rows.weighted:
        return outputs
    order = np.lexsort((weights, outputs.strength))
    return outputs[order[pick(len(order), len(order), 0, weights[order])]]


def mean_output(rows: Rows) -> float:
    """Sorted, so that the order of rows does not reach the last digit."""
    weights = rows.weights[rows.usable]
    return float(np.sort(outputs_of(rows).strength[rows.usable] * weights).sum() / np.sort(weights).sum())


def judgeable(rows: Rows) -> Bools:
    """Rows with both an output and a label."""
    return np.asarray(rows.usable & ~np.isnan(rows.labels))


def errors_of(rows: Rows) -> Floats:
    """Two views of each judgeable row's error, as (2, rows): its size, and its side."""
    outputs, kept = outputs_of(rows), judgeable(rows)
    point = outputs.scores if outputs.scores is not None and outputs.scores.ndim == 1 else outputs.predicted
    errors = np.array([np.abs(rows.labels - outputs.predicted), rows.labels - point])[:, kept]
    return np.asarray(errors.clip(*np.quantile(errors, [WILD_ERRORS, 1 - WILD_ERRORS], axis=1, keepdims=True)))


def subset(rows: Rows, keep: Bools) -> Rows:
    return rows if keep.all() else rows[keep]
