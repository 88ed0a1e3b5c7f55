"""Golden examples: scored rows that the model must always get right."""

from shiftwatch.results.estimate import Record


class Miss(Record, frozen=True):
    id: str  # without an id column, the row's number
    label: str | None  # None where it is null or unreadable; likewise the output
    output: str | None
    since: str | None = None  # in a job: the first of the batches in a row in which it failed


class Golden(Record, frozen=True):
    fingerprint: str
    rows: int = 0
    wrong: int = 0
    blank: int = 0  # rows that lack a label or an output
    misses: tuple[Miss, ...] = ()  # the wrong rows, then the blank ones; of very many, the first by id
    tolerance: float | None = None  # for regression
    error: str | None = None  # why a job could not read them

    @property
    def failed(self) -> int:
        return self.wrong + self.blank
