"""Where each stored batch stands among the others, read from the names of their folders, with none opened."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from shiftwatch.files import folder_name
from shiftwatch.results.estimate import Record
from shiftwatch.results.history import natural_order
from shiftwatch.zones import zone_named


class Place(Record, frozen=True, array_like=True, order=True, gc=False):
    order: str
    batch: str


def by_place(folders: Mapping[str, Place]) -> dict[str, Place]:
    return dict(sorted(folders.items(), key=lambda pair: (pair[1].order, pair[1].batch)))


@lru_cache(maxsize=1)  # a run lists its store several times
def places_by_name(folders: tuple[str, ...], timezone: str | None) -> tuple[dict[str, Place], list[str]]:
    """The folders whose names tell their place, oldest first, and the others."""
    places = {folder: place for folder in sorted(folders) if (place := place_of(folder, timezone))}
    return by_place(places), [folder for folder in folders if folder not in places]


@lru_cache(maxsize=2**17)  # and again with one folder more
def place_of(folder: str, timezone: str | None) -> Place | None:
    """None where the name does not tell. A job whose batches are a column's values has no `timezone`.

    >>> place_of("2026-W09", "UTC").order, place_of("2026-03-01.bak", "UTC"), place_of("a-b~8c722b8ae2", None)
    ('2026-02-23T00:00:00+00:00', None, None)
    """
    if timezone is None:
        return Place(natural_order(folder), folder) if folder_name(folder) == folder else None
    if folder[4:5] != "-" or folder[10:11] not in ("", "T"):
        return None
    try:
        start = datetime.fromisoformat(f"{folder}-01" if len(folder) == len("2026-03") else folder)
        start = start if start.tzinfo else datetime.combine(start, start.time(), zone_named(timezone))
        return Place(start.astimezone(UTC).isoformat(), folder)
    except (ValueError, OverflowError):
        return None
