"""A job's audits on disk: immutable folders, each written aside and renamed into place.

OUTPUT/index.html
OUTPUT/JOB/{index.html, compare.html, older-BATCH.html}
OUTPUT/JOB/audits/BATCH/links.js
OUTPUT/JOB/audits/BATCH/REVISION/{audit.json, summary.json, report.html}
OUTPUT/JOB/periods/HASH.json
OUTPUT/JOB/.state/      private: alerts, picked rows, cache, lock
"""

import glob
import hashlib
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from shiftwatch.errors import StoreError
from shiftwatch.files import clear_partials, flush, folder_in, is_folder_of, replace_file, writing
from shiftwatch.nightly.store.entry import STORE_VERSION, Entry
from shiftwatch.nightly.store.places import Place, by_place, place_of, places_by_name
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


class Catalogue(Versioned, frozen=True, kw_only=True):
    """Saves opening the folders whose names do not tell their place. A lost one does no harm."""

    places: dict[str, Place | None] = {}  # by folder; None for a stray copy of another


class StoredPeriods(Versioned, frozen=True, kw_only=True):
    periods: tuple[Period, ...] = ()


class Store:
    """Anyone may read at any time. Writers hold `lock`."""

    def __init__(self, output: Path, job: str, timezone: str | None) -> None:
        self.timezone = timezone  # of the batches' names; None where they are a column's values
        self.folder = folder_in(output, job)
        self.audits = self.folder / "audits"
        self.state = self.folder / ".state"
        self.cache = self.state / "cache"
        self.picks = self.state / "picks"
        self._aside = self.state / "aside"

    def batch_folder(self, batch: str) -> Path:
        return folder_in(self.audits, batch)

    def picks_file(self, batch: str) -> Path:
        return self.picks / f"{hashlib.sha256(batch.encode()).hexdigest()[:16]}.parquet"

    def places(self) -> list[Place]:
        """Every stored batch, oldest first."""
        return list(self.folders().values())

    def folders(self) -> dict[str, Place]:
        """The same, by folder. The newest has an audit that can be read; any other may have lost it."""
        named, others = places_by_name(tuple(_names(self.audits)), self.timezone)
        opened = {name: place for name, place in self._catalogue(others).items() if place}
        folders = by_place(named | opened) if opened else dict(named)
        while folders and not self._latest(self.audits / next(reversed(folders))):
            folders.popitem()
        return folders

    def refresh_catalogue(self) -> None:
        _, others = places_by_name(tuple(_names(self.audits)), self.timezone)
        self.remember("catalogue", Catalogue(places=self._catalogue(others)))

    def _catalogue(self, names: Iterable[str]) -> dict[str, Place | None]:
        known, places = (self.recall("catalogue", Catalogue) or Catalogue()).places, {}
        for name in names:
            if name in known:
                places[name] = known[name]
            elif entry := _readable(folder := self.audits / name, _revisions(folder)):
                places[name] = Place(entry.order, entry.batch) if is_folder_of(entry.batch, name) else None
        return places

    def entries(self, last: int | None = None) -> list[Entry]:
        """The latest revision of each batch, or of the newest `last`, oldest batch first."""
        found = (self._latest(self.audits / name) for name in reversed(self.folders()))
        return list(islice(filter(None, found), last or None))[::-1]

    def entries_at(self, places: Iterable[Place]) -> list[Entry]:
        return [entry for place in places if (entry := self.latest(place.batch))]

    def revisions(self) -> list[Entry]:
        """Every revision of every batch, in the order in which they were made."""
        return sorted(self._revisions(), key=lambda entry: (entry.made_at, entry.order, entry.summary.revision))

    def _revisions(self) -> Iterator[Entry]:
        folders = (self.audits / name for name in self.folders())
        return filter(None, (self._entry(folder, [number]) for folder in folders for number in _revisions(folder)))

    def latest(self, batch: str) -> Entry | None:
        return self._latest(self.batch_folder(batch))

    def first(self, batch: str) -> Entry | None:
        folder = self.batch_folder(batch)
        return self._entry(folder, sorted(_revisions(folder)))

    def _latest(self, folder: Path) -> Entry | None:
        return self._entry(folder, sorted(_revisions(folder), reverse=True))

    def _entry(self, folder: Path, revisions: list[int]) -> Entry | None:
        """The first that can be read. A folder that was renamed is the batch that it names, if it names one."""
        if not (entry := _readable(folder, revisions)) or is_folder_of(entry.batch, folder.name):
            return entry
        if not (place := place_of(folder.name, self.timezone)):
            return None
        report = f"audits/{folder.name}/{entry.summary.revision}/report.html"
        summary = replace(entry.summary, batch=place.batch, report=report, start=None, end=None)
        return replace(entry, summary=summary, order=place.order)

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
        unused = set[str | None]()
        for name, place in list(self.folders().items())[:-keep]:
            folder = self.audits / name
            entries = [entry for number in _revisions(folder) if (entry := self._entry(folder, [number]))]
            if entries and place.batch not in spare:
                unused.update(entry.periods for entry in entries)
                with writing(self.folder), self._scratch() as aside:
                    folder.rename(aside / "expired")
                    self.picks_file(place.batch).unlink(missing_ok=True)
        unused.discard(None)
        remaining = self._revisions()
        while unused and (entry := next(remaining, None)):  # as a rule, the next batch has the same
            unused.discard(entry.periods)
        with writing(self.folder):
            for path in self.folder.glob("periods/*.json"):
                if path.stem in unused:
                    path.unlink()

    def remember(self, name: str, record: Record) -> None:
        path, content = self.state / f"{name}.json", msgspec.json.encode(record)
        with suppress(OSError):
            if path.read_bytes() == content:
                return
        replace_file(path, content)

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
