"""The rules `level` and `too_good`: outcomes that are not what was expected, in ways that no loss shows."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from scipy.special import ndtri

from shiftwatch.decision.decline.drops import ROUNDING, error_of, gap_of, promised
from shiftwatch.decision.decline.noise import Night, Noise
from shiftwatch.decision.decline.series import noise_of, series
from shiftwatch.decision.faults.usual import RECENT
from shiftwatch.decision.models.remedy import what_helps
from shiftwatch.decision.ordinary import FAULTS, FEWEST_NIGHTS, Ordinary
from shiftwatch.decision.phrases import expected_of_labelled, shown
from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import percent, show, width_of
from shiftwatch.results.audit import Finding, Measurements, VerdictCode
from shiftwatch.settings import Switch

SIGNIFICANCE = 1e-3  # stricter than the rest, since these tests come on top of them
COMPLETE = 0.95  # of the batch has labels and is known. Until then, outcomes that are reported sooner skew the level
MOSTLY_LABELLED = 0.75  # from here on a level is judged, and must be further off the more labels are missing
PERFECT = 0.95  # of the expected error is gone
OTHER_ODDS = 1.5  # times: a class's share has moved about as far as would cost two points of accuracy
OTHER_MEAN = 0.25  # of the model's typical error
GROSS = 4  # times those, while it is not yet known how far ordinary nights stray
FAR_BETTER = 0.25  # of the expected error is gone: more than luck with a batch gives


class Level(NamedTuple):
    night: Night  # in units of the least change that matters; positive where there is more than expected
    message: str
    vanished: bool = False


def _allowance(measured: Measurements) -> float:
    """How many times the least change that matters a level must be off."""
    return max(1, (1 - measured.rows.observed_share) / (1 - COMPLETE))


def _can_judge(measured: Measurements) -> bool:
    known = 1 - measured.overlap.unknown_share
    has_gap = measured.primary is not None and measured.primary.expected.value is not None
    return has_gap and known >= COMPLETE and measured.rows.observed_share >= MOSTLY_LABELLED


def _levels(measured: Measurements) -> Iterator[tuple[str, Level]]:
    if not _can_judge(measured):
        return
    if measured.classes:
        rows = measured.classes.table
        for row in rows[1:2] if measured.task == "binary" else rows:
            observed, expected, count = row.share.observed.value, row.share.expected.value, measured.rows.labelled
            if observed is not None and expected is not None and 0 < expected < 1:
                spread = expected * (1 - expected)
                error = math.hypot(
                    max(error_of(row.share.observed), math.sqrt(spread / count)), error_of(row.share.expected)
                )
                unit = spread * math.log(OTHER_ODDS)
                should = f"where this data mix should give {percent(expected)}"
                message = f"{percent(observed)} of labels are {row.name!r}, {should}."
                yield row.name, Level(Night((observed - expected) / unit, error / unit), message, observed in (0, 1))
    elif (bias := measured.metrics.get("mean_error")) and bias.gap.value is not None:
        unit = max(OTHER_MEAN * (measured.metrics["mae"].expected.value or 0), ROUNDING)
        by, side = show(abs(bias.gap.value), "loss", width_of(bias.gap)), "lower" if bias.gap.value > 0 else "higher"
        message = f"Outcomes are {by} {side} on average than the predictions and this data mix should give."
        yield "mean_error", Level(Night(bias.gap.value / unit, error_of(bias.gap) / unit), message)


def level(measured: Measurements, ordinary: Ordinary, switch: Switch, explained: bool) -> list[Finding] | None:
    """`explained`: the model is degraded, which says the same."""
    if not (tonight := dict(_levels(measured))):
        return None
    least = -float(ndtri(SIGNIFICANCE / 2 / len(tonight)))
    clear = {name: each for name, each in tonight.items() if abs(each.night.size) >= max(1, least * each.night.error)}
    if not (unusual := {name: each for name, each in clear.items() if _is_unusual(name, each, ordinary)}):
        return []
    # Where one of two classes only waits for its labels there is no level, so one that has vanished needs no allowance.
    gone = measured.task == "binary" and any(each.vanished for each in unusual.values())
    moved = {name: each for name, each in unusual.items() if gone or abs(each.night.size) >= _allowance(measured)}
    if not (moved := {name: each for name, each in moved.items() if each.vanished or not explained}):
        return None  # neither a finding of its own nor a pass
    name, worst = max(moved.items(), key=lambda item: abs(item[1].night.size) / item[1].night.error)
    verdict: VerdictCode = "bad_data" if worst.vanished else "model_degraded"
    remedy = what_helps(measured, "If it is right, recalibrate or retrain the model.")
    action = "Check the label feed." + ("" if worst.vanished else f" {remedy}")
    subject = None if measured.task == "multiclass" else name  # classes move together, and are one incident
    return [Finding("level", subject, mildest(switch), worst.message, verdict, action, abs(worst.night.size))]


def _is_unusual(name: str, tonight: Level, ordinary: Ordinary) -> bool:
    """Where nights differ, one night's level strays far by itself, so the night before must have strayed too."""

    def levels(nights: Sequence[Measurements]) -> list[Night]:
        return [found.night for night in nights if (found := dict(_levels(night)).get(name))]

    earlier = levels(ordinary.without(*FAULTS, "level")[-RECENT:])[:-1]
    noise = Noise.of(earlier, 0) if len(earlier) >= FEWEST_NIGHTS else Noise()
    if not (ordinary.differ or noise.spread):
        return True
    if len(earlier) < FEWEST_NIGHTS:
        return tonight.vanished or abs(tonight.night.size) >= GROSS
    if tonight.vanished and all(abs(night.size) < abs(tonight.night.size) / 2 for night in earlier):
        return True
    centre = median(night.size for night in earlier)
    both, sign = [*levels(ordinary.nights[-RECENT:])[-1:], tonight.night], math.copysign(1, tonight.night.size - centre)
    return all(noise.is_sudden(Night(sign * (size - centre), error), Night(0, 0)) for size, error in both)


def too_good(measured: Measurements, ordinary: Ordinary, switch: Switch, explained: bool) -> list[Finding] | None:
    """`explained`: the level has moved, which can flatter a metric."""
    name, metric = measured.primary_metric or "", measured.primary
    if not (metric and metric.gap.value is not None and _can_judge(measured)):
        return None
    expected, drop = promised(metric.observed, metric.gap), gap_of(metric)
    shortfall = abs(expected) if metric.is_loss else 1 - expected if metric.higher_is_better else expected
    if explained or drop.p_value < 1 - SIGNIFICANCE or abs(metric.gap.value) < FAR_BETTER * shortfall:
        return []
    noise = noise_of(ordinary, ordinary.without(*FAULTS, "gap", "too_good"), "gap", name)
    (tonight,) = series([measured], "gap", name, ordinary.differ)
    perfect = abs(metric.gap.value) >= PERFECT * shortfall  # which no spread between nights may excuse
    if _allowance(measured) > 1 and not perfect:
        return None
    if noise and noise.spread and not perfect and not noise.is_sudden(Night(-tonight.size, tonight.error), Night(0, 0)):
        return []
    observed, promise = shown(metric, metric.observed, expected_of_labelled(metric))
    message = f"{metric.title} is {observed}, far better than the {promise} that this data mix should give."
    action = "Check for labels that copy the predictions or leak into a feature, and for a model newer than validation."
    return [Finding("too_good", name, mildest(switch), message, "bad_data", action, -drop.size)]
