"""Other models on the same rows, compared with the champion under the batch's mix."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs
from scipy.special import bdtr

from shiftwatch.arrays import Bools, Ints
from shiftwatch.dataset.columns.outcomes import improbable, why_not_probabilities
from shiftwatch.diagnostics.row_choice import ENOUGH_LABELS, NO_LABELS, NO_OVERLAP
from shiftwatch.estimation.estimators import Estimator, WeightedRows
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.mass import Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results import details
from shiftwatch.results.details import Challenger, McNemar
from shiftwatch.stats.bootstrap import Draws, holm

LEVEL = 0.05  # the customary one, after Holm's correction
DEPENDENT_RATIO, DEPENDENT_SLACK = 1.5, 4  # of the variance of wins over that of independent rows; choices


class ChallengerOutputs(NamedTuple):
    """A challenger's outputs, aligned with a WeightedRows' rows."""

    validation: Outputs
    validation_usable: Bools
    production: Outputs
    production_usable: Bools


class _Pair(NamedTuple):
    champion: Draws
    challenger: Draws
    rows: int = 0

    @staticmethod
    def missing(reason: str) -> "_Pair":
        return _Pair(Draws.missing(reason), Draws.missing(reason))

    @property
    def difference(self) -> Draws:
        return self.challenger - self.champion

    def gain(self, metric: Definition) -> Draws:
        """Positive where the challenger is better."""
        return self.difference if metric.higher_is_better else self.champion - self.challenger


def compare_challengers(
    weighted: WeightedRows,
    labelled: WeightedRows | None,
    challengers: Mapping[str, ChallengerOutputs],
    labelled_challengers: Mapping[str, ChallengerOutputs],
    primary: Definition,
    expected: bool,
) -> tuple[Challenger, ...]:
    """Without labels the difference is plain IPW, which treats both models alike.

    The doubly robust estimate would not: its soft labels start from the champion's score, so wherever its correction
    fades, the champion is the judge of its own case.
    """
    if not challengers:
        return ()
    level = _measure(weighted, primary, "expected") if expected else Draws.missing(NO_OVERLAP)
    found = []
    for name, outputs in challengers.items():
        label_free = _compare(weighted, outputs, primary, "ipw") if expected else _Pair.missing(NO_OVERLAP)
        observed, mcnemar = _Pair.missing(NO_LABELS), None
        if labelled is not None:
            observed = _compare(labelled, labelled_challengers[name], primary, "observed")
            mcnemar = _mcnemar(labelled, labelled_challengers[name]) if labelled.classes else None
        by_labels = observed.difference.defined and (
            observed.rows >= ENOUGH_LABELS or not label_free.difference.defined
        )
        estimator: details.LabelSource = "observed" if by_labels else "expected"
        gain = (observed if by_labels else label_free).gain(primary)
        weights = weighted.production.weights
        found.append(
            Challenger(
                name=name,
                metric=primary.name,
                expected=(level - (label_free.champion - label_free.challenger)).estimate(primary.bounds),
                observed=observed.challenger.estimate(primary.bounds),
                expected_difference=label_free.difference.estimate(),
                observed_difference=observed.difference.estimate(),
                basis=estimator,
                p_value=gain.p_value() if gain.defined else None,
                outcome="better" if gain.value > 0 else "worse",
                mcnemar=mcnemar,
                scored_share=float(weights[outputs.production_usable].sum() / (weights.sum() or 1)),
            )
        )
    return _corrected(found)


def _corrected(found: list[Challenger]) -> tuple[Challenger, ...]:
    """Holm's correction over challengers, for each of the two tests. An outcome stands only if it survives."""
    paired = iter(holm([one.p_value for one in found if one.p_value is not None]).tolist())
    exact = iter(holm([one.mcnemar.p_value for one in found if one.mcnemar is not None]).tolist())

    def corrected(one: Challenger) -> Challenger:
        p_value = None if one.p_value is None else next(paired)
        outcome = one.outcome if p_value is not None and p_value < LEVEL else "unclear"
        mcnemar = None if one.mcnemar is None else structs.replace(one.mcnemar, p_value=next(exact))
        return structs.replace(one, p_value=p_value, outcome=outcome, mcnemar=mcnemar)

    return tuple(map(corrected, found))


def _measure(weighted: WeightedRows, metric: Definition, estimator: Estimator) -> Draws:
    scorer = Scorer([metric], weighted.classes, [weighted.validation.outputs, weighted.production.outputs])
    return weighted.draws(scorer, estimator)[metric.name]


def _compare(
    weighted: WeightedRows, outputs: ChallengerOutputs, metric: Definition, estimator: Literal["ipw", "observed"]
) -> _Pair:
    """Both models on the rows that both scored, under the same replicates."""
    if reason := metric.unavailable or _unfit(outputs, weighted.validation.outputs, metric):
        return _Pair.missing(reason)
    # Each estimator reads one side only, so the other is left empty.
    kept = outputs.validation_usable & (estimator == "ipw"), outputs.production_usable & (estimator == "observed")
    champion = weighted.where(*kept)
    challenger = champion.with_outputs(outputs.validation[kept[0]], outputs.production[kept[1]])
    ours, theirs = (e.validation if estimator == "ipw" else e.production for e in (champion, challenger))
    counted = (ours.weights > 0) & ~np.isnan(ours.labels)
    if not counted.any():
        return _Pair.missing("The challenger scored none of these rows.")
    held = _measure(champion, metric, estimator)
    if metric.reads == "predictions":
        # Only rows where the models disagree tell them apart, and a handful of those is a small sample.
        disputed = int(np.count_nonzero(counted & (ours.outputs.predicted != theirs.outputs.predicted)))
        held = replace(held, freedom=min(held.freedom, max(1, disputed - 1)))
    return _Pair(held, _measure(challenger, metric, estimator), int(counted.sum()))


def _unfit(outputs: ChallengerOutputs, champion: Outputs, metric: Definition) -> str | None:
    """Why the challenger's outputs cannot give this metric."""
    if outputs.validation.scores is None or outputs.production.scores is None:
        lacks = metric.needs_scores or (metric.reads == "either" and champion.scores is not None)
        return f"The challenger has no scores, which {metric.name} needs." if lacks else None
    if metric.reads == "either" and champion.scores is None:
        return f"The challenger has scores and the champion has none, so {metric.name} would differ in kind."
    sides = (outputs.validation, outputs.validation_usable), (outputs.production, outputs.production_usable)
    if metric.reads == "probabilities" and any(why_not_probabilities(*side) for side in sides):
        return "The challenger's scores are not probabilities."
    if metric.reads == "predictions" and champion.scores is not None and not improbable(champion.scores).any():
        scales = {_scale(side[usable]) for side, usable in sides if usable.any()}
        if len(scales) > 1 or "other" in scales:
            return "The challenger's scores are on another scale, so the threshold does not fit them."
    return None


def _scale(outputs: Outputs) -> Literal["fitting", "margins", "other"]:
    """Scores by class need no threshold, and margins have their own at 0."""
    if (scores := outputs.scores) is None or scores.ndim > 1 or not improbable(scores).any():
        return "fitting"
    return "margins" if (scores < 0).any() and (outputs.predicted == (scores >= 0)).all() else "other"


def _mcnemar(labelled: WeightedRows, outputs: ChallengerOutputs) -> McNemar | None:
    side = labelled.production
    rows = outputs.production_usable & (side.weights > 0) & ~np.isnan(side.labels)
    labels = side.labels[rows]
    wins = (outputs.production.predicted[rows] == labels).astype(int) - (side.outputs.predicted[rows] == labels)
    if not rows.any() or np.ptp(side.own[rows]) or _dependent(wins, side.buckets[rows]):
        return None
    lost, won = int((wins < 0).sum()), int((wins > 0).sum())
    p_value = min(1.0, 2 * float(bdtr(min(lost, won), lost + won, 0.5)))
    return McNemar(lost, won, won / lost if lost else None, p_value)


def _dependent(wins: Ints, buckets: Ints) -> bool:
    """Whether wins vary between buckets far more than independent rows would make them. The exact test then lies."""
    centred = wins - wins.mean()
    between_buckets = np.square(np.bincount(buckets, centred)).sum()
    return bool(between_buckets > DEPENDENT_RATIO * np.square(centred).sum() + DEPENDENT_SLACK)
