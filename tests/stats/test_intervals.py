"""The shift AUC, the bootstrap, and the units that both keep whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from shiftwatch.stats.bootstrap import BUCKETS, REPLICATES, Draws, holm, multipliers
from shiftwatch.stats.sampling import buckets_of, deal_folds, effective_size, pick, scramble
from shiftwatch.stats.separation import CROSS_FIT_VARIANCE, placements, separation

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)
tied = st.lists(st.integers(0, 6), min_size=1, max_size=30).map(lambda values: np.array(values, dtype=float))
NORMAL = stats.norm.ppf((np.arange(REPLICATES) + 0.5) / REPLICATES)


def apart(own, other):
    return separation(own, other, np.arange(len(own)), np.arange(len(other)))


@quick
@given(tied, tied)
def test_auc_equals_scikit_learn_with_ties_and_weights(own, other):
    side, values, weights = np.repeat([0, 1], [len(own), len(other)]), np.append(own, other), 1 + np.arange(len(own))
    found = apart(own, other)
    assert found.auc == pytest.approx(roc_auc_score(side, values))
    assert 0 <= found.low <= found.auc <= found.high <= 1
    weighted = roc_auc_score(side, values, sample_weight=np.append(weights, np.ones(len(other))))
    assert placements(other, own, weights).mean() == pytest.approx(weighted)


def test_the_auc_interval_is_the_sampling_spread_widened_for_cross_fitting():
    rng = np.random.default_rng(0)
    found = [apart(rng.normal(size=200), rng.normal(0.8, size=400)) for _ in range(400)]
    stated = np.mean([each.high - each.low for each in found]) / (2 * 1.96)
    assert stated == pytest.approx(np.std([each.auc for each in found]) * np.sqrt(CROSS_FIT_VARIANCE), rel=0.12)


def test_copies_within_a_unit_add_no_evidence():
    own, other = np.random.default_rng(0).normal([[0], [0.3]], size=(2, 100))
    units = np.arange(100).repeat(7)
    assert separation(own.repeat(7), other.repeat(7), units, units) == pytest.approx(apart(own, other))


def test_a_classifier_that_found_nothing_still_has_an_interval():
    found = apart(np.zeros(100), np.zeros(100))
    assert found.low < found.auc == 0.5 < found.high
    assert found.p_value == pytest.approx(0.5)


def test_multipliers_give_the_standard_error_of_a_mean():
    sums = np.random.default_rng(0).normal(size=BUCKETS)
    assert (multipliers(0, 0) @ sums / BUCKETS).std() == pytest.approx(stats.sem(sums), rel=0.07)
    assert abs(np.corrcoef(multipliers(0, 0) @ sums, multipliers(0, 1) @ sums)[0, 1]) < 0.1


@pytest.mark.parametrize("freedom", [5, 30, np.inf])
def test_normal_replicates_give_students_interval_and_test(freedom):
    draws = Draws(1.0, 1 + 0.5 * NORMAL, freedom)
    estimate = draws.estimate()
    assert (estimate.low, estimate.high) == pytest.approx(stats.t.interval(0.95, freedom, 1, 0.5), abs=0.02)
    assert draws.p_value() == pytest.approx(2 * stats.t.sf(2, freedom), rel=0.05)


def test_differences_are_paired_and_intervals_stay_in_bounds():
    first = Draws(0.9, 0.9 + 0.1 * NORMAL)
    difference = (first - Draws(0.5, 0.5 + 0.1 * NORMAL)).estimate()
    assert (difference.low, difference.high) == pytest.approx((0.4, 0.4))
    assert first.estimate((0, 1)).high == 1


def test_an_undefined_value_keeps_its_reason_and_is_never_significant():
    difference = Draws(1.0, NORMAL) - Draws.missing("No labels.")
    assert (difference.estimate().value, difference.estimate().reason, difference.p_value()) == (None, "No labels.", 1)


@quick
@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    rejected = set()
    for rank, at in enumerate(np.argsort(p_values)):
        if p_values[at] * (len(p_values) - rank) > level:
            break
        rejected.add(at)
    assert set(np.flatnonzero(holm(p_values) <= level)) == rejected


def test_keys_are_distinct_seeded_and_spread_evenly():
    keys = scramble(np.arange(0, 100_000, 2), 0)
    assert len(set(keys.tolist())) == 50_000
    assert stats.chisquare(np.bincount(buckets_of(keys), minlength=BUCKETS)).pvalue > 0.001
    assert (keys != scramble(np.arange(0, 100_000, 2), 1)).all()


@quick
@given(st.lists(st.integers(0, 20), min_size=1, max_size=80), st.integers(2, 5))
def test_folds_keep_units_whole_and_spread_each_stratum(units, count):
    units = np.array(units)
    folds = deal_folds(scramble(units, 0), units % 2, count)
    dealt = set(zip(units.tolist(), folds.tolist(), strict=True))
    assert len(dealt) == len(set(units.tolist()))
    for stratum in (0, 1):
        own = [fold for unit, fold in dealt if unit % 2 == stratum]
        assert np.ptp([own.count(fold) for fold in range(count)]) <= 1


@quick
@given(st.integers(0, 200), st.integers(1, 200))
def test_pick_gives_distinct_rows_in_order(rows, most):
    picked = pick(rows, most, 0).tolist()
    assert len(picked) == min(rows, most)
    assert picked == sorted(set(picked) & set(range(rows)))


def test_effective_size_counts_equal_weights_and_ignores_zeros():
    assert effective_size(np.array([3.0, 3, 3, 0])) == 3
    assert effective_size(np.zeros(4)) == 0
