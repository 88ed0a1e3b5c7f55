"""Declines of a known size, among nights of a known spread."""

import numpy as np
import pytest

from shiftwatch.decision.decline.noise import Night, Noise
from shiftwatch.decision.history import Acceptance, History
from tests.decision.measurements import decided, metric
from tests.decision.nights import firing, live, onsets


@pytest.mark.parametrize("spread", [0.0, 0.01, 0.04])
def test_the_spread_between_nights_is_recovered(spread):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.005, 0.015, 600)
    nights = list(map(Night, rng.normal(0, np.hypot(spread, errors)), errors))
    assert Noise.of(nights, 0).spread == pytest.approx(spread, abs=0.003)


def test_nights_that_differ_far_beyond_row_noise_seldom_alert_where_fixed_levels_do():
    runs = [firing(live([0] * 120, spread=0.03, seed=seed)[0]) for seed in range(4)]
    assert sum(night - 1 not in nights for nights in runs for night in nights) <= 2
    assert len(firing(live([0] * 120, spread=0.03, rules={"gap": {"warning": 0.02}})[0])) > 15


@pytest.mark.parametrize("seed", range(3))
def test_where_nights_are_alike_five_points_show_at_once_and_end_at_once(seed):
    assert firing(live([0] * 5 + [0.06] * 3 + [0] * 5, seed=seed)[0]) == [5, 6, 7]


@pytest.mark.parametrize("seed", range(3))
def test_a_drop_too_small_for_one_night_adds_up_and_then_does_not_flap(seed):
    nights = firing(live([0] * 10 + [0.045] * 40, spread=0.015, seed=seed)[0])
    assert 10 < nights[0] < 22
    assert nights == list(range(nights[0], 50))


def test_slow_decay_is_not_absorbed_and_speaks_again_as_it_doubles():
    latest, _ = live(np.arange(150) * 0.002, spread=0.015)
    nights = firing(latest)
    assert nights == list(range(nights[0], 150))
    assert nights[0] < 30
    assert 1 <= len(onsets(latest)) <= 4


def test_a_lasting_drop_is_one_incident_until_a_sudden_further_one():
    latest, _ = live([0.15] * 20 + [0.4] * 3 + [0.15] * 10 + [0] * 10, spread=0.015)
    assert firing(latest)[:33] == list(range(33))
    assert firing(latest)[-1] < 39
    assert onsets(latest) == ["020"]


def test_a_lasting_drop_is_repeated_while_labels_are_awaited_and_one_bad_night_is_not():
    _, first = live([0] * 3 + [0.1] + [0] * 6 + [0.1] * 10 + [0] * 8, lag=2)
    assert firing(first) == list(range(14, 22))
    assert "gap" in first[22].checked
    assert "labelled batches" in first[15].verdict.summary


@pytest.mark.parametrize("lag", [0, 2, 40])
def test_a_mix_that_stays_harder_is_found_with_labels_or_without(lag):
    _, first = live([0] * 40, [0] * 10 + [0.045] * 30, spread=0.01, error=0.02, lag=lag)
    assert firing(first, "expected_drop")[-10:] == list(range(30, 40))
    assert first[-1].verdict.code == "shift_harmful"


def test_an_accepted_drop_is_ordinary_until_it_grows():
    latest, _ = live([0.1] * 10 + [0.3] * 2, accepted=[Acceptance("002", "gap", None)], error=0.004)
    assert firing(latest) == [0, 1, 10, 11]
    assert latest[8].verdict.code == "stable"
    assert "accepted" in latest[8].verdict.summary


@pytest.mark.parametrize("rules", [{"gap": {"warning": 0.05}}, {"gap": {}, "floor": {"accuracy": {"warning": 0.75}}}])
def test_accepting_does_not_lift_a_level_that_the_user_wrote(rules):
    accepted = [Acceptance("001", rule, None) for rule in ("gap", "floor:accuracy")]
    latest, _ = live([0.1] * 4, accepted=accepted, error=0.004, rules=rules)
    assert [bool(audit.alerts) for audit in latest[2:]] == [True, True]


def test_an_incident_speaks_of_its_own_metric_when_another_shows_the_decline():
    first = decided(metrics={"accuracy": metric(gap=0.1), "log_loss": metric(loss=True)})
    later = decided(history=History([first]), metrics={"accuracy": metric(), "log_loss": metric(gap=0.2, loss=True)})
    (alert,) = later.alerts
    assert (alert.key, alert.message.startswith("Log loss")) == ("gap/accuracy", True)
    assert alert.message.endswith("began in accuracy, which is now 80.0%, with 80.0% expected.")
