"""scikit-learn classifiers as propensity learners, for a cross-check on LightGBM."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from shiftwatch.arrays import Bools, Floats
from shiftwatch.errors import SettingsError
from shiftwatch.shift.propensity.terms import CandidateTerms
from shiftwatch.stats.bins import Codes

MOST_LEVELS = 30  # a categorical feature's commonest levels, each as a column
LEAST_PROBABILITY = 1e-4  # a forest can say 0 or 1, which has no logit
TREES, LEAF_ROWS, TREE_ROWS = 60, 10, 20_000  # of the forest; choices, for speed and smooth probabilities


def fit_learner(
    learner: Any, codes: Codes, side: Bools, train: Bools, candidates: CandidateTerms, seed: int
) -> Callable[[Codes], Floats]:
    tables = [table[:, :MOST_LEVELS].astype(np.float32) for table in candidates.tables]

    def design(rows: Codes) -> Floats:
        return np.hstack([table[column] for table, column in zip(tables, rows.values, strict=True)])

    share = side[train].mean() if train.any() else 0.0
    if share in (0, 1) or not any(table.size for table in tables):
        return lambda rows: np.zeros(len(rows))
    classifier = _classifier(learner, int(train.sum()), seed)
    try:
        classifier.fit(design(codes[train]), side[train].astype(int))
    except (TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise SettingsError(
            f"The learner could not be fitted ({cause}). Pass one that takes a numeric array."
        ) from error
    bounds = LEAST_PROBABILITY, 1 - LEAST_PROBABILITY
    return lambda rows: logit(classifier.predict_proba(design(rows))[:, 1].astype(float).clip(*bounds)) - logit(share)


def _classifier(learner: Any, rows: int, seed: int) -> Any:
    if not isinstance(learner, str):
        copy = clone(learner)
        unset = (name for name, value in copy.get_params().items() if value is None)
        return copy.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    if learner == "logistic":
        return LogisticRegression(solver="newton-cholesky")
    return RandomForestClassifier(
        TREES, min_samples_leaf=LEAF_ROWS, max_samples=min(rows, TREE_ROWS), random_state=seed
    )
