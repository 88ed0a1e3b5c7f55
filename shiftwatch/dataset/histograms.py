"""Groups a profile's counts into the bins that PSI uses and the report shows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.profile import Cut, LevelScale, NumberScale, Profile
from shiftwatch.sources.limits import FEWEST_SHOWN

MOST_LEVELS = 30  # each bin adds noise to PSI
RARE_SHARE, COMMON_SHARE = 0.005, 0.05  # a level between them has a bin if the smaller side expects FEWEST_EXPECTED
FEWEST_EXPECTED = 5  # rows in a bin, as the G-test needs
MAJOR_SHARE = 0.1  # of either side: such a level comes before all others
MISSING = "(missing)"


@dataclass(frozen=True)
class Bins:
    """Each side has its own map from the profile's bins to these."""

    labels: tuple[str, ...]
    validation: Ints
    production: Ints

    def total(self, side: Ints, counts: Ints | Floats) -> Floats:
        return np.bincount(side, counts, len(self.labels)).astype(float)


def bins_of(profile: Profile) -> Bins:
    if isinstance(profile.scale, LevelScale):
        return _level_bins(profile, profile.scale)
    labels = (*_intervals(profile.scale, profile.validation.rows), "-infinity", "+infinity", MISSING)
    return Bins(labels, np.arange(len(labels)), np.arange(len(labels)))


def _level_bins(profile: Profile, scale: LevelScale) -> Bins:
    before, after = profile.validation, profile.production
    ours, theirs = before.bins[:-2], after.bins[:-2]
    # Levels are chosen on both sides together: those that one side favours by luck would look like drift.
    pooled = (before.effective + after.effective)[:-2] / (before.effective + after.effective).sum()
    common = pooled >= np.clip(FEWEST_EXPECTED / max(1, min(before.rows, after.rows)), RARE_SHARE, COMMON_SHARE)
    for counts, rows in ((ours, before.rows), (theirs, after.rows)):
        common |= counts >= max(MAJOR_SHARE * rows, 3 * FEWEST_SHOWN)
    common &= ours + theirs >= FEWEST_SHOWN
    size = np.maximum(ours / before.rows, theirs / max(1, after.rows))
    chosen = np.flatnonzero(common)[np.lexsort((-pooled[common], size[common] < MAJOR_SHARE))][:MOST_LEVELS]
    other = len(chosen)
    production = np.append(np.full(len(ours), other), [other + 1, other + 2])
    production[chosen] = np.arange(other)
    # A level on one validation row would be unseen without it, so those rows show how many new levels chance gives.
    alone = np.append(ours == 1, [False, False]) & (production == other)
    names = [level if len(level) <= 60 else level[:59] + "…" for level in scale.levels.gather(chosen)]
    labels = (*names, "(other)", "(unseen or seen once)" if alone.any() else "(unseen)", MISSING)
    return Bins(labels, np.where(alone, other + 1, production), production)


def _intervals(scale: NumberScale, rows: int) -> list[str]:
    if not scale.cuts:
        return ["any number"]
    if rows < 2 * FEWEST_SHOWN:
        return [f"range {index + 1}" for index in range(len(scale.cuts) + 1)]
    text = _distinct_texts(sorted({cut.anchor for cut in scale.cuts}))

    def between(low: Cut, high: Cut) -> str:
        if low.anchor == high.anchor or (
            scale.integral and low.inclusive and high.inclusive and high.anchor - low.anchor == 1
        ):
            return text[high.anchor]
        return f"{'(' if low.inclusive else '['}{text[low.anchor]}, {text[high.anchor]}{']' if high.inclusive else ')'}"

    first, last = scale.cuts[0], scale.cuts[-1]
    return [
        f"{'≤' if first.inclusive else '<'} {text[first.anchor]}",
        *(between(low, high) for low, high in pairwise(scale.cuts)),
        f"{'>' if last.inclusive else '≥'} {text[last.anchor]}",
    ]


def _distinct_texts(values: list[float]) -> dict[float, str]:
    """As few digits as tell the values apart."""
    for digits in range(3, 18):
        texts = [
            f"{v:.0f}" if 100 <= abs(v) < 1e4 and digits == 3 else f"{float(f'{v:.{digits}g}') + 0:.{max(digits, 9)}g}"
            for v in values
        ]
        if len(set(texts)) == len(values):
            break
    return dict(zip(values, texts, strict=True))
