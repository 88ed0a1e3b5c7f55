"""The stored batches as the decision needs them. Each is read once, and only when a later batch looks back at it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from shiftwatch.decision.history import Acceptance, BatchSize, History
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.entry import Entry
from shiftwatch.nightly.store.folders import read_record
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.places import Place
from shiftwatch.results.audit import FORMAT_VERSION, Audit
from shiftwatch.results.history import AcceptedSpan
from shiftwatch.results.periods import Period

NIGHTS = 90  # a season of days
HOURLY_SIZES = 5 * 7 * 24  # a size is compared with that of the same hour in five weeks


class Past:
    def __init__(self, job: Job, places: Iterable[Place] | None = None) -> None:
        self.job, self.store = job, store_of(job)
        self.places = list(self.store.places() if places is None else places)
        self._entries: dict[str, Entry | None] = {}
        self._audits: dict[str, Audit | None] = {}

    def entry(self, batch: str) -> Entry | None:
        if batch not in self._entries:
            self._entries[batch] = self.store.latest(batch)
        return self._entries[batch]

    def is_newest(self, order: str) -> bool:
        return not self.places or order >= self.places[-1].order

    def add(self, entry: Entry, audit: Audit) -> None:
        at = bisect_left(self.places, place := Place(entry.order, entry.batch))
        if self.places[at : at + 1] != [place]:
            self.places.insert(at, place)
        self._audits.pop(entry.batch, None)
        self._entries[entry.batch], self._audits[entry.batch] = entry, audit
        for batch in list(self._audits)[: -2 * (NIGHTS + self.job.late_label_batches)]:  # a backfill takes flat memory
            del self._audits[batch]

    def nights(self, order: str) -> list[Audit]:
        """Oldest first. A damaged one is passed over."""
        entries = self._before(order, NIGHTS)
        for entry in entries:
            if entry.batch not in self._audits:
                self._audits[entry.batch] = read_record(self.store.audit_file(entry), Audit, FORMAT_VERSION)
        return [audit for entry in entries if (audit := self._audits[entry.batch])]

    def history(self, order: str, revision: int, periods: Sequence[Period], spans: Sequence[AcceptedSpan]) -> History:
        sized = [*self._same_hour(order), *self._before(order, NIGHTS)]
        accepted = [
            Acceptance(span.batch, span.rule, subject)
            for span in spans
            for subject in span.subjects or [None]
            if span.last <= order or revision > 1
        ]
        sizes = [BatchSize(self._start(entry.order), entry.summary.rows) for entry in sized]
        window = self.job.late_label_batches if self.job.source.labels else 0
        return History(self.nights(order), periods, accepted, sizes, label_window=window)

    def _before(self, order: str, most: int) -> list[Entry]:
        end = bisect_left(self.places, Place(order, ""))
        return [entry for place in self.places[max(end - most, 0) : end] if (entry := self.entry(place.batch))]

    def _same_hour(self, order: str) -> list[Entry]:
        """Of the batches before the nights, those whose size is compared with this one's."""
        if self.job.period != "hour" or not (start := self._start(order)):
            return []
        end = bisect_left(self.places, Place(order, ""))
        earlier = self.places[max(end - HOURLY_SIZES, 0) : max(end - NIGHTS, 0)]
        alike = (place for place in earlier if (time := self._start(place.order)) and time.hour == start.hour)
        return [entry for place in alike if (entry := self.entry(place.batch))]

    def _start(self, order: str) -> datetime | None:
        with suppress(ValueError):  # the order of a batch that was cut by a column
            return datetime.fromisoformat(order).astimezone(self.job.zone).replace(tzinfo=None)
        return None
