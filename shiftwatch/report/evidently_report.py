"""Evidently's drift report on a sample, showing the audit's own PSI so that the two never disagree."""

import os
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from shiftwatch.errors import DataError
from shiftwatch.formatting import counted
from shiftwatch.report.findings import moved_as_usual
from shiftwatch.report.templating import Block
from shiftwatch.report.wording import printable
from shiftwatch.results.audit import Audit
from shiftwatch.results.features import FeatureDrift
from shiftwatch.sources.limits import FEWEST_SHOWN

SAMPLE_ROWS = 5_000  # a side; this and the next two bound the page's size and time
MOST_FEATURES = 50
_MOST_LEVELS = 30
_TEST = "shiftwatch_psi"
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:; font-src data:; base-uri 'none'; form-action 'none'"
)
# Evidently writes names into a script unescaped and draws them as markup, so these become look-alikes.
_HARMLESS = str.maketrans("<>[]", "\u2039\u203a()")
_features: ContextVar[Mapping[str, FeatureDrift]] = ContextVar("features")


@dataclass
class Banner(Block):
    """It gives no verdict, since late labels can change that while this page stays."""

    sample: str


def write_evidently(
    audit: Audit, validation: pl.DataFrame, production: pl.DataFrame, path: Path, workspace: Path | None = None
) -> None:
    """Write the report to `path`, and add it to the project named after the job in `workspace`."""
    usual = {feature.name for feature in moved_as_usual(audit)}
    judged = (replace(each, drifted=each.drifted and each.name not in usual) for each in audit.features)
    chosen = sorted(judged, key=lambda feature: not feature.drifted)[:MOST_FEATURES]
    if not chosen:
        raise DataError("Evidently has no feature to compare. Add one, or turn its report off.")
    features = _by_harmless_name(chosen)
    seed = audit.provenance.settings.get("seed", 0)
    pairs = [
        _drawable(_sample(validation[feature.name], seed + index), _sample(production[feature.name], seed + index))
        for index, feature in enumerate(chosen)
    ]
    reference, current = (pl.DataFrame(dict(zip(features, side, strict=True))) for side in zip(*pairs, strict=True))
    banner = Banner(_describe_sample(audit, reference, current))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its use of its own dependencies is nothing that a user can fix
        snapshot = _run(features, reference, current, audit, banner.sample)
        page = snapshot.get_html_str(as_iframe=False)
        head = f'<head><meta http-equiv="Content-Security-Policy" content="{_POLICY}"><title>Evidently</title>'
        path.write_text(page.replace("<head>", head, 1).replace("<body>", f"<body>{banner.__html__()}", 1), "utf-8")
        if workspace:
            _add_to_workspace(snapshot, workspace, audit.run.job if audit.run else "shiftwatch")


def _harmless(text: str) -> str:
    return printable(text).translate(_HARMLESS)


def _by_harmless_name(features: list[FeatureDrift]) -> dict[str, FeatureDrift]:
    # Evidently gives these names to working columns of its own.
    reserved = ("per", "mean", "std", "index")
    named: dict[str, FeatureDrift] = {}
    for feature in features:
        name = _harmless(feature.name)
        while name in named or name in reserved:
            name += " "
        named[name] = feature
    return named


def _sample(column: pl.Series, seed: int) -> pl.Series:
    """Each column is drawn with its own seed, so that no row can be pieced together."""
    return column.sample(min(len(column), SAMPLE_ROWS), shuffle=True, seed=seed)


def _drawable(reference: pl.Series, current: pl.Series) -> list[pl.Series]:
    """Evidently fails on empty columns, infinities and many levels, and one outlier flattens its histograms."""
    sides = [reference, current]
    if not all(side.dtype.is_numeric() for side in sides):
        return _pool_levels([side.cast(pl.String) for side in sides])
    sides = [side.cast(pl.Float64) for side in sides]
    if min(side.is_finite().sum() for side in sides) < 2 * FEWEST_SHOWN:
        kinds = {True: "(a number)", False: "(infinite)"}
        return [side.is_finite().replace_strict(kinds, return_dtype=pl.String).fill_null("(missing)") for side in sides]
    return [_blur(side) for side in sides]


def _blur(column: pl.Series) -> pl.Series:
    """Each finite value becomes the median of a small group of its neighbours, so that none is one person's."""
    value = pl.when(pl.col("value").is_finite()).then("value")
    group = (value.rank("ordinal").cast(pl.Int64) - 1) * (value.count() // FEWEST_SHOWN) // value.count()
    return column.to_frame("value").select(value.median().over(group)).to_series()


def _pool_levels(sides: list[pl.Series]) -> list[pl.Series]:
    counts = pl.concat(sides).drop_nulls().rename("level").value_counts()
    common = counts.filter(pl.col("count") >= FEWEST_SHOWN).top_k(_MOST_LEVELS, by=["count", "level"])["level"]
    shown = {level: _harmless(level) for level in common} | {None: "(missing)"}
    return [pl.Series([shown.get(level, "(other)") for level in side], dtype=pl.String) for side in sides]


def _describe_sample(audit: Audit, reference: pl.DataFrame, current: pl.DataFrame) -> str:
    return (
        f"The charts show a random {reference.height:,} of {counted(audit.rows.validation, 'validation row')} "
        f"(reference) and {current.height:,} of {counted(audit.rows.production, 'production row')} (current), "
        f"in random order, for {current.width} of {counted(len(audit.features), 'feature')}. Rare levels are pooled, "
        "and numbers are drawn in small groups, without their nulls and infinities. Drift scores are the audit's own "
        "PSI, which covers all of these, and are not computed from this sample."
    )


def _audited_psi(reference: Any, current: Any, kind: object, threshold: float) -> tuple[float, bool]:
    feature = _features.get()[reference.name]
    return feature.psi, feature.drifted


def _run(
    features: Mapping[str, FeatureDrift], reference: pl.DataFrame, current: pl.DataFrame, audit: Audit, sample: str
) -> Any:
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import DataDefinition, Dataset, Report
    from evidently.legacy.calculations.stattests.registry import StatTest, register_stattest
    from evidently.legacy.core import ColumnType
    from evidently.presets import DataDriftPreset

    kinds = [ColumnType.Numerical, ColumnType.Categorical]
    register_stattest(StatTest(_TEST, "PSI (shiftwatch)", kinds, default_threshold=0.1), _audited_psi)
    numeric = [name for name, kind in current.schema.items() if kind.is_numeric()]
    levels = [name for name in current.columns if name not in numeric]
    definition = DataDefinition(numerical_columns=numeric, categorical_columns=levels)
    # By default its headline says "NOT detected" until half of the columns drift. Here one is enough.
    preset = DataDriftPreset(columns=current.columns, method=_TEST, drift_share=0.01)
    token = _features.set(features)
    try:
        return Report([preset]).run(
            Dataset.from_pandas(current.to_pandas(), definition),
            Dataset.from_pandas(reference.to_pandas(), definition),
            timestamp=datetime.fromisoformat(audit.run.start or audit.run.audited_at) if audit.run else None,
            metadata={"sample": sample},
            name=audit.run.batch if audit.run else None,
        )
    finally:
        _features.reset(token)


def _add_to_workspace(snapshot: Any, folder: Path, name: str) -> None:
    from evidently.ui.workspace import Workspace

    workspace = Workspace.create(str(folder))
    project = next(iter(workspace.search_project(name)), None) or workspace.create_project(name)
    workspace.add_run(project.id, snapshot)
