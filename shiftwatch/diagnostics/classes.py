"""The per-class table, the confusion matrices and the commonest confusions."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from shiftwatch.arrays import Floats, Ints
from shiftwatch.diagnostics.row_choice import NO_LABELS, NO_OVERLAP, every_estimator
from shiftwatch.estimation.estimators import Estimator, WeightedRows
from shiftwatch.metrics import classification
from shiftwatch.metrics.classification import Shares
from shiftwatch.metrics.definition import Definition
from shiftwatch.metrics.scorer import BUCKETED, Scorer
from shiftwatch.metrics.sums import DUST, Chunk, Margins, ratio
from shiftwatch.results.details import Classes, ClassMetric, ClassRow, Confusion, Matrix
from shiftwatch.results.estimate import Estimate, undefined
from shiftwatch.settings import AuditSettings
from shiftwatch.stats.bootstrap import UPPER, Draws

COMMONEST = 10  # confusions listed; a choice
UNSEEN = "(not in validation)"
RULES = {
    "skip": "A class absent from both labels and predictions is left out of macro averages.",
    "zero": "A class absent from both labels and predictions counts as 0 in macro averages.",
}
REASONS = {
    "share": "There is no labelled row.",
    "precision": "No row is predicted to be of this class.",
    "recall": "No row has this label.",
    "f1": "No row has this label or is predicted to.",
}
ABSENT: dict[Estimator, str] = {
    "validation": NO_LABELS,
    "ipw": NO_OVERLAP,
    "expected": NO_OVERLAP,
    "observed": NO_LABELS,
}
DENOMINATORS = {"share": (), "precision": ("predicted",), "recall": ("share",), "f1": ("predicted", "share")}


class _ClassScorer(Scorer):
    """Every class's metrics at once, under names such as 'recall 3'."""

    def __init__(self, classes: int) -> None:
        margins = Definition("accuracy", "Accuracy", classification.accuracy, (Margins(),), classification.error)
        super().__init__([margins], classes, [])

    def values(self, exact: Floats) -> dict[str, float]:
        return {name: float(value[0]) for name, value in self.replicates(exact[None]).items()}  # margins are exact

    def replicates(self, sums: Floats) -> dict[str, Floats]:
        return _per_class(self.blocks(sums, BUCKETED)[Margins()])

    def reason(self, name: str, exact: Floats) -> str | None:
        return REASONS.get(name.split()[0])


def _per_class(margins: Floats) -> dict[str, Floats]:
    shares = Shares.of(margins)
    columns = {
        "share": shares.true,
        "precision": classification.precision(shares),
        "recall": classification.recall(shares),
        "f1": classification.f_score(shares),
        "predicted": shares.predicted,
    }
    return {
        f"{name} {index}": values
        for name, column in columns.items()
        for index, values in enumerate(np.ascontiguousarray(np.clip(column, 0, 1).T))
    }


class _ClassEstimates(NamedTuple):
    """The classes by one estimator."""

    draws: dict[str, Draws]
    matrix: Floats | None
    rows: int
    soft: bool
    picked: Ints | None  # the labels that bear on each class, where the rows behind a denominator mostly have none

    def estimate(self, metric: str, index: int) -> Estimate:
        """Wilson's interval, on as many rows as the replicates' spread stands for.

        On few rows that spread is too small, and at 0 or 1 it is none. So the rows are also counted from the spread of
        the denominator, which bounds them unless soft labels stand in for real ones.
        """
        draws = self.draws[f"{metric} {index}"]
        if not draws.defined:
            return draws.estimate()
        wholes = [self.draws[f"{name} {index}"] for name in DENOMINATORS[metric]]
        counted = max(1.0, max(((_rows_behind(w) or self.rows) * w.value for w in wholes), default=self.rows))
        rows = min(_rows_behind(draws) or counted, np.inf if self.soft else counted)
        if self.picked is not None and wholes:
            rows = min(rows, max(1, int(self.picked[index])))
        return _wilson(draws.value, rows, float(stdtrit(draws.freedom, UPPER)))


def _rows_behind(share: Draws) -> float | None:
    """The Bayesian bootstrap's variance for a share p of n rows is p (1 - p) / (n + 1)."""
    spread, error = share.value * (1 - share.value), share.error
    if error < 1e-9:
        return None
    return max(1.0, spread / error**2 - 1) if spread > 1e-9 else max(1.0, 1 / error - 1)


def _wilson(share: float, rows: float, z: float) -> Estimate:
    pull = z**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Estimate(share, max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach)))


def _estimate_classes(weighted: WeightedRows, estimator: Estimator) -> _ClassEstimates:
    by_prediction = (
        Chunk(outputs, labels, outputs.predicted.astype(np.intp), weighted.classes + 1).by_bucket(labels.mass)
        for outputs, labels, *_ in weighted.terms(estimator)
    )
    matrix = _as_shares(np.sum(list(by_prediction), axis=0).T)
    side, most = weighted.production if estimator == "observed" else weighted.validation, None
    if side.picking:
        labels, predicted = (
            each[~np.isnan(side.labels)].astype(np.intp) for each in (side.labels, side.outputs.predicted)
        )
        most = np.bincount(np.append(labels, predicted[predicted != labels]), minlength=weighted.classes + 1)
    draws = weighted.draws(_ClassScorer(weighted.classes), estimator)
    return _ClassEstimates(draws, matrix, side.label_count, estimator == "expected", most)


def _as_shares(matrix: Floats) -> Floats | None:
    """Negative cells of a signed matrix go to 0, and each column keeps its total, since predictions are known."""
    if not matrix.sum() > 0:
        return None
    shares = matrix / matrix.sum()
    kept = np.where(shares > DUST, shares, 0.0)
    return kept * ratio(np.maximum(shares.sum(axis=0), 0), kept.sum(axis=0), otherwise=0.0)


def _commonest(names: tuple[str, ...], expected: Floats | None, observed: Floats | None) -> tuple[Confusion, ...]:
    leading = expected if observed is None else observed
    if leading is None:
        return ()
    errors = leading - np.diag(leading.diagonal())
    cells = [divmod(int(cell), len(errors)) for cell in np.argsort(-errors, axis=None, kind="stable")[:COMMONEST]]
    return tuple(
        Confusion(names[i], names[j], *(None if side is None else float(side[i, j]) for side in (expected, observed)))
        for i, j in cells
        if errors[i, j] > 0
    )


def describe_classes(
    weighted: WeightedRows,
    labelled: WeightedRows | None,
    names: tuple[str, ...],
    settings: AuditSettings,
    expected: bool,
) -> Classes:
    found = {name: _estimate_classes(rows, name) for name, rows in every_estimator(weighted, labelled, expected)}
    shares = {estimator: each.matrix for estimator, each in found.items() if each.matrix is not None}
    if "observed" in shares and shares["observed"][-1].any():
        names = (*names, UNSEEN)

    def cell(metric: str, index: int) -> ClassMetric:
        return ClassMetric(*(found[e].estimate(metric, index) if e in found else undefined(ABSENT[e]) for e in ABSENT))

    def matrix(estimator: Estimator) -> Matrix | None:
        size = len(names)
        return tuple(map(tuple, shares[estimator][:size, :size].round(12).tolist())) if estimator in shares else None

    return Classes(
        names=names,
        table=tuple(ClassRow(name, *(cell(metric, index) for metric in REASONS)) for index, name in enumerate(names)),
        validation=matrix("validation") or (),
        ipw=matrix("ipw"),
        expected=matrix("expected"),
        observed=matrix("observed"),
        commonest=_commonest(names, shares.get("expected"), shares.get("observed")),
        undefined_rule=f"{RULES[settings.undefined_classes]} A class with rows that is never predicted has F1 0.",
    )
