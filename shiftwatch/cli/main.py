"""The `shiftwatch` command."""

import io
import signal
import sys
import threading
from typing import Any

import click

from shiftwatch.cli.audit import audit
from shiftwatch.cli.backtest import backtest
from shiftwatch.cli.demo import demo
from shiftwatch.cli.history import history
from shiftwatch.cli.incidents import accept, ack
from shiftwatch.cli.jobs import backfill, run, serve
from shiftwatch.cli.pick import pick
from shiftwatch.cli.setup import check, init
from shiftwatch.cli.status import FAILED, fail
from shiftwatch.runtime.logs import explain
from shiftwatch.version import __version__


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order that a newcomer needs them

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (
            click.ClickException,
            click.exceptions.Exit,
            click.Abort,
            BrokenPipeError,
            KeyboardInterrupt,
            SystemExit,
        ):
            raise
        except BaseException as error:  # noqa: BLE001 (one line, even for a polars panic, which is no Exception)
            fail(explain(error))
            ctx.exit(FAILED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="shiftwatch")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Did the data change, or is the model broken?

    \b
    Exit status: 0 no alert, 3 an alert is firing, 4 an alert could not be delivered,
                 1 could not audit, 2 wrong usage.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that cron's locale cannot spell is no failure
    if threading.current_thread() is threading.main_thread():
        # Unwind on SIGTERM, so that child processes end and temporary files go.
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))


for command in (demo, audit, init, check, run, backfill, serve, history, backtest, pick, ack, accept):
    main.add_command(command)
