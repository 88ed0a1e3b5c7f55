"""Importance weights: calibrated odds, tilted until the shifted features balance, then clipped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.shift.propensity.long_tail import rake
from shiftwatch.shift.propensity.terms import CandidateTerms, shifted_terms
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.linear import fit_logistic, fit_tilt
from shiftwatch.stats.sampling import effective_rows, effective_size, pick

BALANCE_ROWS = 50_000  # fit the calibration and the tilt, for speed
MOST_LOG_RATIO = 50  # keeps exp() finite and above 0
SLOPE_RIDGE = 1.0  # keeps Platt's slope finite where the sides separate
FADE_RATIO = 40  # a residual counts half here: a row that stands for more adds more noise than it takes bias away
# These are set by simulation, so that intervals hold their rate; benchmarks/coverage.py checks them on other draws.
FITTING_NOISE = 1.05
UNBRIDGED = 0.15


@dataclass(frozen=True)
class Weighting:
    """Log of production's density over validation's, at the rows of each. The ratio has mean 1 over validation."""

    validation: Floats
    production: Floats  # resampled by the rows' own weights
    own: Floats  # the validation rows' own weights, with mean 1

    @property
    def limit(self) -> float:
        """Ionides's truncation: sqrt(n) times the mean weight keeps the variance finite at a vanishing bias."""
        return float(np.sqrt(len(self.validation)))

    @property
    def ratios(self) -> Floats:
        """Clipped, with mean 1 under the rows' own weights."""
        ratios = np.minimum(np.exp(self.validation), self.limit)
        return np.asarray(ratios / np.mean(self.own * ratios))

    @property
    def divergence(self) -> float:
        """The whole shift on PSI's scale."""
        return max(0.0, float(self.production.mean() - np.mean(self.own * self.validation)))

    def on(self, rows: Bools) -> "Weighting":
        return Weighting(self.validation[rows], self.production, self.own[rows] / self.own[rows].mean())

    def correction(self) -> Floats:
        """The weight of each residual in the doubly robust estimate: the ratio, faded where it is extreme."""
        ratio = np.exp(self.validation)
        ratio /= np.mean(self.own * ratio)
        return np.asarray(ratio / (1 + (ratio / FADE_RATIO) ** 2))

    def inflation(self, weights: Floats) -> float:
        """How far a bootstrap with these fixed weights understates the standard error.

        Unfaded, unclipped weights would have the mean square E[ratio] over production, which also sees the rows
        that validation happened to miss. The models bridge most of the way from that to the weights in use.
        """
        full = np.minimum(np.exp(self.production), len(self.validation)).mean()
        return FITTING_NOISE * float(max(1.0, full / np.mean(self.own * weights**2)) ** UNBRIDGED)


def weigh(
    validation: Codes,
    production: Codes,
    validation_logit: Floats,
    production_logit: Floats,
    weights: tuple[Floats, Floats],
    candidates: CandidateTerms,
    tails: Sequence[tuple[Ints, Ints, float]],
    seed: int,
) -> Weighting:
    """`tails` holds, for each feature with a long tail that shifted, each side's levels and their variance."""
    mass, worth = weights[0] / weights[0].mean(), [effective_rows(side) for side in weights]
    log_mass = np.log(mass.clip(np.finfo(float).tiny))
    slope = _calibration_slope((validation_logit, production_logit), weights, seed)
    logits = [slope * validation_logit, slope * production_logit]
    for own, other, variance in tails:
        factors = rake(own, other, logits[0] + log_mass, worth[1], variance)
        logits = [logits[0] + factors[own], logits[1] + factors[other]]
    counts = production.counts(worth[1])
    terms = shifted_terms(candidates, validation.counts(worth[0]), counts, steps=True)
    if terms.features:
        rows = pick(len(validation), BALANCE_ROWS, seed)
        noise = 1 / effective_size(mass[rows]) + 1 / worth[1].sum()
        tilt = fit_tilt(
            terms.design(validation[rows]), (logits[0] + log_mass)[rows], terms.means(counts), noise / terms.priors
        )
        logits = [logit + terms.apply(side, tilt) for logit, side in zip(logits, (validation, production), strict=True)]
    scale = logsumexp(logits[0] + log_mass) - np.log(len(validation))
    ours, theirs = (np.clip(logit - scale, -MOST_LOG_RATIO, MOST_LOG_RATIO) for logit in logits)
    return Weighting(ours, theirs[pick(len(theirs), len(theirs), seed, weights[1])], mass)


def _calibration_slope(logits: Sequence[Floats], weights: Sequence[Floats], seed: int) -> float:
    """Platt's slope for held-out logits; 0 where they carry nothing."""
    sides = [side[pick(len(side), BALANCE_ROWS, seed, mass)] for side, mass in zip(logits, weights, strict=True)]
    logit, y = np.concatenate(sides), np.repeat([0.0, 1.0], list(map(len, sides)))
    return max(0.0, float(fit_logistic(logit[:, None], y, ridge=SLOPE_RIDGE)[0]))
