"""The additive sums that metrics are functions of.

A metric names the sums it needs. Its formula gets each as an array whose first axis runs over bootstrap replicates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csc_array

from shiftwatch.arrays import Floats, Ints
from shiftwatch.metrics.mass import LabelMass, Outputs

RowLoss = Callable[[Outputs, LabelMass], Floats]  # one number a row, linear in mass
Shape = tuple[int, ...]
DUST = 1e-12  # the share of mass that rounding leaves behind where signed terms cancel


def ratio(top: Floats, bottom: Floats, floor: Floats | float = 0.0, otherwise: float = np.nan) -> Floats:
    """top / bottom where bottom is above `floor`."""
    result = np.full(np.broadcast_shapes(top.shape, bottom.shape), otherwise)
    np.divide(top, bottom, out=result, where=bottom > floor)
    return result


def row_sums(table: Floats) -> Floats:
    return np.asarray(np.einsum("ij->i", table))  # several times faster than sum() on few columns


def row_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right))


def row_cells(table: Floats, columns: Ints | Floats) -> Floats:
    """One cell from each row."""
    return table[np.arange(len(table)), columns.astype(np.intp, copy=False)]


@dataclass(frozen=True)
class Chunk:
    """Rows to be summed into `count` buckets."""

    outputs: Outputs
    labels: LabelMass
    buckets: Ints
    count: int

    @cached_property
    def row_mass(self) -> Floats:
        return row_sums(self.labels.mass)

    @cached_property
    def bucket_mass(self) -> Floats:
        return self.by_bucket(self.row_mass)

    def by_bucket(self, values: Floats) -> Floats:
        """Sums of a vector, or of each column of a table."""
        rows = len(self.buckets)
        if values.ndim == 1:
            return np.bincount(self.buckets, values, self.count).astype(float, copy=False)
        return np.asarray(csc_array((np.ones(rows), self.buckets, np.arange(rows + 1)), (self.count, rows)) @ values)

    def by_cell(self, cells: Ints, width: int, *vectors: Floats) -> Floats:
        """Sums of shape (buckets, vectors, width)."""
        index = self.buckets * width + cells
        sums = [np.bincount(index, vector, self.count * width).reshape(self.count, width) for vector in vectors]
        return np.stack(sums, axis=1, dtype=float)


class Summer(Protocol):
    """Adds up one block of sums: finely over all rows, and perhaps more coarsely for each bucket."""

    shapes: tuple[Shape, Shape]

    def add_up(self, chunk: Chunk) -> tuple[Floats, Floats]: ...


class Need(Protocol):
    """A block of sums that a metric asks for. Metrics with equal needs share one block."""

    def prepare(self, classes: int, reference: Sequence[Outputs]) -> Summer: ...


class _ByBucket:
    """Sums few enough to be kept whole for each bucket."""

    def __init__(self, shape: Shape, sums: Callable[[Chunk], Floats]) -> None:
        self.shapes, self.sums = (shape, shape), sums

    def add_up(self, chunk: Chunk) -> tuple[Floats, Floats]:
        bucketed = self.sums(chunk)
        return bucketed.sum(axis=0), bucketed


@dataclass(frozen=True)
class Total:
    """(replicates, 2): the total of a per-row loss, and of mass."""

    loss: RowLoss

    def prepare(self, classes: int, reference: Sequence[Outputs]) -> Summer:
        return _ByBucket((2,), self._sums)

    def _sums(self, chunk: Chunk) -> Floats:
        losses = chunk.by_bucket(self.loss(chunk.outputs, chunk.labels))
        return np.column_stack([np.where(np.isfinite(losses), losses, np.nan), chunk.bucket_mass])


def mean(total: Floats) -> Floats:
    return ratio(total[:, 0], total[:, 1])


def complement(formula: Callable[[Floats], Floats], sums: Floats) -> Floats:
    return 1 - formula(sums)


@dataclass(frozen=True)
class Margins:
    """(replicates, 3, classes + 1): the diagonal, row sums and column sums of the confusion matrix."""

    def prepare(self, classes: int, reference: Sequence[Outputs]) -> Summer:
        return _ByBucket((3, classes + 1), self.sums)

    @staticmethod
    def sums(chunk: Chunk) -> Floats:
        mass, predicted = chunk.labels.mass, chunk.outputs.predicted.astype(np.intp, copy=False)
        cells = chunk.by_cell(predicted, mass.shape[1], row_cells(mass, predicted), chunk.row_mass)
        return np.stack([cells[:, 0], chunk.by_bucket(mass), cells[:, 1]], axis=1)


@dataclass(frozen=True)
class Moments:
    """(replicates, 3): mass, and the first two moments of the label about a centre that keeps their precision."""

    centre: float = 0.0

    def prepare(self, classes: int, reference: Sequence[Outputs]) -> Summer:
        centre = next((float(np.median(outputs.predicted)) for outputs in reference if len(outputs)), 0.0)
        return _ByBucket((3,), Moments(centre)._sums)

    def _sums(self, chunk: Chunk) -> Floats:
        assert chunk.labels.values is not None
        offsets = np.subtract(chunk.labels.values, self.centre, dtype=float)
        first = chunk.labels.mass * offsets
        moments = chunk.by_bucket(row_sums(first)), chunk.by_bucket(row_dots(first, offsets))
        return np.column_stack([chunk.bucket_mass, *moments])
