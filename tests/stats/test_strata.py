import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.stats.strata import chances, one_from_each

RATES = st.lists(st.floats(1e-9, 1e6), min_size=1, max_size=40).map(np.array)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RATES, st.integers(1, 50))
def test_the_size_is_exact_and_the_weights_sum_to_the_rows(rates, size):
    rows, weights = one_from_each(rates, size, np.random.default_rng(0))
    assert len(set(rows)) == len(rows) == min(size, len(rates))
    assert weights.sum() == len(rates)
    assert weights.min() >= 1
    assert np.isclose(chances(rates, size).sum(), len(rows))


def test_a_weight_is_one_over_the_chance():
    rates, rng, totals = np.geomspace(1, 40, 30), np.random.default_rng(0), np.zeros(30)
    for _ in range(4000):
        rows, weights = one_from_each(rates, 12, rng)
        totals[rows] += weights
    assert np.allclose(totals / 4000, 1, atol=0.2)
    assert weights[0] > 5 * weights[-1]
