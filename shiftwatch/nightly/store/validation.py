"""Copies of the validation sets that recent batches were audited against, since a release replaces the original."""

import logging
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from shiftwatch.nightly.store.entry import Entry
from shiftwatch.nightly.store.folders import Store, Versioned, read_record

if TYPE_CHECKING:
    from shiftwatch.sources.table import Table

log = logging.getLogger(__name__)


class About(Versioned, frozen=True, kw_only=True):
    """What a table knows beyond its rows."""

    pieces: int
    untyped: bool
    unreadable: dict[str, str]
    notes: tuple[str, ...]
    categorical: frozenset[str]


class ValidationSets:
    def __init__(self, store: Store) -> None:
        self.store, self.folder = store, store.state / "validation"

    def keep(self, table: "Table", fingerprint: str) -> None:
        """A failure costs only the late labels of batches from before the next release."""
        import polars as pl

        if (target := self.folder / fingerprint).exists():
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # These are rows, so they go in a folder that only the job's user can open.
            with tempfile.TemporaryDirectory(dir=self.folder) as name:
                aside, count = Path(tempfile.mkdtemp(dir=name)), 0
                for count, piece in enumerate(table.pieces(table.columns), 1):
                    piece.write_parquet(aside / f"{count}.parquet", compression="lz4")
                about = About(
                    pieces=count,
                    untyped=table.untyped,
                    unreadable=dict(table.unreadable),
                    notes=table.notes,
                    categorical=table.categorical,
                )
                (aside / "about.json").write_bytes(msgspec.json.encode(about))
                aside.rename(target)
        except (OSError, pl.exceptions.PolarsError) as error:
            if not target.exists():  # another worker may have been first
                log.warning("Cannot keep a copy of the validation set in %s: %s.", self.folder, error)

    def fingerprint_of(self, entry: Entry) -> str:
        return entry.validation_fingerprint or self.store.audit(entry).provenance.validation_fingerprint

    def load(self, fingerprint: str) -> "Table | None":
        from shiftwatch.sources.files.parquet import parquet_table

        if (about := read_record(self.folder / fingerprint / "about.json", About)) is None:
            return None
        files = (self.folder / fingerprint / f"{number + 1}.parquet" for number in range(about.pieces))
        table = parquet_table({path: {} for path in files}, "the stored copy of validation")
        table.untyped, table.unreadable, table.notes = about.untyped, about.unreadable, about.notes
        table.categorical = about.categorical
        return table

    def prune(self, batches: int) -> None:
        """Delete those that none of the newest batches was audited against."""
        if len(kept := list(self.folder.glob("*"))) > 1:
            used = {entry.validation_fingerprint for entry in self.store.entries(batches)}
            for folder in kept:
                if folder.name not in used:
                    shutil.rmtree(folder, ignore_errors=True)
