"""The column of label weights: one over the chance that a row was picked for labelling."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from shiftwatch.arrays import Bools
from shiftwatch.dataset.rows import Rows, judgeable
from shiftwatch.errors import DataError

NEARLY_AS_OFTEN = 0.9  # where other rows have labels this nearly as often as picked ones, the picking skews little
ROUNDING = 0.5  # rows, by which weights saved as text may miss their sum


def drawn(rows: Rows) -> Bools:
    """Scored rows that were picked by chance. A weight of 1 marks a row that was certain to be labelled."""
    return np.asarray(rows.usable & ~np.isnan(rows.label_weights) & (rows.label_weights != 1))


@dataclass(frozen=True)
class LabelWeightCounts:
    """Over the scored rows. Those of several parts add up."""

    rows: int = 0
    weighted: int = 0
    returned: int = 0  # with a weight and a label
    drawn: int = 0
    drawn_returned: int = 0
    others: int = 0  # with a label and no weight
    above_one: int = 0
    total: float = 0.0  # of the weights

    @staticmethod
    def of(rows: Rows) -> "LabelWeightCounts":
        if "label_weight" not in rows.keys:
            return LabelWeightCounts()
        weights, labelled, chance = np.where(rows.usable, rows.label_weights, np.nan), judgeable(rows), drawn(rows)
        given = ~np.isnan(weights)
        masks = rows.usable, given, given & labelled, chance, chance & labelled, labelled & ~given, weights > 1
        return LabelWeightCounts(*(int(mask.sum()) for mask in masks), total=float(np.nansum(weights)))  # type: ignore[misc]

    def __add__(self, other: "LabelWeightCounts") -> "LabelWeightCounts":
        return LabelWeightCounts(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def marks_picks(self) -> bool:
        """False where every row has its weight, picked or not."""
        return self.weighted < self.rows

    @property
    def standing_alone(self) -> float:
        """The share of the other labels that the picks do not stand for.

        Rows that had labels already cannot be picked, and the weights then fall short of the batch by just that many.
        Labels that came later are on rows that the picks stand for, and would count twice.
        """
        short = self.rows - self.total
        return min(1.0, short / self.others) if self.others and ROUNDING < short <= self.others + ROUNDING else 0.0

    @property
    def matter(self) -> bool:
        """Whether being picked made a row likelier to have a label. If not, the labels are as any others."""
        if not self.drawn_returned or self.returned + self.others == self.rows:
            return False
        alone = self.standing_alone * self.others
        elsewhere = (self.others - alone) / max(1, self.rows - self.weighted - alone)
        unasked = elsewhere * self.drawn  # labels that the picks would have had anyway
        return NEARLY_AS_OFTEN * self.drawn_returned > unasked + 2 * math.sqrt(unasked * (1 - elsewhere) ** 2)

    def check(self, name: str) -> None:
        if self.drawn and not self.above_one:
            raise DataError(f"No label weight in {name!r} is above 1. Give one over each row's chance, not the chance.")
        if self.drawn and self.returned == self.rows and self.total > self.rows / NEARLY_AS_OFTEN:
            raise DataError(
                f"Every production row has a label and a {name!r}, so these look like the picked rows alone. Join them "
                f"to the whole batch, and audit that. Where the rest is gone, name {name!r} in the weight setting."
            )
