"""What recalibrating and retraining would gain."""

from typing import Literal

from shiftwatch.results.estimate import Estimate, Record

Advice = Literal["none", "recalibrate", "retrain"]
LASTING = 7  # batches; a model fitted to a few stormy days does harm once they are over
NOT_TRIED = Estimate(None, None, None, "It was not tried.")


class Probabilities(Record, frozen=True):
    """What recalibrating does for the scores as probabilities, which the primary metric may not read."""

    gain: Estimate  # in log loss
    in_validation: Estimate
    steepness: float  # of the calibration curve, over validation's. Noise flattens it; a new base rate only shifts it
    formula: str | None  # None with more than two classes


class Remedy(Record, frozen=True, kw_only=True):
    """Gains and drops are in the primary metric's units. A positive gain is better, whichever way the metric runs."""

    advice: Advice | None = None  # set by the decision; None where nothing could be tried
    summary: str = ""  # the advice in words, or why there is none
    recalibrate: Estimate = NOT_TRIED  # over the deployed model, on rows that did not fit it
    retrain: Estimate = NOT_TRIED
    retrain_over_recalibrate: Estimate = NOT_TRIED
    recalibrate_in_validation: Estimate = NOT_TRIED  # what the deployed model always left to gain
    retrain_in_validation: Estimate = NOT_TRIED
    observed: float | None = None  # the deployed model on these rows
    below_expected: float | None = None
    below_validation: float | None = None
    threshold: float | None = None  # on the deployed model's own score, where the metric depends on one
    flagged: tuple[float, float] | None = None  # the shares of rows, by the deployed model and at that threshold
    formula: str | None = None  # for new probabilities or predictions, where the metric depends on those
    probabilities: Probabilities | None = None
    rows: int = 0
    batches: int = 0
    in_time_order: bool = False
    may_pass: bool = False  # the change may be a bad spell, so the intervals reach to the gains once it is over
    new_class_share: float = 0.0  # of labels, in a class that validation lacks and no option here can predict
