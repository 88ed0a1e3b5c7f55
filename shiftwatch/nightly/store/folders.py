"""A job's audits on disk: immutable folders, each written aside and renamed into place.

OUTPUT/index.html
OUTPUT/JOB/{index.html, compare.html, older-BATCH.html}
OUTPUT/JOB/audits/BATCH/links.js
OUTPUT/JOB/audits/BATCH/REVISION/{audit.json, summary.json, report.html}
OUTPUT/JOB/periods/HASH.json
OUTPUT/JOB/.state/      private: alerts, cache, lock
"""

import glob
import hashlib
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import msgspec

from shiftwatch.errors import StoreError
from shiftwatch.files import clear_partials, flush, folder_in, replace_file, writing
from shiftwatch.nightly.store.entry import STORE_VERSION, Entry
from shiftwatch.resources import resource
from shiftwatch.results.audit import FORMAT_VERSION, Audit
from shiftwatch.results.estimate import Record
from shiftwatch.results.periods import Period

log = logging.getLogger(__name__)
R = TypeVar("R")
SHORT_WAIT = 60  # seconds for a lock whose holder should only be writing a few files


class BusyError(StoreError):
    """Another process holds the lock."""


class Versioned(Record, frozen=True):
    format_version: int = STORE_VERSION


class Place(Record, frozen=True, array_like=True, order=True):
    """Where a stored batch stands among the others."""

    order: str
    batch: str


class Catalogue(Versioned, frozen=True, kw_only=True):
    """Saves opening every batch to sort them. The folders are the truth, so a stale or lost one does no harm."""

    places: dict[str, Place]  # by folder


class StoredPeriods(Versioned, frozen=True, kw_only=True):
    periods: tuple[Period, ...] = ()


class Store:
    """Anyone may read at any time. Writers hold `lock`."""

    def __init__(self, output: Path, job: str) -> None:
        self.folder = folder_in(output, job)
        self.audits = self.folder / "audits"
        self.state = self.folder / ".state"
        self.cache = self.state / "cache"
        self._aside = self.state / "aside"

    def batch_folder(self, batch: str) -> Path:
        return folder_in(self.audits, batch)

    def places(self) -> list[Place]:
        """Every stored batch, oldest first."""
        return sorted(self._catalogue().values(), key=attrgetter("order", "batch"))

    def refresh_catalogue(self) -> None:
        self.remember("catalogue", Catalogue(places=self._catalogue()))

    def _catalogue(self) -> dict[str, Place]:
        known = (self.recall("catalogue", Catalogue) or Catalogue(places={})).places
        places = {}
        for name in _names(self.audits):
            if name in known:
                places[name] = known[name]
            elif entry := _latest(self.audits / name):
                places[name] = Place(entry.order, entry.batch)
        return places

    def entries(self, last: int | None = None) -> list[Entry]:
        """The latest revision of each batch, or of the newest `last`, oldest batch first."""
        return self.entries_at(self.places()[-(last or 0) :])

    def entries_at(self, places: Iterable[Place]) -> list[Entry]:
        return [entry for place in places if (entry := self.latest(place.batch))]

    def revisions(self) -> list[Entry]:
        """Every revision of every batch, in the order in which they were made."""
        folders = (self.audits / name for name in _names(self.audits))
        found = (_readable(folder, [number]) for folder in folders for number in _revisions(folder))
        return sorted(filter(None, found), key=lambda entry: (entry.made_at, entry.order, entry.summary.revision))

    def latest(self, batch: str) -> Entry | None:
        return _latest(self.batch_folder(batch))

    def first(self, batch: str) -> Entry | None:
        folder = self.batch_folder(batch)
        return _readable(folder, sorted(_revisions(folder)))

    def next_revision(self, batch: str) -> int:
        return max(_revisions(self.batch_folder(batch)), default=0) + 1

    def read(self, entry: Entry, model: type[R]) -> R:
        """An entry's audit.json, as `model`."""
        path = self.audit_file(entry)
        if (found := read_record(path, model, FORMAT_VERSION)) is None:
            raise StoreError(f"{path} is missing or damaged. Delete its folder and run that batch again.")
        return found

    def audit(self, entry: Entry) -> Audit:
        return self.read(entry, Audit)

    def audit_file(self, entry: Entry) -> Path:
        return self.batch_folder(entry.batch) / str(entry.summary.revision) / "audit.json"

    def add_periods(self, periods: Sequence[Period]) -> str | None:
        """Named by their content, so that batches which share a validation set and settings share one file."""
        if not periods:
            return None
        content = msgspec.json.encode(StoredPeriods(periods=tuple(periods)))
        path = self.folder / "periods" / f"{hashlib.sha256(content).hexdigest()[:16]}.json"
        if not path.exists():
            replace_file(path, content)
        return path.stem

    def periods(self, name: str | None) -> tuple[Period, ...]:
        if name is None:
            return ()
        if (stored := read_record(path := self.folder / "periods" / f"{name}.json", StoredPeriods)) is None:
            raise StoreError(f"{path} is missing or damaged. Restore it, or delete it and audit a new batch.")
        return stored.periods

    def views(self) -> str:
        """SQL that creates DuckDB views over these audits."""
        files = f"{glob.escape(self.audits.as_posix())}/*/*/audit.json".replace("'", "''")
        return f"SET VARIABLE shiftwatch_audits = '{files}';\n\n{resource('sql', 'history.sql').read_text('utf-8')}"

    @contextmanager
    def lock(self, wait: float) -> Iterator[None]:
        with locked(self.state, wait):
            shutil.rmtree(self._aside, ignore_errors=True)  # whatever a killed run left
            yield

    def add(self, entry: Entry, files: Mapping[str, bytes]) -> None:
        target = self.audit_file(entry).parent
        with writing(self.folder), self._scratch() as aside:
            for name, content in {**files, "summary.json": msgspec.json.encode(entry)}.items():
                (aside / name).write_bytes(content)
                flush(aside / name)
            flush(aside)
            target.parent.mkdir(parents=True, exist_ok=True)
            aside.rename(target)
            flush(target.parent)
            flush(self.audits)

    def prune(self, keep: int, spare: Collection[str]) -> None:
        """Delete all but the newest `keep` batches, each in one step."""
        for place in self.places()[:-keep]:
            if place.batch not in spare:
                with writing(self.folder), self._scratch() as aside:
                    self.batch_folder(place.batch).rename(aside / "expired")
        if len(stored := list(self.folder.glob("periods/*.json"))) > 1:
            used = {entry.periods for entry in self.revisions()}
            with writing(self.folder):
                for path in stored:
                    if path.stem not in used:
                        path.unlink()

    def remember(self, name: str, record: Record) -> None:
        replace_file(self.state / f"{name}.json", msgspec.json.encode(record))

    def recall(self, name: str, model: type[R]) -> R | None:
        return read_record(self.state / f"{name}.json", model)

    def forget(self, name: str) -> None:
        (self.state / f"{name}.json").unlink(missing_ok=True)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        self._aside.mkdir(parents=True)
        try:
            yield self._aside
        finally:
            shutil.rmtree(self._aside, ignore_errors=True)


@contextmanager
def locked(state: Path, wait: float) -> Iterator[None]:
    """The system drops the lock when its process dies, so none is ever stale."""
    from filelock import FileLock, Timeout

    lock = FileLock(state / "lock")
    with writing(state.parent):
        state.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise BusyError(f"Another run is still writing to {state.parent}. Run again when it has ended.") from None
    try:
        for folder in (state, state.parent, state.parent / "periods"):
            clear_partials(folder)
        yield
    finally:
        lock.release()


def read_record(path: Path, model: type[R], newest: int = STORE_VERSION) -> R | None:
    """None where the file is absent or damaged: one bad file must not stop every later audit."""
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=Versioned).format_version > newest:
            raise StoreError(f"{path} was written by a later release of shiftwatch. Upgrade to read it.")
        return msgspec.json.decode(content, type=model)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except msgspec.DecodeError as error:
        log.warning("%s is damaged, and was passed over: %s.", path, error)
        return None


def _latest(batch: Path) -> Entry | None:
    return _readable(batch, sorted(_revisions(batch), reverse=True))


def _readable(batch: Path, revisions: list[int]) -> Entry | None:
    return next(filter(None, (read_record(batch / f"{number}/summary.json", Entry) for number in revisions)), None)


def _revisions(batch: Path) -> list[int]:
    return [int(name) for name in _names(batch) if name.isdecimal()]


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (several times quicker than Path.iterdir)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from None
