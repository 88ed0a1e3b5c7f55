"""`shiftwatch pick`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shiftwatch.cli.status import echo, job_argument
from shiftwatch.formatting import counted
from shiftwatch.nightly.job import load_job
from shiftwatch.nightly.store.pages import check_ownership
from shiftwatch.runtime.logs import explain, log_as_text
from shiftwatch.runtime.progress import stage_bar
from shiftwatch.runtime.startup import tune_process

if TYPE_CHECKING:
    import polars as pl

FILE = click.Path(dir_okay=False, path_type=Path)
READ_AS_NUMBER = r"^0\d[\d.]*$|^\d{12,}$|^\d+[eE]\d+$|^\d+[-/]\d+([-/]\d+)?$"  # or as a date, by a spreadsheet


def new_file(ctx: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".parquet", ".csv", ".xlsx"):
        raise click.BadParameter("Name a .parquet, .csv or .xlsx file.")
    if path and path.exists():  # it may be source data, which a glob or a view can hide from us
        raise click.BadParameter(f"{path} exists. Delete it, or name a new file.")
    return path


def warn_of_spreadsheets(rows: "pl.DataFrame", path: Path) -> None:
    """A CSV file has no way to say that a cell is text."""
    from shiftwatch.sources.cells import as_text

    if path.suffix.lower() == ".csv" and rows.width == 3 and as_text(rows[:, 1]).str.contains(READ_AS_NUMBER).any():
        echo("A spreadsheet would change some of these ids. To open them in one, write an .xlsx file.", err=True)


@click.command(short_help="Choose the rows of a batch that are most worth labelling.")
@job_argument
@click.option("--date", metavar="DAY", help="The batch to pick from. By default, the newest one audited.")
@click.option("--rows", type=click.IntRange(min=1), required=True, metavar="N", help="How many rows to pick.")
@click.option("--out", type=FILE, required=True, callback=new_file, help="A new .csv, .xlsx or .parquet file.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed of the draw.")
def pick(path: Path, date: str | None, rows: int, out: Path, seed: int) -> None:
    """Write the rows that say most about the primary metric.

    The job remembers them, and weights their labels to stand for the whole batch when they come back by id.
    """
    job = load_job(path)
    log_as_text(job.secrets)
    check_ownership(job)
    tune_process()
    from shiftwatch.estimation.picked import FEWEST_PICKS
    from shiftwatch.nightly.picking import pick_rows

    try:
        with stage_bar() as progress:
            found = pick_rows(job, date, rows, seed, out, progress)
    except Exception as error:  # noqa: BLE001 (its text may hold the job's secrets)
        raise click.ClickException(explain(error, job.secrets)) from None
    echo(f"Wrote {counted(len(found.rows), 'row')} of batch {found.batch} to {out}.")
    if found.repeated:
        echo("These are the rows picked last time, which still await labels. For further rows, add --seed.")
    elif len(found.rows) < rows:
        echo("That is every row that was left to pick.")
    elif found.earlier:
        echo(f"The {counted(found.earlier, 'row')} picked before still count.")
    elif rows < FEWEST_PICKS:
        echo(f"It takes at least {FEWEST_PICKS} labels to speak for the batch.", err=True)
    warn_of_spreadsheets(found.rows, out)
    if found.why_forgotten:
        echo(found.why_forgotten, err=True)
        return
    source = "source.labels" if job.source.labels else "source.production"
    echo(f"Label them all, and put {job.audit.id} and {job.audit.label} where {source} finds them. Then:")
    echo(f"  {shlex.join(['shiftwatch', 'run', str(path), '--date', found.batch])}")
