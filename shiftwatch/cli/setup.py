"""`shiftwatch init` and `check`."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import click

from shiftwatch.cli.history import table
from shiftwatch.cli.status import echo, job_argument
from shiftwatch.errors import SettingsError
from shiftwatch.files import replace_file
from shiftwatch.nightly.job import Period, load_job
from shiftwatch.nightly.store.history import alerts_of
from shiftwatch.runtime.logs import explain, log_as_text
from shiftwatch.zones import zone_named


@click.command(short_help="Write a job from a database's tables.")
@click.argument("path", metavar="[JOB.toml]", type=click.Path(path_type=Path), default=Path("job.toml"))
@click.option(
    "--db", metavar="DATABASE", help="A DuckDB file or a PostgreSQL URL. By default, the file beside the job."
)
@click.option("--validation", metavar="TABLE", help="The labelled rows that the model was validated on.")
@click.option("--production", metavar="TABLE", help="The rows that the model has scored since.")
@click.option("--labels", metavar="TABLE", help="Labels that arrive late, joined by --id.")
@click.option("--label", metavar="COLUMN", help="True outcomes.")
@click.option("--score", metavar="COLUMN", help="P(positive), or a pattern such as score_{class}.")
@click.option("--prediction", metavar="COLUMN", help="Predicted classes or numbers.")
@click.option("--id", metavar="COLUMN", help="What identifies a row.")
@click.option("--time-column", metavar="COLUMN", help="When a row was scored, to cut batches by --period.")
@click.option("--batch-column", metavar="COLUMN", help="The batch that a row is in, in place of a time.")
@click.option("--period", type=click.Choice(get_args(Period)), default="day", help="A batch's length.  [default: day]")
@click.option("--timezone", default="UTC", show_default=True, help="The zone of the schedule and the batches.")
def init(path: Path, db: str | None, period: str, timezone: str, **given: str | None) -> None:
    """Write a job from a database. Tables and columns that you do not name are found by their names."""
    from shiftwatch.nightly.setup.scaffold import scaffold

    if path.suffix != ".toml":
        raise click.UsageError(f"{path} is not a .toml file. Write: shiftwatch init JOB.toml --db FILE")
    if path.exists():
        raise SettingsError(f"{path} exists already. Edit it, or name a new file.")
    zone_named(timezone)
    flags = {name.replace("_", "-"): value for name, value in given.items()}
    text, choices, notes = scaffold(path, db or _only_database(path.parent), flags, period, timezone)
    replace_file(path, text.encode())
    echo("\n".join([f"Wrote {path}, with:", *table([("", *choice) for choice in choices.items()]), *notes]))
    echo(f"Correct what is wrong, then test it: shiftwatch check {shlex.quote(str(path))}")


def _only_database(folder: Path) -> str:
    found = [path for suffix in ("duckdb", "ddb", "db") for path in folder.glob(f"*.{suffix}")]
    if len(found) != 1:
        raise SettingsError(f"There are {len(found)} databases beside the job. Name one with --db FILE.")
    return str(found[0])


@click.command(short_help="Test a job without auditing.")
@job_argument
@click.option("--date", metavar="DAY", help="The batch to read. By default, the last full one.")
@click.option("--send-test", is_flag=True, help="Also send a test alert to each channel.")
def check(path: Path, date: str | None, send_test: bool) -> None:
    """Test a job's settings, queries and columns, and show its next run times. Nothing is stored."""
    from shiftwatch.nightly.setup.check import check_job

    job = load_job(path)
    log_as_text(job.secrets)
    try:
        for topic, finding in check_job(job, date, datetime.now(UTC)):
            echo(f"{topic:<12}{finding}")
        for line in alerts_of(job).send_test() if send_test else ():
            echo(f"{'test alert':<12}{job.hide(line)}")
    except Exception as error:  # noqa: BLE001 (its text may hold a secret)
        raise click.ClickException(explain(error, job.secrets)) from None
    echo(f"{job.name} is ready to run.")
