"""What the metric is likely to be tonight, from the labels of recent batches.

It is kept apart from `expected`: a baseline that followed a drifting model would hide the drift.
"""

from collections.abc import Sequence

import numpy as np

from shiftwatch.analysis.comparison import FEWEST_ROWS, in_order
from shiftwatch.analysis.evidence import Evidence, Side
from shiftwatch.analysis.matching import fit_reference, judgeable, subset
from shiftwatch.data.rows import Rows
from shiftwatch.data.schema import Schema
from shiftwatch.data.survey import Survey, type_like
from shiftwatch.data.table import Table
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.results.estimate import Estimate
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.boosting import boost
from shiftwatch.stats.bootstrap import REPLICATES, Draws
from shiftwatch.stats.units import pick

MOST_BATCHES = 4
HALF_TRUST_ROWS = 100  # a batch with this many labels moves the level by half of what it shows


def forecast(survey: Survey, recent: Sequence[Table], scorer: Scorer, settings: AuditSettings) -> dict[str, Estimate]:
    """The outcome model, refitted on recent batches and levelled to the last. It covers the whole batch."""
    most = settings.sample_rows // MOST_BATCHES
    typed = (type_like(survey, table, most) for table in recent[-MOST_BATCHES:])
    batches = [in_order(rows[judgeable(rows)]) for rows in typed if judgeable(rows).sum() >= FEWEST_ROWS]
    if not batches or not survey.sample.usable.any():
        return {}
    rows = in_order(subset(survey.sample, survey.sample.usable))
    earlier = in_order(survey.validation[judgeable(survey.validation)])
    earlier = earlier[pick(len(earlier), most, settings.seed)]
    # Several batches know more, the last alone is fresher. Their disagreement joins the interval.
    path = _levels(survey.schema, batches, rows, scorer, settings, earlier if len(batches) == 1 else None)
    latest = _levels(survey.schema, batches[-1:], rows, scorer, settings)[0] if len(batches) > 1 else path[-1]
    return {
        d.name: _one_step_on([level[d.name] for level in path], latest[d.name]).estimate(d.bounds)
        for d in scorer.definitions
    }


def _levels(
    schema: Schema,
    batches: Sequence[Rows],
    rows: Rows,
    scorer: Scorer,
    settings: AuditSettings,
    before: Rows | None = None,
) -> list[dict[str, Draws]]:
    """Tonight's metrics by one model of these batches, corrected in turn by its residuals on each."""
    reference = fit_reference(schema, Rows.concat(batches), settings, boost)
    tonight = reference.side(rows, np.ones(len(rows)))
    pooled = reference.evidence(tonight, None, np.ones(len(reference.rows), dtype=bool), True).validation
    batch_of = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
    sides = [pooled[batch_of == at] for at in range(len(batches))]
    if before is not None:
        sides.insert(0, reference.side(before, np.ones(len(before))))

    def levelled_to(side: Side) -> dict[str, Draws]:
        correction = np.full(len(side.labels), 1 / (len(side.labels) + HALF_TRUST_ROWS))
        return Evidence(side, tonight, correction, reference.classes, settings.seed).draws(scorer, "expected")

    return [levelled_to(side) for side in sides]


def _one_step_on(path: Sequence[Draws], latest: Draws) -> Draws:
    """The mean of the two models, with the uncertainty of another step like those between the earlier levels."""
    last, steps = path[-1], np.diff([level.value for level in path])
    steps = steps[np.isfinite(steps)]
    if not last.defined or not len(steps):
        return last
    apart = latest.value - last.value if latest.defined else 0.0
    drift = np.sqrt(np.mean(steps**2) + apart**2) * np.random.default_rng(0).standard_normal(REPLICATES)
    return Draws(last.value + apart / 2, last.replicates + apart / 2 + drift, min(last.freedom, len(steps) + 1))
