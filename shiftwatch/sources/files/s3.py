"""Finds and downloads objects on S3. A path here is `bucket/key`."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from pyarrow.fs import FileInfo, FileSelector, FileType, S3FileSystem

from shiftwatch.errors import SourceError
from shiftwatch.sources.files.folders import TABLE_FORMATS, is_hidden, refuse_table_format
from shiftwatch.sources.files.formats import PARQUET_MAGIC, format_of
from shiftwatch.sources.table import Spool, spooling

CONNECT_SECONDS, SILENT_SECONDS = 10, 60  # each request is tried three times
DOWNLOADS, DOWNLOAD_BYTES = 8, 2**23  # at once: S3 is slow on one connection
_REFUSED = "ACCESS_DENIED"
_FIXES = {
    "NO_SUCH_BUCKET": "Check the bucket's name.",
    "ACCESS|SIGNATURE|TOKEN|AUTH": "Check the AWS keys or profile, and that they may list and read the bucket.",
    "region|301": "Set AWS_REGION to the bucket's region.",
    "NETWORK": "The connection failed or was lost. Check the network and AWS_ENDPOINT_URL, and run it again.",
    "": "Check the path.",
}


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


@contextmanager
def requesting(path: PurePath) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = re.sub(r"^When .*?': | ?\(Request ID: [^)]*\)", "", " ".join(str(error).split()))
        fix = next(fix for sign, fix in _FIXES.items() if re.search(sign, cause))
        raise SourceError(f"Cannot read s3://{path}: {cause.rstrip('.')[:300]}. {fix}") from None


class S3:
    """Credentials come from the AWS SDK's usual chain: the environment, a profile, or the machine's role."""

    def __init__(self) -> None:
        self._client = S3FileSystem(
            endpoint_override=endpoint(),
            region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None,
            connect_timeout=CONNECT_SECONDS,
            request_timeout=SILENT_SECONDS,
        )
        self._known: dict[PurePath, Any] = {}

    def locate(self, source: str) -> tuple[PurePath, tuple[str, ...]]:
        """The path up to its first wildcard, and the rest."""
        path = source.partition("://")[2]
        if re.match(r"[^/]*[:@]|.*\?[\w-]+=", path):
            fix = "Write s3://BUCKET/PATH, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            raise SourceError(f"An S3 path cannot hold keys or options. {fix}")
        parts = PurePosixPath(path).parts
        if not (plain := tuple(takewhile(lambda part: not glob.has_magic(part), parts))):
            raise SourceError(f"{source!r} names no bucket. Write s3://BUCKET/PATH.")
        with suppress(SourceError):
            if "[" in path and self.info(PurePosixPath(path)).type != FileType.NotFound:  # a name, and no pattern
                plain = parts
        return PurePosixPath(*plain), parts[len(plain) :]

    def info(self, path: PurePath) -> Any:
        if path not in self._known:
            with requesting(path):
                self._known[path] = self._look_up(str(path))
        return self._known[path]

    def _look_up(self, path: str) -> Any:
        try:
            return self._client.get_file_info(path)
        except OSError as error:
            if _REFUSED not in str(error):
                raise
            # A role that may list only some prefixes is refused any key that is not there. A listing also says why.
            with suppress(FileNotFoundError):
                self._client.get_file_info(FileSelector(path))
                return FileInfo(path, FileType.Directory)
            raise

    def is_folder(self, path: PurePath) -> bool:
        try:
            return bool(self.info(path).type == FileType.Directory)
        except SourceError as error:
            if _REFUSED not in str(error):  # a role may be refused whatever lies beside its own prefix
                raise
            return False

    def single(self, path: PurePath) -> str | None:
        """The format of an object that is named by itself. None where there is no such object."""
        return self._format_in(path) or "csv" if self.info(path).is_file else None

    def find(self, root: PurePath, pattern: tuple[str, ...]) -> dict[PurePath, str] | None:
        """The format of each data file. None where nothing matches."""
        objects = self.objects(root)
        found = [file for file in objects if matches(file.relative_to(root).parts, (*pattern, "**"))]
        folders = {folder for file in found for folder in file.parents}
        above = [file for folder in (root, *root.parents[:-1]) if found for file in self._markers(folder)]
        for marker in TABLE_FORMATS:
            depth = marker.count("/") + 1
            for path in {*above, *objects, *(file.parent for file in objects)}:
                if path.match(marker) and path.parents[depth - 1] in folders:
                    refuse_table_format(self.url(path.parents[depth - 1]), marker)
        kinds = {file: kind for file in found if not is_hidden(file, root) and (kind := self._format_in(file))}
        return kinds if found else None

    def objects(self, folder: PurePath) -> list[PurePath]:
        with requesting(folder), suppress(FileNotFoundError):
            listed = self._client.get_file_info(FileSelector(str(folder), recursive=True))
            files: dict[PurePath, Any] = {PurePosixPath(each.path): each for each in listed if each.is_file}
            self._known |= files
            return list(files)
        return []

    def url(self, path: PurePath) -> str:
        return f"s3://{path}"

    shown = url

    def open(self, path: PurePath) -> Any:
        return self._client.open_input_file(str(path))

    def stamp(self, file: PurePath) -> tuple[int, ...]:
        return self.info(file).size, self.info(file).mtime_ns

    def fetch(self, files: Sequence[PurePath]) -> tuple[list[Path], tuple[Spool, ...]]:
        """An audit passes over its rows several times, and each pass must see the same."""
        spool = Spool()

        def download(number: int, file: PurePath) -> Path:
            copy = spool.folder / f"s3-{number}-{file.name[-200:]}"
            with requesting(file), self.open(file) as source, spooling(), copy.open("wb") as target:
                shutil.copyfileobj(source, target, DOWNLOAD_BYTES)
            return copy

        with ThreadPoolExecutor(DOWNLOADS) as pool:
            return list(pool.map(download, range(len(files)), files)), (spool,)

    def _markers(self, folder: PurePath) -> list[PurePath]:
        """Whatever might mark a folder as a table that keeps its old files."""
        present = [path for marker in TABLE_FORMATS if self.is_folder(path := folder / marker.partition("/")[0])]
        return [*present, *(self.objects(folder / "metadata") if folder / "metadata" in present else ())]

    def _format_in(self, file: PurePath) -> str | None:
        """Hive, Trino and Athena write Parquet files without an extension."""
        if (kind := format_of(file)) or not self.info(file).size:
            return kind
        if "=" in file.parent.name and not file.suffix:  # to look would cost a request in every partition
            return "parquet"
        with requesting(file), self.open(file) as opened:
            return "parquet" if opened.read(4) == PARQUET_MAGIC else None


def matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """
    >>> matches(["day=1", "a.csv"], ["**", "*.csv"]), matches(["day=1", "a.csv"], ["*.csv"])
    (True, False)
    """
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(matches(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and matches(parts[1:], pattern[1:])
