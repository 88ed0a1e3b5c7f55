import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.formatting import show, show_change, show_estimate
from shiftwatch.report.axis import axis_over
from shiftwatch.results.estimate import Estimate, undefined

SEEDED = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("value", "scale", "width", "text"),
    [
        (0.84237, "share", 0.2, "84%"),
        (0.84237, "share", 0.002, "84.24%"),
        (1.0, "share", 0.0, "100.0%"),
        (0.999, "share", 0.1, ">99%"),
        (0.71234, "unit", 0.3, "0.71"),
        (-1e-9, "unit", None, "0.000"),
        (123456.0, "loss", 20000.0, "123,000"),
        (0.00012345, "loss", None, "0.000123"),
        (31.0, "loss", 900.0, "30"),
        (1.5e20, "loss", None, "1.5e+20"),
    ],
)
def test_digits_follow_the_interval(value, scale, width, text):
    assert show(value, scale, width) == text


@SEEDED
@given(st.floats(-1e9, 1e9), st.floats(1e-9, 1e9))
def test_rounding_never_moves_a_value_far_within_its_interval(value, width):
    assert abs(float(show(value, "loss", width).replace(",", "")) - value) <= width / 7


def test_a_change_has_no_sign():
    assert show_change(-0.042, "share") == show_change(0.042, "share") == "4.2 points"


def test_an_undefined_estimate_gives_its_reason():
    assert show_estimate(undefined("No labels."), "share") == "undefined (No labels)"


def test_an_interval_that_just_misses_zero_shows_it():
    assert show_estimate(Estimate(-0.026, -0.049, -0.003), "share", signed=True) == "-2.6 points (-4.9 to -0.3)"


def test_a_precise_neighbour_lends_no_digits():
    assert show_estimate(Estimate(0.8123, 0.7, 0.9), "share", 0.001) == "81% (70% to 90%)"


@SEEDED
@given(st.lists(st.floats(-1e9, 1e9), max_size=4), st.sampled_from(["share", "loss"]))
def test_an_axis_holds_its_values_and_has_distinct_ticks(values, scale):
    axis = axis_over(values)
    labels = [tick.label for tick in axis.ticks(scale)]
    assert all(0 < axis.at(value) < 100 for value in values)
    assert 2 <= len(labels) == len(set(labels)) <= 6
