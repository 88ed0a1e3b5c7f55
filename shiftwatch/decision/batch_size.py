"""The rule `batch_size`: is this batch far from the size that its day and hour usually bring?"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import sqrt
from statistics import median

from shiftwatch.decision.faults.usual import WEEK
from shiftwatch.decision.history import BatchSize, History
from shiftwatch.decision.rules import grade
from shiftwatch.results.audit import Finding, Measurements, Run
from shiftwatch.settings import Levels

WEEKS = 5  # with a median of five, a lasting change is usual after three
FEWEST_PEERS = 3  # the fewest whose median survives one odd batch
STANDARD_ERRORS = 4  # of a count: chance passes it about once in 16,000 batches
SATURDAY = 5


def batch_size(measured: Measurements, history: History, levels: Levels) -> list[Finding] | None:
    rows, run = measured.rows.production, measured.run
    if not run or _under_way(run) or not (usual := usual_range(_place_in_week(run), history.sizes)):
        return None
    nearest = min(max(rows, usual[0]), usual[1])
    times = max(rows, nearest) / max(min(rows, nearest), 1)
    severity = grade(levels, times.__ge__)
    # The root of a Poisson count has a standard error of a half, and both counts are noisy.
    if severity == "info" or abs(sqrt(rows) - sqrt(nearest)) <= STANDARD_ERRORS * sqrt(0.5):
        return []
    direction = "fewer" if rows < nearest else "more"
    message = f"The batch has {rows:,} rows, {times:.1f} times {direction} than the usual {nearest:,.0f}."
    action = f"Look for {'a partial load or an outage' if rows < nearest else 'a double load'}."
    return [Finding("batch_size", None, severity, message, None, action, times)]


def _under_way(run: Run) -> bool:
    """Whether the batch was audited before it had ended, when its size said nothing yet."""
    if run.start is None or run.end is None:
        return False
    start, at, end = map(datetime.fromisoformat, (run.start, run.audited_at, run.end))
    return start <= at < end


def _place_in_week(run: Run) -> datetime | None:
    """The local start of a batch of a day or less. Longer batches have no weekly pattern."""
    if run.start is None or run.end is None:
        return None
    start, end = (datetime.fromisoformat(time).replace(tzinfo=None) for time in (run.start, run.end))
    return start if end - start < timedelta(days=2) else None


def usual_range(start: datetime | None, earlier: Sequence[BatchSize]) -> tuple[float, float] | None:
    """The smallest and largest size that count as usual, or None while history is too short to say."""
    if start is None:
        recent = sorted(rows for _, rows in earlier[-4 * WEEK :])
        # A size that comes once a week stays usual, and a rarer one does not become so.
        stray = len(recent) // WEEK - 1
        return (recent[stray], recent[-1 - stray]) if len(recent) >= WEEK else None
    since = start - timedelta(weeks=WEEKS)
    same_hour = [(time.weekday(), rows) for time, rows in earlier if time and time >= since and time.hour == start.hour]
    same_day = [rows for day, rows in same_hour if day == start.weekday()]
    if len(same_day) >= FEWEST_PEERS:
        return median(same_day), median(same_day)
    same_kind = [rows for day, rows in same_hour if (day >= SATURDAY) == (start.weekday() >= SATURDAY)]
    if len(same_kind) >= FEWEST_PEERS:
        usual = [median(same_kind), *same_day]
        return min(usual), max(usual)
    return (min(same_kind), max(same_kind)) if same_day else None
