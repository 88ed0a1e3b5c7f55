"""The label-free half of an audit: shift, unknown territory and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.encoding import canonical_order
from shiftwatch.shift.model import ShiftModel, fit_shift_model, spread_out
from shiftwatch.shift.overlap import UnknownRegions, find_unknown_regions
from shiftwatch.shift.propensity.weights import Weighting
from shiftwatch.stats.sampling import effective_size

FEWEST_ROWS = 50  # a side; a choice, below which a share is not known to within 14 points
FEWEST_UNITS = 8  # groups of dependent rows; a choice
MOST_UNKNOWN = 0.5  # beyond this share, weights would speak for a minority of the batch, so they give no estimate


@dataclass(frozen=True)
class SortedRows:
    """One side's rows in canonical order, and where each stands."""

    rows: Rows
    order: Ints
    by_rule: list[Bools]
    known: Bools

    @property
    def known_share(self) -> float:
        return self.rows.share(self.known)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


@dataclass(frozen=True)
class Comparison:
    validation: SortedRows
    production: SortedRows  # the sample, where the batch is large
    shift_model: ShiftModel | None  # None where there are too few rows, or no feature
    unknown_regions: UnknownRegions
    weighting: Weighting | None  # None where, besides, too few rows of either side are in known territory

    @cached_property
    def weights(self) -> Floats:
        """One for each validation row, its own weight included, with mean 1; 0 in unknown territory."""
        own, known = self.validation.rows.weights, self.validation.known
        if not self.weighting:
            return np.asarray(own / own.mean())
        return np.asarray(spread_out(self.weighting.own * self.weighting.ratios, known) / known.mean())

    @property
    def estimable(self) -> bool:
        return self.weighting is not None and self.production.known_share >= 1 - MOST_UNKNOWN


def rows_needed(rows: Rows) -> int:
    """How many rows of this kind are the fewest worth comparing."""
    return max(FEWEST_ROWS, -(-FEWEST_UNITS * len(rows) // max(1, rows.unit_count)))


def enough(rows: Rows) -> bool:
    return round(effective_size(rows.weights)) >= rows_needed(rows)


def in_order(rows: Rows) -> Rows:
    return arrange(rows)[0]


def arrange(rows: Rows) -> tuple[Rows, Ints]:
    order = canonical_order(rows)
    return rows[order], order


def compare(
    dataset: Dataset, arranged: Sequence[tuple[Rows, Ints]], settings: AuditSettings, cache: Cache, label_free: Cache
) -> Comparison:
    """`arranged` holds validation and the sample, which the outcome model needs too."""
    (validation, own_order), (sample, order) = arranged
    sides, orders = (validation, sample), (own_order, order)
    found, regions = None, UnknownRegions()
    logits: tuple[Floats | None, ...] = (None, None)
    if dataset.schema.features and all(map(enough, sides)):
        features = [feature for feature in dataset.schema.features if feature.name not in dataset.batch_features.status]
        found = fit_shift_model(features, *sides, settings, cache)
        regions = find_unknown_regions(found, dataset, settings.seed, label_free)
        logits = found.split(found.propensity.logit)
    placed = []
    for rows, order, logit in zip(sides, orders, logits, strict=True):
        by_rule, unknown = regions.masks(rows, logit)
        placed.append(SortedRows(rows, order, by_rule, ~unknown))
    placed[0] = replace(placed[0], known=placed[0].known & dataset.batch_features.in_subpopulation(sides[0]))
    weighting = None
    if found and min(np.count_nonzero(side.rows.weights[side.known]) for side in placed) >= FEWEST_ROWS // 2:
        weighting = found.weighting(np.concatenate([side.known for side in placed]), settings.seed)
    return Comparison(placed[0], placed[1], found, regions, weighting)
