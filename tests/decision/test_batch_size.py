from datetime import datetime, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from shiftwatch.decision.batch_size import batch_size
from shiftwatch.decision.history import BatchSize, History
from shiftwatch.results.audit import RowCounts, Run
from shiftwatch.settings import Levels
from tests.decision.measurements import HEALTHY

MONDAY, DAY = datetime.fromisoformat("2026-03-02"), timedelta(days=1)


def judged(counts, step=DAY, *, dated=True, audited_after=DAY):
    """The findings of the last batch."""
    *earlier, start = (MONDAY + number * step for number in range(len(counts)))
    span = (start.isoformat(), (start + step).isoformat()) if dated else ()
    run = Run("job", "batch", 1, (start + audited_after).isoformat(), *span)
    history = History(sizes=list(map(BatchSize, earlier, counts)))
    return batch_size(replace(HEALTHY, rows=RowCounts(9, counts[-1], 0), run=run), history, Levels(3, 8))


def alarms(counts, step=DAY, *, dated=True):
    return [number for number in range(len(counts)) if judged(counts[: number + 1], step, dated=dated)]


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("week", [[1000] * 5 + [100] * 2, [100] * 5 + [1000] * 2, [1000] * 6 + [50], [3] * 7, [12] * 7])
def test_weekly_patterns_and_chance_raise_nothing(week, dated):
    counts = np.maximum(np.random.default_rng(0).poisson(week * 52), 1).tolist()
    assert alarms(counts, dated=dated) == []


def test_quiet_nights_in_hourly_batches_raise_nothing():
    hours = [20] * 7 + [900] * 12 + [100] * 5
    counts = (hours * 5 + [rows // 5 for rows in hours] * 2) * 3
    assert alarms(counts, timedelta(hours=1)) == []


def test_a_weekday_of_weekend_size_is_unusual_for_as_long_as_it_lasts():
    counts = ([1000] * 5 + [100] * 2) * 6
    counts[29:32] = [100] * 3
    assert alarms(counts) == [29, 30, 31]


def test_it_judges_from_the_fourth_weekday_and_from_the_eighth_undated_batch():
    assert alarms([1000] * 3 + [9000]) == [3]
    assert alarms([1000] * 7 + [100], dated=False) == [7]
    assert alarms([1000] * 28 + [100, 100, 100, 1000], dated=False) == [28, 29, 30]


def test_a_lasting_change_becomes_usual():
    assert max(alarms([1000] * 35 + [5000] * 60)) < 35 + 21


def test_it_is_graded_by_how_many_times_the_size_differs():
    (finding,) = judged([1000, 1100, 900, 100])
    assert (finding.severity, finding.message) == (
        "critical",
        "The batch has 100 rows, 10.0 times fewer than the usual 1,000.",
    )


def test_a_day_audited_before_its_end_is_not_judged():
    assert judged([1000, 1000, 1000, 100], audited_after=timedelta(hours=6)) is None
