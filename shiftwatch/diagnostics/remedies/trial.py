"""Fits each remedy on some labelled rows and scores it on others, which come later where rows have an order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.periods import FEWEST_PERIODS
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.dataset.schema import Feature
from shiftwatch.diagnostics.remedies.options import INNER_FOLDS, Fitted, Goal
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.estimate import SIGNIFICANCE, Estimate
from shiftwatch.shift.encoding import Matrix, unit_keys
from shiftwatch.stats.bootstrap import BUCKETS, Draws
from shiftwatch.stats.outcome import Labelled
from shiftwatch.stats.sampling import buckets_of, deal_folds, pick

FOLDS = 3  # each costs a booster
CUTS = (3 / 9, 5 / 9, 7 / 9)  # in time order: the first third only teaches, and each later part is judged, then teaches
TIME_BLOCKS = 12  # stand in for batches, where one batch has a time column
# The error of a gain that batches share: it recurs in the batches to come (2), and half of it carries over from one
# batch to the next, so that their mean is three times less sure (3).
SHARED_VARIANCE = 2 * 3
Fit = Callable[[Labelled, Goal], Fitted]


class Score(NamedTuple):
    """A metric on the judged rows, for which higher is better."""

    by_rows: Draws
    by_batches: Draws | None  # with whole batches resampled
    several: bool  # real batches, and enough to show how batches differ. Otherwise only a plain difference counts

    def over(self, other: "Score") -> Estimate:
        """The gain to expect on later batches."""
        gain = self.by_rows - other.by_rows
        if not (self.by_batches and other.by_batches and (wide := self.by_batches - other.by_batches).defined):
            return gain.estimate()
        count = wide.freedom + 1  # the Bayesian bootstrap of so few understates their variance
        between = wide.error**2 * (count + 1) / (count - 1)
        least = 1 if self.several else chdtri(wide.freedom, SIGNIFICANCE) / wide.freedom
        if not between > least * gain.error**2 > 0:
            return gain.estimate()
        shared = SHARED_VARIANCE * (between - gain.error**2)
        variance = gain.error**2 + shared
        freedom = min(gain.freedom, wide.freedom * (variance / shared) ** 2)  # Satterthwaite's
        replicates = gain.value + (gain.replicates - gain.value) * np.sqrt(variance) / gain.error
        return replace(gain, replicates=replicates, freedom=freedom).estimate()


@dataclass(frozen=True)
class Trial:
    rows: Rows
    x: Floats
    matrix: Matrix
    keys: Ints  # equal for rows that must share a fold
    buckets: Ints
    batches: Ints | None  # or blocks of time. None where the rows have no order
    splits: Sequence[tuple[Bools, Bools]]  # the rows that teach, and those that are then judged
    goal: Goal
    most_training: int
    one_batch: bool
    teacher: Labelled | None = None  # in place of its own rows

    @staticmethod
    def of(rows: Rows, batches: Ints | None, features: Sequence[Feature], goal: Goal, most_training: int) -> "Trial":
        """`batches` number the rows' batches in time order. No batch both teaches and is judged."""
        matrix, keys = Matrix.fit(features, rows), unit_keys(rows, 1, goal.seed)
        one_batch = batches is not None and not batches.any()
        if one_batch and "time" in rows.keys:
            ranks = rows.keys["time"].fill_nan(None).rank("min").fill_null(1).to_numpy().astype(np.intp)
            batches = (ranks - 1) * TIME_BLOCKS // len(rows)
        units = (keys // np.uint64(BUCKETS)).astype(np.intp)
        if batches is not None and (splits := list(_in_time(batches))):
            units = np.argsort(np.lexsort((keys, batches)))
        else:
            folds = deal_folds(keys, rows.labels.astype(int) if goal.classes else 0 * units, FOLDS)
            batches, splits = None, [(folds != fold, folds == fold) for fold in range(FOLDS)]
        splits = [(train, test) for train, test in splits if rows.weights[train].any() and test.any()]
        return Trial(
            rows, matrix.of(rows), matrix, units, buckets_of(keys), batches, splits, goal, most_training, one_batch
        )

    def judged_on(self, other: "Trial") -> "Trial":
        """Taught by all of these rows, and judged on all of the other's."""
        every = np.ones(len(other.rows), dtype=bool)
        return replace(other, x=self.matrix.of(other.rows), splits=[(~every, every)], teacher=self.labelled())

    @property
    def training_rows(self) -> int:
        return sum(int(train.sum()) for train, _ in self.splits) // len(self.splits)

    def labelled(self, among: Bools | slice = slice(None)) -> Labelled:
        """Resampled by weight, so that the fits need none."""
        rows, at = self.rows, np.arange(len(self.rows))[among]
        at = at[pick(len(at), self.most_training, self.goal.seed, rows.weights[at])]
        ranks = np.unique(self.keys[at], return_inverse=True)[1]
        folds = ranks * INNER_FOLDS // (ranks.max() + 1)
        return Labelled(self.x[at], list(self.matrix.levels), outputs_of(rows)[at], rows.labels[at], folds, INNER_FOLDS)

    def scores(self, *fits: Fit) -> list[Score]:
        """The deployed model's metric on the judged rows, then each option's."""
        given, goal = outputs_of(self.rows), self.goal
        judged = np.concatenate([np.flatnonzero(test) for _, test in self.splits])
        options = [given[judged]]
        lessons = [(self.teacher or self.labelled(train), test) for train, test in self.splits]
        for fit in fits:
            parts = [fit(data, goal).outputs(self.x[test], given[test]) for data, test in lessons]
            options.append(Outputs.concat(parts))
        labels, weights = self.rows.labels[judged], self.rows.weights[judged]
        mass = LabelMass.of(labels, goal.classes)
        side = Side(options[0], labels, mass, weights / (weights.sum() or 1), self.buckets[judged], weights)

        def draws(side: Side, outputs: Outputs, scorer: Scorer) -> Draws:
            rows = WeightedRows(side, side, weights, goal.classes, goal.seed).with_outputs(outputs, outputs)
            (found,) = rows.draws(scorer, "observed").values()
            return replace(found, value=goal.sign * found.value, replicates=goal.sign * found.replicates)

        count = 0 if self.batches is None else len(np.unique(self.batches[judged]))

        def score(outputs: Outputs) -> Score:
            scorer, whole = Scorer([goal.definition], goal.classes, [outputs]), None
            if self.batches is not None and count > 1:
                whole = replace(draws(replace(side, buckets=self.batches[judged]), outputs, scorer), freedom=count - 1)
            return Score(draws(side, outputs, scorer), whole, count >= FEWEST_PERIODS and not self.one_batch)

        return list(map(score, options))


def _in_time(batches: Ints) -> Iterator[tuple[Bools, Bools]]:
    """There are no splits where too few rows would teach or be judged."""
    ordered = np.sort(batches)
    starts = np.flatnonzero(np.diff(ordered)) + 1
    starts = starts[(starts >= len(ordered) * CUTS[0] / 2) & (starts <= len(ordered) * CUTS[-1] + 1)]
    cuts = sorted({ordered[starts[np.abs(starts - cut * len(ordered)).argmin()]] for cut in CUTS if len(starts)})
    for start, end in zip(cuts, [*cuts[1:], np.inf], strict=False):
        yield batches < start, (batches >= start) & (batches < end)
