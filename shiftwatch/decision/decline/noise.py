"""Tests on a series of nightly drops, which allow for how nights differ. Numbers in, answers out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shiftwatch.arrays import Floats

# In standard deviations. Row noise is normal, and differences between nights have heavy tails, so they take more.
SUDDEN_BY_ROWS, SUDDEN_BY_NIGHTS = 3.3, 5.0
LASTING = 3.0  # for the best of the windows that end tonight
RECOVERED = 3.0
LONGEST_WINDOW = 28  # nights: older ones say little of the model today
PRESENT = 7  # the last nights, whose mean is the present level
WILD = 3.0  # standard deviations, at which one night is clipped so that it decides nothing alone
NIGHTS_DIFFER = 0.01  # the significance at which nights are taken to differ by more than row noise
MOST_PERSISTENCE = 0.5  # of one night's effect in the next; more than that is the decline that is looked for
MAD_TO_DEVIATION = 1.4826


class Night(NamedTuple):
    size: float  # positive for the worse
    error: float  # from its own rows


@dataclass(frozen=True)
class Noise:
    spread: float = 0.0  # between ordinary nights, beyond row noise
    persistence: float = 0.0  # the correlation of one night's effect with the next's
    shared: float = 0.0  # validation's own error, which is the same every night and never averages out

    @staticmethod
    def of(ordinary: Sequence[Night], shared: float) -> "Noise":
        """DerSimonian and Laird's estimate, on clipped nights, where Cochran's test shows that there is a spread."""
        sizes, errors = _arrays(ordinary)
        centre = np.median(sizes)
        reach = WILD * np.maximum(errors, MAD_TO_DEVIATION * np.median(np.abs(sizes - centre)))
        sizes, weights = sizes.clip(centre - reach, centre + reach), 1 / errors**2
        weights = weights.clip(max=WILD**2 * np.median(weights))
        apart = sizes - np.average(sizes, weights=weights)
        if (scatter := weights @ apart**2) <= chdtri(len(sizes) - 1, NIGHTS_DIFFER):
            return Noise(shared=shared)
        variance = (scatter - len(sizes) + 1) / (weights.sum() - weights @ weights / weights.sum())
        persistence = np.clip(apart[1:] @ apart[:-1] / len(apart) / variance, 0, MOST_PERSISTENCE)
        return Noise(float(np.sqrt(variance)), float(persistence), float(np.sqrt(shared**2 + variance / len(sizes))))

    def mean(self, nights: Sequence[Night]) -> Night:
        """The nights as one, without the shared error."""
        sizes, errors = _arrays(nights)
        weights = 1 / (errors**2 + self.spread**2)
        weights /= weights.sum()
        kept = self.persistence * (1 - 1 / len(sizes))
        variance = weights**2 @ (errors**2 + self.spread**2 * (1 + kept) / (1 - kept))
        return Night(float(weights @ sizes), float(np.sqrt(variance)))

    def is_sudden(self, tonight: Night, level: Night) -> bool:
        """Whether tonight lies beyond a level, which has an error of its own."""
        by_rows = SUDDEN_BY_ROWS * np.hypot(tonight.error, level.error)
        return bool(tonight.size - level.size >= np.hypot(by_rows, SUDDEN_BY_NIGHTS * self.spread))

    def lasting(self, nights: Sequence[Night], least: float, shortest: int) -> int:
        """How many of the last nights together show a drop of `least` beyond chance; 0 for none.

        It is measured from what validation promised, since a rolling mean would absorb a slow decline.
        """
        best, strongest = 0, 0.0
        for count in range(shortest, min(len(nights), LONGEST_WINDOW) + 1):
            mean = self.mean(self._tamed(nights[-count:]))
            needed = LASTING + (SUDDEN_BY_NIGHTS - LASTING) / count  # heavy tails average out
            strength = mean.size / np.hypot(mean.error, self.shared) - needed
            if mean.size >= least and strength >= strongest:
                best, strongest = count, strength
        return best

    def has_recovered(self, nights: Sequence[Night], least: float) -> bool:
        """`nights` run from the start of a decline. It ends on evidence, so that it does not flap."""
        if len(nights) > PRESENT and self.mean(nights[-PRESENT:]).size < least:
            return True
        # The longer it has lasted, the more good nights there may be in it by chance.
        fewest = 1 + len(nights) // PRESENT if self.spread else 1
        for count in range(fewest, min(len(nights), PRESENT + 1)):
            before, now = self.mean(nights[-count - PRESENT : -count]), self.mean(nights[-count:])
            if now.size < least and before.size - now.size >= RECOVERED * np.hypot(before.error, now.error):
                return True
        return False

    def _tamed(self, nights: Sequence[Night]) -> list[Night]:
        middle = sorted(night.size for night in nights)[(len(nights) - 1) // 2]
        return [Night(min(size, middle + WILD * np.hypot(error, self.spread)), error) for size, error in nights]


def _arrays(nights: Sequence[Night]) -> tuple[Floats, Floats]:
    sizes, errors = np.array(nights, dtype=float).T
    return sizes, errors.clip(1e-9)
