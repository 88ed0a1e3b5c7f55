"""What a signature is given, and what it finds."""

from typing import NamedTuple

from shiftwatch.results.summaries import ColumnSummary

# Shares of rows. They are choices: a fifth is more than a holiday or a station's outage moves, and a twentieth is as
# much as makes unknown territory a finding.
LARGE_STEP, SMALL_STEP = 0.2, 0.05
CLEARLY_NEARER = 0.5  # of its distance from its own usual values, for a column to resemble something else
UNLIKE = 0.3  # the least distance at which a column is unlike itself


class Tonight(NamedTuple):
    name: str
    column: ColumnSummary
    rows: int
    last_night: ColumnSummary | None


class Fault(NamedTuple):
    kind: str
    message: str
    size: float
