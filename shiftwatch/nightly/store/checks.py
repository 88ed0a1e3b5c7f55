"""What the recent batches held when they were last read."""

from shiftwatch.nightly.store.folders import Versioned
from shiftwatch.results.estimate import Record


class Checksum(Record, frozen=True, array_like=True):
    rows: int
    labelled: int
    digest: int


class Check(Record, frozen=True, array_like=True):
    checksum: Checksum
    age: int  # how many batches back it lay


class Checks(Versioned, frozen=True, kw_only=True):
    """Only ever a short cut: a batch that has no check is read whole."""

    batches: dict[str, Check] = {}
    stamps: dict[str, str] = {}  # of the files that each batch was last audited or found unchanged in
    fatal: tuple[str, ...] = ()  # failed batches whose retry has ended a run, and would end the next
