"""What one audit of ten million rows costs from each source. The servers run on loopback, and are not counted.

Usage: python -m benchmarks.sources [ROWS [PATTERN]]      (PATTERN picks the lines to measure)
"""

import re
import sys
import tempfile
from pathlib import Path

import duckdb
import polars as pl
from deltalake import write_deltalake

from benchmarks.timing import audit_command, cost
from benchmarks.workload import Workload
from tests.sources.servers import postgres_server, s3_server


def main(rows: str = "10000000", pattern: str = "") -> None:
    workload = Workload(100_000, int(rows), 20)
    validation, production = workload.files()

    def line(name: str, source: object, *flags: object) -> None:
        if re.search(pattern, name):
            taken = cost([*audit_command([validation, source], workload.settings), *flags])
            print(f"| {name} | {taken.cpu_seconds:.0f} s | {taken.megabytes:,.0f} MB |", flush=True)

    print("| Source | CPU time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, s3_server() as s3, postgres_server() as postgres:
        delta, files = Path(folder, "delta"), sorted(production.glob("*"))
        for file in files:
            write_deltalake(delta, pl.read_parquet(file), mode="append")
        places = {"Parquet on disk": production, "Parquet on S3": s3.upload(production, "parquet")}
        places |= {"Delta on disk": delta, "Delta on S3": s3.upload(delta, "delta")}
        for name, place in places.items():
            line(name, place)
        duckdb.connect(database := Path(folder, "empty.duckdb")).close()
        for name, place in places.items():
            line(f"A query over {name}", f"FROM '{place}'", "--db", database)
        for file in files if re.search(pattern, "PostgreSQL") else ():
            postgres.append("production", pl.read_parquet(file))
        line("PostgreSQL", "production", "--db", postgres.url)


if __name__ == "__main__":
    main(*sys.argv[1:])
