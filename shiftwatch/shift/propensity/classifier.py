"""The classifier that tells production (1) from validation (0), always scored on rows that it did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.shift.propensity.terms import CandidateTerms, Terms, candidate_terms, shifted_terms
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.boosting import Problem, Trees, boost
from shiftwatch.stats.linear import fit_logistic, log_loss
from shiftwatch.stats.parallel import side_by_side
from shiftwatch.stats.sampling import Keys, deal_folds, fold_count, pick

Model = Callable[[Codes], Floats]  # log density ratio, before calibration
MOST_IMBALANCE = 10  # rows of the larger side beyond this many times the smaller teach next to nothing
FEWEST_KEPT = 2000  # but a side is not thinned below this; a choice
TREES_Z = 1.5  # standard errors by which trees must beat the linear model, so that noise is no shift; a choice
LINEAR_ROWS = 30_000  # fit the linear model, for speed
CHUNK_ROWS = 50_000  # are scored at once, which bounds the memory
MOST_IMPORTANT = 24  # features that get an importance, since each costs a pass of the model
SHUFFLED_ROWS = 1000  # a side, in each of those passes


@dataclass(frozen=True)
class Propensity:
    models: Sequence[Model]  # one for each fold
    folds: Ints
    logit: Floats  # each row's, from the model that did not see it
    candidates: CandidateTerms
    used: Ints  # the features that the models lean on


def fit_propensity(
    codes: Codes, side: Bools, keys: Keys, weights: Floats, learner: Any, most_rows: int, seed: int, cache: Cache
) -> Propensity:
    """`side` is True for production. Rows that share a key stay in one fold."""
    by_side = [np.flatnonzero(side == which) for which in (False, True)]
    most = min(most_rows, max(FEWEST_KEPT, MOST_IMBALANCE * min(map(len, by_side))))
    train = np.concatenate([rows[pick(len(rows), most, seed, weights[rows])] for rows in by_side])
    count = fold_count(len(train) // 2)
    folds = deal_folds(keys, side, count)
    fitted = codes[train]
    candidates = candidate_terms(fitted.counts(), codes.ordered)
    logit, unscored = np.zeros(len(codes)), np.ones(len(codes), dtype=bool)
    if isinstance(learner, str) and learner == "lightgbm":
        boosted = cache.call(_fit_lightgbm, fitted, side[train], folds[train], count, candidates, seed)
        models: list[Model] = [partial(boosted.logit, fold) for fold in range(count)]
        logit[train], unscored[train], used = boosted.held_out, False, boosted.used
    else:
        from shiftwatch.shift.propensity.learners import fit_learner

        models = [fit_learner(learner, fitted, side[train], folds[train] != f, candidates, seed) for f in range(count)]
        used = np.arange(len(codes.sizes))
    logit[unscored] = score_by_fold(models, codes, np.where(unscored, folds, -1))[unscored]
    return Propensity(models, folds, logit, candidates, used)


def score_by_fold(models: Sequence[Model], codes: Codes, folds: Ints) -> Floats:
    """Rows in no fold get 0."""
    logit = np.zeros(len(codes))

    def score(piece: tuple[int, int]) -> None:
        fold, start = piece
        rows = start + np.flatnonzero(folds[start : start + CHUNK_ROWS] == fold)
        if len(rows):
            logit[rows] = models[fold](codes[rows])

    side_by_side(score, [(fold, start) for start in range(0, len(codes), CHUNK_ROWS) for fold in range(len(models))])
    return logit


def _fit_lightgbm(
    codes: Codes, side: Bools, folds: Ints, count: int, candidates: CandidateTerms, seed: int
) -> "_Boosted":
    """Trees under-correct a smooth or thinly spread shift, so they start from a linear model."""
    training = [folds != fold for fold in range(count)]
    linear = side_by_side(lambda train: _fit_linear(codes[train], side[train], candidates, seed), training)
    starts = [model.logit(codes) for model in linear]
    offsets = [start + log_odds(side[train]) for start, train in zip(starts, training, strict=True)]
    # The direction of the shift is a feature too, so that trees can bend along it where no one feature shows it.
    x = codes.matrix(np.choose(folds, [model.along(codes) for model in linear]))
    trees = boost(Problem(x, side.astype(float), folds, offsets, codes.categorical, "binary", least_z=TREES_Z))
    strength = trees.gains(len(codes.sizes) + 1)[:-1]
    for model in linear:
        np.add.at(strength, np.array(model.terms.features, dtype=int), model.slopes**2 * len(side) * side.var())
    used = np.argsort(-strength, kind="stable")[: min(MOST_IMPORTANT, np.count_nonzero(strength))]
    return _Boosted(linear, trees, np.choose(folds, starts) + trees.held_out, used)


@dataclass(frozen=True)
class _Linear:
    """A logistic model on the terms that shifted."""

    terms: Terms
    slopes: Floats
    intercept: float
    moves: Floats  # how far each term's mean moved; 0 for all but the features' normal scores

    def logit(self, rows: Codes) -> Floats:
        return self.terms.apply(rows, self.slopes) + self.intercept

    def along(self, rows: Codes) -> Floats:
        return self.terms.apply(rows, self.moves)


@dataclass(frozen=True)
class _Boosted:
    linear: Sequence[_Linear]  # one for each fold
    trees: Trees
    held_out: Floats
    used: Ints

    def logit(self, fold: int, rows: Codes) -> Floats:
        linear = self.linear[fold]
        if not self.trees.boosters:
            return linear.logit(rows)
        return linear.logit(rows) + self.trees.predict(rows.matrix(linear.along(rows)), fold)


def _fit_linear(codes: Codes, side: Bools, candidates: CandidateTerms, seed: int) -> _Linear:
    counts = codes[~side].counts(), codes[side].counts()
    if side.all() or not side.any() or not (terms := shifted_terms(candidates, *counts)).features:
        return _Linear(Terms([], [], np.zeros(0)), np.zeros(0), 0.0, np.zeros(0))
    sample = pick(len(codes), LINEAR_ROWS, seed)
    offset = np.full(len(sample), log_odds(side[sample]))
    beta = fit_logistic(terms.design(codes[sample]), side[sample].astype(float), offset=offset, ridge=1 / terms.priors)
    pairs = zip(terms.features, terms.tables, strict=True)
    straight = [candidates.ordered[f] and np.array_equal(table, candidates.tables[f][:, 0]) for f, table in pairs]
    return _Linear(terms, beta[:-1], float(beta[-1]), (terms.means(counts[1]) - terms.means(counts[0])) * straight)


def log_odds(side: Bools) -> float:
    return float(np.log((side.sum() + 0.5) / ((~side).sum() + 0.5)))


def shuffled_losses(propensity: Propensity, codes: Codes, side: Bools, weights: Floats, seed: int) -> Floats:
    """For each feature, the held-out loss that comes back when it is shuffled."""
    rng = np.random.default_rng(seed)
    held = [np.flatnonzero((side == which) & (propensity.folds == 0)) for which in (False, True)]
    held = [rows[pick(len(rows), len(rows), seed, weights[rows])] for rows in held]
    each = min(SHUFFLED_ROWS, *map(len, held))
    harm = np.zeros(len(codes.sizes))
    if not each:
        return harm
    rows = np.concatenate([rng.choice(part, each, replace=False) for part in held])
    sample, y, shuffle = codes[rows], side[rows].astype(float), rng.permutation(len(rows))
    intact = log_loss(propensity.logit[rows], y).mean()

    def shuffled_loss(feature: int) -> float:
        values = sample.values.copy()
        values[feature] = values[feature, shuffle]
        return float(log_loss(propensity.models[0](Codes(values, codes.sizes, codes.ordered)), y).mean())

    harm[propensity.used] = np.maximum(0, np.array(side_by_side(shuffled_loss, propensity.used)) - intact)
    return harm
