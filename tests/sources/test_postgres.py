import json
import socket
import sys
import traceback
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shiftwatch
from shiftwatch.errors import SourceError
from shiftwatch.nightly.checksums import SAMPLE_ROWS, checksums
from shiftwatch.nightly.reader import Reader
from shiftwatch.sources.lexing import parameters_in
from shiftwatch.sources.loading import open_warehouse
from shiftwatch.sources.postgres.url import Url
from tests.nightly.shop import cli, day, free_port, rows
from tests.sources.servers import PASSWORD


def fetch(postgres, source, params=None, **access):
    with open_warehouse(postgres.url, **access) as warehouse:
        return warehouse.fetch(source, params or {})


def night(number):
    return rows(400, number).with_columns(scored_at=datetime.fromisoformat(f"{day(number)}T12:00Z"))


def test_its_types_give_the_same_audit_as_parquet(postgres, tmp_path):
    random, start = np.random.default_rng(0), datetime.fromisoformat("2026-03-01T00:00")
    frame = rows(1200, 0).with_columns(
        pl.col("label").cast(pl.Decimal(1, 0)),
        id=pl.Series([Decimal(10**25 + number) for number in range(1200)]),
        price=pl.Series(random.integers(1, 10**5, 1200) / 100).cast(pl.Decimal(10, 2)),
        extra=pl.Series([json.dumps({"n": int(n), "os": "ab"[n % 2]}) for n in random.integers(0, 9, 1200)]),
        request=pl.Series([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(1200)]),
        tags=pl.Series([["a", "b", "c"][:n] for n in random.integers(0, 4, 1200)]),
        plan=pl.Series(random.choice(["free", "paid"], 1200)),
        seen=pl.Series([start + timedelta(minutes=int(n)) for n in random.integers(0, 10**5, 1200)]),
    )
    frame = frame.with_columns(paid=pl.col("seen").shuffle(1).dt.replace_time_zone("UTC"))
    postgres.append("loaded", frame.with_columns(pl.col(pl.Decimal).cast(pl.String)))
    postgres.sql(
        "CREATE TYPE plan AS ENUM ('paid', 'free'); CREATE DOMAIN cost AS numeric(10, 2);"
        "CREATE TABLE typed AS SELECT id::numeric, x::text::numeric, z, score, label::numeric, price::cost,"
        " extra::jsonb, request::uuid, tags::varchar[], plan::plan, seen, paid FROM loaded"
    )
    with open_warehouse(postgres.url, timezone="Asia/Tokyo") as warehouse:
        served = [
            warehouse.extract(f"TABLE typed ORDER BY id {part}", "source") for part in ("LIMIT 600", "OFFSET 600")
        ]
    files = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    frame[:600].write_parquet(files[0])
    frame[600:].write_parquet(files[1])
    features = ["x", "z", "price", "extra", "tags", "plan", "seen", "paid"]
    ours, theirs = (
        shiftwatch.audit(*sides, label="label", score="score", id="id", features=features).to_dict()
        for sides in (served, files)
    )
    assert ours | {"provenance": None} == theirs | {"provenance": None}
    assert served[0].read(["id", "request"]).equals(frame[:600].select("id", "request"))


def test_odd_values_keep_their_meaning(postgres):
    found = fetch(
        postgres,
        "SELECT 'NaN'::numeric a, 'infinity'::timestamptz b, interval '90 s' c, 'x'::char(3) d, '10.0.0.1'::inet e,"
        " ARRAY[1.5, NULL] f, ROW(1, 'y') g, 3.5::money h, NULL i, '{}'::uuid[] j",
    ).row(0)
    assert np.isnan(found[0])
    assert found[1:] == (None, 90.0, "x", "10.0.0.1", [1.5, None], '{"f1": 1, "f2": "y"}', 3.5, None, [])


def test_a_long_whole_number_with_a_scale_is_not_rounded(postgres):
    assert fetch(postgres, f"SELECT {2**53 + 1}::numeric(30, 2)").item() == 2**53 + 1


def test_a_quoted_name_keeps_its_case(postgres):
    postgres.sql('CREATE TABLE "Twin" AS SELECT 1; CREATE TABLE twin AS SELECT 2')
    assert [fetch(postgres, name).item() for name in ('PUBLIC."Twin"', "Twin", "public.TWIN")] == [1, 1, 2]


def test_init_finds_a_time_of_a_domain_type_and_takes_no_range_for_one(postgres, tmp_path):
    postgres.sql(
        "CREATE DOMAIN moment AS timestamptz; CREATE TABLE before (x int);"
        "CREATE TABLE after (x int, served_for daterange, scored_at moment)"
    )
    said = cli("init", tmp_path / "job.toml", "--db", postgres.url, "--validation", "before", "--production", "after")
    assert "time-column  scored_at" in said.output


def test_a_fraction_in_a_later_fetch_is_not_rounded(postgres):
    found = fetch(postgres, "SELECT CASE WHEN i = 2500 THEN 0.5 ELSE i END AS n FROM generate_series(1, 3000) AS i")
    assert found["n"].to_list() == [0.5 if number == 2500 else number for number in range(1, 3001)]


def test_parameters_are_bound_as_values_and_text_is_left_alone(postgres):
    query = r"""SELECT '$start' a, E'\'$end' b, $$;$date$$ c, $x$ $$ $end $x$ d, 1 AS "$end", 2 AS e$end, -- $oops
        $start::date::text f, /* $a /* $b */ $c */ $date + 1 g, $batch h, $start - interval '1 h' i; -- done"""
    start = datetime(2026, 3, 1, 23, tzinfo=UTC)
    params = {"start": start, "date": date(2026, 3, 2), "batch": "'; DROP TABLE x"}
    assert fetch(postgres, query, params, timezone="Europe/Berlin").row(0) == (
        *("$start", "'$end", ";$date", " $$ $end ", 1, 2, "2026-03-02", date(2026, 3, 3), params["batch"]),
        start - timedelta(hours=1),
    )
    assert fetch(postgres, "SELECT i FROM generate_series(1, 9) i WHERE i = $batch", {"batch": "7"}).item() == 7


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("$start'\"-/*\n\\;"))
def test_no_quoted_text_holds_a_parameter(text):
    quoted = "'" + text.replace("'", "''") + "' AS \"" + text.replace('"', '""') + '"'
    assert parameters_in(f"SELECT {quoted}, $q${text}$q$, $end") == ["end"]


@pytest.mark.parametrize(
    ("source", "setup", "cause"),
    [
        ("DELETE FROM kept", (), "single SELECT"),
        ("SELECT 1) AS t; COMMIT; DELETE FROM kept; SELECT (1", (), "single SELECT"),
        ("WITH gone AS (DELETE FROM kept RETURNING *) SELECT * FROM gone", (), "data-modifying"),
        ("SELECT wipe()", (), "read-only transaction"),
        ("SELECT set_config('transaction_read_only', 'off', true), wipe()", (), "read-write mode"),
        ("SELECT wipe()", ["SET TRANSACTION READ WRITE"], "read-write mode"),
        ("SELECT wipe()", ["COMMIT"], "not one SET"),
    ],
)
def test_nothing_can_be_changed(postgres, source, setup, cause):
    postgres.sql(
        "CREATE TABLE IF NOT EXISTS kept AS SELECT 1 AS n;"
        "CREATE OR REPLACE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM kept RETURNING n'"
    )
    with pytest.raises(SourceError, match=cause):
        fetch(postgres, source, setup=setup)
    assert fetch(postgres, "Kept").item() == 1


def test_a_connection_that_drops_among_the_rows_gives_no_short_batch(postgres):
    query = "SELECT i, i = 2500 AND pg_terminate_backend(pg_backend_pid()) FROM generate_series(1, 9000) AS i"
    with pytest.raises(SourceError, match=r"lost its connection.*terminating connection"):
        fetch(postgres, query)


def test_nothing_waits_for_ever(postgres):
    with pytest.raises(SourceError, match=r"statement timeout.*time_limit_minutes"):
        fetch(postgres, "SELECT pg_sleep(60)::text", time_limit=0.5)
    postgres.sql("CREATE TABLE held (n int)")
    with postgres.connect() as writer, writer.cursor() as cursor:
        cursor.executescript("BEGIN; LOCK held")
        with pytest.raises(SourceError, match=r"lock timeout.*wait_seconds"):
            fetch(postgres, "held", wait=0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=1"
        with pytest.raises(SourceError, match="timeout expired"), open_warehouse(url) as warehouse:
            warehouse.fetch("t")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ann:s3cr3t@{}", "password authentication failed"),
        ("postgres://ann:s3cr3t%40s3cr3t%zz@{}", "password authentication failed"),
        ("postgresql+psycopg://ann:s3cr3t/s3cr3t@s3cr3t' ?s3cr3t#@{}", "password authentication failed"),
        ("postgresql://{}?user=ann&password=s3cr3t@s3cr3t", "password authentication failed"),
        ("postgresql://{}?user=ann&password=s3cr3t&s3cr3t", "missing key/value separator"),
        ("postgresql://ann:1/s3cr3t?x=s3cr3t@{}", "password authentication failed"),
        ("postgresql://ann:s3cr3t", "port that is no number. End it with HOST:PORT/NAME"),
        (f"postgresql://ann:s3cr3t@127.0.0.1:{free_port()}/x", "Connection refused"),
        ("mysql://ann:s3cr3t@{}", "kind that is not read"),
        ("host={} password='s3cr3t s3cr3t'", "Write it as postgresql://"),
    ],
    ids=range(10),
)
def test_a_failure_to_connect_names_its_cause_and_no_password(postgres, url, cause):
    with pytest.raises(SourceError, match=cause) as caught, open_warehouse(url.format(postgres.address)) as warehouse:
        warehouse.fetch("t")
    assert "s3cr" not in "".join(traceback.format_exception(caught.value))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("é:/@#'%?& \\2x=", min_size=1))
def test_a_password_of_any_characters_is_found_whole(password):
    url = Url.parse(f"postgresql://ann:{password}@db:5432/x?sslmode=require")
    assert (url.password, repr(url)) == (password, "postgresql://ann@db:5432/x?sslmode=require")


def test_a_missing_extra_names_its_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "shiftwatch.sources.postgres.database", raising=False)
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    with pytest.raises(SourceError, match=r'pip install "\.\[postgres\]"'):
        open_warehouse("postgresql://127.0.0.1/x")


def test_the_server_reads_only_the_batch(postgres, job):
    postgres.sql(
        "CREATE TABLE runs (run int, id int) PARTITION BY LIST (run); CREATE TABLE run_9 PARTITION OF runs FOR VALUES"
        " IN (9); CREATE TABLE run_10 PARTITION OF runs FOR VALUES IN (10); INSERT INTO runs VALUES (9, 1), (10, 2);"
        "CREATE VIEW touchy AS SELECT * FROM runs WHERE 1 / (id - 1) = 1"  # it fails on the row of run 9
    )
    source = {"database": postgres.url, "validation": "runs", "batch_column": "RUN"}
    batches = Reader(job(production="runs", **source)).calendar.batches
    assert [batch.name for batch in batches] == ["9", "10"]
    reader = Reader(job(production="touchy", **source))
    assert reader.sides(batches[1])[1].read(["id"]).item() == 2
    assert checksums(reader, {batches[1]: 1})["10"].rows == 1


def test_a_sample_of_a_large_batch_shows_a_change(postgres, job):
    postgres.sql("CREATE TABLE large AS SELECT 1 AS run, i AS id, 0 AS x FROM generate_series(1, 4000) AS i")
    reader = Reader(job(database=postgres.url, validation="large", production="large", batch_column="run"))
    sizes = dict.fromkeys(reader.calendar.batches, 4 * SAMPLE_ROWS)
    before = checksums(reader, sizes)["1"]
    assert before.rows == pytest.approx(4000, rel=0.1)
    postgres.sql("UPDATE large SET x = 0 WHERE id < 100")  # moves the rows, and changes none
    assert checksums(reader, sizes)["1"] == before
    postgres.sql("UPDATE large SET x = 1 WHERE id < 100")
    assert checksums(reader, sizes)["1"] != before


def test_a_job_from_init_to_late_labels_keeps_no_password(postgres, tmp_path, monkeypatch):
    postgres.sql("CREATE SCHEMA shop")
    postgres.append("validation", rows(800, 0))
    postgres.append("predictions", pl.concat([night(1), night(2)]).drop("label"))
    postgres.append("outcomes", night(2).select("id", "label"))
    postgres.sql("ALTER TABLE predictions SET SCHEMA shop")
    path, raw = tmp_path / "job.toml", f"postgresql://ann:{PASSWORD}@{postgres.address}"
    said = [cli("init", path, "--db", raw)]
    assert "hunter2" not in path.read_text()
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    said.append(cli("check", path, "--date", day(2)))
    assert "they match 400 rows of 2026-03-02" in said[-1].output
    monkeypatch.delenv("PGPASSWORD")

    text = "evidently = false\n" + path.read_text()
    path.write_text(text.replace("ann@", f"ann:{PASSWORD}@"))
    said.append(cli("run", path, "--date", day(1)))
    postgres.append("outcomes", night(1).select("id", "label"))
    said.append(cli("run", path, "--date", day(2)))
    revised = json.loads((tmp_path / "audits/job/audits" / day(1) / "2/audit.json").read_text())
    assert revised["provenance"]["production_source"].startswith('SELECT * FROM "shop"."predictions"')
    said.append(cli("audit", "validation", "shop.predictions", "--db", raw, "--json"))
    assert [each.exit_code for each in said] == [0] * 5

    path.write_text(text.replace("ann@", "ann:hunter2@"))
    said.append(cli("run", path, "--date", day(3)))
    assert "password authentication failed" in said[-1].output
    stored = [file.read_bytes() for file in (tmp_path / "audits").rglob("*") if file.is_file()]
    assert not any(b"hunter2" in content for content in (*stored, *(each.output_bytes for each in said)))
