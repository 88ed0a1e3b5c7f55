"""A sample of a fixed size in which some rows are likelier than others, with weights that undo it."""

import numpy as np

from shiftwatch.arrays import Floats, Ints


def chances(rates: Floats, size: int) -> Floats:
    """In proportion to the positive `rates` but at most 1, and summing to `size`.

    >>> chances(np.array([1.0, 1.0, 2.0, 100.0]), 3).tolist()
    [0.5, 0.5, 1.0, 1.0]
    """
    if size >= len(rates):
        return np.ones(len(rates))
    rising = np.sort(rates)
    highest, rest = rising[::-1][:size], np.cumsum(rising)[::-1][:size]
    scales = (size - np.arange(size)) / rest  # were that many of the highest certain
    return np.asarray(np.minimum(1, rates * scales[np.argmax(highest * scales <= 1)]))


def one_from_each(rates: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Cuts the rows, in their order, into `size` runs of equal total chance, and draws one row from each.

    Gives the rows and the lengths of their runs. A length is exactly one over the chance of each row in the run.
    """
    size, each = min(size, len(rates)), chances(rates, size)
    steps = np.arange(1, size)
    cuts = np.searchsorted(np.cumsum(each) - each / 2, steps)
    cuts = steps + np.maximum.accumulate(np.clip(cuts - steps, 0, len(rates) - size))  # rounding must empty no run
    starts = np.append(0, cuts)
    lengths = np.diff(starts, append=len(rates))
    return starts + rng.integers(lengths), lengths
