"""The files behind a path, known by name before any is read, so that a batch can be read without the others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from shiftwatch.errors import NoFilesError, SourceError
from shiftwatch.sources.files.disk import Disk
from shiftwatch.sources.files.folders import DELTA_LOG, partition_of
from shiftwatch.sources.files.formats import FORMATS, SHEET
from shiftwatch.sources.files.reading import read_files
from shiftwatch.sources.table import Table, reading

if TYPE_CHECKING:
    from shiftwatch.sources.files.delta import Delta
    from shiftwatch.sources.files.s3 import S3

Storage: TypeAlias = "Disk | S3"
Listing: TypeAlias = "Folder | Delta"


def is_s3(source: str) -> bool:
    return source.lower().startswith(("s3://", "s3a://"))


def list_files(source: str, role: str, base: Path = Path(), s3: "S3 | None" = None) -> Listing:
    location, sheet = match.groups() if (match := SHEET.fullmatch(source)) else (source, None)
    storage: Storage = Disk(base)
    if is_s3(source):
        from shiftwatch.sources.files.s3 import S3

        storage = s3 or S3()
    elif "://" in source:
        fix = "Give a path on disk or on S3. A PostgreSQL URL goes in --db, or in a job's source.database."
        raise SourceError(f"The {role} source is a URL of a kind that is not read. {fix}")
    with reading(f"the {role} source {source[:200]!r}", "Check the path."):
        root, pattern = storage.locate(location)
        if not pattern and (kind := storage.single(root)):
            return Folder(storage, source, role, root.parent, {root: kind}, sheet)
        partition = tuple(takewhile(lambda part: "=" in part, reversed(root.parts)))
        for table in () if pattern or not source else (root, *root.parents[: len(partition)]):
            if storage.is_folder(table / DELTA_LOG):
                from shiftwatch.sources.files.delta import Delta

                return Delta(storage, source, table, partition_of(root / "file", table))
        found = storage.find(root, pattern) if source else None
    if not found:
        cause = "holds no data file" if found is not None else "matches no file" if pattern else "does not exist"
        raise NoFilesError(f"The {role} source {storage.shown(root.joinpath(*pattern))!r} {cause}. Check the path.")
    return Folder(storage, source, role, root, found, sheet)


class Folder:
    """Files of one format, where folders such as `day=2026-03-01` give columns."""

    def __init__(
        self, storage: Storage, source: str, role: str, root: PurePath, found: dict[PurePath, str], sheet: str | None
    ) -> None:
        self.storage, self.source, self._role, self._sheet = storage, source, role, sheet
        self.kind = next(kind for kind in FORMATS if kind in found.values())
        self.files = sorted(file for file, kind in found.items() if kind == self.kind)
        others = len(found) - len(self.files)
        self._notes = (f"Only its {self.kind} files were read, not {others} others.",) * bool(others)
        self._values = [partition_of(file, root) for file in self.files]
        names = dict.fromkeys(name for values in self._values for name in values)
        columns = [_typed(pl.Series(name, [values.get(name) for values in self._values], pl.String)) for name in names]
        self._types = {column.name: column.dtype for column in columns}
        # A row for each file. Files may hold a column themselves, so only one that every path names tells of them.
        self.partitions = pl.DataFrame([c for c in columns if all(c.name in values for values in self._values)])

    def stamp(self, chosen: Iterable[int]) -> str:
        """Text that changes whenever the files at these places do. No file is opened for it."""
        with reading(self.source):
            return repr([(str(self.files[place]), self.storage.stamp(self.files[place])) for place in chosen])

    def read(self, chosen: Sequence[int] | None = None) -> Table:
        """All the files, or those at some places in `files`."""
        chosen = range(len(self.files)) if chosen is None else chosen
        files = [self.files[place] for place in chosen]
        paths, spools = self.storage.fetch(files)

        def renamed(message: str) -> str:
            for path, file in zip(paths, files, strict=True) if spools else ():
                message = message.replace(str(path), self.storage.url(file)).replace(path.name, file.name)
            return message

        partitions = {path: self._values[place] for path, place in zip(paths, chosen, strict=True)}
        try:
            table = read_files(partitions, self._types, self.kind, self._sheet, self.source, self._role)
        except SourceError as error:
            raise SourceError(renamed(str(error))) from None
        table = replace(table, notes=(*self._notes, *map(renamed, table.notes)), spools=(*table.spools, *spools))
        return table.in_memory() if spools else table


def _typed(values: pl.Series) -> pl.Series:
    return values.cast(pl.Int64) if values.str.contains(r"^(0|-?[1-9]\d{0,17})$").all() else values
