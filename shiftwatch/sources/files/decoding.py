"""Turns the bytes of a text file into text with plain line ends."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from json import detect_encoding
from pathlib import Path


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Only the bytes that are not UTF-8, so that a damaged one cannot garble the rest of a file."""
    if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8":
        text = error.object[error.start : error.end].decode("cp1252", "ignore")
        if len(text) == error.end - error.start:
            return text, error.end
    raise error


codecs.register_error("shiftwatch.cp1252", _as_windows_1252)


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        text = io.TextIOWrapper(file, detect_encoding(file.peek(4)), "shiftwatch.cp1252")
        try:
            yield text
        except UnicodeDecodeError as error:
            offset = file.tell() - len(error.object) + error.start
            file.seek(0)
            line = 1 + sum(file.tell() <= offset for _ in file)
            raise OSError(f"line {line:,} is not text in UTF-8, UTF-16 or Windows-1252") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()
