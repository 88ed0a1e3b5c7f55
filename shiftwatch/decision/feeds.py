"""The rule `feed`: rows or labels that did not arrive as they should, however sound each row is."""

from collections.abc import Iterator
from itertools import takewhile

from shiftwatch.decision.history import History
from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import percent
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.settings import Switch

RELOADED_SHARE = 0.25  # of rows: a whole second load gives a half, and retries give far less
LABEL_GRACE = 3  # batches beyond twice the usual wait: a long weekend


def feed(measured: Measurements, history: History, switch: Switch) -> list[Finding] | None:
    if not measured.run:
        return None
    faults = (*_stale(measured, history), *_loaded_twice(measured, history), *_labels_overdue(measured, history))
    return [Finding("feed", subject, mildest(switch), message, None, action) for subject, message, action in faults]


def _stale(measured: Measurements, history: History) -> Iterator[tuple[str, str, str]]:
    last = history.nights[-1] if history.nights else None
    if last and last.run and last.provenance.production_fingerprint == measured.provenance.production_fingerprint:
        yield "rows", f"The batch is identical to {last.run.batch}.", "Check that the file or table is being refreshed."


def _loaded_twice(measured: Measurements, history: History) -> Iterator[tuple[str, str, str]]:
    """Some jobs' ids always repeat."""
    share = _repeated(measured)
    if history.nights and share - min(map(_repeated, history.nights)) >= RELOADED_SHARE:
        message = f"{percent(share)} of the batch's rows repeat an id: was it loaded twice?"
        yield "ids", message, "Remove the second copy. The next run audits the batch again."


def _repeated(measured: Measurements) -> float:
    return next((issue.rise for issue in measured.quality if issue.check == "duplicate_ids"), 0.0)


def _labels_overdue(measured: Measurements, history: History) -> Iterator[tuple[str, str, str]]:
    nights = [*history.nights, measured]
    waiting = len(list(takewhile(lambda night: not night.rows.labelled, reversed(nights))))
    runs = [night.run for night in nights if night.run and not night.rows.picked]  # a pick promises no further labels
    waits = [run.label_wait for run in runs if run.label_wait is not None]
    patience = 2 * max(waits) + LABEL_GRACE if waits else history.label_window
    if patience and waiting > patience:
        usual = f"Before, labels came at most {max(waits)} late." if waits else "Their ids may not match the batches'."
        message = f"None of the last {waiting} batches has a label. {usual}"
        yield "labels", message, "Check what loads the labels. `shiftwatch check` tests their join."
