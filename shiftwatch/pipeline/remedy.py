"""From recent labelled batches to what each remedy would gain."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as changed
from itertools import islice

import numpy as np
from msgspec.structs import replace

from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows, outputs_of
from shiftwatch.diagnostics.remedies.options import Goal, fit_probabilities, fit_recalibration, fit_retraining
from shiftwatch.diagnostics.remedies.trial import Trial
from shiftwatch.diagnostics.remedies.window import pooled, since_change
from shiftwatch.diagnostics.row_choice import ENOUGH_LABELS, ENOUGH_OF_EACH
from shiftwatch.estimation.outcome_model import OutcomeModel
from shiftwatch.estimation.recent import labelled_rows
from shiftwatch.metrics.custom import cost_matrix
from shiftwatch.metrics.definition import NO_SCORES
from shiftwatch.metrics.mass import LabelMass
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.pipeline.performance import make_scorer, not_probabilities
from shiftwatch.pipeline.versions import split_versions
from shiftwatch.results.estimate import Estimate, finite, undefined
from shiftwatch.results.remedy import LASTING, Probabilities, Remedy
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.comparison import FEWEST_UNITS
from shiftwatch.sources.table import Table
from shiftwatch.stats.parallel import one_blas_thread
from shiftwatch.stats.sampling import effective_size, pick

# These bound the cost. 20,000 labels measure a gain in accuracy to about half a point.
MOST_BATCHES, MOST_LABELS, MOST_ROWS_READ, MOST_CELLS = 28, 20_000, 2_000_000, 1_000_000
FEWEST_LABELS, FEWEST_OF_A_CLASS = 2 * ENOUGH_LABELS, 2 * ENOUGH_OF_EACH  # enough to fit on, and as many to judge on


def measure_remedy(dataset: Dataset, model: OutcomeModel | None, batches: Iterable[Table], fallen: bool) -> Remedy:
    """`batches` are newest first, and are read only until there are enough labels."""
    settings = dataset.plan.settings
    if not (model and (scorer := make_scorer(dataset, settings))):
        return Remedy(summary="No remedy can be tried without a label, and a score or a prediction.")
    if (primary := scorer.definitions[0]).unavailable:
        return Remedy(summary=f"No remedy can be judged by {primary.title}. {primary.unavailable}")
    with one_blas_thread():
        read, cut_short = _read(batches, dataset, model)
        if not read:
            return Remedy(summary=too_few(0))
        recent, like_a_spell = since_change(read, model, scorer.only([primary.name]), dataset.periods, fallen)
        may_pass = like_a_spell and len(recent) < LASTING and not (cut_short and len(recent) == len(read))
        rows, numbers = pooled(recent, _most(model), settings.seed)
        validation = model.rows[pick(len(model.rows), _most(model), settings.seed)]
        lack = _lack(rows, model.classes, "the recent batches have") or _lack(
            validation, model.classes, "validation has"
        )
        if lack:
            return Remedy(summary=lack, rows=len(rows), batches=len(recent))
        trial = Trial.of(rows, numbers, model.matrix.features, _goal(dataset, model, scorer), len(rows))
        return replace(_try(trial, validation, model, scorer, may_pass), rows=len(rows), batches=len(recent))


def _try(trial: Trial, validation: Rows, model: OutcomeModel, scorer: Scorer, may_pass: bool) -> Remedy:
    """The same trial on validation, taught by as many rows, shows what was always there to gain."""
    rows, goal, features = trial.rows, trial.goal, model.matrix.features
    control = Trial.of(validation, None, features, goal, trial.training_rows)
    gains, before = _gains(trial), _gains(control)
    if may_pass:  # later batches would then be like validation again
        gains = list(map(_reaching, gains, _gains(trial.judged_on(control))))
    fitted = fit_recalibration(trial.labelled(), goal) if gains[0].value is not None else None
    given, threshold = outputs_of(rows), fitted.threshold if fitted else None
    observed, validated = (-goal.loss(outputs_of(each), _mass(each, goal)) for each in (rows, model.rows))
    expected = goal.sign * float(model.metrics(model.side(rows), scorer.only([goal.definition.name]))[0])
    log_loss = next((each for each in scorer.definitions if each.name == "log_loss" and not each.unavailable), None)
    return Remedy(
        recalibrate=gains[0],
        retrain=gains[1],
        retrain_over_recalibrate=gains[2],
        recalibrate_in_validation=before[0],
        retrain_in_validation=before[1],
        observed=finite(goal.sign * observed),
        below_expected=finite(expected - observed),
        below_validation=finite(validated - observed),
        threshold=threshold,
        flagged=None
        if threshold is None
        else (rows.share(given.predicted == 1), rows.share(given.given_scores >= threshold)),
        formula=fitted.formula if fitted else None,
        probabilities=_probabilities(trial, control, changed(goal, definition=log_loss)) if log_loss else None,
        in_time_order=trial.batches is not None,
        may_pass=may_pass,
        new_class_share=rows.share(rows.labels == goal.classes) if goal.classes else 0.0,
    )


def _probabilities(trial: Trial, control: Trial, goal: Goal) -> Probabilities:
    gains, curves = [], []
    for each in (trial, control):
        (deployed, recalibrated), data = changed(each, goal=goal).scores(fit_recalibration), each.labelled()
        gains.append(recalibrated.over(deployed))
        curves.append(fit_probabilities(data.outputs, data.labels, goal)[1])
    now, before = (float(np.median([curve.slope for curve in each])) for each in curves)
    return Probabilities(gains[0], gains[1], now / (before or 1), curves[0][0].formula if goal.classes == 2 else None)


def _mass(rows: Rows, goal: Goal) -> LabelMass:
    return LabelMass.of(rows.labels, goal.classes, rows.weights)


def _most(model: OutcomeModel) -> int:
    return max(ENOUGH_LABELS * ENOUGH_OF_EACH, min(MOST_LABELS, MOST_CELLS // max(model.classes, 1)))


def _read(batches: Iterable[Table], dataset: Dataset, model: OutcomeModel) -> tuple[list[Rows], bool]:
    """The labelled rows of each, oldest first, and whether the batches were too large to read enough of them."""
    found: list[Rows] = []
    room, read, units = _most(model), 0, dataset.parts[0].units
    for table in islice(batches, MOST_BATCHES):
        rows, read = labelled_rows(table, dataset, model, max(room, _most(model) // LASTING)), read + table.rows
        if len(rows := rows[rows.weights > 0]):
            rows = rows.reweighted(np.full(len(rows), 1 / rows.weights.mean()))
            found.insert(0, rows if units.kind == "time" else units.assign(rows))  # a trial makes its own blocks
        if read >= MOST_ROWS_READ or ((room := room - len(rows)) < FEWEST_LABELS and len(found) >= LASTING):
            break
    return found, read >= MOST_ROWS_READ


def too_few(count: int, needed: int = FEWEST_LABELS, what: str = "", side: str = "the recent batches have") -> str:
    return f"Too few labels to tell whether retraining would help: {side} {count:,}{what}, and it takes {needed}."


def _lack(rows: Rows, classes: int, side: str) -> str | None:
    if (worth := round(effective_size(rows.weights))) < FEWEST_LABELS:
        return too_few(worth, FEWEST_LABELS, " once weighted" * (worth < len(rows)), side)
    if rows.unit_count < FEWEST_UNITS:
        return too_few(rows.unit_count, FEWEST_UNITS, " independent groups", side)
    if classes and (rest := len(rows) - np.bincount(rows.labels.astype(int)).max()) < FEWEST_OF_A_CLASS:
        return too_few(int(rest), FEWEST_OF_A_CLASS, " outside the commonest class", side)
    return None


def _goal(dataset: Dataset, model: OutcomeModel, scorer: Scorer) -> Goal:
    settings, definition = dataset.plan.settings, scorer.definitions[0]
    costed = settings.costs is not None and definition.name in ("cost", "profit")
    costs = cost_matrix(settings.costs or {}, dataset.schema.classes) if costed else None
    return Goal(definition, model.classes, not not_probabilities(dataset), costs, settings.seed)


def _gains(trial: Trial) -> Sequence[Estimate]:
    """Of recalibrating, of retraining, and of the second over the first."""
    if trial.goal.classes and outputs_of(trial.rows).scores is None:
        deployed, retrained = trial.scores(fit_retraining)
        return undefined(NO_SCORES), retrained.over(deployed), undefined(NO_SCORES)
    deployed, recalibrated, retrained = trial.scores(fit_recalibration, fit_retraining)
    return recalibrated.over(deployed), retrained.over(deployed), retrained.over(recalibrated)


def _reaching(gain: Estimate, other: Estimate) -> Estimate:
    if gain.low is None or gain.high is None or other.low is None or other.high is None:
        return gain
    return Estimate(gain.value, min(gain.low, other.low), max(gain.high, other.high))


def of_version(batches: Iterable[Table], settings: AuditSettings, version: str | None) -> Iterator[Table]:
    """The rows of each that the version scored. With no `version`, all."""
    if not (version and (column := settings.model_version)):
        return iter(batches)
    return (own for each in batches if (own := split_versions(each, column, "a recent batch").get(version)))
