"""Each metric in a line."""

from shiftwatch.results.audit import Metric

_BEST_AT_ZERO = ("mean_error",)
_MEANINGS = {
    "accuracy": "Share of predictions that are right.",
    "balanced_accuracy": "Recall, averaged over classes.",
    "precision": "Of rows predicted to be in a class, those that are.",
    "recall": "Of rows in a class, those predicted to be.",
    "f1": "Harmonic mean of precision and recall.",
    "fbeta": "Like F1, with recall weighted by beta.",
    "specificity": "Of negative rows, those predicted negative.",
    "fpr": "Of negative rows, those predicted positive.",
    "mcc": "Correlation of predictions with labels; 0 is chance.",
    "cohen_kappa": "Agreement with labels; 0 is chance.",
    "top_k_accuracy": "Rows whose class is among the top guesses.",
    "roc_auc": "How well scores rank rows; 0.5 is chance.",
    "average_precision": "Precision, averaged over thresholds.",
    "precision_at_k": "Share of positives among the highest scores.",
    "lift_at_k": "How many times commoner positives are among the highest scores.",
    "eer": "The error rate where false accepts equal false rejects.",
    "tar_at_far": "Positives accepted at a fixed false accept rate (FAR).",
    "hinge": "Penalises scores near or past the boundary.",
    "log_loss": "Penalises confident wrong probabilities.",
    "brier": "Squared error of the probabilities.",
    "ece": "Mean distance from a probability to how often it came true.",
    "brier_reliability": "The part of the Brier score due to miscalibration.",
    "brier_resolution": "What telling rows apart takes off the Brier score.",
    "brier_uncertainty": "The Brier score of always giving the base rate.",
    "cost": "From the costs that you gave.",
    "profit": "From the costs that you gave.",
    "mae": "Mean absolute error.",
    "mse": "Mean squared error.",
    "rmse": "Root mean squared error.",
    "r2": "Share of the variance explained.",
    "mean_error": "The bias of the predictions.",
    "mape": "Mean error, as a share of each label.",
    "wape": "Total error, as a share of the labels' total.",
    "huber": "Squared for small errors, linear for large ones.",
    "log_cosh": "A smooth absolute error.",
    "pinball": "Error in predicting a quantile.",
}
_AVERAGES = {
    "macro": "Every class counts the same.",
    "micro": "Every row counts the same.",
    "weighted": "Each class counts by its size.",
}


def meaning(name: str) -> str:
    """Empty for a user's own loss.

    >>> meaning("f1_macro")
    'Harmonic mean of precision and recall. Every class counts the same.'
    """
    stem, _, average = name.rpartition("_")
    if stem in _MEANINGS and average in _AVERAGES:
        return f"{_MEANINGS[stem]} {_AVERAGES[average]}"
    return _MEANINGS.get(name, "")


def direction(name: str, metric: Metric) -> str:
    if name in _BEST_AT_ZERO:
        return "Nearer 0 is better."
    return "Higher is better." if metric.higher_is_better else "Lower is better."


def improves(name: str, metric: Metric, before: float, after: float) -> bool:
    return abs(after) < abs(before) if name in _BEST_AT_ZERO else (after > before) == metric.higher_is_better
