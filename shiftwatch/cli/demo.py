"""`shiftwatch demo`."""

import shlex
from pathlib import Path

import click
from msgspec.structs import replace

from shiftwatch.errors import ShiftwatchError
from shiftwatch.nightly.store.history import store_of
from shiftwatch.runtime.logs import log_as_text
from shiftwatch.runtime.startup import tune_process


@click.command(short_help="See it work, on an invented hospital's readmission model.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=Path("shiftwatch-demo"),
    show_default=True,
    metavar="DIR",
    help="Where to put the warehouse, the job and the reports.",
)
@click.option("--evidently", is_flag=True, help="Also write Evidently's drift reports, which takes longer.")
def demo(out: Path, evidently: bool) -> None:
    """Generate a hospital's data in DuckDB, and run a nightly job on nine nights of it."""
    from shiftwatch.nightly.runner import Plan, run_job
    from shiftwatch.nightly.setup.demo import JOB, nights, set_up

    tune_process()
    job = replace(set_up(out), evidently=evidently)
    log_as_text(job.secrets)
    folder, report = store_of(job).folder, ""
    click.echo("A model predicts which patients will be back within 30 days. Each night, its batch is audited.")
    for night, story in nights(job):
        click.echo(f"\n{night}  {story}")
        result = run_job(job, Plan(date=night, progress=True)).results[-1]
        if result.entry is None:
            raise ShiftwatchError(result.message)
        report = result.entry.summary.report
        click.echo(f"  {click.style(result.entry.summary.verdict, bold=True)}: {result.message}")
        if remedy := store_of(job).audit(result.entry).remedy:
            click.echo(f"  {remedy.summary}")
    path = shlex.quote(str(out / JOB))
    click.echo(f"\nNext, try: shiftwatch history {path}")
    click.echo(f"To choose which of last night's rows to label: shiftwatch pick {path} --rows 200 --out to-label.csv")
    click.echo(f"All the nights: {folder / 'index.html'}")
    click.echo(f"Last night's report: {folder / report}")
