import numpy as np
import pytest
from scipy.special import expit

from shiftwatch.diagnostics.threshold import choose_threshold
from shiftwatch.settings import AuditSettings
from tests.metrics.samples import MEAN_SQUARED_WEIGHT, names, shifted
from tests.pipeline.samples import near

COSTS = {"fp": 1.0, "fn": 4.0}


def choose(weighted, costs=COSTS, labelled=True, **options):
    settings = AuditSettings(costs=costs)
    return choose_threshold(weighted, weighted if labelled else None, names(2), settings, 0.5, True, **options)


def row_costs(side, threshold):
    flagged = side.outputs.scores >= threshold
    return flagged * (1 - side.labels) + 4 * ~flagged * side.labels


def cost_at(side, threshold):
    return row_costs(side, threshold).mean()


def test_known_threshold():
    found = choose(shifted(100_000, 0, shift=-2), {"fp": 200.0, "tp": -8000.0})
    assert round(found.if_calibrated, 4) == 0.0244
    assert found.best == pytest.approx(0.0244, abs=0.008)


def test_curve_and_best_equal_a_plain_search():
    weighted = shifted(500, 0)
    found, side = choose(weighted), weighted.production
    assert [cost for _, cost in found.curve] == pytest.approx([cost_at(side, at) for at, _ in found.curve])
    assert cost_at(side, found.best) == pytest.approx(min(cost_at(side, at) for at in side.outputs.scores))
    assert found.current_cost.value == pytest.approx(cost_at(side, 0.5))


@pytest.mark.parametrize("labelled", [True, False])
def test_miscalibrated_scores_move_the_best_threshold(labelled):
    def score(z):
        return expit(z + 1.5)

    found, truth = (
        choose(shifted(20_000, 0, score=score), labelled=labelled),
        shifted(500_000, 1, score=score).production,
    )
    assert found.basis == ("observed" if labelled else "expected")
    assert found.best == pytest.approx(score(np.log(1 / 4)), abs=0.08)
    costs = row_costs(truth, found.best)
    assert near(found.best_cost, costs.mean(), costs.std() * np.sqrt((1 if labelled else MEAN_SQUARED_WEIGHT) / 20_000))


@pytest.mark.parametrize("copies", [1, 5])
def test_no_saving_is_claimed_where_the_threshold_is_already_best(copies):
    rows = np.repeat(np.arange(300), copies)
    savings = [choose(shifted(300, seed).where(rows, rows), {"fp": 1.0, "fn": 1.0}).saving for seed in range(40)]
    assert np.mean([saving.value for saving in savings]) < 0
    assert sum(saving.low > 0 for saving in savings) <= 2


@pytest.mark.parametrize(("costs", "flagged"), [({"fp": 1.0}, 0), ({"fn": 1.0}, 1)])
def test_flagging_all_or_none_can_be_best(costs, flagged):
    weighted = shifted(500, 0, truth=lambda z: np.full(len(z), 0.5))
    found = choose(weighted, costs)
    assert np.mean(weighted.production.outputs.scores >= found.best) == pytest.approx(flagged, abs=0.01)
    assert found.if_calibrated is None


def test_nothing_is_advised_without_grounds():
    assert choose(shifted(30, 0)) is None
    assert choose(shifted(500, 0), labelled=False, expected=False) is None
    assert choose(shifted(500, 0), costs=None) is None
