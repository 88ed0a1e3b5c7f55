"""An additive model over coded features."""

from collections.abc import Sequence

import numpy as np

from shiftwatch.arrays import Floats
from shiftwatch.stats.bins import Codes


def backfit(codes: Codes, values: Floats, features: Sequence[int], passes: int, shrink: float = 1e-9) -> Floats:
    """Each feature's part of the centred values, (features, rows): a mean for each code, given the other parts."""
    parts, rest = np.zeros((len(features), len(values))), values - values.mean()
    columns = [codes.values[feature].astype(np.intp) for feature in features]
    counts = [np.bincount(column) + shrink for column in columns]
    for _ in range(passes):
        for part, column, count in zip(parts, columns, counts, strict=True):
            rest += part
            (np.bincount(column, rest) / count).take(column, out=part)
            rest -= part
    return parts
