from datetime import datetime, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from shiftwatch.alerts.size import judge_size, usual_range
from shiftwatch.settings import Levels
from tests.alerts.audits import audit_of, day

MONDAY = datetime.fromisoformat("2026-03-02")


def alarms(counts, step=timedelta(days=1), *, dated=True):
    sizes, found = {}, []
    for number, rows in enumerate(counts):
        start = MONDAY + number * step
        usual = usual_range(start if dated else None, sizes, counts[:number])
        found += [number] if judge_size(rows, usual, Levels(3)).get("batch_size") else []
        sizes[start.isoformat()] = rows
    return found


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


def test_the_desk_raises_and_resolves_it(nights, sent):
    job = nights(batch_size=Levels(3, 8))
    for number, rows in enumerate([1000, 1100, 900, 100, 1000]):
        job.run(number, rows=rows)
    assert [(notification.status, notification.severity) for notification in sent] == [
        ("firing", "critical"),
        ("resolved", "critical"),
    ]
    assert sent[0].alerts[0].message == "The batch has 100 rows, 10.0 times fewer than the usual 1,000."


def test_a_day_audited_before_its_end_is_not_too_small(nights):
    job = nights()
    for number in range(3):
        job.run(number)
    audit = audit_of(3, rows=100)
    morning = replace(audit, run=replace(audit.run, audited_at=f"{day(3)}T06:00:00+00:00"))
    assert job.alerts.observe(morning, order=day(3), link="", usual_rows=(), quiet=False) == ()
    assert [alert.rule for alert in job.run(3, rows=100, revision=2)] == ["batch_size"]
