"""What every metric is computed from: a model's outputs, and label mass on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftwatch.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Outputs:
    """`predicted` holds class indices, or numbers for regression.

    `scores` is (rows,) for a binary model, whose positive class is index 1, and (rows, classes) for multiclass.
    """

    predicted: Ints | Floats
    scores: Floats | None = None

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def given_scores(self) -> Floats:
        assert self.scores is not None
        return self.scores

    @property
    def strength(self) -> Ints | Floats:
        """One number a row: the score, the top score, or without scores the prediction."""
        if self.scores is None:
            return self.predicted
        return self.scores if self.scores.ndim == 1 else self.scores.max(axis=1)

    @staticmethod
    def concat(pieces: Sequence["Outputs"]) -> "Outputs":
        scores = [piece.scores for piece in pieces if piece.scores is not None]
        predicted: NDArray[Any] = np.concatenate([piece.predicted for piece in pieces])
        return Outputs(predicted, np.concatenate(scores) if scores else None)

    def __getitem__(self, rows: Bools | Ints | slice) -> "Outputs":
        return Outputs(self.predicted[rows], None if self.scores is None else self.scores[rows])


@dataclass(frozen=True)
class LabelMass:
    """`mass[row, j]` is how much a row counts with the label j. It may be negative.

    For classification j is the class, with one last column for labels that validation never had. For regression
    the label is `values[row, j]`: one column for a real label, several for a predicted distribution.
    """

    mass: Floats
    values: Floats | None = None

    def __getitem__(self, rows: Bools | Ints | slice) -> "LabelMass":
        def taken(table: Floats) -> Floats:
            if isinstance(rows, slice) or rows.dtype == bool:
                return table[rows]
            if not table.strides[0]:  # every row of a regressor's soft labels has the same mass, held once
                return np.broadcast_to(table[:1], (len(rows), table.shape[1]))
            return table.take(rows, axis=0)  # several times faster than indexing

        return LabelMass(taken(self.mass), None if self.values is None else taken(self.values))

    def scaled(self, weights: Floats) -> "LabelMass":
        return LabelMass(self.mass * weights[:, None], self.values)

    @staticmethod
    def of(labels: Floats, classes: int, weights: Floats | float = 1.0) -> "LabelMass":
        """Real labels: class indices, or numbers where `classes` is 0. NaN is no label, and has no mass."""
        present = ~np.isnan(labels)
        known, weighted = np.where(present, labels, 0.0), np.where(present, weights, 0.0)
        if not classes:
            return LabelMass(weighted[:, None], known[:, None])
        mass = np.zeros((len(labels), classes + 1))
        mass.put(np.arange(0, mass.size, classes + 1) + known.astype(np.intp), weighted)
        return LabelMass(mass)
