"""PSI for each feature and for the score, before and after reweighting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.histograms import Bins, bins_of
from shiftwatch.dataset.profile import Profile, signal
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.results.features import FeatureDrift, Histogram
from shiftwatch.shift.encoding import unit_keys
from shiftwatch.stats import psi as distances
from shiftwatch.stats.bootstrap import holm
from shiftwatch.stats.sampling import effective_rows

_MOST_UNITS = 2_000  # more are merged at random, which keeps them independent


@dataclass(frozen=True)
class _Comparison:
    bins: Bins
    validation: Floats
    production: Floats
    psi: float
    psi_reweighted: float | None
    histogram: Histogram


def feature_drift(
    dataset: Dataset,
    weights: Floats | None,
    known: Bools,
    importance: Mapping[str, float],
    effects: Mapping[str, float],
) -> tuple[FeatureDrift, ...]:
    """`weights` has one value a validation row; `known` marks the sample's rows outside unknown territory."""
    sides = (dataset.validation, dataset.sample)
    plain = all(rows.units is None and not rows.weighted for rows in sides)
    keys = [] if plain else [unit_keys(rows, at, 0) for at, rows in enumerate(sides)]
    units = [np.unique(each, return_inverse=True)[1] % _MOST_UNITS for each in keys]
    comparisons, raw = [], []
    for feature in dataset.schema.features:
        profile, columns = dataset.profiles[feature.name], [rows.features.get_column(feature.name) for rows in sides]
        comparisons.append(_compare(profile, columns[0], columns[1], weights, known, dataset.sample.weights))
        raw.append(_p_value(profile, comparisons[-1], columns, units, sides))
    found = [
        FeatureDrift(
            name=feature.name,
            kind=feature.kind,
            psi=comparison.psi,
            psi_reweighted=comparison.psi_reweighted,
            drifted=False,
            importance=float(importance.get(feature.name, 0.0)),
            p_value=float(p_value),
            kl=distances.kl(comparison.validation, comparison.production),
            jensen_shannon=distances.jensen_shannon(comparison.validation, comparison.production),
            histogram=comparison.histogram,
            note=_note(dataset, feature.name),
            metric_effect=effects.get(feature.name),
            batch_level=dataset.batch_features.status.get(feature.name),
        )
        for feature, comparison, p_value in zip(dataset.schema.features, comparisons, holm(raw), strict=True)
    ]
    return tuple(sorted(found, key=lambda drift: (-drift.importance, -drift.psi)))


def score_drift(dataset: Dataset, weights: Floats | None, known: Bools) -> tuple[float, float | None, Histogram] | None:
    """PSI before and after reweighting, and the histogram, of the score, the top score or the prediction."""
    ours, theirs = (signal(rows, dataset.schema.classes) for rows in (dataset.validation, dataset.sample))
    profile = dataset.output_profile
    if ours is None or theirs is None or profile is None or not profile.production.rows:
        return None
    weights = None if weights is None else weights[dataset.validation.usable]
    usable = dataset.sample.usable
    comparison = _compare(profile, ours, theirs, weights, known[usable], dataset.sample.weights[usable])
    return comparison.psi, comparison.psi_reweighted, comparison.histogram


def _compare(
    profile: Profile, ours: pl.Series, theirs: pl.Series, weights: Floats | None, known: Bools, mass: Floats
) -> _Comparison:
    """`mass` holds the own weights of the sample's rows."""
    bins = bins_of(profile)
    validation = bins.total(bins.validation, profile.validation.effective)
    production = bins.total(bins.production, profile.production.effective)
    reweighted, after = None, None
    if weights is not None and weights.sum() > 0 and known.any():
        reweighted = bins.total(bins.validation[profile.scale.place(ours)], effective_rows(weights))
        target = (
            production
            if known.all()
            else bins.total(bins.production[profile.scale.place(theirs)], effective_rows(known * mass))
        )
        after = distances.psi(reweighted, target)
    used = validation + production > 0

    def shares(counts: Floats) -> tuple[float, ...]:
        return tuple((counts[used] / counts.sum()).round(5).tolist())

    labels = tuple(label for label, shown in zip(bins.labels, used, strict=True) if shown)
    histogram = Histogram(
        labels, shares(validation), shares(production), None if reweighted is None else shares(reweighted)
    )
    return _Comparison(bins, validation, production, distances.psi(validation, production), after, histogram)


def _p_value(
    profile: Profile, comparison: _Comparison, columns: list[pl.Series], units: Sequence[Ints], sides: Sequence[Rows]
) -> float:
    counts = comparison.validation.astype(int), comparison.production.astype(int)
    if not units:
        return distances.p_value(*counts)
    bins = comparison.bins
    ours, theirs = (
        distances.share_covariance(side[profile.scale.place(column)], unit, len(bins.labels), rows.weights)
        for side, column, unit, rows in zip((bins.validation, bins.production), columns, units, sides, strict=True)
    )
    return distances.p_value(*counts, ours + theirs, min(int(unit.max()) + 1 for unit in units))


def _note(dataset: Dataset, name: str) -> str | None:
    messages = [finding.message.removeprefix(f"{name!r}: ") for finding in dataset.quality if finding.column == name]
    return " ".join(dict.fromkeys(messages)) or None
