"""Finds the local files that a path, a glob or a folder stands for."""

import glob
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from shiftwatch.sources.files.folders import TABLE_FORMATS, is_hidden, refuse_table_format
from shiftwatch.sources.files.formats import PARQUET_MAGIC, format_of, guess_format
from shiftwatch.sources.table import Spool, reading


class Disk:
    def __init__(self, base: Path) -> None:
        self._base = base

    def locate(self, source: str) -> tuple[PurePath, tuple[str, ...]]:
        """The path up to its first wildcard, and the rest."""
        pattern = Path(source).expanduser() if source.startswith("~/") else Path(source)
        if (self._base / pattern).exists():
            return self._base / pattern, ()
        plain = tuple(takewhile(lambda part: not glob.has_magic(part), pattern.parts))
        return self._base.joinpath(*plain), pattern.parts[len(plain) :]

    def is_folder(self, path: PurePath) -> bool:
        return Path(path).is_dir()

    def single(self, path: PurePath) -> str | None:
        """The format of a file that is named by itself. None where there is no such file."""
        file = Path(path)
        return _format_in(file) or guess_format(file) if file.exists() and not file.is_dir() else None

    def find(self, root: PurePath, pattern: tuple[str, ...]) -> dict[PurePath, str] | None:
        """The format of each data file. None where nothing matches."""
        folder = Path(root)
        matches = list(folder.glob("/".join(pattern))) if pattern else [folder] * folder.is_dir()
        found = {file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])}
        files = [file for file in found if not is_hidden(file, root) and file.is_file()]
        kinds: dict[PurePath, str] = {file: kind for file in files if (kind := _format_in(file))}
        for parent in sorted({parent for file in kinds for parent in Path(file).absolute().parents}):
            for marker in TABLE_FORMATS:
                if next(parent.glob(marker), None):
                    refuse_table_format(str(parent), marker)
        return kinds if matches else None

    def url(self, path: PurePath) -> str:
        return str(Path(path).absolute())

    def shown(self, path: PurePath) -> str:
        return str(path)

    def stamp(self, file: PurePath) -> tuple[int, ...]:
        status = Path(file).stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns  # a copy can keep the first two

    def fetch(self, files: Sequence[PurePath]) -> tuple[list[Path], tuple[Spool, ...]]:
        return list(map(Path, files)), ()


def _format_in(file: Path) -> str | None:
    """Hive, Trino and Athena write Parquet files without an extension."""
    if (kind := format_of(file)) or not file.is_file():
        return kind
    with reading(file, "Check the path."), file.open("rb") as opened:
        return "parquet" if opened.read(4) == PARQUET_MAGIC else None
