"""What came before a batch."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from shiftwatch.results.audit import Audit


class BatchSize(NamedTuple):
    start: datetime | None  # by the job's wall clock, without a zone
    rows: int


class History(NamedTuple):
    """Each sequence is oldest first."""

    nights: Sequence[Audit] = ()  # the latest revision of each earlier batch
    sizes: Sequence[BatchSize] = ()  # these go further back, since an hourly job compares whole weeks
