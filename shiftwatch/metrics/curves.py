"""Label mass by score, from which ranking and calibration metrics are read.

Point values use a grid with a cell for each distinct reference score. Replicates use a few dozen bins of those cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftwatch.arrays import Floats, Ints
from shiftwatch.metrics.mass import Outputs
from shiftwatch.metrics.sums import DUST, Chunk, Shape, Summer, ratio, row_cells

MOST_CELLS, MOST_CELLS_A_CURVE = 2**21, 2**18  # over all classes, and for one; a larger grid is thinned
FEWEST_BINS = 32  # for each class's curve, however many classes share the bins; a choice
POINT_BINS = 256  # a metric read at one point of a curve needs finer bins for its replicates than an area does
REMEMBERED = 3  # an audit sums validation, the batch and its known rows several times, and finding cells is slow


@dataclass(frozen=True)
class Curves:
    """(replicates, layers, curves, cells), with the highest scores first.

    The layers are the mass of the event, all mass and, if `with_scores`, mass times score. A binary model has one
    curve. Others have one for each class against the rest or, if `top_only`, one for the class scored highest.
    """

    with_scores: bool = False
    top_only: bool = False
    bins: int = 64  # for the replicates of an area; a choice, for speed
    strict: bool = False  # read among the highest scores, where a sample may hold no error at all

    def prepare(self, classes: int, reference: Sequence[Outputs]) -> Summer:
        return _Grid(self, 1 if classes == 2 or self.top_only else classes, reference)

    def scores(self, outputs: Outputs) -> Floats:
        """(curves, rows)"""
        return np.atleast_2d(outputs.strength if self.top_only else outputs.given_scores.T)

    def events(self, outputs: Outputs, mass: Floats) -> Floats:
        """(curves, rows)"""
        if outputs.given_scores.ndim == 1:
            return mass[None, :, 1]
        return row_cells(mass, outputs.given_scores.argmax(axis=1))[None] if self.top_only else mass[:, :-1].T


class _Grid:
    def __init__(self, need: Curves, curves: int, reference: Sequence[Outputs]) -> None:
        self._need = need
        self._bins = max(FEWEST_BINS, need.bins // curves)
        self._knots: list[Floats] = []
        self._bin_of_cell: list[Ints] = []
        self._recent: list[tuple[Floats | None, Ints]] = []
        sides = [need.scores(outputs) for outputs in reference]
        for curve in range(curves):
            keys = np.sort(-np.concatenate([np.empty(0), *(side[curve] for side in sides)]))
            knots = _knots(keys, min(MOST_CELLS // curves, MOST_CELLS_A_CURVE))
            self._knots.append(knots)
            self._bin_of_cell.append(_bin_of_cell(keys, knots, self._bins))
        layers = 3 if need.with_scores else 2
        cells = max(map(len, self._knots)) + 1
        self.shapes: tuple[Shape, Shape] = (layers, curves, cells), (layers, curves, self._bins)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": []}

    def add_up(self, chunk: Chunk) -> tuple[Floats, Floats]:
        exact, bucketed = np.empty(self.shapes[0]), np.empty((chunk.count, *self.shapes[1]))
        events = np.ascontiguousarray(self._need.events(chunk.outputs, chunk.labels.mass))
        scores = self._need.scores(chunk.outputs)
        for curve, narrow in enumerate(self._cells(chunk.outputs)):
            cells = narrow.astype(np.intp)
            layers = [events[curve], chunk.row_mass]
            if self._need.with_scores:
                layers.append(chunk.row_mass * scores[curve])
            for layer, values in enumerate(layers):
                exact[layer, curve] = np.bincount(cells, values, exact.shape[-1])
            bucketed[:, :, curve] = chunk.by_cell(self._bin_of_cell[curve][cells], self._bins, *layers)
        return exact, bucketed

    def _cells(self, outputs: Outputs) -> Ints:
        for seen, known in self._recent:
            if seen is outputs.scores:
                return known
        scores = self._need.scores(outputs)
        cells = np.empty(scores.shape, np.int32)
        for curve, knots in enumerate(self._knots):
            keys = np.negative(scores[curve], dtype=float)
            order = np.argsort(keys)  # a search in order stays in the processor's cache
            cells[curve][order] = np.searchsorted(knots, keys[order], side="right")
        self._recent = [(outputs.scores, cells), *self._recent][:REMEMBERED]
        return cells


def _knots(keys: Floats, most: int) -> Floats:
    """Where each cell starts. A tied score has a cell to itself, so that no unseen score joins the tie."""
    knots = keys.copy()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    knots[repeats] = np.nextafter(keys[repeats], np.inf)
    if len(repeats):
        knots = knots[np.append(True, knots[1:] != knots[:-1])]
    if len(knots) <= most:
        return knots
    kept = most // 2  # the highest scores, where a class's own rows are
    ranks = np.linspace(kept, len(keys) - 1, kept // 2).astype(int)
    starts = np.unique(keys[ranks])
    return np.unique(np.concatenate([knots[:kept], starts, np.nextafter(starts, np.inf)]))


def _bin_of_cell(keys: Floats, knots: Floats, bins: int) -> Ints:
    """Bins narrow towards both ends of the ranking, where rare classes and strict thresholds lie."""
    if len(knots) < bins:
        return np.arange(len(knots) + 1, dtype=np.int16)
    steps = np.arange(1, bins) / bins
    shares = steps**3 / (steps**3 + (1 - steps) ** 3)
    edges = np.unique(keys[(shares * len(keys)).astype(int)])
    first_cells = np.searchsorted(knots, edges, side="right")
    widths = np.diff(first_cells, prepend=0, append=len(knots) + 1)
    return np.repeat(np.arange(len(widths), dtype=np.int16), widths)


def running(cells: Floats) -> Floats:
    """Running totals along the last axis, from zero."""
    totals = np.zeros((*cells.shape[:-1], cells.shape[-1] + 1))
    np.cumsum(cells, axis=-1, out=totals[..., 1:])
    return totals


def read_at(x: Floats, y: Floats, target: float) -> Floats:
    """y where x, which runs from 0 to about 1, passes `target`. Tied rows are split in proportion.

    Signed mass can make x cross more than once. Counting the points below the target lands among the crossings.
    """
    below = np.count_nonzero(x <= target + DUST, axis=-1, keepdims=True)
    after = np.clip(below, 1, x.shape[-1] - 1)

    def at(curve: Floats, index: Ints) -> Floats:
        return np.take_along_axis(curve, index.reshape((1,) * (curve.ndim - index.ndim) + index.shape), -1)[..., 0]

    x0, x1, y0, y1 = at(x, after - 1), at(x, after), at(y, after - 1), at(y, after)
    return np.asarray(y0 + np.clip(ratio(target - x0, x1 - x0, otherwise=0.0), 0, 1) * (y1 - y0))
