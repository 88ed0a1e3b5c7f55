"""DuckDB sources: read-only, patient with a writer, and exact."""

import gc
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime

import duckdb
import polars as pl
import pytest

from shiftwatch.errors import DataError, EmptyBatchError, SourceError
from shiftwatch.sources.loading import load, open_warehouse
from tests.dataset.samples import assert_same_rows, dataset_of, left_out, patients

BATCH = patients(200, 2)


@pytest.fixture
def database(tmp_path):
    with duckdb.connect(tmp_path / "ward.duckdb") as connection:
        connection.register("rows", BATCH.to_arrow())
        connection.execute('CREATE TABLE batch AS FROM rows; CREATE VIEW "last night" AS FROM batch; CREATE SEQUENCE n')
    return tmp_path / "ward.duckdb"


@contextmanager
def writer(database):
    """Another process that holds the database for writing, until its input is closed."""
    program = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", program, database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline(), "the database was not free"
        yield process


@pytest.mark.parametrize(
    "source",
    ["batch", "ward.main.BATCH", "last night", "FROM batch; -- all", "/* é */ SELECT *\nFROM batch -- é;", "night.sql"],
)
def test_a_table_a_query_or_a_file_of_sql(database, source):
    (database.parent / "night.sql").write_bytes("-- café\r\nSELECT * FROM batch;\r\n".encode("utf-16"))
    with open_warehouse(database, base=database.parent) as warehouse:
        assert warehouse.extract(source, "production").fingerprint() == load(BATCH, "production").fingerprint()
        assert warehouse.fetch(f"SELECT count(*) FROM ({warehouse.resolve(source)})").item() == 200


def test_parameters_are_bound_as_values_and_named_when_the_batch_is_empty(database):
    params = {"batch": "x' OR true --", "start": datetime(2024, 1, 1, tzinfo=UTC)}
    with open_warehouse(database) as warehouse:
        empty = warehouse.extract("SELECT * FROM batch WHERE ward = $batch", "production", params)
        with pytest.raises(SourceError, match=r"\$strat, which has no value\. Did you mean 'start'"):
            warehouse.extract("SELECT $strat", "production", params)
    with pytest.raises(EmptyBatchError, match=r"SELECT \* FROM batch WHERE ward = \$batch with \$batch = x'"):
        dataset_of(BATCH, empty)


@pytest.mark.parametrize(
    "source",
    [
        "DELETE FROM batch",
        "SELECT 1; DROP TABLE batch",
        "COPY batch TO 'out.csv'",
        "WITH a AS (SELECT 1) INSERT INTO batch (age) FROM a",
        "SELECT nextval('n')",
        "FROM enable_logging(storage = 'file', storage_path = 'out')",
        "SELECT 1) TO 'out.csv' --",
        "ATTACH 'out.duckdb'",
    ],
)
def test_a_query_changes_nothing_and_writes_nothing(database, source, monkeypatch):
    monkeypatch.chdir(database.parent)
    before = database.read_bytes()
    with open_warehouse(database) as warehouse, pytest.raises(SourceError):
        warehouse.extract(source, "production")
    assert list(database.parent.iterdir()) == [database]
    assert database.read_bytes() == before


def test_extensions_are_never_downloaded():
    with open_warehouse(None) as warehouse:
        assert not warehouse.fetch("SELECT current_setting('autoinstall_known_extensions')").item()


@pytest.mark.parametrize(
    ("source", "cause"),
    [("btach", 'Did you mean "batch"'), ("SELECT agee FROM batch", "agee"), ("SELECT FROM (", "not valid SQL")],
)
def test_a_wrong_query_gives_one_line(database, source, cause):
    with open_warehouse(database) as warehouse, pytest.raises(SourceError, match=cause) as error:
        warehouse.extract(source, "production")
    assert "\n" not in str(error.value)


def test_a_missing_database_is_not_created(tmp_path):
    with open_warehouse(tmp_path / "none.duckdb") as warehouse, pytest.raises(SourceError, match="does not exist"):
        warehouse.extract("batch", "production")
    assert not list(tmp_path.iterdir())


def test_a_failed_set_up_statement_quotes_no_secret():
    with (
        open_warehouse(None, setup=["SET nothing = 'hunter2' 'hunter2'"]) as warehouse,
        pytest.raises(SourceError) as error,
    ):
        warehouse.fetch("SELECT 1")
    assert "statement 1" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("setup", "source"), [(["LOAD mysql"], "SELECT 1"), ([], "FROM iceberg_scan('t')")])
def test_a_missing_extension_keeps_duckdbs_hint(setup, source, tmp_path):
    warehouse = open_warehouse(None, setup=[f"SET extension_directory = '{tmp_path}'", *setup])
    with pytest.raises(SourceError, match=r'Install it first using "INSTALL \w+"'), warehouse:
        warehouse.fetch(source)


def test_a_writer_is_waited_for_and_then_let_back_in(database):
    with writer(database) as process:
        with open_warehouse(database, wait=0.1) as warehouse, pytest.raises(SourceError, match="locked by a writer"):
            warehouse.extract("batch", "production")
        threading.Timer(0.3, process.stdin.close).start()
        with open_warehouse(database) as warehouse:
            table = warehouse.extract("batch", "production")
    with writer(database):
        assert table.read(table.columns).equals(BATCH)


def test_a_query_that_needs_more_memory_gets_it():
    with open_warehouse(None, setup=["SET memory_limit = '8MB'"]) as warehouse:
        assert warehouse.fetch("SELECT len(list(range)) FROM range(3000000)").item() == 3_000_000


def test_a_large_extract_is_spooled_and_cleans_up():
    with open_warehouse(None) as warehouse:
        table = warehouse.extract("FROM range(300000)", "production")
    folder = table.spools[0].folder
    assert table.read(["range"])["range"].to_list() == list(range(300_000))
    del table
    gc.collect()
    assert not folder.exists()


@pytest.mark.parametrize("scan", ["'late.csv'", "read_csv('late.csv')"])
def test_a_late_fraction_in_a_queried_csv_is_not_rounded(scan, tmp_path):
    (tmp_path / "late.csv").write_text("a,b\n" + "1,2\n" * 50_000 + "1.6,2\n")
    with open_warehouse(None, base=tmp_path) as warehouse:
        assert warehouse.fetch(f"SELECT a FROM {scan} WHERE a > 1").item() == 1.6


def test_a_table_or_a_subquery_comes_before_a_folder_of_its_name(database):
    for name in ("batch", "recent", "parts"):
        (database.parent / name).mkdir()
    BATCH[:7].write_parquet(database.parent / "parts" / "0.parquet")
    with open_warehouse(database, base=database.parent) as warehouse:
        assert warehouse.fetch("WITH recent AS (FROM batch) FROM recent UNION ALL FROM 'parts'").height == 207


def test_a_query_means_what_duckdb_takes_it_to_mean(database):
    query = """SELECT * EXCLUDE (x) REPLACE (age // 7 AS age), 0.1234567890123456789 * -x AS "a""b", 'it''s; --' AS c,
        sum(price) OVER (PARTITION BY ward ORDER BY x ROWS 2 PRECEDING) AS d, [age, 2][-2] - -1e-3 AS e
        FROM batch WHERE NOT ward ILIKE 'S%' OR age BETWEEN 30 AND 40 ORDER BY ALL LIMIT 50 OFFSET 3; -- end"""
    with open_warehouse(database) as warehouse:
        found = warehouse.fetch(query)
    with duckdb.connect(database) as connection:
        assert found.equals(pl.DataFrame(connection.sql(query)))


def test_text_after_from_need_not_be_a_file():
    with open_warehouse(None) as warehouse:
        assert warehouse.fetch("SELECT extract(year FROM '2024-01-01'::DATE)").item() == 2024


def test_a_queried_file_is_read_as_a_named_one_is(tmp_path):
    text = BATCH.with_columns(at=pl.lit("2024-01-01 10:00:00")).write_csv(separator=";", decimal_comma=True)
    (tmp_path / "batch.csv").write_bytes(f"Night report;;;;;;\n{text}Total;1;2;3;4;5;\n".encode("cp1252"))
    with open_warehouse(None, base=tmp_path) as warehouse:
        query = """SELECT * FROM 'batch.csv' WHERE "at" >= $start"""
        table = warehouse.extract(query, "production", {"start": datetime(2024, 1, 1, tzinfo=UTC)})
    assert_same_rows(dataset_of(BATCH, table).sample, dataset_of(BATCH, BATCH).sample)


def test_every_duckdb_type_is_audited_or_left_out():
    with open_warehouse(None) as warehouse, duckdb.connect() as connection:
        query = "FROM test_all_types()"
        for table in (warehouse.extract(query, "production"), load(connection.sql(query), "production")):
            found = dataset_of(table, table, label=None, score=None)
            audited = {feature.name for feature in found.schema.features}
            nested = {part.source for part in found.plan.sides[0].table.derived.values()}
            assert audited | set(left_out(found)) | nested >= set(table.columns)
            assert audited >= {"bool", "ubigint", "dec38_10", "float", "interval", "small_enum", "varchar"}


def test_a_fingerprint_follows_content_and_not_order():
    def fingerprint(frame):
        return load(frame, "production").fingerprint()

    assert fingerprint(BATCH.reverse().select(reversed(BATCH.columns))) == fingerprint(BATCH)
    assert dataset_of(BATCH[:99], BATCH).production_fingerprint == fingerprint(BATCH)
    changed = [
        BATCH[1:],
        BATCH.with_columns(pl.col("label").reverse()),
        BATCH.rename({"x": "y"}),
        pl.concat([BATCH] * 2),
    ]
    assert len({*map(fingerprint, changed), fingerprint(BATCH)}) == 5


def with_labels(batch, labels):
    table = load(pl.DataFrame(batch), "production").with_labels(load(pl.DataFrame(labels), "labels"), "id", "label")
    return table.read(["label"])["label"].to_list()


def test_late_labels_keep_the_order_and_never_multiply_rows():
    late = {"ID": ["1", "3.0", "1", None, "1", "9", "9"], "label": [1, 0, 1, 1, None, 0, 1]}
    assert with_labels({"id": [3, 1, None, 2, 1]}, late) == [0, 1, None, None, 1]
    assert with_labels({"id": [3, 2], "label": [1, 1]}, late) == [0, 1]


def test_late_labels_that_disagree_are_not_guessed():
    with pytest.raises(DataError, match="disagree with themselves on 1 of"):
        with_labels({"id": [1, 2]}, {"id": [1, 1], "label": [0, 1]})


def test_a_label_replaces_the_word_pending():
    assert with_labels({"id": [1, 2]}, {"id": [1, 1, 2], "label": ["Pending", "1", "pending"]}) == ["1", "pending"]


@pytest.mark.parametrize("labels", ["FROM ids", "ids.csv", "FROM 'ids.csv'", "ids.jsonl"])
@pytest.mark.parametrize("key", ["md5_number(range::VARCHAR)", "(md5_number(range::VARCHAR) >> 1)::HUGEINT * -1"])
def test_ids_of_128_bits_find_their_labels(key, labels, tmp_path):
    rows = f"SELECT {key} AS id, range AS label FROM range(50)"
    pairs = duckdb.sql(rows).fetchall()
    (tmp_path / "ids.csv").write_text("id,label\n" + "".join(f"{id},{label}\n" for id, label in pairs))
    (tmp_path / "ids.jsonl").write_text("".join(f'{{"id": {id}, "label": {label}}}\n' for id, label in pairs))
    with open_warehouse(None, base=tmp_path, setup=[f"CREATE TABLE ids AS {rows}"]) as warehouse:
        batch = warehouse.extract("SELECT id FROM ids", "production")
        joined = batch.with_labels(warehouse.extract(labels, "labels"), "id", "label")
        assert warehouse.fetch("SELECT sum(label) FROM ids").item() == 1225
    assert joined.read(["label"])["label"].cast(pl.Int64).to_list() == list(range(50))


def test_a_uuid_is_the_same_id_as_text_and_as_bytes():
    key = uuid.UUID(int=2**127 + 11)
    assert with_labels({"id": [key.bytes]}, {"id": [str(key).upper()], "label": [1]}) == [1]


def test_attach_starts_from_the_folder_of_the_job(database):
    setup = ["ATTACH ':memory:' AS scratch; -- the ward\nattach if not exists 'ward.duckdb' AS w (READ_ONLY)"]
    with open_warehouse(None, base=database.parent, setup=setup) as warehouse:
        assert warehouse.extract("w.batch", "production").rows == 200
    mistyped = open_warehouse(None, base=database.parent, setup=["ATTACH 'wrad.duckdb'"])
    with mistyped, pytest.raises(SourceError, match="does not exist"):
        mistyped.fetch("SELECT 1")


def test_a_query_on_day_numbers_gets_advice_that_works(tmp_path):
    (tmp_path / "a.csv").write_text("day,x\n45291.5,1\n45292.5,2\n")
    start = {"start": datetime(2024, 1, 1, tzinfo=UTC)}
    with open_warehouse(None, base=tmp_path) as warehouse:
        with pytest.raises(SourceError, match="day number is") as error:
            warehouse.fetch("FROM 'a.csv' WHERE day >= $start", start)
        advised = str(error.value).partition("day number is ")[2].partition(". Correct")[0]
        assert warehouse.fetch(f"SELECT x FROM 'a.csv' WHERE {advised} >= $start", start).item() == 2
