"""The four ways to a metric: each is label mass on some rows, summed by the same scorer."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer, Tally
from shiftwatch.stats.bootstrap import BUCKETS, Draws, multipliers

Basis = Literal["validation", "ipw", "expected", "observed"]


@dataclass(frozen=True)
class Side:
    """Rows with usable outputs, from the validation set or from the batch's sample."""

    outputs: Outputs
    labels: Floats  # class indices or numbers; NaN where there is none
    soft: LabelMass  # the outcome model's label distribution
    weights: Floats  # shares of the batch outside unknown territory; they sum to 1, and are 0 inside it
    buckets: Ints  # dependent rows share one

    def __getitem__(self, rows: Bools) -> "Side":
        return Side(self.outputs[rows], self.labels[rows], self.soft[rows], self.weights[rows], self.buckets[rows])


class Term(NamedTuple):
    outputs: Outputs
    labels: LabelMass
    buckets: Ints
    side: Literal["validation", "production"]


@dataclass(frozen=True)
class Evidence:
    validation: Side
    production: Side
    correction: Floats  # the weight of each validation row's residual in `expected`
    classes: int  # 0 for regression
    seed: int

    def where(self, validation: Bools, production: Bools) -> "Evidence":
        """The same evidence on a slice. Weights keep their scale, so mass sums to the slice's share."""
        return replace(
            self,
            validation=self.validation[validation],
            production=self.production[production],
            correction=self.correction[validation],
        )

    def with_outputs(self, validation: Outputs, production: Outputs) -> "Evidence":
        """The same rows and replicates under another model or threshold, so that differences are paired."""
        return replace(
            self,
            validation=replace(self.validation, outputs=validation),
            production=replace(self.production, outputs=production),
        )

    def terms(self, basis: Basis) -> list[Term]:
        validation, production = self.validation, self.production

        def term(side: Side, labels: LabelMass, weights: Floats) -> Term:
            name: Literal["validation", "production"] = "validation" if side is validation else "production"
            return Term(side.outputs, labels.scaled(weights), side.buckets, name)

        if basis == "observed":
            return [term(production, LabelMass.of(production.labels, self.classes), production.weights)]
        actual = LabelMass.of(validation.labels, self.classes)
        if basis == "validation":
            return [term(validation, actual, np.ones(len(validation.labels)))]
        if basis == "ipw":
            return [term(validation, actual, validation.weights)]
        return [
            term(production, production.soft, production.weights),
            term(validation, actual, self.correction),
            term(validation, validation.soft, -self.correction),
        ]

    def tallies(self, scorer: Scorer, basis: Basis) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for outputs, labels, buckets, side in self.terms(basis):
            tally = scorer.tally(outputs, labels, buckets, BUCKETS)
            totals[side] = totals[side] + tally if side in totals else tally
        return totals

    def draws(self, scorer: Scorer, basis: Basis) -> dict[str, Draws]:
        return resample(scorer, self.tallies(scorer, basis), self.seed)


def resample(scorer: Scorer, tallies: dict[str, Tally], seed: int) -> dict[str, Draws]:
    """Exact values, with replicates from resampling each side's buckets."""
    exact = np.sum([tally.exact for tally in tallies.values()], axis=0)
    whole = np.sum([tally.bucketed.sum(axis=0) for tally in tallies.values()], axis=0)
    sums = np.sum([multipliers(seed, side == "production") @ t.bucketed for side, t in tallies.items()], axis=0)
    freedom = max(1, min(int(tally.bucketed.any(axis=1).sum()) for tally in tallies.values()) - 1)
    values, replicates = scorer.values(exact), scorer.replicates(np.vstack([whole, sums]))
    return {
        name: Draws(value, replicates[name][1:] - replicates[name][0] + value, freedom, scorer.reason(name, exact))
        for name, value in values.items()
    }
