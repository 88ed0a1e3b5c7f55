"""The `batch_size` rule: is this batch far from the size that its day and hour usually bring?"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from math import sqrt
from statistics import median

from shiftwatch.alerts.judgement import Judgement
from shiftwatch.results.audit import Alert, Run
from shiftwatch.settings import Levels

WEEKS = 5
SIZES_KEPT = (WEEKS + 1) * 7 * 24
FEWEST_PEERS = 3
WEEK = 7  # undated batches are most often days
STANDARD_ERRORS = 4
SATURDAY = 5


def under_way(run: Run) -> bool:
    """Whether the batch was audited before it had ended, when its size said nothing yet."""
    if run.start is None or run.end is None:
        return False
    start, at, end = map(datetime.fromisoformat, (run.start, run.audited_at, run.end))
    return start <= at < end


def place_in_week(run: Run) -> datetime | None:
    """The local start of a batch of a day or less. Longer batches have no weekly pattern."""
    if run.start is None or run.end is None:
        return None
    start, end = (datetime.fromisoformat(time).replace(tzinfo=None) for time in (run.start, run.end))
    return start if end - start < timedelta(days=2) else None


def usual_range(start: datetime | None, sizes: Mapping[str, int], earlier: Sequence[int]) -> tuple[float, float] | None:
    """The smallest and largest size that count as usual, or None while history is too short to say."""
    if start is None:
        recent = sorted(earlier[-4 * WEEK :])
        # A size that comes once a week stays usual, and a rarer one does not become so.
        stray = len(recent) // WEEK - 1
        return (recent[stray], recent[-1 - stray]) if len(recent) >= WEEK else None
    dated = ((datetime.fromisoformat(time), rows) for time, rows in sizes.items())
    since = start - timedelta(weeks=WEEKS)
    same_hour = [(time.weekday(), rows) for time, rows in dated if since <= time < start and time.hour == start.hour]
    same_day = [rows for day, rows in same_hour if day == start.weekday()]
    if len(same_day) >= FEWEST_PEERS:
        return median(same_day), median(same_day)
    same_kind = [rows for day, rows in same_hour if (day >= SATURDAY) == (start.weekday() >= SATURDAY)]
    if len(same_kind) >= FEWEST_PEERS:
        usual = [median(same_kind), *same_day]
        return min(usual), max(usual)
    return (min(same_kind), max(same_kind)) if same_day else None


def judge_size(rows: int, usual: tuple[float, float] | None, levels: Levels) -> Judgement:
    if usual is None:
        return {}
    nearest = min(max(rows, usual[0]), usual[1])
    times = max(rows, nearest) / max(min(rows, nearest), 1)
    # The root of a Poisson count has a standard error of a half, and both counts are noisy.
    if abs(sqrt(rows) - sqrt(nearest)) > STANDARD_ERRORS * sqrt(0.5):
        direction = "fewer" if rows < nearest else "more"
        message = f"The batch has {rows:,} rows, {times:.1f} times {direction} than the usual {nearest:,.0f}."
        if levels.critical is not None and times >= levels.critical:
            return {"batch_size": Alert("batch_size", "critical", message)}
        if levels.warning is not None and times >= levels.warning:
            return {"batch_size": Alert("batch_size", "warning", message)}
    return {"batch_size": None}
