"""A bound that is passed without its zone, for speed, selects the rows that the instant would."""

from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from shiftwatch.sources.duck.queries import only_compared, parse_query
from shiftwatch.sources.loading import open_warehouse


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("t >= $start AND $end > t", {"start", "end"}),
        ("t BETWEEN $start AND $end", {"start", "end"}),
        ("t >= $start AT TIME ZONE 'Asia/Tokyo' AND t < $end", {"end"}),
        ("t >= $start AND epoch($start) > 0 AND $end < '2026-01-01 00:00+02'", set()),
    ],
)
def test_only_a_plain_bound_on_a_column_loses_its_zone(where, names):
    assert only_compared(parse_query(f"FROM rows WHERE {where}")) == names


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_the_same_rows_are_selected_around_each_change_of_the_clocks(tmp_path, zone):
    changes = [datetime(2026, 3, 29, 1, tzinfo=UTC), datetime(2026, 10, 25, 1, tzinfo=UTC)]
    kinds = ("TIMESTAMP", "TIMESTAMPTZ", "DATE")
    columns = ", ".join(f"t::{kind} AS {kind}_" for kind in kinds)
    select = " UNION ALL ".join(f"SELECT count(*) FROM rows WHERE {kind}_ >= $start" for kind in kinds)
    starts = [change + timedelta(hours=hours) for change in changes for hours in (-26, -2, -1, 0, 1, 2, 22)]
    with duckdb.connect(tmp_path / "rows.duckdb") as connection:
        times = "range(TIMESTAMPTZ '2026-03-25', TIMESTAMPTZ '2026-10-30', INTERVAL 30 MINUTE) AS times(t)"
        connection.execute(f"SET TimeZone = '{zone}'; CREATE TABLE rows AS SELECT {columns} FROM {times}")
        truth = [connection.execute(select, {"start": start}).fetchall() for start in starts]
    with open_warehouse("rows.duckdb", base=tmp_path, timezone=zone) as warehouse:
        assert [warehouse.fetch(select, {"start": start}).rows() for start in starts] == truth
        nanoseconds = "SELECT count(*) FROM (SELECT TIMESTAMP_::TIMESTAMP_NS AS t FROM rows) WHERE t >= $start"
        assert all(warehouse.fetch(nanoseconds, {"start": start}).item() for start in starts)  # as pandas writes times
