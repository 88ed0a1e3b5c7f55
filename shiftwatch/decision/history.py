"""What came before a batch."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from shiftwatch.results.audit import Audit
from shiftwatch.results.periods import Period


class BatchSize(NamedTuple):
    start: datetime | None  # by the job's wall clock, without a zone
    rows: int


class Acceptance(NamedTuple):
    """Someone said that a change was intended."""

    batch: str  # the newest batch that had been audited by then
    cause: str
    subject: str | None


class History(NamedTuple):
    """Each sequence is oldest first."""

    nights: Sequence[Audit] = ()  # the latest revision of each earlier batch
    periods: Sequence[Period] = ()  # validation's own
    accepted: Sequence[Acceptance] = ()
    sizes: Sequence[BatchSize] = ()  # these go further back, since an hourly job compares whole weeks
    label_window: int = 0  # where labels are joined: the batches for which they are awaited
