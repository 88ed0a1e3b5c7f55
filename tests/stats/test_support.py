"""Bins, and the spans that one sample leaves empty."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from shiftwatch.stats.bins import MISSING, bin_numbers, cut_points
from shiftwatch.stats.support import FALSE_REGION_RATE, beyond_chance, empty_spans

quick = settings(derandomize=True, deadline=None, max_examples=50, database=None)
finite = st.lists(st.floats(-1e300, 1e300), max_size=60).map(lambda values: np.sort(np.array(values, dtype=float)))


def spans(own, other):
    return empty_spans(np.sort(own), np.sort(other), len(own), len(other), 1)


@quick
@given(finite, finite)
def test_codes_equal_a_binary_search_of_the_cuts(own, other):
    cuts, values = cut_points(own, other, []), np.concatenate([own, other, [-np.inf, np.inf]])
    assert np.isfinite(cuts).all()
    assert (np.diff(cuts) > 0).all()
    assert bin_numbers(np.append(values, np.nan), cuts).tolist() == [*(np.searchsorted(cuts, values) + 1), MISSING]


def test_a_rare_value_does_not_share_the_bin_of_a_common_one():
    values = np.repeat([-1.0, 0.0, 1.0], [2, 5000, 2])
    assert len(set(bin_numbers(values, cut_points(values, values, [])))) == 3


def test_a_value_stored_at_two_precisions_has_one_code():
    own = np.sort(np.random.default_rng(0).integers(1, 30, 3000) / 10)
    other = own.astype(np.float32).astype(float)
    cuts = cut_points(own, other, [])
    assert (bin_numbers(own, cuts) == bin_numbers(other, cuts)).all()
    assert spans(own, other) == []


@quick
@given(st.integers(0, 5), st.integers(50, 5000), st.integers(1, 100), st.integers(100, 5000))
def test_beyond_chance_is_the_binomial_test(few, rows, many, other_rows):
    p_value = stats.binomtest(few, few + many, rows / (rows + other_rows), alternative="less").pvalue
    assert beyond_chance(few, rows, many, other_rows, 7) == (7 * p_value < FALSE_REGION_RATE)


@pytest.mark.parametrize(
    "law",
    [stats.norm, stats.cauchy, stats.lognorm(2), stats.poisson(3)],
    ids=lambda law: getattr(law, "dist", law).name,
)
@pytest.mark.parametrize(("rows", "other_rows"), [(60, 5000), (1000, 1000)])
def test_one_distribution_hardly_ever_leaves_a_span(law, rows, other_rows):
    rng = np.random.default_rng(0)
    draws = [[law.rvs(size=n, random_state=rng).astype(float) for n in (rows, other_rows)] for _ in range(100)]
    assert sum(bool(spans(*pair)) for pair in draws) <= 2


@pytest.mark.parametrize(("low", "high"), [(-np.inf, 0.1), (0.4, 0.6), (0.9, np.inf)])
@pytest.mark.parametrize("strays", [0, 1])
def test_a_tail_or_gap_is_found_past_a_stray_row(low, high, strays):
    own, other = np.random.default_rng(0).random((2, 3000))
    inside = (own > low) & (own < high)
    (span,) = spans(np.append(own[~inside], own[inside][:strays]), other)
    assert span == pytest.approx((low, high), abs=0.01)
