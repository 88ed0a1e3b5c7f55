"""How closely each night's outputs follow each feature."""

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.stats.separation import placements
from shiftwatch.summaries.columns import CodedColumn

SHRINK = 20  # rows' worth of "no effect" in each bin
LEAST_SPREAD = 0.25  # of its usual variance: a feature that hardly varies tonight shows nothing


def output_ranks(validation: Rows, batch: Rows) -> Floats:
    """Each output's rank among validation's, which no wild value can swamp. NaN where there is none."""
    values = np.concatenate([outputs_of(rows).strength.astype(np.float32) for rows in (validation, batch)])
    ranks = placements(values, values[: len(validation)][validation.usable])
    return np.where(np.append(validation.usable, batch.usable), ranks - 0.5, np.nan)


def associations(column: CodedColumn, ranks: Floats, night: Ints, validated: Bools) -> list[float | None]:
    """For each night, the correlation of the outputs with their mean in validation at the same value of the feature."""
    scored, nights = ~np.isnan(ranks), int(night[-1]) + 1
    bins, y, night, own = column.bins[column.ranks][scored], ranks[scored], night[scored], validated[scored]
    size = int(column.bins[-1]) + 1
    x = (np.bincount(bins[own], y[own], size) / (np.bincount(bins[own], minlength=size) + SHRINK))[bins]

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(night, values, nights) / np.bincount(night, minlength=nights).clip(1))

    spread, own_spread = mean(x * x) - mean(x) ** 2, mean(y * y) - mean(y) ** 2
    correlation = (mean(x * y) - mean(x) * mean(y)) / np.sqrt(np.maximum(spread * own_spread, 1e-18))
    varied = spread > max(1e-12, LEAST_SPREAD * x[own].var()) if own.any() else np.zeros(nights, dtype=bool)
    return [round(value, 3) if shown else None for value, shown in zip(correlation.tolist(), varied, strict=True)]
