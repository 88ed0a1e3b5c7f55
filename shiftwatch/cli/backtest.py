"""`shiftwatch backtest`."""

from pathlib import Path

import click
import msgspec

from shiftwatch.alerts.channels import webhook
from shiftwatch.cli.status import job_argument
from shiftwatch.formatting import counted
from shiftwatch.nightly.job import load_job
from shiftwatch.runtime.logs import log_as_text


@click.command(short_help="List the messages that the stored batches would send under the present rules.")
@job_argument
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of the messages, as a webhook gets them.")
def backtest(path: Path, as_json: bool) -> None:
    """Decide the stored audits again under the job's present [alerts]. Nothing is sent or written."""
    from shiftwatch.nightly.backtest import backtest as replay

    job = load_job(path, read_only=True)
    log_as_text(job.secrets)
    messages, alerting = [], {}
    for audit, firing, sent in replay(job):
        assert audit.run
        messages += [msgspec.structs.replace(message, at=audit.run.audited_at) for message in sent]
        alerting[audit.run.batch] = bool(firing)
    if as_json:
        click.echo(msgspec.json.encode([webhook.payload(message) for message in messages]))
        return
    for message in messages:
        click.echo("\n  ".join([message.title, *map(message.line, message.alerts)]))
    pages = sum(message.status == "firing" for message in messages)
    click.echo(
        f"{counted(len(alerting), 'batch', 'batches')}, {sum(alerting.values()):,} with an alert: "
        f"{counted(pages, 'firing message')} and {len(messages) - pages:,} resolved. Nothing was sent."
    )
