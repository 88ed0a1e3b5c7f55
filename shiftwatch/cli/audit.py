"""`shiftwatch audit`: one audit, with no job and no history."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
from msgspec.structs import replace

from shiftwatch.cli.flags import command_line, read_rules, read_settings, setting_options
from shiftwatch.cli.pick import FILE, new_file, warn_of_spreadsheets
from shiftwatch.cli.status import alert_status, echo, fail_on_option, scheduler_option
from shiftwatch.errors import mask_secrets
from shiftwatch.files import replacing
from shiftwatch.nightly.evidently import Comparison, hold_place, write_comparison
from shiftwatch.report.text import markdown_summary, terminal_summary
from shiftwatch.results.audit import Audit
from shiftwatch.runtime.cluster import cluster_mapper
from shiftwatch.runtime.logs import log_as_text
from shiftwatch.runtime.progress import stage_bar
from shiftwatch.runtime.startup import importing, tune_process
from shiftwatch.sources.postgres.url import without_secrets

if TYPE_CHECKING:
    from shiftwatch.pipeline.measure import Outcome
    from shiftwatch.sources.table import Table

Export = Literal["weights", "unknown", "resampled", "picked"]
EVIDENTLY = "evidently.html"


@click.command(short_help="Audit one batch against a validation set.")
@click.argument("validation")
@click.argument("production")
@click.option("--db", metavar="DATABASE", help="A DuckDB file or a PostgreSQL URL that holds the two sides.")
@click.option("--golden", metavar="SOURCE", help="Scored rows that the model must always get right.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write audit.json and report.html here.")
@click.option("--json", "as_json", is_flag=True, help="Print the audit as JSON, and nothing else.")
@click.option("--markdown", is_flag=True, help="Print the summary as Markdown, for a ticket or CI.")
@click.option("--evidently", is_flag=True, help="Also write Evidently's drift report to --out.")
@click.option("--export-weights", type=FILE, callback=new_file, help="Write each validation row's weight.")
@click.option("--export-unknown", type=FILE, callback=new_file, help="Write the production rows in unknown territory.")
@click.option(
    "--export-resampled", type=FILE, callback=new_file, help="Write validation rows resampled to the production mix."
)
@click.option("--export-picked", type=FILE, callback=new_file, help="Write the rows that are most worth labelling.")
@click.option("--pick", type=click.IntRange(min=1), metavar="N", help="How many rows --export-picked writes.")
@click.option("--alert", multiple=True, metavar="RULE", help="Change an alert rule, as in shift_auc.warning=0.7.")
@fail_on_option
@scheduler_option
@click.pass_context
def audit(
    ctx: click.Context,
    /,
    validation: str,
    production: str,
    db: str | None,
    golden: str | None,
    out: Path | None,
    as_json: bool,
    markdown: bool,
    evidently: bool,
    pick: int | None,
    alert: tuple[str, ...],
    fail_on: str,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Audit PRODUCTION against VALIDATION: files, globs or folders; with --db, table names or SELECTs."""
    if as_json and markdown:
        raise click.UsageError("--json and --markdown both print to stdout. Choose one.")
    if evidently and out is None:
        raise click.UsageError("--evidently writes a file. Add --out DIR.")
    exports = _exports(flags)
    if bool(pick) != ("picked" in exports):
        raise click.UsageError("--pick N and --export-picked FILE go together. Give both.")
    settings, rules = read_settings(flags), read_rules(alert)
    log_as_text()
    tune_process()

    with cluster_mapper(scheduler) as mapper, stage_bar() as progress:
        from shiftwatch.sources.read_ahead import read_ahead

        with importing("shiftwatch.conclusion", "shiftwatch.pipeline.versions"):
            reference, batch, *examples = _read(db, validation=validation, production=production, golden=golden)
            reference, batch = reference.in_memory(), batch.in_memory()
            if settings.features is None:
                reference = read_ahead(reference, reference.flat_columns, reference.rows)[1]
                batch = read_ahead(batch, batch.flat_columns, 1)[1]

        from shiftwatch.conclusion import conclude_alone
        from shiftwatch.pipeline.golden import with_golden
        from shiftwatch.pipeline.unlabelled import settle_labels
        from shiftwatch.pipeline.versions import measure_versions

        tables = reference, settle_labels(batch, settings, age=0)
        outcome = measure_versions(*tables, settings, extra_metrics=rules.floor, mapper=mapper, progress=progress)
        outcome = with_golden(outcome, *examples)
    given = {"db": db and without_secrets(db), "golden": golden and mask_secrets(golden), **flags, "alert": alert}
    command = command_line(["audit", *map(mask_secrets, (validation, production))], given)
    found = replace(
        conclude_alone(outcome, rules),
        provenance=replace(outcome.measured.provenance, command=command),
    )

    _write(found, outcome, out, exports, pick or 0, evidently)
    if as_json:
        echo(found.to_json())
    elif markdown:
        echo(markdown_summary(found))
    else:
        echo(terminal_summary(found))
        echo(f"Report: {out / 'report.html'}" if out else "For the full report, add --out DIR.")
    if out and evidently:
        write_comparison(Comparison.of(outcome), found, out / EVIDENTLY)
    ctx.exit(alert_status(found.alerts, fail_on))


audit.params += setting_options()


def _exports(flags: dict[str, Any]) -> dict[Export, Path]:
    """Takes the export flags out of `flags`."""
    kinds: tuple[Export, ...] = ("weights", "unknown", "resampled", "picked")
    exports = {kind: path for kind in kinds if (path := flags.pop(f"export_{kind}"))}
    if len({path.resolve() for path in exports.values()}) < len(exports):
        raise click.UsageError("Two exports name one file. Give each its own.")
    return exports


def _read(db: str | None, **sources: str | None) -> list["Table"]:
    from shiftwatch.sources.loading import load, open_warehouse

    if db is None:
        return [load(source, role) for role, source in sources.items() if source is not None]
    with open_warehouse(db, wait=10) as warehouse:
        return [warehouse.extract(source, role) for role, source in sources.items() if source is not None]


def _write(
    found: Audit, outcome: "Outcome", out: Path | None, exports: dict[Export, Path], pick: int, evidently: bool
) -> None:
    """Nothing takes its name until everything is written."""
    with ExitStack() as stack:
        for kind, path in exports.items():
            from shiftwatch.pipeline.exports import table, write_rows
            from shiftwatch.pipeline.picking import Picker

            if kind == "picked":
                warn_of_spreadsheets(rows := Picker.of(outcome).draw(pick, found.provenance.settings["seed"]), path)
            else:
                rows = table(outcome, kind)
            write_rows(rows, stack.enter_context(replacing(path)))
        if out is not None:
            from shiftwatch.report.page import render_report

            page = render_report(found, evidently=EVIDENTLY if evidently else None)
            stack.enter_context(replacing(out / "audit.json")).write_bytes(found.to_json())
            stack.enter_context(replacing(out / "report.html")).write_bytes(page.encode())
            if evidently:
                hold_place(out / EVIDENTLY)
