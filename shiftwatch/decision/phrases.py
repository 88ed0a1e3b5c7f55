"""Parts of sentences that several findings and the verdict share."""

from shiftwatch.decision.decline.drops import promised
from shiftwatch.formatting import show, width_of
from shiftwatch.results.audit import Measurements, Metric
from shiftwatch.results.estimate import Estimate

CHIEF_SHARE = 0.15  # of the shift, for a feature to be named as one of its causes
CHIEF_HARM = 0.3  # of the most harmful feature's effect, for another to be named beside it


def shown(metric: Metric, *estimates: Estimate) -> list[str]:
    """Figures that are read together, with the same digits."""
    return [show(estimate.value or 0.0, metric.scale, width_of(*estimates)) for estimate in estimates]


def expected_of_labelled(metric: Metric) -> Estimate:
    return Estimate(promised(metric.observed, metric.gap), metric.expected.low, metric.expected.high)


def chief_features(measured: Measurements) -> list[str]:
    return [feature.name for feature in measured.features if feature.importance >= CHIEF_SHARE]


def chiefly(measured: Measurements, by_harm: bool = False) -> str:
    """The features behind a shift, or behind its cost, in brackets."""
    names = chief_features(measured) or [feature.name for feature in measured.features if feature.drifted]
    if by_harm and measured.primary:
        sign = -1 if measured.primary.higher_is_better else 1
        harm = {feature.name: sign * (feature.metric_effect or 0) for feature in measured.features}
        least = CHIEF_HARM * max([0, *harm.values()])
        names = sorted((name for name in harm if harm[name] > least), key=lambda name: -harm[name]) or names
    return f" (chiefly {' and '.join(names[:2])})" if names else ""


def how_to_pick(measured: Measurements) -> str:
    """Follows an action that asks for labels."""
    if not measured.labels_wanted:
        return ""
    return f" `shiftwatch {'pick' if measured.run else 'audit --pick'}` chooses the rows; the report has the command."


def check_serving(measured: Measurements) -> str | None:
    """The action wherever the outputs no longer follow the inputs."""
    if not (measured.score_shift and measured.score_shift.unexplained):
        return None
    settings = measured.provenance.settings
    if settings.get("features") or settings.get("ignore"):
        return "Check the model version, the serving path, and any input left out of the audit: the outputs moved."
    return "Check the model version and the serving path: the outputs no longer follow the inputs as they did."
