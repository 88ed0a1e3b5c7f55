"""What the audit found in each column."""

from typing import Literal

from shiftwatch.results.estimate import Record

# The estimate conditions on a batch-level feature where validation has its value, and otherwise pools over it.
BatchLevel = Literal["conditioned", "pooled"]


class Histogram(Record, frozen=True):
    """Shares by bin. Levels too rare to show are pooled already."""

    bins: tuple[str, ...]
    validation: tuple[float, ...]
    production: tuple[float, ...]
    reweighted: tuple[float, ...] | None  # None where no weights exist


class FeatureDrift(Record, frozen=True):
    name: str
    kind: Literal["numeric", "categorical", "embedding"]
    psi: float
    psi_reweighted: float | None  # against production outside unknown territory
    drifted: bool  # both large and significant, corrected across features
    importance: float  # share of the shift that this feature carries
    p_value: float
    kl: float
    jensen_shannon: float
    histogram: Histogram
    note: str | None = None  # such as "Nulls rose from 1% to 40%."
    metric_effect: float | None = None  # the part of the primary metric's data-mix change due to this feature
    batch_level: BatchLevel | None = None  # it describes the batch, so it is no evidence of shift


class LeftOut(Record, frozen=True):
    name: str
    reason: str
    may_be_input: bool = False  # the model may read it, so a shift in it would go unseen


class Conversion(Record, frozen=True):
    name: str
    how: str


class QualityIssue(Record, frozen=True):
    """Something amiss in a column. One that is `broken` cannot be audited."""

    check: str
    column: str | None
    message: str
    broken: bool = False
    rise: float = 0.0  # in the share of rows affected, where that is beyond chance
