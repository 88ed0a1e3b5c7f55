"""Whether a batch is so far from validation that not even the outcome model can speak for it."""

import numpy as np

from shiftwatch.dataset.batch_level import coarse_codes
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import outputs_of
from shiftwatch.shift.comparison import MOST_UNKNOWN, Comparison
from shiftwatch.stats.groups import explained_share
from shiftwatch.stats.separation import placements

LEANED_ON = 0.05  # of the outputs' variance, in ranks; the model leans on a feature that explains this much
STRAY_OUTPUTS = 0.001  # at each end, do not count as validation's range
NEAR = 0.25  # of the range of predicted numbers; errors just beyond it are still much like those at its end


def out_of_reach(dataset: Dataset, comparison: Comparison) -> bool:
    """Whether most rows are unlike validation in their outputs, or in a feature that the outputs follow."""
    own, other = comparison.validation.rows, comparison.production.rows
    ours, theirs = outputs_of(own)[own.usable].strength.astype(float), outputs_of(other).strength
    low, high = np.quantile(ours, [STRAY_OUTPUTS, 1 - STRAY_OUTPUTS])
    margin = 0 if dataset.schema.classes else NEAR * (high - low)
    far = (theirs < low - margin) | (theirs > high + margin)

    def leaned_on(name: str) -> bool:
        codes = coarse_codes(dataset.profiles[name].scale, own.features, name)[own.usable]
        return explained_share(codes, placements(ours, ours)) >= LEANED_ON

    if not comparison.estimable:
        for rule, inside in zip(comparison.unknown_regions.rules, comparison.production.by_rule, strict=True):
            far |= inside & any(map(leaned_on, rule.features))
    return other.share(far & other.usable) > MOST_UNKNOWN * other.share(other.usable)
