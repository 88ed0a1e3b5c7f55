"""Lets DuckDB read S3 through our own client, since its extension would have to be downloaded."""

import io
from datetime import datetime
from functools import cached_property
from pathlib import PurePath, PurePosixPath
from threading import get_ident
from typing import Any

from fsspec import AbstractFileSystem

from shiftwatch.errors import NoFilesError
from shiftwatch.sources.duck.export import Failures
from shiftwatch.sources.files.s3 import S3, matches, requesting


class S3Files(AbstractFileSystem):  # type: ignore[misc]
    """It cannot write. Unlike fsspec's own search, its `glob` fails where a listing fails."""

    protocol = ("s3", "s3a")
    cachable = False

    def __init__(self, s3: S3, failures: Failures) -> None:
        super().__init__()
        self._s3, self._failures = s3, failures

    def glob(self, path: str, *_: object, **__: object) -> list[str]:
        with self._failures.noting():
            root, pattern = self._s3.locate(path)
            if not pattern and self._s3.info(root).is_file:
                return [str(root)]
            found = [file for file in self._s3.objects(root) if matches(file.relative_to(root).parts, pattern)]
            if not found:
                raise NoFilesError(f"The query reads {path!r}, which matches no file. Check the path.")
            return sorted(map(str, found))

    def info(self, path: str, **_: object) -> dict[str, Any]:
        with self._failures.noting():
            found = self._s3.info(self._key(path))
        if not found.is_file:
            raise FileNotFoundError(path)
        return {"name": found.path, "size": found.size, "type": "file", "mtime": found.mtime}

    def modified(self, path: str) -> datetime:
        changed: datetime = self.info(path)["mtime"]
        return changed

    def _open(self, path: str, *_: object, **__: object) -> "_Object":
        return _Object(self._s3, self._key(path), self._failures)

    def _key(self, path: str) -> PurePath:
        return PurePosixPath(self._strip_protocol(path))


class _Object(io.RawIOBase):
    """DuckDB's threads share one handle. Either each seeks and then reads, all at once, or they read on by turns."""

    def __init__(self, s3: S3, key: PurePath, failures: Failures) -> None:
        self._s3, self._key, self._failures = s3, key, failures
        self._at = 0
        self._sought: dict[int, int] = {}  # by thread

    @cached_property
    def _file(self) -> Any:
        """Opened late, since DuckDB also opens files whose names are all that it wants."""
        return self._s3.open(self._key)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = self._sought[get_ident()] = offset
        return offset

    def tell(self) -> int:
        return self._at

    def read(self, size: int = -1) -> bytes:
        if (start := self._sought.pop(get_ident(), None)) is None:
            start = self._at
            self._sought.clear()
        with self._failures.noting(), requesting(self._key):
            data: bytes = self._file.read_at(size, start) if start < self._file.size() else b""
        self._at = start + len(data)
        return data
