"""Advises the simplest remedy that recovers most of what can be recovered."""

from math import hypot
from typing import NamedTuple

from msgspec.structs import replace

from shiftwatch.decision.decline.drops import error_of, size_of
from shiftwatch.formatting import counted, lower, percent, show_change, show_score, width_of
from shiftwatch.results.audit import Audit, Measurements, Metric
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.remedy import LASTING, Advice, Remedy

OF_THE_MODEL = ("gap", "level", "expected_drop")
# A remedy must recover this share of the drop, held between these sizes on the scale of the rules' levels.
WORTHWHILE_SHARE, LEAST_SIZE, AMPLE_SIZE = 0.2, 0.005, 0.05
MOST = 0.75  # of what retraining recovers; a choice
SURELY = 1.645  # standard errors: one-sided at 5%
STILL_STEEP = 0.8  # of validation's calibration slope; flipping one label in twenty flattens it about so far
MISCALIBRATED = 0.02  # a gain in log loss, on the scale of the levels: as much as would raise `gap`
DRASTIC = 3  # times more or fewer rows flagged: the metric may like that, and the model's users must know
NEW_CLASSES = 0.01  # of the labels; fewer are stray values


def wants_remedy(audit: Audit) -> bool:
    if (asked := audit.provenance.settings.get("remedy")) is not None:
        return bool(asked)
    return not is_broken(audit) and any(each.verdict and each.cause in OF_THE_MODEL for each in audit.findings)


def has_fallen(audit: Audit) -> bool:
    return any(each.verdict and each.cause == "gap" for each in audit.findings)


def is_broken(audit: Audit) -> bool:
    """The data or the serving must be fixed first: a remedy would only learn the fault."""
    return any(finding.verdict in ("bad_data", "outputs_changed") for finding in audit.findings)


def what_helps(measured: Measurements, otherwise: str) -> str:
    """The advice, for a finding's action. Where there is none, `otherwise` and then the reason."""
    remedy = measured.remedy
    if remedy and remedy.advice:
        return remedy.summary
    return f"{otherwise} {remedy.summary}" if remedy else otherwise


class Option(NamedTuple):
    gain: float
    always: float  # the part of it that validation offered too, and so is no recovery
    error: float  # of the rest
    clear: bool

    @staticmethod
    def of(gain: Estimate, in_validation: Estimate) -> "Option":
        always = max(in_validation.value or 0, 0)
        error = hypot(error_of(gain), error_of(in_validation) if always else 0)
        return Option(gain.value or 0, always, error, (gain.low or 0) > 0)

    @property
    def recovered(self) -> float:
        return self.gain - self.always

    def helps(self, least: float) -> bool:
        return self.clear and self.recovered >= max(least, SURELY * self.error)


def advised(measured: Measurements) -> Remedy | None:
    remedy, metric = measured.remedy, measured.primary
    if not (remedy and metric and remedy.observed is not None):
        return remedy
    if remedy.retrain.value is None:
        return replace(remedy, advice=None, summary=f"The remedies could not be judged. {remedy.retrain.reason}")
    if remedy.new_class_share >= NEW_CLASSES:
        summary = f"Retrain: {percent(remedy.new_class_share)} of labels are of a class that validation never had."
        return replace(remedy, advice="retrain", summary=summary)
    drop, unit = _drop(measured, remedy, metric), _unit(metric)
    least = min(max(WORTHWHILE_SHARE * drop, LEAST_SIZE * unit), AMPLE_SIZE * unit)
    simple = Option.of(remedy.recalibrate, remedy.recalibrate_in_validation)
    full = Option.of(remedy.retrain, remedy.retrain_in_validation)
    extra = Option(
        full.gain - simple.gain,
        max(full.always - simple.always, 0),
        Option.of(remedy.retrain_over_recalibrate, remedy.retrain_in_validation).error,
        (remedy.retrain_over_recalibrate.low or 0) > 0,
    )
    enough = simple.recovered >= MOST * full.recovered
    advice: Advice = "none"
    if simple.helps(least):
        advice = "retrain" if extra.helps(least) and not enough else "recalibrate"
    elif full.helps(least):
        advice = "recalibrate" if enough else "retrain"
    words = _Words(remedy, metric, drop if drop >= LEAST_SIZE * unit else None)
    if advice == "none" and remedy.may_pass and words.drop:
        return replace(remedy, advice=advice, summary=words.too_soon(max(simple.gain, full.gain), least))
    if advice == "none" and (other := _only_probabilities(measured, remedy, metric)):
        return replace(remedy, advice="recalibrate", summary=other)
    summary = words.summary(advice, simple, full, extra)
    if advice != "none" and remedy.batches < LASTING and (measured.run or remedy.batches > 1):
        summary += f" This rests on {counted(remedy.batches, 'batch', 'batches')}, so see that the change lasts."
    return replace(remedy, advice=advice, summary=summary)


def _only_probabilities(measured: Measurements, remedy: Remedy, metric: Metric) -> str | None:
    """A new base rate leaves a ranking as it is, and may leave accuracy so, while every probability is off."""
    if not ((found := remedy.probabilities) and (loss := measured.metrics.get("log_loss"))):
        return None
    if found.steepness < STILL_STEEP or not Option.of(found.gain, found.in_validation).helps(
        MISCALIBRATED * _unit(loss)
    ):
        return None
    way, gain = (
        f" to {found.formula}" * bool(found.formula),
        show_change(found.gain.value or 0, "loss", width_of(found.gain)),
    )
    fix = f"The probabilities are off: recalibrating{way} lowers log loss by {gain}."
    return f"{fix} No remedy clearly recovers a loss in {lower(metric.title)}."


def _unit(metric: Metric) -> float:
    """In the metric's own units, a size of 1 on the scale of the levels."""
    return 1 / abs(size_of(metric, 1, metric.validation.value))


def _drop(measured: Measurements, remedy: Remedy, metric: Metric) -> float:
    """The model's own shortfall, unless a harder mix of data is most of the fall from validation."""
    gap, fall = remedy.below_expected or 0, remedy.below_validation or 0
    if remedy.batches == 1 and metric.gap.value is not None:  # the figure that the verdict gives
        gap = -metric.gap.value if metric.higher_is_better else metric.gap.value
    return gap if gap >= fall / 2 else fall


class _Words(NamedTuple):
    remedy: Remedy
    metric: Metric
    drop: float | None  # None where the metric has not fallen

    def summary(self, advice: Advice, simple: Option, full: Option, extra: Option) -> str:
        remedy, way = self.remedy, self._simple_way()
        if advice == "recalibrate":
            more = f"would add {self._size(extra.gain)}" if extra.clear else "adds nothing clear"
            text = f"{way[0].upper()}{way[1:]} {self._recovers(simple)}; retraining {more}."
            before, after = remedy.flagged or (0, 0)
            drastic = min(before, after) * DRASTIC < max(before, after)
            return text + f" That threshold flags {percent(after)} of rows, against {percent(before)} now." * drastic
        if advice == "retrain":
            some = simple.clear and simple.recovered > 0
            alone = f"recovers only {self._size(simple.recovered)}" if some else "recovers nothing clear"
            alone = "cannot be tried without scores" if remedy.recalibrate.value is None else alone
            return f"Retraining {self._recovers(full)}; {'recalibrating' if remedy.formula else way} {alone}."
        best = max(simple, full, key=lambda option: (option.clear, option.gain))
        name = "Retraining" if best is full else "Recalibrating"
        if best.clear and best.always >= best.gain / 2:
            always = f"{name} would gain {self._size(best.gain)}, and {self._size(best.always)} in validation too"
            return f"{always}: the model was never the best possible, and no remedy clearly recovers a loss."
        if best.clear:
            return f"No remedy is clearly worth it: {name.lower()} {self._recovers(best)}."
        most = max(remedy.recalibrate.high or 0, remedy.retrain.high or 0, 0)
        if self.drop and most >= self.drop / 2:
            basis = f"{remedy.rows:,} labels" + f" of {remedy.batches} batches" * (remedy.batches > 1)
            unsure = f"{basis} cannot rule out a gain of {self._size(most)}"
            return f"Neither recalibrating nor retraining clearly helps, though {unsure}."
        cause = " Look for noisier labels, or a shift in something unmeasured." * bool(self.drop)
        return (
            f"Neither recalibrating nor retraining on recent labels clearly improves {lower(self.metric.title)}.{cause}"
        )

    def too_soon(self, gain: float, least: float) -> str:
        rests = f"the trial rests on {counted(self.remedy.batches, 'batch', 'batches')}"
        text = f"It is too soon to retrain or recalibrate: {rests}, and bad spells come and go in this data."
        lasts = f" A remedy may gain {self._size(gain)} while this one lasts." * (gain >= least)
        return f"{text}{lasts} See whether it lasts for {LASTING} batches."

    def _simple_way(self) -> str:
        if self.remedy.threshold is not None:
            return f"moving the threshold to {show_score(self.remedy.threshold, 2)}"
        return f"recalibrating to {self.remedy.formula}" if self.remedy.formula else "recalibrating"

    def _size(self, value: float) -> str:
        width = width_of(self.remedy.recalibrate, self.remedy.retrain)
        return show_change(value, self.metric.scale, min(width or 1, 0.02) if self.metric.scale == "share" else width)

    def _recovers(self, option: Option) -> str:
        name = "" if self.metric.scale == "share" else f" in {lower(self.metric.title)}"
        if not self.drop:
            return f"gains {self._size(option.gain)}{name}"
        if option.recovered > self.drop:
            return f"gains {self._size(option.gain)}{name}, more than the {self._size(self.drop)} lost"
        text = f"recovers {self._size(option.recovered).split()[0]} of the {self._size(self.drop)} lost{name}"
        spare = f", and gains {self._size(option.always)} that the model never had"
        return text + spare * (option.always >= LEAST_SIZE * _unit(self.metric))
