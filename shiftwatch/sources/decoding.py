"""Turns the bytes of a text file into UTF-8 with plain line ends."""

import gzip
import io
import shutil
from pathlib import Path
from typing import BinaryIO

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 2**16


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def copy_as_utf8(path: Path, target: Path) -> None:
    with open_text(path) as source, target.open("w", encoding="utf-8", newline="") as copy:
        shutil.copyfileobj(source, copy, 2**20)


def open_text(path: Path) -> io.TextIOWrapper:
    from charset_normalizer import from_bytes

    with _open(path) as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(2**24), b"")
        telling = next((block for block in blocks if not block.isascii()), b"")
    whole = telling.removesuffix(b"\n") if len(telling) % 2 else telling  # UTF-16 has two bytes to a line end
    fits = from_bytes(whole, threshold=1e9, cp_isolation=ENCODINGS)
    # The first that decodes it: ranked by how natural the text looks, a table's few accents are often mistaken.
    encoding = next((name for name in ENCODINGS for fit in fits if name in fit.could_be_from_charset), None)
    if whole and encoding is None:
        raise OSError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return io.TextIOWrapper(_open(path), encoding="utf_8_sig" if encoding in (None, "utf_8") else encoding)


def _open(path: Path) -> BinaryIO:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]
