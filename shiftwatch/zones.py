"""Time zones, by DuckDB's rules.

The system, Python's tzdata and polars each have rules of their own, which differ for months after a country changes
its clocks. A query cannot be given other rules than DuckDB's, so batches, schedules and periods take those too.
"""

import io
import struct
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from shiftwatch.errors import SettingsError, suggest

_END = 4_102_444_800  # rules are read from 1970 to 2100
_STEPS = (86_400, 3600, 60)  # seconds. No zone changes twice in a day, so a change is found by day, hour and minute
_OFFSET = "CREATE MACRO utc_offset(t) AS epoch(timezone(getvariable('zone'), to_timestamp(t)))::BIGINT - t"
_CHANGES = """
    SELECT moment, utc_offset(moment + $step)
    FROM (SELECT unnest($starts::BIGINT[]) AS start), range(0, $span, $step) AS steps(elapsed),
        (SELECT start + elapsed AS moment)
    WHERE utc_offset(moment) <> utc_offset(moment + $step) ORDER BY moment
"""


class Rules(NamedTuple):
    """In seconds. `offsets` has one item more: the first is in force before the first change."""

    changes: list[int]
    offsets: list[int]


@cache
def rules_of(name: str) -> Rules:
    if name == "UTC":  # the default, which need not wait for DuckDB to load
        return Rules([], [0])
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        names = [known for (known,) in connection.execute("SELECT name FROM pg_timezone_names()").fetchall()]
        if name not in names:
            raise SettingsError(f"Unknown timezone {name!r}. {suggest(name, names)}")
        connection.execute("SET VARIABLE zone = ?", [name])
        connection.execute(_OFFSET)
        [(first,)] = connection.execute("SELECT utc_offset(0)").fetchall()
        found, span = [(0, first)], _END
        for step in _STEPS:
            starts = [moment for moment, _ in found]
            found, span = connection.execute(_CHANGES, {"starts": starts, "span": span, "step": step}).fetchall(), step
    return Rules([moment + span for moment, _ in found], [first, *(offset for _, offset in found)])


@cache
def zone_named(name: str) -> ZoneInfo:
    """ZoneInfo takes rules only as a TZif file (RFC 8536), whose first part, for old readers, may be empty."""
    changes, offsets = rules_of(name)
    kinds = list(dict.fromkeys(offsets))
    labels = b"".join(struct.pack("10s", _label(offset).encode()) for offset in kinds)
    header = struct.Struct(">5s27x3l")
    parts = [
        header.pack(b"TZif2", 0, 0, 0),
        header.pack(b"TZif2", len(changes), len(kinds), len(labels)),
        struct.pack(f">{len(changes)}q", *changes),
        bytes(kinds.index(offset) for offset in offsets[1:]),
        *(struct.pack(">l?B", offset, False, 10 * place) for place, offset in enumerate(kinds)),
        labels,
        b"\n\n",
    ]
    return ZoneInfo.from_file(io.BytesIO(b"".join(parts)), key=name)


def _label(offset: int) -> str:
    """
    >>> _label(0), _label(-25_200), _label(19_800)
    ('UTC', 'UTC-7', 'UTC+5:30')
    """
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"UTC{'-' if offset < 0 else '+'}{hours}:{minutes:02}".removesuffix(":00") if offset else "UTC"
