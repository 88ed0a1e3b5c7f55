"""Enough of a validation set to tell later whether another one was scored by the same model."""

import numpy as np

from shiftwatch.dataset.dependence import contents, float32_bits
from shiftwatch.dataset.rows import Rows
from shiftwatch.stats.sampling import scramble

ROWS = 64  # two sets that have a tenth of their rows in common still share about six of these
DECIMALS = 4  # scoring a row again can change the later ones


def sketch_model(validation: Rows) -> dict[int, int]:
    """A hash of the output, by a hash of the inputs, for the inputs that hash lowest. Neither gives a value back."""
    if validation.outputs is None:
        return {}
    inputs = (contents(validation) >> np.uint64(32))[validation.usable]
    ordered = np.sort(inputs)  # many times quicker than np.unique, which hashes
    lowest = ordered[np.append(True, np.diff(ordered) > 0)][:ROWS]
    among = inputs <= lowest[-1]
    inputs, outputs = inputs[among], validation.outputs.strength[validation.usable][among]
    least = np.array([outputs[inputs == each].min() for each in lowest]).round(DECIMALS)
    hashes = scramble(float32_bits(least).astype(np.int64), 0) % np.uint64(256)
    return dict(zip(lowest.tolist(), hashes.tolist(), strict=True))
