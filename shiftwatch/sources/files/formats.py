"""Tells a file's format."""

import re
from pathlib import Path, PurePath

from shiftwatch.errors import SourceError
from shiftwatch.sources.table import reading

# Of a folder that holds several formats, the first of these is read.
FORMATS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "json": (".jsonl", ".ndjson", ".json"),
    "excel": (".xlsx", ".xlsm", ".xls"),
    "text": (".txt",),
}
PARQUET_MAGIC = b"PAR1"
SHEET = re.compile(r"(?i)(.*\.xls[xm]?)#(.+)")


def format_of(source: str | PurePath) -> str | None:
    name = PurePath(SHEET.sub(r"\1", str(source))).name.lower().removesuffix(".gz")
    return next((kind for kind, suffixes in FORMATS.items() if name.endswith(suffixes)), None)


def guess_format(path: Path) -> str:
    with reading(path, "Check the path."), path.open("rb") as file:
        start = file.read(64)
    if start[8:12] == b"DUCK":
        raise SourceError(
            f"{path} is a DuckDB database. Give it as the database, and a table or a SELECT as the source."
        )
    if b"\0\0" in start:
        raise SourceError(f"{path} is in no format that is known. Save it as Parquet, CSV, JSON Lines or xlsx.")
    return "csv"
