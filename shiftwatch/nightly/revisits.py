"""Which earlier batches a run audits again: those whose rows or labels have changed, and those that were missed."""

import logging
from collections.abc import Sequence
from itertools import islice

from shiftwatch.nightly.attempts import Failure, Request, failure
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.checksums import checksums, stamps
from shiftwatch.nightly.reader import Reader
from shiftwatch.nightly.store.checks import Check, Checks, Checksum
from shiftwatch.nightly.store.entry import Entry
from shiftwatch.nightly.store.history import alerts_of
from shiftwatch.nightly.store.past import Past
from shiftwatch.runtime.logs import explain

log = logging.getLogger(__name__)
MATERIAL_SHARE = 0.2  # of a batch's rows: a smaller gain seldom changes a verdict
SETTLED_AFTER = 7  # batches: a complete one seldom changes later, so from then on it is checked once in so many
PROMPT_REVISIONS = 4  # a batch that needs more has a query that gives other rows each night


class Revisits:
    """The caller holds the job's lock."""

    def __init__(self, reader: Reader, past: Past, due: Sequence[Batch]) -> None:
        self.reader, self.past, self.job, self.due = reader, past, reader.job, due
        self.stored = past.store.recall("checks", Checks) or Checks()
        self.unaudited = alerts_of(self.job).unaudited()
        window = islice(reader.calendar.before(due[0]), self.job.late_label_batches if reader.keeps_the_past else 0)
        self.window = list(window)
        self.ages = dict(reversed([(b, age) for age, b in enumerate(self.window, 1) if self._is_watched(b, age)]))
        self.age = reader.ages(due[-1], past.places)
        self.now: dict[str, Checksum] = {}
        self.checks = dict(self.stored.batches)
        self.listed: dict[str, str] = {}  # tonight's stamps
        self.stamps = dict(self.stored.stamps)

    def missed(self, batch: Batch) -> bool:
        return batch.order in self.unaudited

    def _is_watched(self, batch: Batch, age: int) -> bool:
        if self.missed(batch) or not (entry := self.past.entry(batch.name)):
            return self.missed(batch)
        settled = age > SETTLED_AFTER and batch.name in self.stored.batches and not self._awaits_labels(entry)
        return not settled or age % SETTLED_AFTER == 0 or age == self.job.late_label_batches

    def _awaits_labels(self, entry: Entry) -> bool:
        return bool(self.job.audit.label) and entry.summary.labelled < entry.summary.rows

    def look(self) -> bool:
        """Whether the warehouse answered for all the batches at once."""
        try:
            if self.job.late_label_batches and self.reader.keeps_the_past:
                self.listed = stamps(self.reader, [*self.ages, *self.due], self.age)
            same = {name for name, _ in self.listed.items() & self.stamps.items()}
            self.ages = {b: age for b, age in self.ages.items() if b.name not in same or self.missed(b)}
            self.now = self._checksums([*self.ages, *self.due]) if self.ages else {}
        except Exception:  # noqa: BLE001 (no fault in the past may cost tonight its audit)
            return False
        return True

    def look_one_by_one(self) -> list[Failure]:
        """A batch that awaits nothing, and can no longer be read, has been purged."""
        failures = []
        for batch in self.ages:
            try:
                self.now |= self._checksums([batch])
            except Exception as error:  # noqa: BLE001
                entry = self.past.entry(batch.name)
                if entry and self._awaits_labels(entry):
                    failures.append(failure(self.job, batch, error))
                else:
                    log.info("Batch %s cannot be read again. %s", batch.name, explain(error, self.job.secrets))
        return failures

    def requests(self) -> list[Request]:
        """Oldest first. Call `save` once they are done."""
        requests, retried = [], []
        for batch, age in self.ages.items():
            entry, now = self.past.entry(batch.name), self.now.get(batch.name)
            if now is None or not now.rows:
                continue
            check = self.checks.get(batch.name)
            if self.missed(batch) and batch.name not in self.stored.fatal:
                retried.append(batch.name)
            elif not (entry and is_due(entry, check, now, age, self.job.late_label_batches)):
                if check and check.checksum == now:
                    self._stamp(batch)
                continue
            requests.append(
                Request(batch, entry, evidently=self.job.evidently and not entry, revisit=True, age=self.age(batch))
            )
        if retried:
            self.save(*retried)
        return requests

    def done(self, batch: Batch) -> None:
        if now := self.now.get(batch.name):
            self.checks[batch.name] = Check(now, self.ages.get(batch, 0))
        else:
            self.checks.pop(batch.name, None)
        self._stamp(batch)

    def _stamp(self, batch: Batch) -> None:
        self.stamps[batch.name] = self.listed.get(batch.name, "")

    def save(self, *retrying: str) -> None:
        recent = {place.batch for place in self.past.places[-self.job.late_label_batches - len(self.due) :]}
        recent |= {batch.name for batch in self.window}
        batches = {name: check for name, check in self.checks.items() if name in recent}
        fatal = (*(name for name in self.stored.fatal if name in recent), *retrying)
        stamped = {name: stamp for name, stamp in self.stamps.items() if stamp and name in recent}
        self.past.store.remember("checks", Checks(batches=batches, stamps=stamped, fatal=fatal))

    def _checksums(self, batches: Sequence[Batch]) -> dict[str, Checksum]:
        """Where there are labels, it is they that a sample must hold enough of."""
        newest, sizes = self.past.entry(next(reversed(self.ages)).name), {}
        for batch in batches:
            entry = self.past.entry(batch.name) or newest
            sizes[batch] = (entry.summary.labelled if self.job.audit.label else entry.summary.rows) if entry else 0
        found = checksums(self.reader, sizes)
        return {batch.name: self._as_audited(batch, found[batch.name]) for batch in batches}

    def _as_audited(self, batch: Batch, found: Checksum) -> Checksum:
        """With `unlabelled_as`, an audit sees no label and then all of them, unless rows were picked."""
        if not (rule := self.job.audit.unlabelled_as):
            return found
        settled = self.age(batch) >= rule.after_batches
        if not settled and self.past.store.picks_file(batch.name).exists():
            return found
        return Checksum(found.rows, found.rows, found.digest) if settled else Checksum(found.rows, 0, 0)


def is_due(entry: Entry, check: Check | None, now: Checksum, age: int, oldest: int) -> bool:
    """A small change waits until the batch's age has doubled, so that a trickle makes few revisions."""
    before = check.checksum if check else Checksum(entry.summary.rows, entry.summary.labelled, -1)
    purged = 2 * now.rows < before.rows or 2 * now.labelled < before.labelled
    if now == before or purged:
        return False
    gained = now.labelled - before.labelled
    if max(abs(gained), abs(now.rows - before.rows)) >= MATERIAL_SHARE * before.rows:
        return True
    prompt = (
        not before.labelled or now.labelled == now.rows if gained > 0 else entry.summary.revision < PROMPT_REVISIONS
    )
    return prompt or check is None or age >= min(2 * check.age, oldest)
