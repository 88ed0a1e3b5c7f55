"""All that a job remembers about its alerts. It is one file, so that a change and its messages are stored as one."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from shiftwatch.alerts.notification import Annotations, Notification
from shiftwatch.errors import StoreError
from shiftwatch.files import replace_file, writing
from shiftwatch.results.audit import Alert
from shiftwatch.results.estimate import Record
from shiftwatch.results.history import AlertEvent
from shiftwatch.settings import Severity

FORMAT_VERSION = 1
ROOM_TO_GROW = 64 * 1024  # bytes: what one run may add to the state
RANK: dict[Severity | None, int] = {None: 0, "warning": 1, "critical": 2}


class Reading(Record, frozen=True, array_like=True):
    """What one revision of a batch said of one rule."""

    revision: int
    severity: Severity | None
    provisional: bool  # a floor judged on the expected value, for want of labels


class Incident(Record, frozen=True):
    """An alert, with the newest batch that showed it."""

    alert: Alert
    annotations: Annotations = field(name="brief")
    order: str
    newest: str  # the newest batch that had judged the rule when the alert was last borne out
    quiet: bool  # a backfill found it
    provisional: bool  # no observed value has shown it


class QueuedMessage(Struct):
    notification: Notification = field(name="notice")
    reminder: bool = False  # repeats what the channel was notified of
    refusals: int = 0


class ChannelState(Struct):
    notified: dict[str, Incident] = field(default_factory=dict, name="told")  # by rule, once the outbox is sent
    outbox: list[QueuedMessage] = []
    not_before: float = 0  # from Retry-After, in seconds since 1970


class Versioned(Struct):
    format_version: int = FORMAT_VERSION


class State(Versioned):
    readings: dict[str, dict[str, Reading]] = {}  # by rule, then by the order of each batch that could judge it
    firing: dict[str, Incident] = {}
    channels: dict[str, ChannelState] = field(default_factory=dict, name="mailboxes")
    events: list[AlertEvent] = []


def load(path: Path) -> State:
    try:
        text = path.read_bytes()
        if msgspec.json.decode(text, type=Versioned).format_version > FORMAT_VERSION:
            raise StoreError(f"A later shiftwatch wrote the alert state {path}. Upgrade shiftwatch.")
        return msgspec.json.decode(text, type=State)
    except FileNotFoundError:
        return State()
    except OSError as error:
        raise StoreError(f"Cannot read the alert state {path}: {error.strerror}. Check its permissions.") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise StoreError(
            f"The alert state {path} is damaged. Restore it, or delete it to have firing alerts sent afresh."
        ) from None


def save(state: State, path: Path) -> None:
    text = msgspec.json.encode(state)
    with writing(path):
        if path.exists() and path.read_bytes() == text:
            return
        for stale in path.parent.glob(".*.partial.*"):  # a killed run's: the writer holds the job's lock
            stale.unlink()
    reserve = path.with_name("reserve")
    try:
        replace_file(path, text)
    except StoreError:
        with suppress(OSError):
            reserve.unlink()
        replace_file(path, text)
    else:
        _hold_space(reserve, len(text) + ROOM_TO_GROW)


def _hold_space(reserve: Path, size: int) -> None:
    """Space to give up on a full disk: an alert that is sent but not remembered can never be resolved."""
    with suppress(OSError, StoreError):
        if not reserve.exists() or reserve.stat().st_size < size:
            replace_file(reserve, os.urandom(size + ROOM_TO_GROW))  # random, so that no file system compresses it
