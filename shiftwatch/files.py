"""Writing so that a crash or a full disk leaves the old state or the new one, never half of either."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from shiftwatch.errors import StoreError

WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)


def folder_name(name: str) -> str:
    """One harmless path and URL segment for any name, different for different names.

    >>> folder_name("2026-03-01"), folder_name("../up")
    ('2026-03-01', 'up~8c722b8ae2')
    """
    if re.fullmatch(r"[A-Za-z0-9]([\w.+-]{0,78}[A-Za-z0-9])?", name, re.ASCII) and name.lower() != "index.html":
        return name
    return _hashed(name)


def folder_in(parent: Path, name: str) -> Path:
    """As `folder_name`, but safe to create or copy on Windows and macOS too. A folder that exists keeps its name."""
    if (plain := folder_name(name)) != name or name.lower() == name.upper():
        return parent / plain
    hashed = _hashed(name)
    try:
        status = parent.stat()
        names, folded = _listing(parent, (status.st_mtime_ns, status.st_nlink, status.st_size))
    except OSError:  # whoever uses the folder says why
        names = folded = frozenset()
    unsafe = plain not in names and (plain.lower() in folded or WINDOWS_DEVICE.match(plain))
    return parent / (hashed if unsafe or hashed in names else plain)


def is_folder_of(name: str, folder: str) -> bool:
    return folder == name or folder == _hashed(name)


@lru_cache(maxsize=16)
def _listing(folder: Path, changed: tuple[int, ...]) -> tuple[frozenset[str], frozenset[str]]:
    names = frozenset(os.listdir(folder))  # noqa: PTH208 (several times quicker than Path.iterdir)
    return names, frozenset(map(str.lower, names))


def _hashed(name: str) -> str:
    legible = "-".join(re.findall(r"[A-Za-z0-9]+", name))[:60] or "name"
    return f"{legible}~{hashlib.sha256(name.encode()).hexdigest()[:10]}"


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Turn the system's refusal into a cause and a fix."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space and run again." if full else "Check the path and its permissions."
        raise StoreError(f"Cannot write to {place}: {error.strerror or error}. {fix}") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A hidden name to write to, which becomes `path` if all goes well."""
    aside = path.with_name(f".{os.getpid()}.partial.{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield aside
            if durable:
                flush(aside)
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as aside:
        aside.write_bytes(content)


def clear_partials(folder: Path, name: str = "*") -> None:
    """Delete what killed writers left. Only for the holder of the lock that covers these files."""
    for stale in folder.glob(f".*.partial.{name}"):
        stale.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
