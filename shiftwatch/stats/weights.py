"""Importance weights: calibrated odds, tilted until the shifted features balance, then clipped."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from shiftwatch.arrays import Floats
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.linear import fit_logistic, fit_tilt
from shiftwatch.stats.terms import Basis, shifted_terms
from shiftwatch.stats.units import pick

BALANCE_ROWS = 50_000


@dataclass(frozen=True)
class Ratios:
    """Production's density over validation's, at the rows of each, scaled to mean 1 over validation."""

    validation: Floats
    production: Floats


def calibration_slope(validation: Floats, production: Floats, seed: int) -> float:
    """Platt's slope for held-out logits; 0 where they carry nothing."""
    sides = [logits[pick(len(logits), BALANCE_ROWS, seed)] for logits in (validation, production)]
    logit, y = np.concatenate(sides), np.repeat([0.0, 1.0], list(map(len, sides)))
    return max(0.0, float(fit_logistic(logit[:, None], y, ridge=1.0)[0]))


def density_ratios(
    validation: Codes, production: Codes, validation_logit: Floats, production_logit: Floats, basis: Basis, seed: int
) -> Ratios:
    slope = calibration_slope(validation_logit, production_logit, seed)
    logits = [slope * validation_logit, slope * production_logit]
    counts = production.counts()
    terms = shifted_terms(basis, validation.counts(), counts, steps=True)
    if terms.features:
        rows = pick(len(validation), BALANCE_ROWS, seed)
        noise = 1 / len(rows) + 1 / len(production)
        tilt = fit_tilt(terms.design(validation[rows]), logits[0][rows], terms.means(counts), noise / terms.priors)
        logits = [logit + terms.apply(side, tilt) for logit, side in zip(logits, (validation, production), strict=True)]
    scale = logsumexp(logits[0]) - np.log(len(validation))
    return Ratios(np.exp(logits[0] - scale), np.exp(np.minimum(logits[1] - scale, 50)))


def clip_limit(rows: int) -> float:
    """Ionides's truncation: sqrt(n) times the mean weight keeps the variance finite at a vanishing bias."""
    return float(np.sqrt(rows))


def clipped(ratios: Floats) -> Floats:
    """Weights with mean 1."""
    weights = np.minimum(ratios, clip_limit(len(ratios)))
    return np.asarray(weights / weights.mean())
