"""The comparison's figures, as the audit stores them."""

from itertools import pairwise

import numpy as np
from scipy.special import expit

from shiftwatch.arrays import Floats, Ints
from shiftwatch.results.audit import Overlap, Region, Shift, Weights
from shiftwatch.results.features import Histogram
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import Comparison
from shiftwatch.stats.sampling import effective_size
from shiftwatch.stats.separation import placements

WEIGHT_EDGES = (0, 0.1, 0.25, 0.5, 0.8, 1.25, 2, 4, 10, 20, np.inf)
PROPENSITY_EDGES = np.linspace(0, 1, 11)
LOWEST_AUC = 0.45  # no true one is under 0.5, so a lower one comes from cross-fitting on few units; a choice


def describe_shift(comparison: Comparison, settings: AuditSettings) -> Shift:
    learner = settings.learner if isinstance(settings.learner, str) else type(settings.learner).__name__
    if not (found := comparison.shift_model):
        return Shift(None, None, None, None, learner)
    own, other = found.split(found.logit)
    weights = comparison.weights if comparison.weighting else None
    own_mass, mass = found.split(found.weights)
    known = mass * comparison.production.known
    left = None if weights is None else float(np.average(placements(other, own, weights), weights=known))
    histogram = Histogram(
        tuple(f"{low:.1f} to {high:.1f}" for low, high in pairwise(PROPENSITY_EDGES)),
        _shares(expit(own), PROPENSITY_EDGES, own_mass),
        _shares(expit(other), PROPENSITY_EDGES, mass),
        None if weights is None else _shares(expit(own), PROPENSITY_EDGES, weights),
    )
    if (apart := found.separation()).auc < LOWEST_AUC:  # nothing was found, and the error is as large as it shows
        apart, left = apart._replace(auc=0.5, high=1 - apart.low), None
    return Shift(*apart, learner, left, propensity=histogram)


def describe_weights(comparison: Comparison, labelled_ess: float | None) -> Weights:
    """Where only some validation rows have labels, the estimates rest on those, and so does the ESS."""
    if not (weighting := comparison.weighting):
        return Weights(None, None, None)
    weights = comparison.weights
    ess, clipped = labelled_ess or effective_size(weights), np.mean(np.exp(weighting.validation) > weighting.limit)
    bins = tuple(f"{low:g} to {high:g}" if high < np.inf else f"over {low:g}" for low, high in pairwise(WEIGHT_EDGES))
    shares = _shares(weights, np.array(WEIGHT_EDGES))
    return Weights(ess, ess / len(weights), float(weights.max()), weighting.limit, float(clipped), bins, shares)


def describe_overlap(comparison: Comparison, by_rule: Ints, mass: Floats, extrapolated: float) -> Overlap:
    """`mass` is the weight of the whole batch, of its unknown rows, of those in no rule, and of each rule's."""
    unknown, diffuse, *shares = (mass[1:] / mass[0]).tolist()
    rules = comparison.unknown_regions.rules
    counted = zip(rules, by_rule.tolist(), comparison.validation.by_rule, shares, strict=True)
    regions = [
        Region(rule.description, rule.sql, count, int(validated.sum()), share, rule.features)
        for rule, count, validated, share in counted
    ]
    regions.sort(key=lambda region: -region.production_rows)
    return Overlap(unknown, tuple(regions), diffuse, extrapolated)


def _shares(values: Floats, edges: Floats, weights: Floats | None = None) -> tuple[float, ...]:
    counts = np.bincount(np.searchsorted(edges[1:-1], values, "right"), weights, len(edges) - 1)
    return tuple((counts / counts.sum()).round(5).tolist())
