"""The primary metric by slice: those that the user names, and those where the model falls furthest short."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shiftwatch.arrays import Bools
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.schema import Feature
from shiftwatch.estimation.metric_draws import NO_LABELS, worsening
from shiftwatch.estimation.populations import Population, Populations
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.details import Segment
from shiftwatch.shift.conditions import Among, Between, Rule, between, round_between, rule_of
from shiftwatch.shift.encoding import Encoder, level_counts, sorted_numbers
from shiftwatch.stats import boxes
from shiftwatch.stats.bootstrap import Draws
from shiftwatch.stats.sampling import pick

FEWEST_ROWS = 20  # a smaller slice has no interval worth reading
MOST_LEVELS = 200  # of a named column: more would not be read
MOST_VALUES_APART = 12  # a numeric column with more distinct values is cut at its quartiles
MOST_FOUND = 3  # more would not be read
SEARCH_ROWS = 30_000  # more cost time and find the same slices
FEWEST_SEARCHED = 5 * FEWEST_ROWS  # leaves room for a slice and the rest
WILD_SHARE = 0.002  # of losses at each end are clipped, so that one row makes no slice
CONFIRMED = 0.01  # the p-value at which held-out rows show a slice to be worse than the rest
WORTH_CONFIRMING = 4.0  # standard errors; a search through noise alone reaches about 3.5


@dataclass(frozen=True)
class _Slice:
    rule: Rule
    found: bool
    shares: tuple[float, float]  # of production, of validation
    labelled_rows: int
    validation: Draws
    expected: Draws
    expected_on_labelled: Draws
    observed: Draws
    overall: Draws | None

    @property
    def gap(self) -> Draws:
        return self.observed - self.expected_on_labelled


def find_segments(
    populations: Populations, scored: Rows, named: Sequence[Feature], encoder: Encoder | None, scorer: Scorer, seed: int
) -> tuple[Segment, ...]:
    """`scored` is the batch with its unknown rows, and `scorer` holds the one metric."""
    (definition,), whole = scorer.definitions, populations.batch.whole
    batch = populations.batch.production if whole else scored
    rules = [rule for feature in named for rule in _named_rules(feature, batch.segments)]
    slices = [_measure(rule, populations, scorer) for rule in rules]
    if encoder and populations.labelled and populations.labelled.estimable:
        slices += _searched(populations, populations.labelled, encoder, scorer, seed)
    return tuple(
        Segment(
            each.rule.description,
            each.rule.sql,
            each.found,
            *each.shares,
            each.labelled_rows,
            each.validation.estimate(definition.bounds),
            each.expected.estimate(definition.bounds),
            each.observed.estimate(definition.bounds),
            each.gap.estimate(),
            gap_p_value=each.gap.p_value(),
            overall=each.overall.estimate(definition.bounds) if each.overall else None,
            overall_share=None
            if whole
            else batch.share(each.rule.mask(batch.features if each.found else batch.segments)),
        )
        for each in slices
    )


def _named_rules(feature: Feature, segments: Columns) -> Iterator[Rule]:
    conditions: list[Between | Among] = [Among(feature, (None,))]
    if feature.kind == "categorical":
        conditions += [
            Among(feature, (level,)) for level in level_counts(feature.name, segments)["level"][:MOST_LEVELS]
        ]
    elif len(values := sorted_numbers(column := segments[feature.name])):
        distinct = np.unique(values)
        tops = (
            distinct if len(distinct) <= MOST_VALUES_APART else np.quantile(values, [0.25, 0.5, 0.75], method="lower")
        )
        above = np.unique(np.searchsorted(distinct, tops, "right"))
        cuts = [round_between(float(distinct[at - 1]), float(distinct[at])) for at in above if at < len(distinct)]
        conditions += [
            between(feature, *ends, column) if feature.integral else Between(feature, *ends)
            for ends in pairwise([-np.inf, *cuts, np.inf])
        ]
    return (Rule((c,)) for c in conditions if segments.each(feature.name, c.mask).sum() >= FEWEST_ROWS)


def _measure(rule: Rule, populations: Populations, scorer: Scorer, confirming: Bools | None = None) -> _Slice:
    """`confirming` marks the labelled rows that a found slice is judged on."""
    name, batch, labelled = scorer.definitions[0].name, populations.batch, populations.labelled

    def inside(rows: Rows) -> Bools:
        return rule.mask(rows.segments if confirming is None else rows.features)

    own, other = inside(batch.validation), inside(batch.production)
    weighted = batch.weighted.where(own, other)
    unsure = Draws.missing("Too few validation rows are in this segment to set an expectation.")
    too_few = Draws.missing("Too few labelled rows are in this segment.")
    validated = own.sum() >= FEWEST_ROWS
    estimable = validated and other.sum() >= FEWEST_ROWS
    expected = Draws.missing("This segment lies in unknown territory.") if validated else unsure
    if not batch.estimable:
        expected = Draws.missing("No estimate is possible for this batch.")
    elif estimable:
        expected = weighted.draws(scorer, "expected")[name]
    on_labelled, observed, rows = expected, Draws.missing(NO_LABELS), 0
    if labelled:
        judged = inside(labelled.production) & (True if confirming is None else confirming)
        seen = labelled.weighted.where(own, judged)
        rows = seen.production.label_count
        observed = seen.draws(scorer, "observed")[name] if rows >= FEWEST_ROWS else too_few
        if labelled is not batch or confirming is not None:
            if confirming is not None:
                seen = seen.rescaled(1 / confirming.mean())
            on_labelled = expected if not expected.defined else Draws.missing(populations.why_no_gap)
            if estimable and labelled.estimable:
                on_labelled = seen.draws(scorer, "expected")[name]
    overall = None
    if populations.overall and populations.overall is not labelled:
        members = inside(populations.overall.production)
        if members.sum() > (inside(labelled.production).sum() if labelled else 0):
            seen = populations.overall.weighted.where(own, members)
            rows = seen.production.label_count
            overall = seen.draws(scorer, "observed")[name] if rows >= FEWEST_ROWS else too_few
    validation = weighted.draws(scorer, "validation")[name] if validated else unsure
    shares = float(weighted.production.weights.sum()), batch.validation.share(own)
    return _Slice(rule, confirming is not None, shares, rows, validation, expected, on_labelled, observed, overall)


def _searched(
    populations: Populations, labelled: Population, encoder: Encoder, scorer: Scorer, seed: int
) -> Iterator[_Slice]:
    """Half of the labelled rows pick the slices; the other half must agree that each is worse than the rest."""
    (definition,), side = scorer.definitions, labelled.weighted.production
    confirming = side.buckets % 2 == 1
    rows = np.flatnonzero(~confirming & ~np.isnan(side.labels))
    rows = rows[pick(len(rows), SEARCH_ROWS, seed)]
    if len(rows) < FEWEST_SEARCHED or not confirming.any():
        return
    actual = LabelMass.of(side.labels[rows], labelled.weighted.classes)
    losses = [scorer.row_losses(definition.name, side.outputs[rows], labels) for labels in (actual, side.soft[rows])]
    excess = np.clip(losses[0] - losses[1], *np.quantile(losses[0] - losses[1], [WILD_SHARE, 1 - WILD_SHARE]))
    excess *= side.own[rows] / (side.own[rows].mean() or 1)
    picking = labelled.production[rows]
    codes, open_rows = encoder.encode(picking), np.ones(len(rows))
    for _ in range(MOST_FOUND):
        centred = (excess - np.average(excess, weights=open_rows)) * open_rows
        total = open_rows.sum()

        def merit(lost: np.ndarray, count: np.ndarray, total: float = total) -> np.ndarray:
            return np.asarray(lost / np.sqrt((count + FEWEST_ROWS) * (1 - count / total) + FEWEST_ROWS))

        box = boxes.search(codes, centred, open_rows, merit, range(len(codes.sizes)))
        inside = boxes.contains(box, codes) & (open_rows > 0)
        if not inside.any() or merit(centred[inside].sum(), inside.sum()) <= WORTH_CONFIRMING * centred.std():
            return
        rule = rule_of(box, encoder, picking.features)
        found = _measure(rule, populations, scorer, confirming)
        everywhere = _measure(Rule(()), populations, scorer, confirming)
        beyond = found.gap - everywhere.gap
        if beyond.p_value() > CONFIRMED or worsening(definition, beyond.value) <= 0:
            return
        yield found
        open_rows[inside] = 0
        if open_rows.sum() < FEWEST_SEARCHED:
            return
