"""All that a job remembers about its alerts. It is one file, so that a change and its messages are stored as one."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from shiftwatch.alerts.notification import Annotations, Notification
from shiftwatch.errors import StoreError
from shiftwatch.files import clear_partials, replace_file, writing
from shiftwatch.results.audit import Alert
from shiftwatch.results.estimate import Record
from shiftwatch.results.history import AcceptedSpan, Acknowledgement, AlertEvent, natural_order
from shiftwatch.settings import Severity

FORMAT_VERSION = 2
ROOM_TO_GROW = 64 * 1024  # bytes: what one run may add to the state
RANK: dict[Severity | None, int] = {None: 0, "warning": 1, "critical": 2}


class DamagedStateError(StoreError):
    """The file is there, and is not alert state."""


class Reading(Record, frozen=True, array_like=True, gc=False):
    """What one revision of a batch said of one rule. The subject of an alert that has none is empty."""

    revision: int
    found: dict[str, Severity]  # by subject
    provisional: bool  # a floor judged on the expected value, for want of labels
    ever: tuple[str, ...]  # the subjects that any revision raised

    def rank(self, alert: Alert) -> int:
        return RANK[self.found.get(alert.subject or "")]


class Incident(Record, frozen=True):
    """An alert, with the newest batch that showed it."""

    alert: Alert
    annotations: Annotations = field(name="brief")
    order: str
    newest: str  # the newest batch that had judged the rule when the alert was last confirmed
    quiet: bool  # a backfill found it
    provisional: bool  # no observed value has shown it
    since: str  # the oldest batch that showed it
    place: int = 0  # among its batch's findings
    onset: str = ""  # the natural order of the batch in which it began, or last took a turn for the worse
    turns: int = 0  # how often it has
    inherited: str = ""  # its message in format 1, where it stood for the whole rule
    acknowledged: Acknowledgement | None = None


class QueuedMessage(Struct):
    notification: Notification = field(name="notice")
    reminder: bool = False  # repeats what the channel was notified of
    refusals: int = 0


class ChannelState(Struct):
    notified: dict[str, Incident] = field(default_factory=dict, name="told")  # by key, once the outbox is sent
    outbox: list[QueuedMessage] = []
    not_before: float = 0  # from Retry-After, in seconds since 1970
    active: dict[str, dict[str, str]] | None = None  # Alertmanager: by key, the labels that it was last sent under


class Versioned(Struct):
    format_version: int = FORMAT_VERSION


class State(Versioned):
    readings: dict[str, dict[str, Reading]] = {}  # by rule, then by the order of each batch that could judge it
    firing: dict[str, Incident] = {}  # by the alert's key
    groups: dict[str, dict[str, str]] = {}  # by rule, then by subject: the subject of the incident that it shares
    accepted: list[AcceptedSpan] = []
    channels: dict[str, ChannelState] = field(default_factory=dict, name="mailboxes")
    events: list[AlertEvent] = []

    @property
    def acknowledged(self) -> dict[str, Acknowledgement]:
        return {key: incident.acknowledged for key, incident in self.firing.items() if incident.acknowledged}


def load(path: Path, *, read_only: bool = False) -> State:
    """A `read_only` state is shared with other readers of the same content, since a run asks of it many times."""
    try:
        return (_decode_once if read_only else _decode)(path.read_bytes(), path)
    except FileNotFoundError:
        return State()
    except OSError as error:
        raise StoreError(f"Cannot read the alert state {path}: {error.strerror}. Check its permissions.") from None
    except (msgspec.DecodeError, ValueError, KeyError, TypeError):
        raise DamagedStateError(
            f"The alert state {path} is damaged. Restore it, or the next run begins afresh."
        ) from None


def _decode(text: bytes, path: Path) -> State:
    if (version := msgspec.json.decode(text, type=Versioned).format_version) > FORMAT_VERSION:
        raise StoreError(f"A later shiftwatch wrote the alert state {path}. Upgrade shiftwatch.")
    return msgspec.json.decode(text, type=State) if version > 1 else _migrate(msgspec.json.decode(text))


_decode_once = lru_cache(maxsize=1)(_decode)


def _migrate(old: dict[str, Any]) -> State:
    """Format 1 had one incident for each rule. Each keeps its key, as an incident without a subject."""
    for readings in old["readings"].values():
        for order, (revision, severity, provisional) in readings.items():
            found = {"": severity} if severity else {}
            readings[order] = [revision, found, provisional, list(found)]
    for incidents in (old["firing"], *(channel["told"] for channel in old["mailboxes"].values())):
        for rule, incident in incidents.items():
            readings, last = old["readings"].get(rule, {}), incident["order"]
            passed = max((order for order in readings if order < last and not readings[order][1]), default="")
            since = min((order for order in readings if order > passed), default=last)
            onset = natural_order(incident["brief"]["batch"])
            incident |= {"since": since, "onset": onset, "inherited": incident["alert"]["message"]}
    return msgspec.convert(old | {"format_version": FORMAT_VERSION}, State)


def save(state: State, path: Path) -> None:
    text = msgspec.json.encode(state)
    with writing(path):
        if path.exists() and path.read_bytes() == text:
            return
        clear_partials(path.parent)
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
