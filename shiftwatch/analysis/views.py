"""The two views of a batch that metrics are estimated on: all its known rows, and the labelled ones among them."""

from dataclasses import dataclass, replace

import numpy as np

from shiftwatch.analysis.comparison import Comparison, enough, in_order
from shiftwatch.analysis.evidence import Evidence
from shiftwatch.analysis.matching import Reference, judgeable, outputs_of, subset
from shiftwatch.analysis.shift import contrast
from shiftwatch.arrays import Bools, Floats
from shiftwatch.data.parts import Census
from shiftwatch.data.rows import Rows
from shiftwatch.data.survey import Survey
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.separation import placements
from shiftwatch.stats.weights import Weighting

NEARLY_ALL = 0.99  # rows missing beyond this share may differ from the rest, so the weights are fitted again
ONE_CLASS_BY_CHANCE = 1e-3
ONE_CLASS = "The labels that have arrived are all of one class, so they are no sample of the batch. Label the rest."


@dataclass(frozen=True)
class View:
    evidence: Evidence
    validation: Rows
    production: Rows
    estimable: bool  # whether the label-free bases may be used


@dataclass(frozen=True)
class Views:
    batch: View
    labelled: View | None
    why_no_gap: str = "Too few rows of the batch have labels to compare them with validation."


def make_views(
    survey: Survey, comparison: Comparison, reference: Reference, settings: AuditSettings, trust_outputs: bool
) -> Views:
    own, other = comparison.validation, comparison.production
    kept = judgeable(own.rows)
    known = own.known[kept]

    def view(rows: Rows, counts: Floats, like_the_batch: bool, trust_outputs: bool) -> View:
        weighting: Weighting | None = None
        if comparison.weighting and comparison.estimable:
            if like_the_batch and kept.mean() >= NEARLY_ALL:
                weighting = comparison.weighting.on(kept[own.known])
            elif enough(rows) and enough(matched := subset(reference.rows, known)):
                again = contrast(survey.schema, matched, rows, settings)
                weighting = again.weighting(np.ones(len(again.side), dtype=bool), settings.seed)
        evidence = reference.evidence(reference.side(rows, counts), weighting, known, trust_outputs)
        return View(evidence, reference.rows, rows, weighting is not None)

    def is_known(rows: Rows) -> Bools:
        return rows.usable & ~comparison.territory.masks(rows)[1]

    sample = subset(other.rows, other.known & other.rows.usable)
    rows, counts = sample, np.ones(len(sample))
    if len(survey.sample) < survey.rows and len(survey.rare):
        rows = Rows.concat([sample, in_order(survey.rare[is_known(survey.rare)])])
        drawn = sum(Census.of(part, reference.classes).predicted for part in (survey.sample, survey.rare))
        counts = (survey.predicted_counts / np.maximum(1, drawn))[outputs_of(rows).predicted.astype(int)]
    batch = view(rows, counts, len(sample) >= NEARLY_ALL * other.known.sum(), trust_outputs)
    if survey.labelled_sample is not None:
        labelled = survey.labelled_sample
        rows = in_order(labelled[is_known(labelled) & judgeable(labelled)])
    elif (has_label := judgeable(rows)).all():
        return Views(batch, batch if len(rows) else None)
    else:
        rows = rows[has_label]
    like_the_batch = survey.labelled >= NEARLY_ALL * survey.rows and len(sample) >= NEARLY_ALL * other.known.sum()
    if not len(rows):
        return Views(batch, None)
    # Weights on features cannot match rows that were picked for labelling by their score; the outcome model can.
    labelled_view = view(rows, np.ones(len(rows)), like_the_batch, trust_outputs or _picked_by_output(rows, sample))
    if reference.classes and not like_the_batch and np.ptp(rows.labels) == 0 and enough(rows):
        chance = np.mean(labelled_view.evidence.production.soft.mass[:, int(rows.labels[0])]) ** len(rows)
        if chance < ONE_CLASS_BY_CHANCE:
            return Views(batch, replace(labelled_view, estimable=False), ONE_CLASS)
    return Views(batch, labelled_view)


def _picked_by_output(labelled: Rows, batch: Rows) -> bool:
    if not len(batch):
        return False
    ranks = np.sort(placements(*(outputs_of(rows).strength.astype(float) for rows in (labelled, batch))))
    distance = np.abs(placements(ranks, ranks) - ranks).max()
    return bool(distance > 0.05 + 2 / np.sqrt(len(ranks)))
