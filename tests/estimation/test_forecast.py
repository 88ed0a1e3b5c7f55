import numpy as np
import pytest
from msgspec.structs import replace

from shiftwatch.estimation.forecast import with_forecasts
from shiftwatch.results.estimate import Estimate, undefined
from shiftwatch.results.features import QualityIssue
from shiftwatch.stats.series import Steps, predict_next
from tests.pipeline.seasons import day, days, measure


@pytest.fixture(scope="module")
def tonight():
    return measure(days(0, 28, rows=1000), day(100, 1000))


def night(outcome, gap, **fields):
    """The same batch, had its labels given this gap."""
    metric = outcome.measured.primary
    observed = undefined("No labels.") if gap is None else Estimate(metric.modelled + gap, 0, 1)
    return replace(outcome.measured, metrics={"accuracy": replace(metric, observed=observed)}, **fields)


def forecast(outcome, past, **options):
    """As a gap."""
    past = [night(outcome, each) if each is None or isinstance(each, float) else each for each in past]
    metric = with_forecasts(outcome.measured, outcome.periods, past, **options).primary
    return (
        metric.forecast
        and np.array([metric.forecast.low, metric.forecast.value, metric.forecast.high]) - metric.modelled
    )


CALM = np.random.default_rng(0).normal(0, 0.012, 30).tolist()


def test_periods_give_a_forecast_on_the_first_night(tonight):
    low, value, high = forecast(tonight, [])
    assert -0.05 < low < -0.02 < value < 0.02 < high < 0.05  # row noise alone asks for 0.023
    assert all(metric.forecast for metric in tonight.measured.metrics.values())
    assert forecast(tonight, CALM, most=0) is None


def test_a_lasting_change_is_followed(tonight):
    assert forecast(tonight, [*CALM, *(gap - 0.2 for gap in CALM[:6]), None])[1] == pytest.approx(-0.2, abs=0.04)


def test_a_short_fault_widens_the_interval_while_it_lasts_and_leaves_no_trace(tonight):
    low, value, _ = forecast(tonight, [*CALM, -0.2, -0.2, -0.2])
    assert low < -0.2 < -0.02 < value
    np.testing.assert_allclose(forecast(tonight, [*CALM, -0.2, -0.2, -0.2, 0.0]), forecast(tonight, CALM), atol=0.01)


def test_broken_nights_and_those_of_another_validation_set_are_not_read(tonight):
    measured = tonight.measured
    for fields in (
        {"quality": (QualityIssue("nulls", "x", "", broken=True),)},
        {"score_shift": replace(measured.score_shift, trusted=False)},
        {"provenance": replace(measured.provenance, validation_fingerprint="other")},
    ):
        assert forecast(tonight, [night(tonight, -0.2, **fields)] * 10)[1] == pytest.approx(0, abs=0.01)


def test_audits_without_the_newer_fields_count_by_their_expected_metric(tonight):
    old = night(tonight, -0.1, score_shift=replace(tonight.measured.score_shift, mean=None))
    old = replace(old, metrics={"accuracy": replace(old.primary, modelled=None)})
    assert forecast(tonight, [old] * 10)[1] == pytest.approx(-0.1, abs=0.02)


@pytest.mark.parametrize(("wander", "slope", "most_error"), [(0, 0, 1.1), (1, 0, 2.0), (0, 3, 1.15)])
@pytest.mark.parametrize("count", [8, 60])
def test_a_series_is_predicted_nearly_as_well_as_can_be_and_intervals_hold(wander, slope, most_error, count):
    """Noise of 1 allows an error of 1. With a random walk, seen two steps late, it allows 1.9."""
    rng = np.random.default_rng(count)
    covariate = rng.normal(size=(count + 2, 1))
    values = (
        rng.normal(size=(count + 2, 600))
        + wander * rng.normal(size=(count + 2, 600)).cumsum(axis=0)
        + slope * covariate
    )
    times = np.delete(np.arange(count + 2), count)
    value, reach = predict_next(Steps(times, np.ones(count + 1), covariate[times]), values[:count], np.ones(600))
    assert 0.9 <= np.mean(np.abs(values[-1] - value) <= reach) <= (0.99 if count > 8 else 1)
    assert np.sqrt(np.mean((values[-1] - value) ** 2)) < most_error * (1.05 if count > 8 else 1.8)
