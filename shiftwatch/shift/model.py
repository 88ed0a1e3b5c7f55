"""Validation against a batch: how far apart they are, and the weights that bring them together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftwatch.arrays import Bools, Floats
from shiftwatch.cache import NO_CACHE, Cache
from shiftwatch.dataset.profile import LevelScale
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.schema import Feature
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.encoding import Encoder, fit_encoder, level_counts, unit_keys
from shiftwatch.shift.propensity.classifier import Propensity, fit_propensity, log_odds, shuffled_losses
from shiftwatch.shift.propensity.long_tail import LongTail, fit_long_tail
from shiftwatch.shift.propensity.weights import Weighting, weigh
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.linear import log_loss
from shiftwatch.stats.sampling import Keys
from shiftwatch.stats.separation import Separation, separation

AMPLE_ROWS = 50_000  # trees get all of a sample up to this size; a choice
LEAST_TAIL_SHARE = 0.02  # of the rows, in the levels that a feature's codes pool, to be worth a model; a choice


@dataclass(frozen=True)
class ShiftModel:
    """The arrays hold validation's rows, then production's."""

    validation: Rows
    production: Rows
    encoder: Encoder
    codes: Codes
    side: Bools  # True for production
    keys: Keys
    weights: Floats  # the rows' own, with mean 1 on each side
    propensity: Propensity
    tails: dict[int, LongTail]  # by feature

    @property
    def dependent(self) -> bool:
        return self.validation.units is not None or self.production.units is not None

    @property
    def logit(self) -> Floats:
        """The classifier's held-out logit, with what rare levels add."""
        return np.asarray(sum((tail.held_out for tail in self.tails.values()), self.propensity.logit))

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[: len(self.validation)], values[len(self.validation) :]

    def separation(self) -> Separation:
        own, other = (
            np.unique(keys, return_inverse=True)[1] if self.dependent else np.arange(len(keys))
            for keys in self.split(self.keys)
        )
        return separation(*self.split(self.logit), own, other, self.weights)

    def weighting(self, known: Bools, seed: int) -> Weighting:
        """Weights for the known validation rows, to match the known production rows."""
        own, other = known & ~self.side, known & self.side
        logit, tails = self.logit, [(t.levels[own], t.levels[other], t.variance) for t in self.tails.values()]
        sides = self.codes[own], self.codes[other]
        return weigh(
            *sides,
            logit[own],
            logit[other],
            (self.weights[own], self.weights[other]),
            self.propensity.candidates,
            tails,
            seed,
        )

    def importance(self, seed: int) -> Floats:
        """Each feature's share of the held-out loss that the classifier saves."""
        saved = shuffled_losses(self.propensity, self.codes, self.side, self.weights, seed)
        balanced, y = self.weights / (2 * np.bincount(self.side)[self.side * 1]), self.side.astype(float)
        for at, tail in self.tails.items():
            gain = balanced @ (log_loss(self.logit - tail.held_out, y) - log_loss(self.logit, y))
            saved[at] += max(0.0, gain)
        return saved / saved.sum() if saved.any() else saved


def training_rows(settings: AuditSettings) -> int:
    """Trees learn from half of a large sample. Weights and residuals, which gain more from rows, use it all."""
    return max(min(settings.sample_rows, AMPLE_ROWS), settings.sample_rows // 2)


def fit_shift_model(
    features: Sequence[Feature], validation: Rows, production: Rows, settings: AuditSettings, cache: Cache = NO_CACHE
) -> ShiftModel:
    encoder = cache.call(fit_encoder, features, validation.features, production.features)
    codes = encoder.encode(validation, production)
    side = np.arange(len(codes)) >= len(validation)
    keys = np.concatenate([unit_keys(validation, 0, settings.seed), unit_keys(production, 1, settings.seed)])
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in (validation, production)])
    most = training_rows(settings)
    propensity = fit_propensity(codes, side, keys, weights, settings.learner, most, settings.seed, cache)
    logit, tails = propensity.logit + log_odds(side), {}
    for at in codes.categorical:
        if np.mean(codes.values[at] == codes.sizes[at] - 1) >= LEAST_TAIL_SHARE:
            sides, name = (validation.features, production.features), features[at].name
            scale = LevelScale(level_counts(name, *sides)["level"].sort())
            levels = np.concatenate([columns.each(name, scale.place) for columns in sides])
            if tail := fit_long_tail(levels, side, logit, propensity.folds, weights):
                logit, tails[at] = logit + tail.held_out, tail
    return ShiftModel(validation, production, encoder, codes, side, keys, weights, propensity, tails)


def spread_out(values: Floats, where: Bools) -> Floats:
    """The values at the True places, and 0 elsewhere."""
    full = np.zeros(len(where))
    full[where] = values
    return full
