"""Which rows a decision about the batch rests on, and how they are split so that none judges its own choice."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Ints
from shiftwatch.estimation.estimators import Estimator, WeightedRows
from shiftwatch.results import details

FOLDS = 5  # the customary number
ENOUGH_LABELS = 100  # from here on, the batch's labels outrank the label-free estimate; a choice
ENOUGH_OF_EACH = 10  # positives and negatives, to place a threshold or fit a curve; a choice
NO_LABELS = "The batch has too few labels on rows with an output."
NO_OVERLAP = "Too few rows of the batch have an output and are like the validation set."


class ChosenRows(NamedTuple):
    estimator: details.LabelSource
    weighted: WeightedRows


def every_estimator(
    weighted: WeightedRows, labelled: WeightedRows | None, expected: bool
) -> Iterator[tuple[Estimator, WeightedRows]]:
    """The estimators that may be given, each with the rows that it is computed on."""
    yield "validation", weighted
    if expected:
        yield "ipw", weighted
        yield "expected", weighted
    if labelled is not None:
        yield "observed", labelled


def choose_rows(weighted: WeightedRows, labelled: WeightedRows | None, expected: bool) -> ChosenRows | None:
    """Production labels where there are enough of both classes, else the label-free estimate if there is one."""
    if labelled is not None and _has_both(labelled, "observed"):
        return ChosenRows("observed", labelled)
    return ChosenRows("expected", weighted) if expected and _has_both(weighted, "expected") else None


def _has_both(weighted: WeightedRows, estimator: details.LabelSource) -> bool:
    side = weighted.production if estimator == "observed" else weighted.validation
    labels = side.labels[side.weights > 0]
    counts = [int(np.count_nonzero(labels == label)) for label in (0, 1)]
    return min(counts) >= ENOUGH_OF_EACH and sum(counts) >= ENOUGH_LABELS


def fold_of(buckets: Ints) -> Ints:
    """Whole buckets, so that dependent rows are on one side of every split."""
    return buckets % FOLDS
