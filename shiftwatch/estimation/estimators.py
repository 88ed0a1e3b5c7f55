"""The four ways to a metric: each is label mass on some rows, summed by the same scorer."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.stats.bootstrap import BUCKETS, PRIOR_ROWS, UNDEFINED, Draws, multipliers, prior_multipliers
from shiftwatch.stats.sampling import effective_size

Estimator = Literal["validation", "ipw", "expected", "observed"]


@dataclass(frozen=True)
class Side:
    """Rows with usable outputs, from the validation set or from the batch's sample."""

    outputs: Outputs
    labels: Floats  # class indices or numbers; NaN where there is none
    soft: LabelMass  # the outcome model's label distribution
    weights: Floats  # shares of the population; they sum to 1, or are all 0 where no weights exist
    buckets: Ints  # dependent rows share one
    own: Floats  # the rows' own weights

    def __getitem__(self, rows: Bools) -> "Side":
        return Side(
            self.outputs[rows],
            self.labels[rows],
            self.soft[rows],
            self.weights[rows],
            self.buckets[rows],
            self.own[rows],
        )


class Term(NamedTuple):
    outputs: Outputs
    labels: LabelMass
    buckets: Ints
    side: Literal["validation", "production"]


class Spread(NamedTuple):
    """What resampling the buckets leaves out."""

    unseen: Floats | float
    inflation: float = 1.0
    freedom: float = np.inf  # Satterthwaite's: a few heavy weights make the variance itself uncertain


@dataclass(frozen=True)
class WeightedRows:
    validation: Side
    production: Side
    correction: Floats  # the weight of each validation row's residual in `expected`
    classes: int  # 0 for regression
    seed: int
    ipw_inflation: float = 1.0  # how far the bootstrap, which holds the models fixed, understates the error
    expected_inflation: float = 1.0
    trust_outputs: bool = True  # False where the outputs moved more than the inputs: `expected` is then `ipw`
    arrival: Floats | None = None  # (replicates, classes + 1): the relative error of each class's weight in `observed`

    def where(self, validation: Bools, production: Bools) -> "WeightedRows":
        """A slice of the rows. Weights keep their scale, so mass sums to the slice's share."""
        return replace(
            self,
            validation=self.validation[validation],
            production=self.production[production],
            correction=self.correction[validation],
        )

    def rescaled(self, factor: float) -> "WeightedRows":
        """For a random part of the production rows, which must weigh as much as the whole."""
        return replace(self, production=replace(self.production, weights=self.production.weights * factor))

    def with_outputs(self, validation: Outputs, production: Outputs) -> "WeightedRows":
        """The same rows and replicates under another model or threshold, so that differences are paired."""
        return replace(
            self,
            validation=replace(self.validation, outputs=validation),
            production=replace(self.production, outputs=production),
        )

    def _labelled(self, estimator: Estimator) -> tuple[Side, Floats, float]:
        """The rows whose real labels an estimator reads, their weights, and the inflation of its error."""
        if estimator == "observed":
            return self.production, self.production.weights, 1.0
        if estimator == "validation":
            return self.validation, self.validation.own, 1.0
        if estimator == "ipw" or not self.trust_outputs:
            return self.validation, self.validation.weights, self.ipw_inflation
        return self.validation, self.correction, self.expected_inflation

    def terms(self, estimator: Estimator) -> list[Term]:
        (side, weights, _), batch = self._labelled(estimator), self.production
        labels = LabelMass.of(side.labels, self.classes).scaled(weights)
        actual = Term(side.outputs, labels, side.buckets, "production" if estimator == "observed" else "validation")
        if estimator != "expected" or not self.trust_outputs:
            return [actual]
        modelled = Term(batch.outputs, batch.soft.scaled(batch.weights), batch.buckets, "production")
        return [modelled, actual, actual._replace(labels=side.soft.scaled(-weights))]

    def tallies(self, scorer: Scorer, estimator: Estimator) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for outputs, labels, buckets, side in self.terms(estimator):
            tally = scorer.tally(outputs, labels, buckets, BUCKETS)
            totals[side] = totals[side] + tally if side in totals else tally
        return totals

    def draws(self, scorer: Scorer, estimator: Estimator) -> dict[str, Draws]:
        side, weights, inflation = self._labelled(estimator)
        unseen = unseen_rows(scorer, side, weights, self.classes, self.seed, estimator == "observed")
        if estimator == "observed":
            unseen = unseen + self.arrival_noise(scorer)
        spread = Spread(unseen, inflation, effective_size(np.bincount(side.buckets, weights**2)))
        return resample(scorer, self.tallies(scorer, estimator), self.seed, spread)

    def arrival_noise(self, scorer: Scorer) -> Floats | float:
        """For each replicate, what the error in the classes' weights adds to the observed sums."""
        if self.arrival is None:
            return 0.0
        ((outputs, labels, *_),) = self.terms("observed")
        by_class = scorer.tally(outputs, labels, self.production.labels.astype(np.intp), self.classes + 1)
        return np.asarray(self.arrival @ by_class.bucketed)


def unseen_rows(scorer: Scorer, side: Side, weights: Floats, classes: int, seed: int, stream: int) -> Floats | float:
    """For each replicate, the sums of a few rows that could have been drawn and were not.

    A bootstrap cannot show an event that the sample lacks: 3 right out of 3 would have no interval at all. So a
    classifier gets a right and a wrong row (for each prediction, if binary), and a regressor its worst row again.
    """
    weights, outputs = np.where(np.isnan(side.labels), 0, weights), side.outputs
    if not weights.any():
        return 0.0
    if classes:
        kinds = outputs.predicted if classes == 2 else np.zeros(len(weights))
        groups = [np.flatnonzero((kinds == kind) & (weights > 0)) for kind in np.unique(kinds[weights > 0])]
        scores = outputs.scores if outputs.scores is not None and classes == 2 else kinds
        rows = np.repeat([group[np.argsort(scores[group])[len(group) // 2]] for group in groups], 2)
        labels = (outputs.predicted[rows] + np.arange(len(rows)) % 2) % classes
        mass = np.repeat([weights[group] @ weights[group] / weights[group].sum() for group in groups], 2)
    else:
        rows = np.argmax(weights * np.nan_to_num(side.labels - outputs.predicted) ** 2, keepdims=True)
        labels, mass = side.labels[rows], weights[rows]
    unseen = LabelMass.of(labels.astype(float), classes).scaled(mass)
    tally = scorer.tally(outputs[rows], unseen, np.arange(len(rows)), PRIOR_ROWS)
    return prior_multipliers(seed, stream) @ tally.bucketed


def resample(scorer: Scorer, tallies: dict[str, Tally], seed: int, spread: Spread) -> dict[str, Draws]:
    """Exact values, with replicates from resampling each side's buckets."""
    exact = np.sum([tally.exact for tally in tallies.values()], axis=0)
    whole = np.sum([tally.bucketed.sum(axis=0) for tally in tallies.values()], axis=0)
    sums = spread.unseen + sum(multipliers(seed, side == "production") @ t.bucketed for side, t in tallies.items())
    filled = [int(tally.bucketed.any(axis=1).sum()) for tally in tallies.values()]
    if max(filled) == 1:
        reason = "One row, or one group of dependent rows, is too little to estimate from."
        return dict.fromkeys(scorer.values(exact), Draws.missing(reason))
    freedom = max(1.0, min(min(filter(None, filled), default=0) - 1, spread.freedom or np.inf))
    replicates = scorer.replicates(np.vstack([whole, sums]))
    return {
        name: Draws(value, value + spread.inflation * (replicates[name][1:] - replicates[name][0]), freedom)
        if np.isfinite(value)
        else Draws.missing(scorer.reason(name, exact) or UNDEFINED)
        for name, value in scorer.values(exact).items()
    }
