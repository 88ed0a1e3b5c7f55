"""Evidently's report: written last, beside an audit that is already safe, and never a reason to fail."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shiftwatch.errors import StoreError
from shiftwatch.files import replace_file, replacing
from shiftwatch.results.audit import Audit
from shiftwatch.results.versions import largest
from shiftwatch.runtime.logs import explain

if TYPE_CHECKING:
    import polars as pl

    from shiftwatch.pipeline.measure import Outcome

log = logging.getLogger(__name__)


class Comparison(NamedTuple):
    """The features of the two sides."""

    validation: "pl.DataFrame"
    production: "pl.DataFrame"

    @staticmethod
    def of(outcome: "Outcome") -> "Comparison":
        return Comparison(outcome.dataset.validation.features.frame(), outcome.dataset.sample.features.frame())


def hold_place(path: Path) -> None:
    """Our report links to Evidently's before that exists. This page keeps the link from being a dead one."""
    text = "Evidently's report is written after the audit. If it is not here within minutes, it failed: see the log."
    page = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Evidently</title><p>{text}</p></html>'
    with suppress(StoreError):
        replace_file(path, page.encode())


def write_comparison(comparison: Comparison, audit: Audit, path: Path, workspace: Path | None = None) -> None:
    try:
        from shiftwatch.report.evidently_report import write_evidently

        with replacing(path) as aside:
            write_evidently(
                largest(audit.versions or [audit]), comparison.validation, comparison.production, aside, workspace
            )
    except Exception as error:  # noqa: BLE001
        log.warning("The audit is complete, but Evidently's report is not. %s", explain(error))
