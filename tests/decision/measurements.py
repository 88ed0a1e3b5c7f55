"""Measurements written by hand, and a strategy that generates any."""

from hypothesis import strategies as st
from msgspec.structs import replace

from shiftwatch.decision.decide import decide
from shiftwatch.decision.history import History
from shiftwatch.decision.rules import parse_rules
from shiftwatch.results import audit as a
from shiftwatch.results.details import Segment
from shiftwatch.results.estimate import Estimate, undefined
from shiftwatch.results.features import FeatureDrift, Histogram, QualityIssue

UNDEFINED = undefined("It cannot be computed.")
HISTOGRAM = Histogram(("low", "high"), (0.5, 0.5), (0.2, 0.8), None)


def about(value, error=0.003):
    return UNDEFINED if value is None else Estimate(value, value - 1.96 * error, value + 1.96 * error)


def metric(change=0.0, gap=0.0, error=0.003, *, loss=False, validation=0.8):
    """None makes the change, or the gap, undefined. Both are for the worse where positive."""
    sign = 1 if loss else -1
    expected = None if change is None else validation + sign * change
    observed = None if gap is None or expected is None else expected + sign * gap
    levels = (about(value, error) for value in (validation, expected, expected, observed))
    differences = None if observed is None else observed - expected, None if expected is None else expected - validation
    title, scale = ("Log loss", "loss") if loss else ("Accuracy", "share")
    return a.Metric(
        title, not loss, scale, *levels, *(about(value, error) for value in differences), judged=True, is_loss=loss
    )


def feature(name="age", psi=0.0, p_value=1e-9):
    return FeatureDrift(name, "numeric", psi, 0.0, False, 0.5, p_value, psi / 2, psi / 8, HISTOGRAM)


def shift(auc):
    return a.Shift(*((None,) * 4 if auc is None else (auc, auc - 0.01, auc + 0.01, 1e-9 if auc > 0.5 else 1)), "forest")


def outputs(excess=0.0):
    p_value = 1e-9 if excess else 0.5
    return a.ScoreShift(excess, excess, p_value, False, HISTOGRAM, tests=(a.OutputTest(p_value, excess),))


def segment(gap):
    levels = (about(value) for value in (0.8, 0.8, 0.8 - gap, -gap))
    return Segment("ward = 'east'", "ward = 'east'", False, 0.1, 0.1, 500, *levels)


HEALTHY = a.Measurements(
    task="binary",
    rows=a.RowCounts(20_000, 5_000, 5_000),
    shift=shift(0.5),
    weights=a.Weights(20_000, 1.0, 1.0),
    overlap=a.Overlap(0.0, ()),
    primary_metric="accuracy",
    metrics={"accuracy": metric(), "log_loss": metric(loss=True)},
    score_shift=outputs(),
    features=(feature(),),
    provenance=a.Provenance("0", {"label": "label", "score": "score"}, "validation", "production", "a", "b"),
)


def decided(rules=None, history=History(), **changes):  # noqa: B008
    return decide(replace(HEALTHY, **changes), history, parse_rules(rules or {}))


def severities(rules=None, **changes):
    return {alert.rule: alert.severity for alert in decided(rules, **changes).alerts}


def _rarely(usual, other):
    return st.one_of(st.just(usual), st.just(usual), st.just(usual), other)


_drops = _rarely(0.0, st.none() | st.floats(-0.15, 0.15))
_errors = st.sampled_from([0.001, 0.01, 0.1])
MEASUREMENTS = st.builds(
    lambda **changes: replace(HEALTHY, **changes),
    rows=_rarely(HEALTHY.rows, st.just(a.RowCounts(20_000, 9, 9, shortfall=a.Shortfall("batch", 9, 9, 50, 8)))),
    shift=_rarely(0.5, st.none() | st.floats(0.5, 0.99)).map(shift),
    weights=_rarely(HEALTHY.weights, st.builds(a.Weights, st.none() | st.floats(1, 300), st.just(0.1), st.just(9.0))),
    overlap=_rarely(0.0, st.floats(0, 1)).map(lambda share: a.Overlap(share, (), share)),
    metrics=st.fixed_dictionaries(
        {
            "accuracy": st.builds(metric, _drops, _drops, _errors),
            "log_loss": st.builds(metric, _drops, _drops, _errors, loss=st.just(True)),
        }
    ),
    score_shift=_rarely(0.0, st.floats(0, 1)).map(outputs),
    features=st.tuples(st.builds(feature, psi=_rarely(0.0, st.floats(0, 2)))),
    segments=_rarely((), st.tuples(st.floats(-0.2, 0.2).map(segment))),
    quality=_rarely(
        (), st.tuples(st.builds(QualityIssue, st.just("nulls"), st.just("age"), st.just("Null."), st.booleans()))
    ),
)


def _tables(low, high):
    level = st.floats(low, high)
    one = st.sampled_from(["warning", "critical"]).flatmap(lambda name: st.fixed_dictionaries({name: level}))
    return st.one_of(st.just({}), st.just({"for_batches": 2}), one)


_switches = st.sampled_from([{}, {"for_batches": 2}, {"severity": "off"}, {"severity": "critical"}])
RULES = st.fixed_dictionaries(
    {},
    optional={
        "gap": _tables(0.001, 0.2),
        "expected_drop": _tables(0.001, 0.2),
        "unknown_share": _tables(0.01, 1),
        "ess": _tables(5, 400),
        "shift_auc": _tables(0.5, 1),
        "psi": _tables(0.05, 1),
        "floor": st.fixed_dictionaries({"accuracy": st.fixed_dictionaries({"warning": st.floats(0.6, 0.9)})}),
        **dict.fromkeys(("bad_data", "score_shift", "too_few_rows", "unjudged"), _switches),
    },
).map(parse_rules)
