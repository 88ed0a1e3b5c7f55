"""The Python interface."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, wraps
from html import escape
from inspect import getdoc, signature
from os import PathLike
from pathlib import Path
from typing import Any, Literal, ParamSpec

import msgspec
import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats
from shiftwatch.conclusion import conclude_alone
from shiftwatch.decision.rules import parse_rules
from shiftwatch.errors import SettingsError, suggest
from shiftwatch.files import replacing
from shiftwatch.pipeline import exports
from shiftwatch.pipeline.golden import with_golden
from shiftwatch.pipeline.measure import Outcome
from shiftwatch.pipeline.picking import Picker
from shiftwatch.pipeline.unlabelled import settle_labels
from shiftwatch.pipeline.versions import measure_versions
from shiftwatch.report.page import render_report
from shiftwatch.report.text import markdown_summary, terminal_summary
from shiftwatch.results.audit import Audit
from shiftwatch.settings import AuditSettings, Task, parse
from shiftwatch.sources.loading import load

P = ParamSpec("P")
Names = str | Iterable[str]
SETTINGS = {field.name: field.type.__metadata__[-1].description for field in msgspec.structs.fields(AuditSettings)}
LISTS = ("features", "ignore", "categorical", "embeddings", "segments", "metrics", "challengers")


class Result:
    """A finished audit. It prints as a short summary, and shows its report in a notebook."""

    def __init__(self, outcome: Outcome, audit: Audit) -> None:
        self._outcome, self._audit = outcome, audit

    @property
    def audit(self) -> Audit:
        """The same content as `to_dict()`, as typed records."""
        return self._audit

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
        """Write `table(what)` to a .parquet, .csv or .xlsx file."""
        exports.export(self._outcome, what, Path(path))

    def rows_to_label(self, n: int, seed: int = 0) -> pl.DataFrame:
        """The `n` unlabelled rows that say most about the primary metric: `row`, the id column and `label_weight`.

        `row` counts from 0, in input order. Join their labels and `label_weight` to production, and audit it again.
        """
        return self._picker.draw(n, seed)

    @cached_property
    def _picker(self) -> Picker:
        return Picker.of(self._outcome)

    def __repr__(self) -> str:
        return terminal_summary(self.audit)

    def _repr_html_(self) -> str:
        page = escape(render_report(self.audit))
        return f'<iframe title="Audit report" srcdoc="{page}" style="width:100%;height:48rem;border:0"></iframe>'


def _suggesting_keywords(function: Callable[P, Result]) -> Callable[P, Result]:
    """Answers a misspelt keyword as a job file would, with no `**` in the signature to hide it from editors."""
    known = signature(function).parameters

    @wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> Result:
        if unknown := [name for name in keywords if name not in known]:
            raise SettingsError(f"Unknown setting {unknown[0]!r}. {suggest(unknown[0], known)}")
        return function(*args, **keywords)

    return checked


@_suggesting_keywords
def audit(
    validation: object,
    production: object,
    *,
    label: str | None = None,
    score: str | None = None,
    prediction: str | None = None,
    task: Task | None = None,
    positive: str | int | float | bool | None = None,
    threshold: float | None = None,
    features: Names | None = None,
    ignore: Names = (),
    categorical: Names = (),
    embeddings: Names = (),
    id: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    label_weight: str | None = None,
    time: str | None = None,
    model_version: str | None = None,
    unlabelled_as: Mapping[str, Any] | None = None,
    segments: Names = (),
    metrics: Names = (),
    primary_metric: str | None = None,
    challengers: Names | Mapping[str, str] = (),
    costs: Mapping[str, Any] | Iterable[Iterable[float]] | None = None,
    losses: Mapping[str, Callable[..., Any]] = {},
    learner: object = "lightgbm",
    beta: float = 2.0,
    top_k: int = 3,
    top_share: float = 0.1,
    far: float = 0.01,
    huber_delta: float = 1.0,
    quantile: float = 0.5,
    undefined_classes: Literal["skip", "zero"] = "skip",
    psi_bins: int = 10,
    negative_share: float | None = None,
    drop_to_detect: float | None = None,
    remedy: bool | None = None,
    golden_tolerance: float = 0.0,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    sample_rows: int = 100_000,
    seed: int = 0,
    alerts: Mapping[str, Any] | None = None,
    recent: Sequence[object] = (),
    golden: object = None,
) -> Result:
    """Audit a production batch against a labelled validation set.

    Each is a polars, pandas or Arrow frame, a DuckDB relation, or a path.

    alerts: A job file's [alerts] table.
    recent: Earlier labelled batches, oldest first, for the forecast and the remedy.
    golden: Scored rows that the model must always get right.
    """
    given = {name: value for name, value in locals().items() if name in SETTINGS and value is not None}
    chosen = parse({name: _plain(name, value) for name, value in given.items()}, AuditSettings)
    rules = parse_rules(alerts or {}, chosen.losses)
    recent = recent if isinstance(recent, list | tuple) else [recent]
    earlier = [settle_labels(load(batch, "recent batch"), chosen, len(recent) - at) for at, batch in enumerate(recent)]
    tables = load(validation, "validation"), settle_labels(load(production, "production"), chosen, age=0)
    examples = None if golden is None else load(golden, "golden")
    outcome = with_golden(measure_versions(*tables, chosen, extra_metrics=rules.floor, recent=earlier), examples)
    return Result(outcome, conclude_alone(outcome, rules, earlier))


audit.__doc__ = "\n".join([getdoc(audit) or "", *(f"{name}: {meaning}" for name, meaning in SETTINGS.items())])


def _plain(name: str, value: Any) -> Any:
    """Callers hold numpy numbers, arrays and column indexes, and write one name for a list of one."""
    if name in LISTS and not isinstance(value, Mapping):
        return [value] if isinstance(value, str) else list(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
