"""Shift AUC and weights, on ages and normal shifts whose density ratio is known."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.naive_bayes import GaussianNB

import shiftwatch
from tests.pipeline.samples import BINARY, audited, sides

ROWS = 6000
ages = pytest.mark.parametrize(("whole", "others"), [(True, 0), (False, 0), (True, 4), (False, 4)])


def patients(age, whole, others, rng):
    noise = {f"noise{at}": rng.normal(size=len(age)) for at in range(others)}
    return pl.DataFrame({"age": np.floor(age).astype(int) if whole else age, **noise})


def middle_aged(whole, others):
    rng = np.random.default_rng(1)
    return [patients(rng.uniform(*span, ROWS), whole, others, rng) for span in ((40, 90), (50, 80))]


@ages
def test_weighted_ages_overlay_production(whole, others):
    rng = np.random.default_rng(0)
    validation = patients(rng.uniform(40, 90, ROWS), whole, others, rng)
    production = patients(stats.truncnorm(-2.5, 2.5, 65, 10).rvs(ROWS, random_state=rng), whole, others, rng)
    result = shiftwatch.audit(validation, production)
    edges = np.arange(40, 91, 5)
    weighted = np.histogram(validation["age"], edges, weights=result.weights)[0]
    target = np.histogram(production["age"], edges)[0]
    assert ((weighted - target) / ROWS * np.log(weighted / target)).sum() < 0.01
    # A bin's mean weight is the histogram ratio, to within the Poisson noise of that ratio.
    counts = np.histogram(validation["age"], edges)[0]
    assert (np.abs(np.log(weighted / target)) < 3 * np.sqrt(1 / target + 1 / counts)).all()
    age = result.audit.features[0]
    assert (age.name, age.drifted) == ("age", True)
    assert age.psi_reweighted < 0.01
    assert age.importance > 0.9
    assert result.weights.mean() == pytest.approx(1)
    assert not result.unknown_rows.any()


@ages
def test_ages_that_production_lacks_get_no_weight(whole, others):
    validation, production = middle_aged(whole, others)
    result = shiftwatch.audit(validation, production)
    outside = ~validation["age"].is_between(50, 80, closed="left").to_numpy()
    assert result.weights[outside].mean() < 0.02
    assert result.weights[outside].max() < 0.1
    assert result.audit.weights.ess_share == pytest.approx(0.6, abs=0.04)


@ages
def test_one_added_forty_year_old_changes_nothing(whole, others):
    validation, production = middle_aged(whole, others)
    stray = patients(np.array([40.0]), whole, others, np.random.default_rng(2))
    before, after = (shiftwatch.audit(validation, batch) for batch in (production, pl.concat([production, stray])))
    assert after.audit.verdict.code == before.audit.verdict.code
    assert after.audit.overlap.regions == ()
    assert after.weights[(validation["age"] < 45).to_numpy()].max() < 0.1
    assert after.audit.weights.ess == pytest.approx(before.audit.weights.ess, rel=0.02)
    assert np.abs(after.weights - before.weights).mean() < 0.05


@ages
def test_patients_over_ninety_are_named_with_their_share(whole, others):
    rng = np.random.default_rng(3)
    validation = patients(rng.uniform(40, 90, ROWS), whole, others, rng)
    age = rng.permutation(np.append(rng.uniform(40, 90, ROWS * 9 // 10), rng.uniform(90, 100, ROWS // 10)))
    result = shiftwatch.audit(validation, patients(age, whole, others, rng))
    (region,) = result.audit.overlap.regions
    assert region.description == ("age > 89" if whole else "age > 90")
    assert result.audit.overlap.unknown_share == pytest.approx(0.1, abs=0.01)
    assert (result.unknown_rows == (age >= 90)).mean() > 0.999
    assert result.audit.verdict.code == "unknown_territory"
    assert result.audit.weights.ess_share > 0.95


@pytest.mark.parametrize(("rows", "batch", "features"), [(5000, 5000, 1), (5000, 5000, 40), (2000, 20_000, 8)])
def test_two_samples_of_one_distribution_are_stable(rows, batch, features):
    rng = np.random.default_rng(4)
    audit = shiftwatch.audit(*(pl.DataFrame(rng.lognormal(size=(n, features))) for n in (rows, batch))).audit
    assert audit.shift.auc == pytest.approx(0.5, abs=0.02)
    assert audit.weights.ess_share > 0.95
    assert (audit.verdict.code, audit.alerts, audit.overlap.unknown_share) == ("stable", (), 0)


def test_weights_follow_the_true_density_ratio():
    result, validation = audited(auc=0.7), sides(auc=0.7)[0]
    distance = np.sqrt(2) * stats.norm.ppf(0.7)
    log_ratio = distance * (0.8 * validation["x0"] + 0.6 * validation["x1"]).to_numpy()
    assert np.corrcoef(np.log(result.weights), log_ratio)[0, 1] > 0.95
    shift, weights = result.audit.shift, result.audit.weights
    error = 0.0067  # Hanley and McNeil's, for an AUC of 0.7 on 3,000 rows a side
    assert 0.7 - 6 * error < shift.low < 0.7 < shift.high < 0.7 + 6 * error
    assert shift.p_value < 1e-6
    assert shift.auc_reweighted == pytest.approx(0.5, abs=0.02)
    assert weights.ess == pytest.approx(result.weights.sum() ** 2 / (result.weights**2).sum())
    assert weights.ess_share == pytest.approx(np.exp(-(distance**2)), abs=0.08)
    assert weights.max == result.weights.max()


def test_a_shift_spread_thinly_over_many_features_is_removed():
    rng = np.random.default_rng(5)
    validation, production = rng.normal(size=(4000, 50)), rng.normal(0.1, size=(4000, 50))
    weights = shiftwatch.audit(pl.DataFrame(validation), pl.DataFrame(production)).weights
    assert abs(production.mean() - weights @ validation.mean(axis=1) / 4000) < 0.1 * 0.1


def test_features_chooses_what_to_control_for():
    audit = shiftwatch.audit(*sides(auc=0.7), features=["x2", "x3"], **BINARY).audit
    assert {feature.name for feature in audit.features} == {"x2", "x3"}
    assert audit.shift.p_value > 0.001


@pytest.mark.parametrize("learner", ["logistic", "forest", GaussianNB()], ids=str)
def test_every_learner_sees_the_shift_and_removes_it(learner):
    validation, production = sides(auc=0.7, rows=2000)
    result = shiftwatch.audit(validation, production, learner=learner, **BINARY)
    assert result.audit.shift.auc == pytest.approx(0.7, abs=0.04)
    assert result.audit.shift.learner == str(learner).removesuffix("()")
    assert {feature.name for feature in result.audit.features[:2]} == {"x0", "x1"}
    assert np.average(validation["x0"], weights=result.weights) == pytest.approx(production["x0"].mean(), abs=0.06)


def test_a_learner_class_in_place_of_an_instance_is_refused():
    with pytest.raises(shiftwatch.ShiftwatchError, match="learner"):
        shiftwatch.audit(*sides(rows=300), learner=GaussianNB)
