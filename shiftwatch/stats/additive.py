"""An additive model over coded features."""

from collections.abc import Sequence

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.stats.bins import Codes


def backfit(codes: Codes, values: Floats, features: Sequence[int], passes: int, shrink: float = 1e-9) -> list[Floats]:
    """Each feature's part of the centred values, by code: their mean there, given the other features' parts."""
    tables: list[Floats] = [np.zeros(codes.sizes[feature]) for feature in features]
    rest = values - values.mean()
    for _ in range(passes):
        for table, feature in zip(tables, features, strict=True):
            column = codes.values[feature].astype(np.intp)
            counts = np.bincount(column, minlength=len(table))
            step = (np.bincount(column, rest, len(table)) - shrink * table) / (counts + shrink)
            table += step
            rest -= step.take(column)
    return tables
