"""The demo's warehouse and job."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from shiftwatch.errors import StoreError
from shiftwatch.files import replace_file, replacing
from shiftwatch.nightly.job import Job, load_job
from shiftwatch.nightly.reader import Reader
from shiftwatch.resources import resource

JOB, DATABASE = "readmission.toml", "demo-hospital.duckdb"


def set_up(folder: Path) -> Job:
    """Writes only what is not there yet, so a second demo keeps whatever was changed after the first."""
    path, template = folder / JOB, resource("jobs", JOB).read_bytes()
    if not (folder / DATABASE).exists():
        if path.exists() and DATABASE.encode() not in path.read_bytes():
            raise StoreError(f"{path} is not the demo's job. Give --out another folder.")
        with replacing(folder / DATABASE) as aside:
            _generate(aside)
    if not path.exists():
        replace_file(path, template)
    return load_job(path)


def nights(job: Job) -> list[tuple[str, str]]:
    """Each night's date and story."""
    with Reader(job).warehouse() as warehouse:
        return warehouse.fetch("SELECT CAST(night AS VARCHAR), story FROM nights ORDER BY night").rows()


def _generate(path: Path) -> None:
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    try:
        with duckdb.connect(path) as connection:
            connection.execute(f"SET VARIABLE last_night = DATE '{yesterday}'")
            connection.execute(resource("sql", "demo.sql").read_text("utf-8"))
    except duckdb.IOException as error:
        raise OSError(str(error)) from None
