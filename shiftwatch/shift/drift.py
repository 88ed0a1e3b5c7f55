"""PSI for each feature and for the score, before and after reweighting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.dataset.histograms import Bins, bins_of
from shiftwatch.dataset.profile import SIGNAL, Profile, signal
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.schema import Feature
from shiftwatch.results.features import FeatureDrift, Histogram
from shiftwatch.shift.encoding import unit_keys
from shiftwatch.stats import psi as distances
from shiftwatch.stats.bootstrap import holm
from shiftwatch.stats.parallel import over_columns
from shiftwatch.stats.sampling import effective_rows

_MOST_UNITS = 2_000  # more are merged at random, which keeps them independent
Places = Callable[[int], Ints]  # for side 0 or 1, each row's bin in the profile


class _Reweighting(NamedTuple):
    validation: Floats
    production: Floats | None  # None where no row is set aside, so that the exact counts serve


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
    views = [rows.features for rows in sides]
    reweighting = _reweighting(weights, known, dataset.sample.weights)

    def compared(feature: Feature) -> tuple[_Comparison, float]:
        profile = dataset.profiles[feature.name]
        places = cache(lambda side: views[side].each(feature.name, profile.scale.place))
        comparison = _compare(profile, places, reweighting)
        return comparison, _p_value(comparison, places, units, sides)

    measured = over_columns(compared, dataset.schema.features, sum(map(len, sides)))
    comparisons, raw = [comparison for comparison, _ in measured], [p_value for _, p_value in measured]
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
    reweighting = _reweighting(weights, known[usable], dataset.sample.weights[usable])
    comparison = _compare(profile, lambda side: (ours, theirs)[side].each(SIGNAL, profile.scale.place), reweighting)
    return comparison.psi, comparison.psi_reweighted, comparison.histogram


def _reweighting(weights: Floats | None, known: Bools, mass: Floats) -> _Reweighting | None:
    """`mass` holds the own weights of the sample's rows."""
    if weights is None or not weights.sum() > 0 or not known.any():
        return None
    return _Reweighting(effective_rows(weights), None if known.all() else effective_rows(known * mass))


def _compare(profile: Profile, places: Places, reweighting: _Reweighting | None) -> _Comparison:
    bins = bins_of(profile)
    validation = bins.total(bins.validation, profile.validation.effective)
    production = bins.total(bins.production, profile.production.effective)
    reweighted, after = None, None
    if reweighting:
        size, (ours, theirs) = len(bins.validation), reweighting
        reweighted = bins.total(bins.validation, np.bincount(places(0), ours, size))
        target = production if theirs is None else bins.total(bins.production, np.bincount(places(1), theirs, size))
        after = distances.psi(reweighted, target)
    used = validation + production > 0

    def shares(counts: Floats) -> tuple[float, ...]:
        return tuple((counts[used] / counts.sum()).round(5).tolist())

    labels = tuple(label for label, shown in zip(bins.labels, used, strict=True) if shown)
    histogram = Histogram(
        labels, shares(validation), shares(production), None if reweighted is None else shares(reweighted)
    )
    return _Comparison(bins, validation, production, distances.psi(validation, production), after, histogram)


def _p_value(comparison: _Comparison, places: Places, units: Sequence[Ints], sides: Sequence[Rows]) -> float:
    counts = comparison.validation.astype(int), comparison.production.astype(int)
    if not units:
        return distances.p_value(*counts)
    bins = comparison.bins
    ours, theirs = (
        distances.share_covariance(bin_of[places(side)], units[side], len(bins.labels), sides[side].weights)
        for side, bin_of in enumerate((bins.validation, bins.production))
    )
    return distances.p_value(*counts, ours + theirs, min(int(unit.max()) + 1 for unit in units))


def _note(dataset: Dataset, name: str) -> str | None:
    messages = [finding.message.removeprefix(f"{name!r}: ") for finding in dataset.quality if finding.column == name]
    return " ".join(dict.fromkeys(messages)) or None
