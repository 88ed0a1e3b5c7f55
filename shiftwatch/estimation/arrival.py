"""Labels that come sooner for one outcome, and the weights that make them stand for the whole batch.

The outcome model's probabilities are known on every row. If labelling depends on the class alone, only one weight for
each class gives the labelled rows the batch's totals of them. That holds whether or not the model is sound.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from shiftwatch.arrays import Floats
from shiftwatch.dataset.rows import Rows, judgeable, subset
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.shift.comparison import FEWEST_ROWS
from shiftwatch.stats.bootstrap import BUCKETS, multipliers

FEWEST_UNLABELLED = 20  # rows; fewer show no pattern
FALSE_ARRIVAL_RATE = 0.05  # lenient: needless weights only widen intervals, and missing ones blame the model
DECISIVE_ODDS, LEAST_CHANCE = 100, 0.02  # Jeffreys's mark of decisive evidence, which no one row may give
LEEWAY = 3  # standard errors by which a weight may fall below 1, which would be more labels than rows


@dataclass(frozen=True)
class Arrival:
    weights: Floats  # for each class, one over the share of its labels that have come
    errors: Floats  # (replicates, classes + 1): the relative error of each weight

    def factors(self, labels: Floats) -> Floats:
        return self.weights[labels.astype(np.intp)]

    def reweighted(self, labelled: Rows) -> Rows:
        return labelled.reweighted(self.factors(labelled.labels))


def find_arrival(batch: Rows, model: OutcomeModel) -> Arrival | None:
    """None where the labelled rows are a fair sample, or were picked by their features or scores instead."""
    labelled = judgeable(batch)[batch.usable]
    if not model.classes or labelled.sum() < FEWEST_ROWS or (~labelled).sum() < FEWEST_UNLABELLED:
        return None
    side = model.side(subset(batch, batch.usable))
    labels, weights = side.labels[labelled].astype(np.intp), side.weights[labelled]
    present = np.flatnonzero(np.bincount(labels, weights)[: model.classes])
    if len(present) < 2 or not side.weights[~labelled].any():
        return None
    # For each bucket, the probabilities summed over the labelled rows of each class, and over the unlabelled rows.
    mass = side.soft.scaled(side.weights).mass[:, present]
    sums = np.zeros((BUCKETS, model.classes + 2, len(present)))
    np.add.at(sums, (side.buckets, np.nan_to_num(side.labels, nan=-1).astype(np.intp)), mass)
    seen, waiting = sums[:, present].swapaxes(1, 2), sums[:, -1]
    if _alike(seen.sum(axis=2), waiting):
        return None
    draws = np.vstack([np.ones(BUCKETS), multipliers(model.seed, True)])
    solved = 1 + (np.linalg.pinv(np.tensordot(draws, seen, 1)) @ (draws @ waiting)[..., None])[..., 0]
    if (solved[0] + LEEWAY * solved.std(axis=0) < 1).any():
        return None
    found = np.full((len(draws), model.classes + 1), 1 / weights.sum())  # a class with no label yet has no say
    found[:, present] = solved.clip(1)
    # Rows that were picked by a feature can have such totals too, but then their labels are as the model expects.
    gain = -np.log(found[0, labels] * (side.soft.mass[labelled] @ (1 / found[0])))
    return Arrival(found[0], found[1:] / found[0] - 1) if weights @ gain > 0 else None


def labelled_at_random(batch: Rows, model: OutcomeModel) -> bool:
    """Where all labels are of one class: whether the other classes are gone, and not merely waiting for theirs.

    Were they waiting, the rows that the model gives to them would lack labels more often than the rest.
    """
    if (labelled := judgeable(batch)).all() or not labelled.any():
        return False
    chance = model.side(batch).soft.mass[:, int(batch.labels[labelled][0])]

    def likelihood(rate: Floats | float) -> float:
        return float(np.log(np.where(labelled, rate, 1 - rate).clip(LEAST_CHANCE)).sum())

    by_class = chance * min(1, labelled.sum() / chance.sum())
    return bool(likelihood(labelled.mean()) - likelihood(by_class) > np.log(DECISIVE_ODDS))


def _alike(first: Floats, second: Floats) -> bool:
    """Whether chance explains the difference in shares between two tables of (buckets, classes)."""
    shares = [table.sum(axis=0) / table.sum() for table in (first, second)]
    noise = [(t - np.outer(t.sum(axis=1), s)) / t.sum() for t, s in zip((first, second), shares, strict=True)]
    apart, spread = (shares[0] - shares[1])[1:], (noise[0] - noise[1])[:, 1:]
    return bool(chdtrc(len(apart), apart @ np.linalg.pinv(spread.T @ spread) @ apart) > FALSE_ARRIVAL_RATE)
