"""S3 and Delta tables."""

import gzip
import json
import struct
import sys
import zlib
from datetime import UTC, datetime

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from polars.testing import assert_frame_equal

from shiftwatch.errors import EmptyBatchError, SourceError
from shiftwatch.nightly.checksums import checksums, stamps
from shiftwatch.nightly.reader import Reader
from shiftwatch.sources.loading import load, open_warehouse
from tests.nightly.shop import cli, day, rows
from tests.sources.servers import SECRET_KEY

NOON = [datetime(2026, 3, number, 12, tzinfo=UTC) for number in (1, 2, 3)]
NIGHTS = [rows(300, at.day).with_columns(scored_at=at, day=at.date()) for at in NOON]


def whole(table):
    return table.read(table.columns)


def fetch(select):
    with open_warehouse(None) as warehouse:
        return warehouse.fetch(select)


@pytest.fixture(scope="module")
def lake(s3, tmp_path_factory):
    """Three days in each layout, of which only the second can be read."""
    folder = tmp_path_factory.mktemp("lake")
    rows(600, 0).write_parquet(folder / "validation.parquet")
    write_deltalake(folder / "delta", pl.concat(NIGHTS), partition_by=["day"])
    for number, night in enumerate(NIGHTS, 1):
        for name in (f"hive/day={day(number)}/0.parquet", f"athena/day={day(number)}/000000_0"):
            night.drop("day").write_parquet(folder / name, mkdir=True)
        (folder / f"csv/day={day(number)}").mkdir(parents=True)
        night.drop("day").write_csv(folder / f"csv/day={day(number)}/0.csv")
    for file in folder.glob("*/day=2026-03-0[13]/*"):
        file.write_bytes(b"\0spoilt")
    (folder / "hive/_SUCCESS").touch()
    return {"disk": str(folder), "s3": s3.upload(folder, "shop")}


BY_DATE = "SELECT * FROM '{}' WHERE day = $date"
WAYS = [
    *((table, way) for table in ("hive", "delta", "csv", "athena") for way in ("{}", BY_DATE)),
    *((table, "{}/day=$date") for table in ("hive", "delta")),
    ("hive", "{}/day=$batch/*.parquet"),
    ("hive", "{}/**/*.parquet"),
    ("hive", "SELECT id, score, day FROM '{}/*/*.parquet'"),
    ("hive", "WITH p AS (FROM '{}') FROM p WHERE day >= $start AND day < $end"),
    ("hive", "FROM read_parquet('{}/day=' || $date || '/*.parquet')"),
    ("delta", "SELECT * EXCLUDE (z) FROM '{}'"),
    ("delta", "FROM delta_scan('{}') WHERE scored_at >= $start AND scored_at < $end"),
    ("delta", "FROM '{}' AS p WHERE p.scored_at::DATE = $date AND x > -99"),
]
ON_S3 = [("hive", "FROM read_parquet('{}/*/*.parquet', hive_partitioning = true) WHERE day = $batch")]


@pytest.mark.parametrize(
    ("place", "table", "way"), [*(("disk", *way) for way in WAYS), *(("s3", *way) for way in WAYS + ON_S3)]
)
def test_a_job_reads_only_its_batch(lake, s3, job, place, table, way):
    source = {"validation": f"{lake[place]}/validation.parquet", "production": way.format(f"{lake[place]}/{table}")}
    reader = Reader(job(**source, **{} if "$" in way else {"batch_column": "day"}))
    s3.opened.clear()
    [batch] = reader.calendar.between(day(2), day(2))
    found = reader.sides(batch)[1].read(["id", "score"])
    assert_frame_equal(found.cast({"id": pl.Int64, "score": pl.Float64}), NIGHTS[1].select("id", "score"))
    assert checksums(reader, {batch: 0})[day(2)].rows == 300
    assert not [path for path in s3.opened if "day=" in path and day(2) not in path]


@pytest.mark.parametrize("way", ["hive/day=$date", "delta/day=$date", "csv/day=$date/*.csv"])
def test_a_path_that_has_not_come_is_a_missing_batch_or_no_labels_yet(lake, job, way):
    root = lake["s3"]
    reader = Reader(
        job(validation=f"{root}/validation.parquet", production=f"{root}/{way}", labels=f"{root}/$date.csv")
    )
    present, absent = reader.calendar.named(day(2))[0], reader.calendar.named(day(4))[0]
    assert reader.sides(present)[1].rows == 300
    with pytest.raises(EmptyBatchError, match=f"day={day(4)}"):
        reader.sides(absent)
    assert [each.rows for each in checksums(reader, {present: 0, absent: 0}).values()] == [300, 0]


def test_every_format_reads_from_s3_as_from_disk(s3, tmp_path):
    frame = rows(50, 1)
    (tmp_path / "a b+c.csv.gz").write_bytes(gzip.compress(b"A title\n" + frame.write_csv().encode()))
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_excel(tmp_path / "a.xlsx", worksheet="March")
    frame.write_parquet(tmp_path / "k=a%20b" / "part.c000", mkdir=True)
    url = s3.upload(tmp_path, "formats")
    for name in ("a b+c.csv.gz", "a.jsonl", "a.xlsx#March", "k=*", "", "k=a%20b/part.c000"):
        local, remote = load(f"{tmp_path}/{name}", "production"), load(f"{url}/{name}", "production")
        assert_frame_equal(whole(remote), whole(local))
        assert remote.notes == tuple(note.replace(str(tmp_path), url) for note in local.notes)
        assert_frame_equal(fetch(f"FROM '{url}/{name}'"), fetch(f"FROM '{tmp_path}/{name}'"))


@pytest.mark.parametrize("read", [lambda path: load(path, "production"), lambda path: fetch(f"FROM '{path}'")])
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("s3://nowhere/a.parquet", "bucket does not exist"),
        ("s3://nowhere/table", "bucket does not exist"),
        ("s3://lake/shop/hiv", "does not exist"),
        ("s3://lake/shop/*.csv", "matches no file"),
        ("s3://lake/shop/hive", "Cannot read s3://lake/shop/hive/day=2026-03-01/0.parquet|day=2026-03-01.*too small"),
        ("s3://lake/shop/delta/*/*.parquet", "s3://lake/shop/delta is a Delta table"),
        ("s3://lake/iceberg/data", "s3://lake/iceberg is an Iceberg table"),
        (f"s3://KEY:{SECRET_KEY}@lake/shop/validation.parquet", "AWS_SECRET_ACCESS_KEY"),
        (f"s3://lake/shop/validation.parquet?s3_secret_access_key={SECRET_KEY}", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_wrong_path_names_its_cause_and_no_key(lake, s3, read, path, cause):
    for key in ("iceberg/metadata/v1.metadata.json", "iceberg/data/0.parquet"):
        s3.put(key, b"{}")
    with pytest.raises(SourceError, match=cause) as caught:
        read(path)
    assert "Secret+" not in str(caught.value)


def test_brackets_in_a_name_are_no_pattern(s3, tmp_path):
    for number, name in enumerate(("a1.parquet", "a[1].parquet", "b*.parquet", "bb.parquet")):
        pl.DataFrame({"n": [number]}).write_parquet(tmp_path / "k=[x]" / name, mkdir=True)
    for root in (tmp_path, s3.upload(tmp_path, "brackets")):
        assert fetch(f"SELECT n FROM '{root}' WHERE k = '[x]'")["n"].to_list() == [0, 1, 2, 3]
        assert whole(load(f"{root}/k=[x]/a[1].parquet", "production")).item() == 1


def test_brackets_are_no_pattern_in_a_file_that_needs_converting(tmp_path):
    for number, name in enumerate(("a1.parquet", "a[1].parquet")):
        duckdb.execute(f"COPY (SELECT to_seconds({number}) AS n) TO '{tmp_path / name}'")
    assert whole(load(tmp_path, "production"))["n"].to_list() == [0, 1]


def test_threads_that_share_an_object_each_read_their_own_part(s3, tmp_path):
    frame = pl.DataFrame({"n": range(400_000)})
    frame.write_parquet(tmp_path / "0.parquet", row_group_size=20_000)
    with open_warehouse(None, setup=["SET threads = 4"]) as warehouse:
        assert_frame_equal(warehouse.fetch(f"FROM '{s3.upload(tmp_path, 'groups')}'"), frame)


def test_a_role_needs_only_its_own_prefix(lake, s3, monkeypatch):
    monkeypatch.setattr(s3, "allowed", f"shop/hive/day={day(2)}/")
    assert load(f"{lake['s3']}/hive/day={day(2)}", "production").rows == 300
    with pytest.raises(SourceError, match=r"Access Denied\. Check the AWS keys"):
        load(f"{lake['s3']}/delta", "production")


def test_a_download_that_is_cut_short_gives_no_short_batch(lake, s3, monkeypatch):
    monkeypatch.setattr(s3, "cut_short", True)
    path = f"{lake['s3']}/csv/day={day(2)}/0.csv"
    for read in (lambda: load(path, "production"), lambda: fetch(f"FROM read_csv('{path}')")):
        with pytest.raises(SourceError, match=r"^Cannot read s3://.*connection failed or was lost"):
            read()
    with pytest.raises(SourceError, match=r"Delta table s3://lake/shop/delta: [ -~]*error reading a body"):
        load(f"{lake['s3']}/delta", "production")


@pytest.mark.parametrize("configuration", [{}, {"delta.columnMapping.mode": "name"}])
def test_delta_gives_its_current_rows(tmp_path, configuration):
    old = pl.DataFrame({"id": [1, 2, 3, 4], "part": ["it's a/%", "b", None, None], "s": [{"u": 1}] * 4})
    write_deltalake(tmp_path, old.with_columns(id=-pl.col("id")), partition_by=["part"], configuration=configuration)
    write_deltalake(tmp_path, old, mode="overwrite")
    DeltaTable(tmp_path).delete("id = 2 OR id = 3")
    expected = old.filter(pl.col("id").is_in([1, 4]))
    if not configuration:  # the library cannot yet add a column to the other kind
        new = pl.DataFrame({"id": [5], "part": ["b"], "s": [{"t": 0.5, "u": 2}], "more": [True]})
        write_deltalake(tmp_path, new, mode="append", schema_mode="merge")
        expected = pl.concat([expected, new], how="diagonal_relaxed")
    for found in (whole(load(tmp_path, "production")), fetch(f"FROM '{tmp_path}'")):
        assert found.sort("id").to_dicts() == expected.to_dicts()
    assert fetch(f"SELECT id FROM '{tmp_path}' WHERE part IS NULL").item() == 4
    assert fetch(f"SELECT id FROM '{tmp_path}' WHERE part LIKE 'it%'").item() == 1
    DeltaTable(tmp_path).delete()
    assert load(tmp_path, "production").rows == fetch(f"FROM '{tmp_path}'").height == 0


def test_rows_under_a_deletion_vector_stay_out(tmp_path):
    """Spark marks a deleted row, where this library rewrites the file. So the mark is written here, by the protocol."""
    write_deltalake(tmp_path, NIGHTS[0], partition_by=["day"], configuration={"delta.enableDeletionVectors": "true"})
    log = map(json.loads, (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    add = next(action["add"] for action in log if "add" in action)
    bitmap = struct.pack("<IQI IIHHI HH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 0, 7)  # a Roaring bitmap of 0 and 7
    content = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (marks := tmp_path / "marks.bin").write_bytes(content)
    vector = {"storageType": "p", "pathOrInlineDv": marks.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    actions = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector | {"cardinality": 2}}},
    ]
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    expected = pl.concat([NIGHTS[0][1:7], NIGHTS[0][8:]])
    assert_frame_equal(whole(load(tmp_path, "production")), expected)
    assert_frame_equal(fetch(f"FROM '{tmp_path}' WHERE day = '{day(1)}'"), expected)


def test_a_missing_extra_names_its_command(lake, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(SourceError, match=r'pip install "\.\[delta\]"'):
        load(f"{lake['disk']}/delta", "production")


def test_a_change_to_a_delta_table_on_s3_revises_its_batch(s3, lake, job, tmp_path):
    table = tmp_path / "table"
    write_deltalake(table, pl.concat(NIGHTS[:2]), partition_by=["day"])
    source = {"validation": f"{lake['s3']}/validation.parquet", "production": s3.upload(table, "live")}
    path = job(**source, batch_column="day").path
    assert cli("run", path, "--date", day(1)).exit_code == 0
    DeltaTable(table).delete(f"day = '{day(1)}' AND id % 3 = 0")
    s3.upload(table, "live")
    assert cli("run", path).exit_code == 0
    stored = sorted((tmp_path / "audits/job/audits").glob("*/*/summary.json"))
    assert [json.loads(each.read_text())["summary"]["rows"] for each in stored] == [300, 200, 300]


@pytest.mark.parametrize("way", ["{}", "{}/day=$date", BY_DATE])
@pytest.mark.parametrize("table", ["hive", "delta"])
def test_a_stamp_follows_only_its_own_batch_and_labels(job, tmp_path, table, way):
    def write(night):
        if table == "delta":
            write_deltalake(tmp_path / table, night, partition_by=["day"], mode="append")
        else:
            night.drop("day").write_parquet(tmp_path / f"hive/day={night['day'][0]}/{night.height}.parquet", mkdir=True)

    def listed():
        source = {"production": way.format(table), **({} if "$" in way else {"batch_column": "day"})}
        reader = Reader(job(validation="v.csv", labels="labels/$batch.csv", **source))
        return stamps(reader, reader.calendar.between(day(1), day(3)), lambda batch: 0)

    for night in NIGHTS:
        write(night)
    before = listed()
    write(NIGHTS[1][:5])
    (tmp_path / "labels").mkdir()
    NIGHTS[2].write_csv(tmp_path / f"labels/{day(3)}.csv")
    assert [before[name] == stamp for name, stamp in listed().items()] == [True, False, False]


@pytest.mark.parametrize("more", [", read_csv('a.csv')", ", a.csv", "WHERE day < current_date", "WHERE day < now()"])
def test_a_query_that_reads_more_than_listed_files_has_no_stamp(lake, more):
    with open_warehouse(None) as warehouse:
        assert warehouse.stamp(f"FROM '{lake['disk']}/hive' {more}", "production", {}) is None


def test_a_night_opens_an_earlier_batch_only_when_its_files_or_labels_change(s3, lake, job, tmp_path):
    for number, night in enumerate(NIGHTS, 1):
        s3.put(f"nights/day={day(number)}/0.csv", night.drop("day", "label").write_csv())
    source = {"production": "s3://lake/nights/day=$date", "labels": "s3://lake/late/$date.csv"}
    path = job(validation=f"{lake['s3']}/validation.parquet", **source).path

    def opened(number):
        s3.opened.clear()
        assert cli("run", path, "--date", day(number)).exit_code == 0
        return {each.split("/")[3] for each in s3.opened if "day=" in each}

    assert cli("backfill", path, "--from", day(1), "--to", day(1)).exit_code == 0
    assert opened(2) == {f"day={day(2)}"}
    s3.put(f"late/{day(1)}.csv", NIGHTS[0].select("id", "label").write_csv())
    assert opened(3) == {f"day={day(1)}", f"day={day(3)}"}
    assert (tmp_path / "audits/job/audits" / day(1) / "2/audit.json").exists()
