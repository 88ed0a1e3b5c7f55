"""The outcome model with the labelled rows behind it, and those rows weighted to match a batch."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.batch_level import FEW_VALUES, validated
from shiftwatch.dataset.dependence import contents
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows, judgeable, outputs_of, subset
from shiftwatch.estimation.estimators import Side, WeightedRows
from shiftwatch.metrics.mass import LabelMass, Outputs
from shiftwatch.metrics.scorer import Scorer
from shiftwatch.settings import AuditSettings
from shiftwatch.shift.encoding import Matrix, unit_keys
from shiftwatch.shift.model import spread_out, training_rows
from shiftwatch.shift.propensity.weights import Weighting
from shiftwatch.stats.outcome import Labelled, Predict, fit_outcome
from shiftwatch.stats.parallel import side_by_side
from shiftwatch.stats.sampling import Keys, buckets_of, deal_folds, fold_count, pick, scramble

CHUNK_CELLS, CHUNK_ROWS = 2_000_000, (1000, 25_000)  # bound the memory of one prediction


@dataclass(frozen=True)
class OutcomeModel:
    """Labelled rows, and the outcome model fitted on them."""

    rows: Rows
    keys: Keys
    soft: LabelMass  # held out
    classes: int
    matrix: Matrix
    predict: Predict
    fold_count: int
    seed: int
    inputs: tuple[np.ndarray, ...]  # all that the fit depends on
    batch_level: tuple[str, ...]
    known: tuple[Ints, LabelMass] | None = None  # places in the batch, and their soft labels

    def side(self, rows: Rows, counts: Floats | float = 1.0) -> Side:
        """Production rows. `counts` undo an uneven sample."""
        weights, buckets = rows.weights * counts, buckets_of(unit_keys(rows, 1, self.seed))
        soft = self._soft(rows)
        return Side(outputs_of(rows), rows.labels, soft, weights / (weights.sum() or 1), buckets, rows.weights)

    def knowing(self, rows: Rows) -> "OutcomeModel":
        """The model for one batch alone, with these rows of it predicted once for all the populations they are in."""
        return replace(self, known=(rows.positions, self._soft(rows)))

    def _soft(self, rows: Rows) -> LabelMass:
        """Each row is scored by one fold's model, as a held-out row is."""
        if self.known and np.array_equal(self.known[0], rows.positions):
            return self.known[1]
        if self.known:
            places = pl.Series(rows.positions).replace_strict(
                self.known[0], np.arange(len(self.known[0])), default=None
            )
            if not places.has_nulls():
                return self.known[1][places.cast(pl.Int64).to_numpy()]
        pooled = {}
        for at, feature in enumerate(self.matrix.features):
            if feature.name in self.batch_level:  # a value that validation lacks is pooled over those that it has
                new = np.flatnonzero(~validated(self.rows.features[feature.name], rows.features[feature.name]))
                donors = (scramble(new, self.seed) % np.uint64(len(self.rows))).astype(np.intp)
                pooled[at] = self.matrix.column(rows.features, at).copy()
                pooled[at][new] = self.matrix.column(self.rows.features.take(donors), at)
        folds = np.arange(len(rows)) % self.fold_count
        return _predicted(self.predict, self.matrix, rows, folds, self.classes, pooled)

    def weighted(
        self, production: Side, weighting: Weighting | None, known: Bools, trust_outputs: bool, extrapolated: float
    ) -> WeightedRows:
        """`weighting` covers the labelled rows that are `known`. For the `extrapolated` share, all count alike."""
        weights = correction = np.zeros(len(self.rows))
        inflations = 1.0, 1.0
        if weighting:
            faded = weighting.correction()
            inflations = weighting.inflation(weighting.ratios), weighting.inflation(faded)
            weights, correction = (
                spread_out(weighting.own * each, known) / known.sum() for each in (weighting.ratios, faded)
            )
        mass = self.rows.weights
        correction = (1 - extrapolated) * correction + extrapolated * mass / mass.sum()
        own = Side(outputs_of(self.rows), self.rows.labels, self.soft, weights, buckets_of(self.keys), mass)
        return WeightedRows(own, production, correction, self.classes, self.seed, *inflations, trust_outputs)

    def metrics(self, production: Side, scorer: Scorer) -> Floats:
        """Each metric of these rows by the outcome model, and its mean residual."""
        if not len(production.labels):
            return np.full(len(scorer.definitions), np.nan)
        weighted = self.weighted(production, None, np.ones(len(self.rows), dtype=bool), True, 1.0)
        sums = np.sum([tally.exact for tally in weighted.tallies(scorer, "expected").values()], axis=0)
        return np.array(list(scorer.values(sums).values()))


def fit_outcome_model(dataset: Dataset, rows: Rows, settings: AuditSettings, cache: Cache) -> OutcomeModel:
    """Fitted on those of validation's rows that have both an output and a label."""
    rows, schema, periods = subset(rows, judgeable(rows)), dataset.schema, dataset.periods
    seed, classes, outputs = settings.seed, len(schema.classes), outputs_of(rows)
    calendar = dataset.batch_features.calendar
    features = [feature for feature in schema.features if calendar.get(feature.name, True)]
    keys, matrix = unit_keys(rows, 0, seed), Matrix.fit(features, rows)
    count = fold_count(len(rows))
    if periods and periods.comparable and settings.group is None:
        count = fold_count(len(periods.ample))
        folds = periods.folds(rows, count)
    else:
        folds = deal_folds(keys, rows.labels.astype(int) if classes else np.zeros(len(rows), dtype=int), count)
    train = pick(len(rows), training_rows(settings), seed, rows.weights)
    # Trees miss a day that is harder on both sides of the threshold. A column for each value lets lines find it.
    values = {
        at: np.unique(matrix.column(rows.features, at).astype(np.float32))
        for at, feature in enumerate(features)
        if feature.name in calendar
    }

    def widened(x: Floats) -> Floats:
        flags = [x[:, [at]] == each for at, each in values.items() if len(each) <= FEW_VALUES]
        return np.hstack([x, *flags]) if flags else x

    def predict(x: Floats, outputs: Outputs, folds: Ints) -> LabelMass:
        return fitted(widened(x), outputs, folds)

    x = widened(matrix.of(rows[train]))
    labelled = Labelled(x, list(matrix.levels), outputs[train], rows.labels[train], folds[train], count)
    fitted = fit_outcome(labelled, classes, seed, cache)
    inputs = (
        contents(rows),
        np.array([feature.name for feature in features]),
        outputs.predicted,
        *([] if outputs.scores is None else [outputs.scores]),
        rows.labels,
        folds,
        rows.weights,
        train,
        *map(np.array, (list(matrix.levels), list(values), [count, classes, seed])),
    )
    soft = cache.value(LabelMass, inputs, lambda: _predicted(predict, matrix, rows, folds, classes, {}))
    batch_level = tuple(dataset.batch_features.status)
    return OutcomeModel(rows, keys, soft, classes, matrix, predict, count, seed, inputs, batch_level)


def _predicted(
    predict: Predict, matrix: Matrix, rows: Rows, folds: Ints, classes: int, pooled: dict[int, Floats]
) -> LabelMass:
    """`pooled` holds columns of the matrix that replace the rows' own."""
    whole = {at: matrix.column(rows.features, at) for at in matrix.levels} | pooled  # levels are matched once
    order, outputs = rows.features.storage_order, outputs_of(rows)
    step = int(np.clip(CHUNK_CELLS // max(2 * classes, len(matrix.features), 1), *CHUNK_ROWS))

    def chunk(start: int) -> LabelMass:
        at = order[start : start + step]
        x = matrix.of_columns(rows.features.take(at), {column: values[at] for column, values in whole.items()})
        return predict(x, outputs[at], folds[at])

    first = chunk(0)  # shows the width of a regressor's labels
    table = np.empty((len(rows), first.mass.shape[1]))

    def fill(start: int) -> None:
        part = chunk(start) if start else first
        table[order[start : start + step]] = part.mass if classes else part.values

    side_by_side(fill, range(0, len(rows), step))
    return LabelMass(table) if classes else LabelMass(np.broadcast_to(first.mass[:1], table.shape), table)
