"""Logs, as plain lines or as JSON lines, with secrets hidden; and any error as one line."""

import json
import logging
import os
from collections.abc import Mapping
from datetime import UTC, datetime

from shiftwatch.errors import ShiftwatchError
from shiftwatch.runtime.environment import hide

log = logging.getLogger(__name__)
DEBUG = "SHIFTWATCH_DEBUG"
FIELDS = ("event", "job", "batch", "revision", "verdict", "report", "undelivered", "next_run")


class TextLines(logging.Formatter):
    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__()
        self.secrets = secrets

    def message(self, record: logging.LogRecord) -> str:
        return hide(super().format(record), self.secrets)

    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.capitalize()}: {self.message(record)}"


class JsonLines(TextLines):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: getattr(record, name) for name in FIELDS if hasattr(record, name)}
        return json.dumps({"time": time, "level": record.levelname.lower(), **fields, "message": self.message(record)})


def log_as_text(secrets: Mapping[str, str] | None = None) -> None:
    _install(TextLines(secrets or {}), logging.WARNING)


def log_as_json(secrets: Mapping[str, str]) -> None:
    _install(JsonLines(secrets), logging.INFO)
    logging.captureWarnings(True)


def _install(formatter: logging.Formatter, level: int) -> None:
    # Libraries stay at WARNING: at INFO, httpx logs each URL, and a webhook's URL is its password.
    logging.basicConfig(level=logging.WARNING, force=True)
    logging.getLogger().handlers[0].setFormatter(formatter)
    logging.getLogger("shiftwatch").setLevel(level)


def explain(error: BaseException, secrets: Mapping[str, str] | None = None) -> str:
    """One line: the cause and the fix."""
    text = " ".join(hide(str(error), secrets or {}).splitlines())
    if isinstance(error, ShiftwatchError):
        return text
    if os.environ.get(DEBUG):
        log.error("The traceback follows.", exc_info=error)
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Give it more, or lower sample_rows."
    return f"Unexpected {type(error).__name__}: {text[:500].rstrip('.')}. Set {DEBUG}=1 for a traceback to report."
