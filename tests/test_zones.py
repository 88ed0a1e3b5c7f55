import zoneinfo
from datetime import UTC, date, datetime, timedelta

import duckdb
import pytest

from shiftwatch.errors import SettingsError
from shiftwatch.nightly.batches import Clock
from shiftwatch.zones import zone_named


@pytest.mark.parametrize("name", ["UTC", "Europe/Dublin", "Australia/Lord_Howe", "America/St_Johns", "Pacific/Apia"])
def test_settled_years_are_as_in_the_iana_database(name):
    ours, theirs = zone_named(name), zoneinfo.ZoneInfo(name)
    for step in range(2 * 365 * 24 * 2):
        moment = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(minutes=30 * step)
        local, known = moment.astimezone(ours), moment.astimezone(theirs)
        assert (local.utcoffset(), local.fold) == (known.utcoffset(), known.fold)


@pytest.mark.parametrize("name", ["America/Vancouver", "Africa/Casablanca", "America/Havana", "America/Santiago"])
def test_a_batch_holds_the_rows_that_a_query_gives_its_date(name):
    """The first three changed their rules in 2026, and the last changes its clocks at midnight."""
    batches = Clock("day", zone_named(name)).between("2026-09-01", "2027-04-30")
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = ?", [name])
        days = connection.execute(
            "SELECT list(day::DATE) FROM range(DATE '2026-01-01', DATE '2028-01-01', INTERVAL 1 DAY) AS days(day),"
            " (SELECT unnest(?) AS first, unnest(?) AS last) WHERE day >= first AND day < last"
            " GROUP BY first ORDER BY first",
            [[batch.start for batch in batches], [batch.end for batch in batches]],
        ).fetchall()
    assert days == [([date.fromisoformat(batch.name)],) for batch in batches]


def test_an_unknown_zone_gets_the_nearest_name():
    with pytest.raises(SettingsError, match="Europe/Berlin"):
        zone_named("Europe/Berln")
