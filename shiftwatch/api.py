"""The Python interface."""

from collections.abc import Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats
from shiftwatch.files import replacing
from shiftwatch.pipeline import exports
from shiftwatch.pipeline.measure import Outcome, run_audit
from shiftwatch.report.page import render_report
from shiftwatch.report.text import markdown_summary, terminal_summary
from shiftwatch.results.audit import Audit
from shiftwatch.settings import AlertRules, AuditSettings, parse
from shiftwatch.sources.loading import load

LISTS = ("features", "ignore", "categorical", "embeddings", "segments", "metrics", "challengers")


class Result:
    """A finished audit. It prints as a short summary, and shows its report in a notebook."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    @property
    def audit(self) -> Audit:
        """The same content as `to_dict()`, as typed records."""
        return self._outcome.audit

    @property
    def weights(self) -> Floats:
        """One for each validation row, in input order, with mean 1."""
        return self._outcome.weights

    @property
    def unknown_rows(self) -> Bools:
        """For each production row, in input order, whether it is in unknown territory."""
        return self._outcome.unknown_rows

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(self.audit.to_json(), type=dict[str, Any])

    def to_markdown(self) -> str:
        return markdown_summary(self.audit)

    def save_html(self, path: str | PathLike[str]) -> None:
        with replacing(Path(path)) as aside:
            aside.write_text(render_report(self.audit), encoding="utf-8")

    def table(self, what: exports.Export) -> pl.DataFrame:
        """The weights, the unknown rows, or a validation set resampled to look like the batch."""
        return exports.table(self._outcome, what)

    def export(self, what: exports.Export, path: str | PathLike[str]) -> None:
        """Write `table(what)` to a .parquet or .csv file."""
        exports.export(self._outcome, what, Path(path))

    def __repr__(self) -> str:
        return terminal_summary(self.audit)

    def _repr_html_(self) -> str:
        page = escape(render_report(self.audit))
        return f'<iframe title="Audit report" srcdoc="{page}" style="width:100%;height:48rem;border:0"></iframe>'


def audit(
    validation: object,
    production: object,
    *,
    alerts: Mapping[str, Any] | None = None,
    recent: Sequence[object] = (),
    **settings: Any,
) -> Result:
    """Audit a production batch against a labelled validation set.

    Each is a polars, pandas or Arrow frame, a DuckDB relation, or a path. `settings` are the fields of
    `shiftwatch.settings.AuditSettings`, `alerts` is a job file's [alerts] table, and `recent` holds earlier
    labelled batches, oldest first, for the forecast.
    """
    chosen = parse({name: _plain(name, value) for name, value in settings.items() if value is not None}, AuditSettings)
    rules = parse(alerts or {}, AlertRules)
    recent = recent if isinstance(recent, list | tuple) else [recent]
    earlier = [load(batch, "recent batch") for batch in recent]
    tables = load(validation, "validation"), load(production, "production")
    return Result(run_audit(*tables, chosen, rules=rules, recent=earlier))


def _plain(name: str, value: Any) -> Any:
    """Callers hold numpy numbers, arrays and column indexes, and write one name for a list of one."""
    if name in LISTS and not isinstance(value, Mapping):
        return [value] if isinstance(value, str) else list(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
