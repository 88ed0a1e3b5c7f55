"""Validation against a batch: how far apart they are, and the weights that bring them together."""

from dataclasses import dataclass

import numpy as np

from shiftwatch.analysis.encoding import Encoder, fit_encoder, unit_keys
from shiftwatch.arrays import Bools, Floats
from shiftwatch.data.rows import Rows
from shiftwatch.data.schema import Schema
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.bins import Codes
from shiftwatch.stats.propensity import Propensity, fit_propensity
from shiftwatch.stats.separation import Separation, separation
from shiftwatch.stats.units import Keys
from shiftwatch.stats.weights import Weighting, weigh


@dataclass(frozen=True)
class Contrast:
    """The arrays hold validation's rows, then production's."""

    validation: Rows
    production: Rows
    encoder: Encoder
    codes: Codes
    side: Bools  # True for production
    keys: Keys
    propensity: Propensity

    @property
    def dependent(self) -> bool:
        return self.validation.units is not None or self.production.units is not None

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[: len(self.validation)], values[len(self.validation) :]

    def separation(self) -> Separation:
        units = [np.unique(keys, return_inverse=True)[1] for keys in self.split(self.keys)]
        return separation(*self.split(self.propensity.logit), *units)

    def weighting(self, known: Bools, seed: int) -> Weighting:
        """Weights for the known validation rows, to match the known production rows."""
        own, other = known & ~self.side, known & self.side
        logit = self.propensity.logit
        return weigh(self.codes[own], self.codes[other], logit[own], logit[other], self.propensity.basis, seed)


def training_rows(settings: AuditSettings) -> int:
    """Trees learn from up to half of a full sample. Weights and residuals, which gain more from rows, use it all."""
    return settings.sample_rows // 2


def contrast(schema: Schema, validation: Rows, production: Rows, settings: AuditSettings) -> Contrast:
    encoder = fit_encoder(schema.features, validation, production)
    own, other = encoder.encode(validation), encoder.encode(production)
    codes = Codes(np.hstack([own.values, other.values]), own.sizes, own.ordered)
    side = np.arange(len(codes)) >= len(validation)
    keys = np.concatenate([unit_keys(validation, 0, settings.seed), unit_keys(production, 1, settings.seed)])
    propensity = fit_propensity(codes, side, keys, settings.learner, training_rows(settings), settings.seed)
    return Contrast(validation, production, encoder, codes, side, keys, propensity)


def spread_out(values: Floats, where: Bools) -> Floats:
    """The values at the True places, and 0 elsewhere."""
    full = np.zeros(len(where))
    full[where] = values
    return full
