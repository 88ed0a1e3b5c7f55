"""How closely each night's outputs follow each feature."""

from dataclasses import dataclass

import numpy as np

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.rows import Rows
from shiftwatch.stats.separation import placements

SHRINK = 20  # rows' worth of "no effect" in each bin
LEAST_SPREAD = 0.25  # of its usual variance: a feature that hardly varies tonight shows nothing


@dataclass(frozen=True)
class Effects:
    """What one column predicts of the outputs' ranks, in validation."""

    by_bin: Floats  # the last stands for the bins that validation lacks
    variance: float

    @staticmethod
    def fit(bins: Ints, ranks: Floats) -> "Effects":
        bins, ranks = bins[~np.isnan(ranks)], ranks[~np.isnan(ranks)]
        by_bin = np.append(np.bincount(bins, ranks) / (np.bincount(bins) + SHRINK), 0.0)
        return Effects(by_bin, float(by_bin[bins].var()) if len(bins) else np.inf)


def strengths(rows: Rows) -> Floats:
    """NaN where a row has no output."""
    if rows.outputs is None:
        return np.full(len(rows), np.nan, dtype=np.float32)
    return np.where(rows.usable, rows.outputs.strength.astype(np.float32), np.float32("nan"))


def output_ranks(values: Floats, validated: Floats) -> Floats:
    """Each output's rank among validation's, which no wild value can swamp. NaN where there is none."""
    if not len(validated := validated[~np.isnan(validated)]):
        return np.full(len(values), np.nan)
    return np.where(np.isnan(values), np.nan, placements(values, validated) - 0.5)


def associations(bins: Ints, ranks: Floats, night: Ints, effects: Effects) -> list[float | None]:
    """For each night, the correlation of the outputs with their mean in validation at the same value of the feature."""
    scored, nights = ~np.isnan(ranks), int(night[-1]) + 1
    x, y, night = effects.by_bin.take(bins[scored], mode="clip"), ranks[scored], night[scored]
    rows = np.bincount(night, minlength=nights).clip(1)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (
        np.bincount(night, v, nights) / rows for v in (x, y, x * x, y * y, x * y)
    )
    spread, own_spread = mean_xx - mean_x**2, mean_yy - mean_y**2
    correlation = (mean_xy - mean_x * mean_y) / np.sqrt(np.maximum(spread * own_spread, 1e-18))
    varied = spread > max(1e-12, LEAST_SPREAD * effects.variance)
    return [round(value, 3) if shown else None for value, shown in zip(correlation.tolist(), varied, strict=True)]
