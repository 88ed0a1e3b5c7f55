"""The four ways to a metric: each is label mass on some rows, summed by the same scorer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.metrics.curves import Curves
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import BUCKETED, Scorer, Tally
from shiftwatch.metrics.sums import ratio
from shiftwatch.stats.bootstrap import BUCKETS, PRIOR_ROWS, UNDEFINED, Draws, multipliers, prior_multipliers
from shiftwatch.stats.sampling import buckets_of, effective_size, scramble

Estimator = Literal["validation", "ipw", "expected", "observed"]
SideName = Literal["validation", "production"]
MEDIAN_ROWS = 20_000  # are enough to find a typical row
BLOCK_ROWS = 10_000  # a regressor's soft labels are two dozen numbers a row, and this many fit the processor's cache


class Picking(NamedTuple):
    """Of a side on which only rows that were picked have labels. Its `weights` are what those labels stand for."""

    shares: Floats  # of the population, for every row
    cells: Ints  # in each, the weights sum to the shares
    chances: Floats  # that a row got its label
    sampled: Floats  # that it is in the batch's sample


@dataclass(frozen=True)
class Side:
    """Rows with usable outputs, from the validation set or from the batch's sample."""

    outputs: Outputs
    labels: Floats  # class indices or numbers; NaN where there is none
    soft: LabelMass  # the outcome model's label distribution
    weights: Floats  # shares of the population; they sum to 1, or are all 0 where no weights exist
    buckets: Ints  # dependent rows share one
    own: Floats  # the rows' own weights
    picking: Picking | None = None

    @property
    def shares(self) -> Floats:
        return self.picking.shares if self.picking else self.weights

    @property
    def label_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.labels)))

    @property
    def inflation(self) -> float:
        """Scaling each cell's weights adds about one label's noise, and hides as much from the replicates."""
        return 1 + len(np.unique(self.picking.cells)) / max(1, effective_size(self.weights)) if self.picking else 1.0

    def scaled(self, labels: Floats | float, shares: Floats | float) -> "Side":
        picking = self.picking and self.picking._replace(shares=self.picking.shares * shares)
        return replace(self, weights=self.weights * labels, picking=picking)

    def terms(self, name: SideName, classes: int, real: Floats | None, soft: Floats | None) -> Iterator["Term"]:
        """The real labels and the soft ones, each with these weights."""
        labels = None if real is None else LabelMass.of(self.labels, classes, real)
        if soft is not None and classes:
            mass = self.soft.scaled(soft).mass
            labels = LabelMass(mass if labels is None else np.add(mass, labels.mass, out=mass))
        elif soft is not None:
            for rows in (slice(start, start + BLOCK_ROWS) for start in range(0, max(1, len(soft)), BLOCK_ROWS)):
                yield Term(self.outputs[rows], self.soft[rows].scaled(soft[rows]), self.buckets[rows], name)
        if labels is not None:
            yield Term(self.outputs, labels, self.buckets, name)

    def __getitem__(self, members: Bools | slice) -> "Side":
        if not isinstance(members, slice) and members.all():
            return self
        rows = np.arange(len(self.labels))[members]
        return Side(
            self.outputs[rows],
            self.labels[rows],
            self.soft[rows],
            self.weights[rows],
            self.buckets[rows],
            self.own[rows],
            self.picking and Picking._make(each[rows] for each in self.picking),
        )


class Term(NamedTuple):
    outputs: Outputs
    labels: LabelMass
    buckets: Ints
    side: SideName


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
    cell_errors: Floats | None = None  # (replicates, cells): the same for each cell's, where rows were picked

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
        return replace(self, production=self.production.scaled(factor, factor))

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
            return self.production, self.production.weights, self.production.inflation
        if estimator == "validation":
            return self.validation, self.validation.own, 1.0
        if estimator == "ipw" or not self.trust_outputs:
            return self.validation, self.validation.weights, self.ipw_inflation
        return self.validation, self.correction, self.expected_inflation

    def terms(self, estimator: Estimator) -> Iterator[Term]:
        (side, weights, _), batch = self._labelled(estimator), self.production
        if estimator == "observed":
            yield from side.terms(
                "production", self.classes, weights, batch.shares - weights if batch.picking else None
            )
        elif estimator == "expected" and self.trust_outputs:
            yield from batch.terms("production", self.classes, None, batch.shares)
            yield from side.terms("validation", self.classes, weights, -weights)
        else:
            yield from side.terms("validation", self.classes, weights, None)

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
            unseen = unseen + self.weight_noise(scorer)
        spread = Spread(unseen, inflation, effective_size(np.bincount(side.buckets, weights**2)))
        found = resample(scorer, self.tallies(scorer, estimator), self.seed, spread)
        if not side.picking:
            return found
        found = _less_noise(scorer, found, inflation)
        # The outcome model sharpens a figure that the picked labels give. It must neither supply one nor spoil one.
        plain = replace(self, production=replace(side, picking=None)).draws(scorer, estimator)
        return {name: found[name] if each.defined and found[name].defined else each for name, each in plain.items()}

    def picking_draws(self, scorer: Scorer) -> dict[str, Draws]:
        """The observed metrics, with the noise of picking alone: their intervals are for this very batch's figures."""
        side, picking = self.production, self.production.picking
        assert picking
        side = side.scaled(np.sqrt(1 - picking.chances), np.sqrt(1 - picking.sampled))
        side = replace(side, buckets=buckets_of(scramble(np.arange(len(side.labels)), self.seed)))  # rows, not units
        noisy = replace(self, production=side, cell_errors=cell_errors(side, self.seed))
        noise = (multipliers(self.seed, True) - 1) @ noisy.tallies(scorer, "observed")["production"].bucketed
        noise += noisy.weight_noise(scorer) + unseen_rows(scorer, side, side.weights, self.classes, self.seed, True)
        spread = Spread(noise, side.inflation, effective_size(np.bincount(side.buckets, side.weights**2)))
        whole = self.tallies(scorer, "observed")["production"]
        even = Tally(whole.exact, np.broadcast_to(whole.bucketed.mean(axis=0), whole.bucketed.shape))
        return _less_noise(scorer, resample(scorer, {"production": even}, self.seed, spread), side.inflation)

    def weight_noise(self, scorer: Scorer) -> Floats | float:
        """For each replicate, what the error in the weights of the classes and the cells adds to the observed sums."""
        side = self.production
        if self.arrival is None and not side.picking:
            return 0.0
        groupings: list[tuple[Floats, Ints]] = []
        if self.arrival is not None:
            groupings.append((self.arrival, np.nan_to_num(side.labels).astype(np.intp)))
        weighted = [LabelMass.of(side.labels, self.classes, side.weights)]
        if side.picking and self.cell_errors is not None:
            groupings.append((self.cell_errors, side.picking.cells))
            weighted.append(side.soft.scaled(-side.weights))
        return sum(
            errors @ scorer.tally(side.outputs, labels, groups, errors.shape[1]).bucketed
            for errors, groups in groupings
            for labels in weighted
        )


def _less_noise(scorer: Scorer, found: dict[str, Draws], inflation: float) -> dict[str, Draws]:
    """Noise inflates some metrics, as a calibration error. The replicates hold it twice, which shows by how much."""
    for name, power, least in (
        (each.name, each.noise_power, each.bounds[0]) for each in scorer.definitions if each.noise_power
    ):
        if (draws := found[name]).defined:
            raised = np.append(draws.value, draws.replicates) ** power
            excess = max(0.0, float(np.nanmean(raised[1:]) - raised[0])) / inflation
            less = np.append(raised[0] - excess, raised[1:] - 2 * excess)
            less = np.maximum(less, least) ** (1 / power)
            found[name] = replace(draws, value=float(less[0]), replicates=less[1:])
    return found


def cell_errors(side: Side, seed: int) -> Floats | None:
    """Each replicate scales the weights in a cell to the cell's size again. To first order, by this much."""
    if not side.picking:
        return None
    count = int(side.picking.cells.max(initial=0)) + 1
    places = side.buckets * count + side.picking.cells
    shares, weights = (
        np.bincount(places, each, BUCKETS * count).astype(float).reshape(-1, count)
        for each in (side.shares, side.weights)
    )
    return np.asarray((multipliers(seed, True) - 1) @ ratio(shares - weights, weights.sum(axis=0), otherwise=0.0))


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
        groups = [np.flatnonzero((kinds == kind) & (weights > 0)) for kind in (0, 1)]
        groups = [group for group in groups if len(group)]
        scores = outputs.scores if outputs.scores is not None and classes == 2 else kinds
        probes = [group[:: 1 + len(group) // MEDIAN_ROWS] for group in groups]
        rows = np.repeat([probe[np.argsort(scores[probe])[len(probe) // 2]] for probe in probes], 2)
        labels = (outputs.predicted[rows] + np.arange(len(rows)) % 2) % classes
        mass = np.repeat([each @ each / each.sum() for each in map(weights.take, groups)], 2)
    else:
        rows = np.argmax(weights * np.nan_to_num(side.labels - outputs.predicted) ** 2, keepdims=True)
        labels, mass = side.labels[rows], weights[rows]
    unseen = LabelMass.of(labels.astype(float), classes, mass)
    sums = scorer.tally(outputs[rows], unseen, np.arange(len(rows)), PRIOR_ROWS).bucketed
    for need, block in scorer.blocks(sums, BUCKETED).items():  # picks are thinnest where the scores are surest
        if isinstance(need, Curves) and not need.top_only and (need.strict or side.picking):
            block[:] += _unseen_at_the_top(scorer, need, outputs, weights, classes)
    return prior_multipliers(seed, stream) @ sums


def _unseen_at_the_top(scorer: Scorer, need: Curves, outputs: Outputs, weights: Floats, classes: int) -> Floats:
    """A right and a wrong row where each class scores highest: a strict threshold rests on the few errors there."""
    tops = np.where(weights > 0, need.scores(outputs), -np.inf).argmax(axis=1)
    rows, right = np.tile(tops, 2), np.arange(classes)[-len(tops) :]
    mass = np.minimum(weights[rows], weights @ weights / weights.sum())
    unseen = LabelMass.of(np.append(right, right + 1.0) % classes, classes, mass)
    sums = scorer.tally(outputs[rows], unseen, np.arange(2).repeat(len(tops)), PRIOR_ROWS).bucketed
    return scorer.blocks(sums, BUCKETED)[need]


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
