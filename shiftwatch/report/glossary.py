"""Each term and each metric in a line. docs/glossary.md shows `TERMS` too, and a test keeps the two the same."""

from shiftwatch.results.audit import Metric

TERMS = {
    "Audit": "One comparison of a batch with the validation set.",
    "Batch": "The production rows that are audited together, usually a day's. A night is one batch of a job.",
    "Challenger": "Another model that scored the same rows. The model being audited is the champion.",
    "Concept drift": "A change in how outcomes follow from the inputs. It takes labels to see it.",
    "Covariate shift": "A change in the mix of the model's inputs, also called data drift. The model may be sound.",
    "Effective sample (ESS)": (
        "How many rows validation is worth once reweighted to look like the batch. Fewer means wider intervals."
    ),
    "Expected": "What a sound model should score on this batch's mix of inputs. It needs none of the batch's labels.",
    "Feature": "A column that the audit treats as an input of the model.",
    "Finding": "Something unusual in a batch. One whose severity is warning or critical is an alert.",
    "Forecast": "What the batch will probably score, given how far recent batches were from their expected values.",
    "Gap": "Observed minus expected: the change in a metric that the mix of inputs does not explain.",
    "Incident": "An alert over time, from the batch that raised it until it resolves.",
    "IPW": "Inverse propensity weighting: the metric on validation rows that are reweighted to look like the batch.",
    "Label": "A row's true outcome. In production it often arrives days after the prediction.",
    "Level": "One value of a categorical feature. An alert rule's warning and critical levels are its thresholds.",
    "Observed": "The metric on the batch's labelled rows.",
    "Ordinary range": "Where a figure lies on 95% of the earlier batches and periods that had no fault in it.",
    "Outcome model": "A model that the audit fits on validation, to predict the label from the score and the features.",
    "Period": "A part of the validation set that covers as much time as a batch, and stands in for an earlier one.",
    "Primary metric": "The metric that the verdict leads with. A few guard metrics are judged beside it.",
    "Propensity": "The chance that a row is from the batch and not from validation, given its features.",
    "PSI": "Population stability index: how far a feature's distribution moved. 0.1 is moderate, 0.25 is major.",
    "Revision": "One stored audit of a batch. Late labels or corrected rows add another.",
    "Segment": "A subset of the rows, such as one country, that is also judged by itself.",
    "Shift AUC": "How well a classifier tells the batch from validation: 0.5 is no shift, 1 is no overlap.",
    "Unknown territory": "Rows unlike anything in validation. Nothing says how the model does on them.",
    "Validation set": "Labelled rows that the model scored but was not trained on. Batches are compared with it.",
    "Verdict": "The audit's one conclusion about a batch, with what to do.",
}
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
