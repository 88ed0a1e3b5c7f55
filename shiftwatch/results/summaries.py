"""What is kept of a night's rows, so that later nights can be compared with it."""

from shiftwatch.results.estimate import Record

QUANTILES = (0.05, 0.15, 0.25, 0.375, 0.5, 0.625, 0.75, 0.85, 0.95)  # no extreme, which would be one row's value
MEDIAN = QUANTILES.index(0.5)


class Respelling(Record, frozen=True):
    """Unseen levels that are known ones in another case, cut short, or with text added."""

    share: float
    unseen: str | None = None  # the commonest, unless it is rare enough to point to a person
    known: str | None = None


class ColumnSummary(Record, frozen=True, omit_defaults=True):
    """`nulls` is a share of all rows, and the other shares are of the rows that have a value."""

    nulls: float
    psi: float = 0.0  # against all of validation, less what row noise gives
    common: dict[str, float] = {}  # the commonest values, with their shares
    quantiles: tuple[float, ...] = ()  # of numbers, at QUANTILES
    decimals: int | None = None  # that most of the numbers need
    unseen: float | None = None  # of levels: the share that the rest of validation never had
    respelt: Respelling | None = None
    null_runs: float | None = None  # 0 where nulls fall on rows at random, 1 where they come in unbroken runs of time
    mode_runs: float | None = None  # the same for the commonest value
    association: float | None = None  # the correlation of the outputs with what this column alone predicts of them


class NightSummary(Record, frozen=True, omit_defaults=True):
    rows: int  # that were summarised
    columns: dict[str, ColumnSummary]
    validation: dict[str, ColumnSummary] = {}  # all of it as one, where it has no periods
