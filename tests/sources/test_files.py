"""A file as people save it gives the rows of a clean one, or a message that names the cause."""

import gzip
import json

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from shiftwatch.errors import DataError, SourceError
from shiftwatch.sources.files.text import delimited
from shiftwatch.sources.loading import load
from tests.dataset.samples import assert_same_rows, dataset_of, patients

VALIDATION, BATCH = patients(200, 1), patients(200, 2)
CSV = BATCH.write_csv()
HEADER, BODY = CSV.split("\n", 1)
SAVED = {
    "tabs": BATCH.write_csv(separator="\t"),
    "pipes": BATCH.write_csv(separator="|"),
    "decimal commas": BATCH.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": BATCH.write_csv(decimal_comma=True),
    "separator hint": "sep=;\n" + BATCH.write_csv(separator=";"),
    "padded quotes": BATCH.write_csv(quote_style="always").replace(",", ", "),
    "title": "Night report,,,,,\n,,,,,\n" + CSV,
    "comments": "# Exported: today\n# Source: the ward, by hand\n" + CSV,
    "group header": "Inputs,,,,Model,\n" + CSV,
    "units row": f"{HEADER}\n,sd,years,EUR,-,-\n{BODY}",
    "empty rows": CSV.replace("\n", "\n\n", 5) + ",,,,,\n   \n",
    "total": CSV + "Total,1,2,3,4,5\n",
    "row count": CSV + "\n(200 rows affected)\n",
    "padded remark": CSV + "Source: the ward,,,,,\n",
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header repeated": BATCH[:90].write_csv() + BATCH[90:].write_csv(),
    "pandas index": BATCH.to_pandas().to_csv(),
    "old Mac": CSV.replace("\n", "\r"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "byte order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CSV).encode("utf-16-be"),
}


def saved(tmp_path, content, name="batch.csv"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def assert_reads_as_batch(source):
    assert_same_rows(dataset_of(VALIDATION, source).sample, dataset_of(VALIDATION, BATCH).sample)


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_csv_gives_the_clean_rows(form, tmp_path):
    assert_reads_as_batch(saved(tmp_path, SAVED[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("levels", [["€5", "£"], ["ÀÉÈ", "é"], ["Å", "½"]])
def test_text_that_looks_unnatural_is_still_decoded(levels, encoding, tmp_path):
    path = saved(tmp_path, pl.DataFrame({"a": levels * 9, "b": 1}).write_csv().encode(encoding))
    assert load(path, "production").head(2)["a"].to_list() == levels


@pytest.mark.parametrize("byte", [b"\xa0", b"\xc3", b"\xff"])
def test_a_damaged_byte_spoils_its_own_cell_alone(byte, tmp_path):
    path = saved(tmp_path, CSV.encode().replace(b"north", b"no" + byte + b"th", 1))
    assert (load(path, "production").read(["ward"])["ward"] != BATCH["ward"]).sum() == 1


def test_a_byte_that_is_no_text_is_refused_with_its_line(tmp_path):
    with pytest.raises(SourceError, match="line 1,202 is not text"):
        load(saved(tmp_path, (CSV + BODY * 5).encode() + b"\x81" + BODY.encode()), "production")


def test_parquet_with_an_interval_or_a_fixed_offset(tmp_path):
    duckdb.sql(f"COPY (SELECT INTERVAL 2 MINUTE AS wait) TO '{tmp_path}/a.parquet'")
    assert load(tmp_path / "a.parquet", "production").head(1).item() == 120
    offset = pa.table({"at": pa.array([0], pa.timestamp("ms", "+05:30"))})
    pq.write_table(offset, tmp_path / "b.parquet")
    for source in (tmp_path / "b.parquet", offset, offset.to_pandas()):
        assert load(source, "production").head(1).item().timestamp() == 0


def test_parquet_with_integers_of_128_bits(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftwatch.sources.table.CHUNK_ROWS", 70)
    batch = BATCH.with_columns(id=pl.Series([2**126 + at for at in range(200)], dtype=pl.Int128))
    batch.write_parquet(tmp_path / "a.parquet")
    assert load(tmp_path / "a.parquet", "production").read(batch.columns).equals(batch)
    assert_reads_as_batch(tmp_path / "a.parquet")


def test_gzip(tmp_path):
    assert_reads_as_batch(saved(tmp_path, gzip.compress(SAVED["Windows"]), "batch.CSV.gz"))


def test_skipped_rows_are_reported(tmp_path):
    [note] = dataset_of(VALIDATION, saved(tmp_path, SAVED["title"] + "Total,1,2,3,4,5\n")).schema.converted
    assert note.how == "Skipped in batch.csv: rows 1, 2 (above the header); row 204 (totals or remarks)."


def test_each_skipped_row_has_its_number(tmp_path):
    text = "a,b,c\nkg,m,s\n1,2,3\n# by hand\n\n4,5,6\n\ufeffA,b,c\n7,8,9\n,,\n7,8,9\nEnd of report\n"
    table = load(saved(tmp_path, text), "production")
    assert table.rows == 4
    for part in (
        "row 2 (units)",
        "row 4 (a comment)",
        "rows 5, 9 (empty)",
        "row 7 (the header again)",
        "row 11 (totals",
    ):
        assert part in table.notes[0]


@pytest.mark.parametrize(
    "last",
    ["Total Wine,0.1,50,600,0.5,1", "Total,0.1,50,600,0.5,1", "Count Basie,0.1,,90000,0.5,1", "Average Joe's,0,50,,,1"],
)
def test_a_valid_last_row_is_kept_whatever_its_first_word(last, tmp_path):
    assert load(saved(tmp_path, f"{CSV}{last}\n"), "production").rows == 201


@pytest.mark.parametrize("word", ["Total", "Grand total (200 rows)", "Average"])
def test_a_row_of_sums_or_means_is_not(word, tmp_path):
    numbers = BATCH.drop("ward").mean() if word == "Average" else BATCH.drop("ward").sum()
    assert_reads_as_batch(saved(tmp_path, f"{CSV}{word},{numbers.write_csv(include_header=False)}"))


@pytest.mark.parametrize("first", ["NA,NA", ",null", "inf,", ".5,.5", "a,"])
def test_a_valid_row_is_taken_neither_for_units_nor_for_the_header(first, tmp_path):
    rest = "a,b\n1,2\n" + "3,4\n" * 5
    text = rest + "a,\n" if first == "a," else rest.replace("\n", f"\n{first}\n", 1)
    assert load(saved(tmp_path, text), "production").rows == 7


def test_a_second_header_in_another_order_is_refused(tmp_path):
    with pytest.raises(SourceError, match=r"Row 202 .* in another order"):
        load(saved(tmp_path, CSV + BATCH.select(reversed(BATCH.columns)).write_csv()), "production")


def test_files_of_a_folder_may_differ_in_all_but_their_decimal_mark(tmp_path):
    saved(tmp_path, BATCH[:90].write_csv(), "a.csv")
    saved(tmp_path, BATCH[90:].select(reversed(BATCH.columns)).write_csv(separator=";").encode("cp1252"), "b.csv")
    assert_reads_as_batch(tmp_path)
    for text in (SAVED["decimal commas"], "ward;x\nnorth;1,234\n"):
        saved(tmp_path, text, "b.csv")
        with pytest.raises(SourceError, match=r"b\.csv has decimal commas, and .*a\.csv"):
            load(tmp_path, "production")
    saved(tmp_path, "north,3\nsouth,4\n", "b.csv")
    with pytest.raises(SourceError, match="none of the columns"):
        load(tmp_path, "production")


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_a_table_that_keeps_its_old_files_is_refused_by_name(marker, name, tmp_path):
    saved(tmp_path, "{}", f"table/{marker}")
    BATCH.write_parquet(tmp_path / "table" / "day=1" / "0.parquet", mkdir=True)
    for source in ("", "table", "table/day=1", "table/*/*.parquet"):
        with pytest.raises(SourceError, match=name):
            load(tmp_path / source, "production")


def test_parquet_needs_no_extension(tmp_path):
    BATCH[:90].write_parquet(tmp_path / "000000_0")
    BATCH[90:].write_parquet(tmp_path / "part-1.c000")
    saved(tmp_path, "notes", "README")
    assert_reads_as_batch(tmp_path)
    assert_reads_as_batch(tmp_path / "*0")


def test_a_last_row_whose_level_is_a_word_for_totals_is_data(tmp_path):
    assert load(saved(tmp_path, "grade,x\naverage,1\ngood,2\naverage,3\n"), "production").rows == 3


def test_what_first_appears_late_in_a_long_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**15)
    table = load(
        saved(tmp_path, ("town,x\n" + "Porto,1\n" * 30_000 + "Évora,1.6\nTotal,9\n").encode("cp1252")), "production"
    )
    assert table.rows == 30_001
    assert table.read(table.columns).row(-1) == ("Évora", "1.6")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.replace("\n", ",9\n", 150).replace(",9\n", "\n", 149), "Row 150 .* has 7 fields"),
        (CSV[:-12], "Row 201 .* check that the file is whole"),
        (CSV + 'north,"1,2,3,4,5\n' + BODY, "close every quote"),
        (f'{CSV}"north,1,2,3,4,5\n{BODY}north",1,2,3,4,5\n', "Close its quote"),
        (CSV.replace("age", "x", 1), "2 columns named 'x'"),
        (BODY, "Add a header row"),
        ("", "is empty"),
    ],
    ids=["extra field", "cut short", "open quote", "two stray quotes", "same name", "no header", "empty"],
)
def test_a_damaged_csv_is_refused_with_the_cause(content, cause, tmp_path):
    with pytest.raises(SourceError, match=cause):
        load(saved(tmp_path, content), "production")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.jsonl", "a.csv.gz", "a.bin"])
def test_a_file_that_is_not_what_its_name_says(name, tmp_path):
    with pytest.raises(SourceError, match=name):
        load(saved(tmp_path, b"\0\0\x01 not data \x81\x8d" * 9, name), "production")


def test_a_missing_file_is_named(tmp_path):
    for source, cause in (("a.csv", "does not exist"), ("*.csv", "matches no file"), ("", "holds no data file")):
        with pytest.raises(SourceError, match=cause):
            load(tmp_path / source, "production")


def test_numbers_that_read_two_ways_need_the_decimal_mark(tmp_path):
    path = saved(tmp_path, "n;ward\n1,234;a\n2,500;b\n")
    roles = {"label": None, "score": None}
    with pytest.raises(DataError, match="'1,234' in 'n' of validation read two ways"):
        dataset_of(path, path, **roles)
    assert dataset_of(path, path, decimal=",", **roles).sample.features["n"].to_list() == [1.234, 2.5]
    assert dataset_of(path, path, decimal=".", **roles).sample.features["n"].to_list() == [1234, 2500]


def test_both_sides_are_typed_together(tmp_path):
    validation, batch = saved(tmp_path, "code\n01\n02\nA7\n", "a.csv"), saved(tmp_path, "code\n01\n02\n", "b.csv")
    assert dataset_of(validation, batch, label=None, score=None).sample.features["code"].to_list() == ["01", "02"]


def test_json_with_mixed_types_and_late_keys(tmp_path):
    rows = BATCH.to_dicts()
    rows[150] |= {"age": str(rows[150]["age"]), "extra": {"a": [1]}}
    assert_reads_as_batch(saved(tmp_path, "\n".join(map(json.dumps, rows)), "batch.jsonl"))
    assert_reads_as_batch(saved(tmp_path, json.dumps(rows).encode("utf-16"), "batch.json"))


def test_a_workbook_with_notes_a_title_and_totals(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "batch.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Exported last night")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Night report")
        for at, row in enumerate([BATCH.columns, *BATCH.rows(), ["Total", 1, 2, 3]]):
            sheet.write_row(at + 2, 1, row)
    assert_reads_as_batch(tmp_path / "batch.xlsx")


def test_a_workbook_keeps_small_numbers_and_asks_which_of_two_tables(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as book:
        BATCH.with_columns(x=1.25e-12).write_excel(book, "Monday")
        BATCH.write_excel(book, "Tuesday")
    with pytest.raises(SourceError, match=r"two\.xlsx#Monday"):
        load(tmp_path / "two.xlsx", "production")
    assert float(load(f"{tmp_path}/two.xlsx#monday", "production").head(1)["x"][0]) == 1.25e-12


def test_parquet_parts_may_differ_in_order_case_and_type(tmp_path):
    BATCH[:90].write_parquet(tmp_path / "a.parquet")
    rest = BATCH[90:].with_columns(pl.col("age").cast(pl.Float64)).select(reversed(BATCH.columns))
    rest.rename(str.upper).write_parquet(tmp_path / "b.parquet")
    saved(tmp_path, "", "_SUCCESS")
    saved(tmp_path, "half written", "_temporary/c.parquet")
    assert_reads_as_batch(tmp_path)
    assert_reads_as_batch(tmp_path / "*.parquet")


def test_partition_folders_are_columns(tmp_path):
    for (ward,), rows in BATCH.partition_by("ward", as_dict=True, include_key=False).items():
        (tmp_path / f"ward={ward.replace(' ', '%20')}").mkdir()
        rows.write_parquet(tmp_path / f"ward={ward.replace(' ', '%20')}" / "0.parquet")
    for source in (tmp_path, tmp_path / "**" / "*.parquet"):
        assert load(source, "production").fingerprint() == load(BATCH, "production").fingerprint()


def test_a_file_that_changes_during_the_audit_is_refused(tmp_path):
    BATCH.write_parquet(tmp_path / "a.parquet")
    table = load(tmp_path / "a.parquet", "production")
    BATCH[:50].write_parquet(tmp_path / "a.parquet")
    with pytest.raises(SourceError, match="changed during the audit"):
        dataset_of(VALIDATION, table)
