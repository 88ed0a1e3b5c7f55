"""Errors that a user can fix. Each message is one line: the cause, then the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_SECRET = re.compile(
    r"(://)(?:[^/\s':@]*:[^\s']*|[^/\s']*)@"  # an AWS key, or a password that nobody encoded, may hold a slash
    r"|((?:password|pwd|secret|token|key|sig|signature)=)[^\s&';]+"
    r"|(://[^\s'?]*\?)[^\s']*",
    re.IGNORECASE,
)


class ShiftwatchError(Exception):
    """Base of every error that a user can fix."""


class SettingsError(ShiftwatchError):
    """A keyword, flag or job file is wrong."""


class SourceError(ShiftwatchError):
    """A file, database or query cannot be read."""

    def __init__(self, message: str) -> None:
        super().__init__(mask_secrets(message))


class NoFilesError(SourceError):
    """A path leads to no data file, as that of a batch does until the batch is loaded."""


class DataError(ShiftwatchError):
    """The rows were read, but cannot be audited as they are."""


class EmptyBatchError(DataError):
    """The production batch has no rows."""


class StoreError(ShiftwatchError):
    """Output cannot be written, or a stored audit cannot be read."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The fix for a misspelt name.

    >>> suggest("lable", ["label", "score"])
    "Did you mean 'label'?"
    """
    choices = list(known)
    if nearest := get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, choices[:20])) + (", ..." if len(choices) > 20 else "")
    return f"Choose from {shown}." if choices else "There is none to choose from."


def missing_extra(what: str, extra: str) -> str:
    return f'{what} needs the extra shiftwatch[{extra}]. In a clone of shiftwatch, run: pip install ".[{extra}]"'


def one_line(text: str) -> str:
    line = mask_secrets(" ".join(text.split()))
    return line if len(line) <= 300 else line[:297] + "..."


def mask_secrets(source: str) -> str:
    """
    >>> mask_secrets("FROM scan('postgres://ann:hunter/2@db/x', 'password=hunter2')")
    "FROM scan('postgres://...db/x', 'password=...')"
    """
    return _SECRET.sub(lambda found: (found[1] or found[2] or found[3]) + "...", source)
