import numpy as np
import pytest
from scipy.stats import chi2_contingency, f_oneway

from shiftwatch.stats.groups import Contingency, anova_p_value


@pytest.mark.parametrize("seed", range(5))
def test_the_tests_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    groups, codes = 2 * rng.integers(0, 5, 300), rng.integers(1, 4, 300)
    values, table = rng.normal(size=300) + 0.03 * groups, Contingency.of(groups, codes)
    assert anova_p_value(groups, values) == pytest.approx(f_oneway(*(values[groups == g] for g in set(groups))).pvalue)
    assert table.p_value == pytest.approx(chi2_contingency(table.counts).pvalue)


def test_copies_within_groups_give_their_number_as_the_design_effect():
    rng = np.random.default_rng(0)
    table = Contingency.of(rng.integers(0, 100, 4000).repeat(5), rng.integers(0, 10, 4000).repeat(5))
    assert table.design_effect == pytest.approx(5, rel=0.15)
