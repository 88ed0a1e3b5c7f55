"""A greedy search for a short rule over coded features: the rows where one tally is high against another."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats
from shiftwatch.stats.bins import MISSING, Codes

Merit = Callable[[Floats, Floats], Floats]  # of a set of rows, from its two sums
MOST_CONDITIONS = 3  # so that a rule stays short to read
MOST_LEVELS = 6  # in one condition, for the same reason
WORTH_A_CONDITION = 0.02  # a further condition must add this share of the merit; a choice


class Condition(NamedTuple):
    """The codes that a feature may take."""

    feature: int
    allowed: Bools


Box = Sequence[Condition]


def contains(box: Box, codes: Codes) -> Bools:
    inside = np.ones(len(codes), dtype=bool)
    for feature, allowed in box:
        inside &= allowed[codes.values[feature]]
    return inside


def worth(box: Box, codes: Codes, first: Floats, second: Floats, merit: Merit) -> float:
    inside = contains(box, codes)
    return float(merit(first[inside].sum(keepdims=True), second[inside].sum(keepdims=True))[0])


def search(codes: Codes, first: Floats, second: Floats, merit: Merit, features: Sequence[int], start: Box = ()) -> Box:
    """Add the best condition while that pays, and after each, recut the others given the rest."""

    def best(box: Box, candidates: Sequence[int]) -> tuple[float, Condition]:
        rows = np.flatnonzero(contains(box, codes))
        a, b = first[rows], second[rows]
        found = (_best_condition(codes, f, codes.values[f][rows], a, b, merit) for f in candidates)
        return max(found, key=lambda pair: pair[0])

    def recut(box: Box) -> list[Condition]:
        conditions = list(box)
        for place, condition in enumerate(conditions):
            conditions[place] = best([*conditions[:place], *conditions[place + 1 :]], [condition.feature])[1]
        return conditions

    value = partial(worth, codes=codes, first=first, second=second, merit=merit)
    box = recut(recut(start)) if len(start) > 1 else list(start)
    while len(box) < MOST_CONDITIONS and (free := [f for f in features if f not in dict(box)]):
        gained, condition = best(box, free)
        if box and gained <= value(box) + WORTH_A_CONDITION * abs(gained):
            break
        box = recut([*box, condition])
    box = recut(box) if len(box) == 1 else box
    for condition in list(box):
        rest = [other for other in box if other is not condition]
        if rest and value(rest) >= value(box) - WORTH_A_CONDITION * abs(value(box)):
            box = rest
    return box


def _best_condition(
    codes: Codes, feature: int, column: np.ndarray, a: Floats, b: Floats, merit: Merit
) -> tuple[float, Condition]:
    size = codes.sizes[feature]
    sums = np.array([np.bincount(column, a, size), np.bincount(column, b, size)], dtype=float)
    allowed = np.zeros(size, dtype=bool)
    if codes.ordered[feature]:
        running = np.cumsum(sums, axis=1)
        low, high = np.triu_indices(size, 1)
        merits = merit(*(running[:, high] - running[:, low]))
        # An open end is shorter to read, and holds for values beyond those seen.
        merits = merits - np.abs(merits) * WORTH_A_CONDITION * ((low > 0) & (high < size - 1))
        at = int(np.argmax(merits))
        allowed[low[at] + 1 : high[at] + 1] = True
        if (missing := merit(*sums[:, [MISSING]])[0]) > merits[at]:
            return float(missing), Condition(feature, np.arange(size) == MISSING)
    else:
        # The last code pools the rare levels, and has no name to put in a rule.
        order = np.argsort(-merit(*sums[:, :-1]), kind="stable")[:MOST_LEVELS]
        merits = merit(*np.cumsum(sums[:, order], axis=1))
        at = int(np.argmax(merits - np.abs(merits) * WORTH_A_CONDITION * np.arange(len(merits))))
        allowed[order[: at + 1]] = True
    return float(merits[at]), Condition(feature, allowed)
