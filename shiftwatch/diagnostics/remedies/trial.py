"""Fits each remedy on some labelled rows and scores it on others, which come later where rows have an order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.dataset.schema import Feature
from shiftwatch.diagnostics.remedies.options import INNER_FOLDS, Fitted, Goal
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.shift.encoding import Matrix, unit_keys
from shiftwatch.stats.bootstrap import BUCKETS, Draws
from shiftwatch.stats.outcome import Labelled
from shiftwatch.stats.sampling import buckets_of, deal_folds, pick

FOLDS = 3  # each costs a booster
CUTS = (3 / 9, 5 / 9, 7 / 9)  # in time order: the first third only teaches, and each later part is judged, then teaches
TIME_BLOCKS = 60  # neighbours in time are resampled together; about 40 of these are judged
Fit = Callable[[Labelled, Goal], Fitted]


@dataclass(frozen=True)
class Trial:
    rows: Rows
    x: Floats
    categorical: Sequence[int]
    keys: Ints  # equal for rows that must share a fold
    buckets: Ints
    splits: Sequence[tuple[Bools, Bools]]  # the rows that teach, and those that are then judged
    in_time_order: bool
    goal: Goal
    most_training: int

    @staticmethod
    def of(rows: Rows, moments: Ints | None, features: Sequence[Feature], goal: Goal, most_training: int) -> "Trial":
        """`moments` rank the rows in time, with ties."""
        matrix, keys = Matrix.fit(features, rows), unit_keys(rows, 1, goal.seed)
        buckets, splits = buckets_of(keys), [] if moments is None else list(_in_time(moments))
        ordered, units = bool(splits), (keys // np.uint64(BUCKETS)).astype(np.intp)
        if moments is not None and ordered:
            units = np.argsort(np.lexsort((keys, moments)))
            buckets = buckets if "group" in rows.keys else units * TIME_BLOCKS // len(rows)
        else:
            folds = deal_folds(keys, rows.labels.astype(int) if goal.classes else 0 * buckets, FOLDS)
            splits = [(folds != fold, folds == fold) for fold in range(FOLDS)]
        splits = [(train, test) for train, test in splits if rows.weights[train].any() and test.any()]
        return Trial(rows, matrix.of(rows), list(matrix.levels), units, buckets, splits, ordered, goal, most_training)

    @property
    def training_rows(self) -> int:
        return sum(int(train.sum()) for train, _ in self.splits) // len(self.splits)

    def labelled(self, among: Bools | slice = slice(None)) -> Labelled:
        """Resampled by weight, so that the fits need none."""
        rows, at = self.rows, np.arange(len(self.rows))[among]
        at = at[pick(len(at), self.most_training, self.goal.seed, rows.weights[at])]
        ranks = np.unique(self.keys[at], return_inverse=True)[1]
        folds = ranks * INNER_FOLDS // (ranks.max() + 1)
        return Labelled(self.x[at], self.categorical, outputs_of(rows)[at], rows.labels[at], folds, INNER_FOLDS)

    def scores(self, *fits: Fit) -> list[Draws]:
        """The deployed model's metric on the judged rows, then each option's. Higher is better."""
        given, goal = outputs_of(self.rows), self.goal
        judged = np.concatenate([np.flatnonzero(test) for _, test in self.splits])
        options = [given[judged]]
        for fit in fits:
            parts = [fit(self.labelled(train), goal).outputs(self.x[test], given[test]) for train, test in self.splits]
            options.append(Outputs.concat(parts))
        labels, weights = self.rows.labels[judged], self.rows.weights[judged]
        mass = LabelMass.of(labels, goal.classes)
        side = Side(options[0], labels, mass, weights / (weights.sum() or 1), self.buckets[judged], weights)
        rows, sign = WeightedRows(side, side, weights, goal.classes, goal.seed), goal.sign

        def score(outputs: Outputs) -> Draws:
            scorer = Scorer([goal.definition], goal.classes, [outputs])
            (found,) = rows.with_outputs(outputs, outputs).draws(scorer, "observed").values()
            return replace(found, value=sign * found.value, replicates=sign * found.replicates)

        return list(map(score, options))


def _in_time(moments: Ints) -> Iterator[tuple[Bools, Bools]]:
    """Rows of one moment stay together. There are no splits where too few would teach or be judged."""
    ordered = np.sort(moments)
    starts = np.flatnonzero(np.diff(ordered)) + 1
    starts = starts[(starts >= len(ordered) * CUTS[0] / 2) & (starts <= len(ordered) * CUTS[-1] + 1)]
    cuts = sorted({ordered[starts[np.abs(starts - cut * len(ordered)).argmin()]] for cut in CUTS if len(starts)})
    for start, end in zip(cuts, [*cuts[1:], np.inf], strict=False):
        yield moments < start, (moments >= start) & (moments < end)
