"""Leaving files unopened must never change what a query gives."""

from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl
import pytest
from deltalake import write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.sources.loading import open_warehouse

START = datetime(2026, 3, 1, microsecond=999, tzinfo=UTC)
ROWS = pl.DataFrame(
    [{"id": n, "k": [1, 2, 3, None][n // 6], "t": START + timedelta(hours=4 * n), "s": {"k": n % 3}} for n in range(24)]
)
TESTS = [
    *("k = 2", "k > 1", "k IS NULL", "coalesce(k, 2) = 2", "k = 1 OR id = 20", "k NOT IN (1)", "s.k = 1", "k = id"),
    *("id BETWEEN 5 AND 6", "6 > id", "NOT id < 7", "-id > -3", "id = 12", "k = (SELECT 3)", "id::VARCHAR > '5'"),
    *("t > '2026-03-01 20:00:00.0005Z'", "t::DATE = '2026-03-02'", "date_trunc('week', t) <= '2026-03-01'"),
]
SHAPES = [
    "FROM {0} WHERE {1}",
    "FROM (FROM {0} WHERE {1}) WHERE {2}",
    "FROM (FROM {0} ORDER BY id LIMIT 9) WHERE {1}",
    "FROM (SELECT * REPLACE (k + 1 AS k, 23 - id AS id) FROM {0}) WHERE {1}",
    "FROM (SELECT id AS k, k AS id, t, s FROM {0}) WHERE {1}",
    "FROM (SELECT * RENAME (id AS k, k AS id) FROM {0}) WHERE {1}",
    "FROM (SELECT * EXCLUDE (a.k) FROM {0} AS a), (SELECT 2 AS k) WHERE {1}",
    "FROM (SELECT id, s.k, t, s FROM {0}) WHERE {1}",
    "FROM (SELECT id, unnest(s), t, s FROM {0}) WHERE {1}",
    "FROM (SELECT *, sum(id) OVER () FROM {0}) WHERE {1}",
    "FROM (FROM {0} QUALIFY row_number() OVER (PARTITION BY s ORDER BY id) = 2) WHERE {1}",
    "FROM (SELECT id, k, t, s FROM {0}) AS r(k, id) WHERE {1}",
    "WITH r AS (FROM {0}) FROM r WHERE {1} UNION ALL FROM r WHERE {2}",
    "WITH r AS (FROM {0}) SELECT *, (SELECT count(*) FROM r) FROM r WHERE {1}",
    "FROM range(30) AS a(n) LEFT JOIN {0} ON n = id WHERE {1}",
    "FROM range(30) AS a(n) ASOF JOIN {0} ON n >= id WHERE {1}",
    "FROM {0} FULL JOIN range(30) AS a(n) ON n = id WHERE {1}",
    "FROM {0} AS a JOIN {0} AS b ON a.id = b.id + 6 WHERE a.k = 2",
]


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    write_deltalake(folder / "delta", ROWS, partition_by=["k"])
    ROWS.write_parquet(folder / "hive", partition_by="k")
    with duckdb.connect() as truth, open_warehouse(None, base=folder) as warehouse:
        truth.execute("SET TimeZone = 'UTC'").register("everything", ROWS)
        yield truth.execute("CREATE TABLE plain AS FROM everything"), warehouse


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.sampled_from(["delta", "hive"]), st.sampled_from(TESTS), st.sampled_from(TESTS))
def test_a_query_gives_what_it_gives_on_all_the_rows(engines, shape, table, first, second):
    truth, warehouse = engines
    query = "SELECT r::VARCHAR FROM ({}) AS r ORDER BY 1".format
    expected = truth.execute(query(shape.format("plain", first, second))).fetchall()
    assert warehouse.fetch(query(shape.format(table, first, second))).rows() == expected


def test_a_query_may_name_a_column_that_only_other_partitions_have(tmp_path):
    pl.DataFrame({"id": [1], "label": [1]}).write_parquet(tmp_path / "k=1" / "0.parquet", mkdir=True)
    pl.DataFrame({"id": [2]}).write_parquet(tmp_path / "k=2" / "0.parquet", mkdir=True)
    with open_warehouse(None) as warehouse:
        assert warehouse.fetch(f"SELECT id, label FROM '{tmp_path}' WHERE k = 2").rows() == [(2, None)]


def test_a_partition_whose_rows_are_all_filtered_out_is_no_batch(engines):
    assert sorted(engines[1].batch_values("FROM hive WHERE id < 8", "k", 9)) == ["1", "2"]
    assert sorted(engines[1].batch_values("FROM hive WHERE k > 1", "k", 9)) == ["2", "3"]
