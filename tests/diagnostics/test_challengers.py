import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from shiftwatch.diagnostics.challengers import ChallengerOutputs, compare_challengers
from shiftwatch.metrics.mass import Outputs
from shiftwatch.metrics.scorer import Scorer
from tests.metrics.samples import Sample, binary_outputs, definitions, weighted_rows


def outputs_of(validation, production):
    return ChallengerOutputs(validation, np.ones(len(validation), bool), production, np.ones(len(production), bool))


def contest(seed, rows=2000, noises=(1.0,), fade=1.0):
    """The champion sees the true log odds through noise of size 1, and each challenger through noise of its own."""
    rng, sides, challengers = np.random.default_rng(seed), [], []
    for centre in (0.0, 0.5):
        x = rng.normal(centre, 1, rows)
        labels = (rng.random(rows) < expit(2 * x)).astype(float)
        champion, *others = (binary_outputs(expit(2 * x + rng.normal(0, size, rows))) for size in (1.0, *noises))
        sides.append(Sample(champion, labels, np.exp(0.5 * x), 2))
        challengers.append(others)
    return weighted_rows(*sides, fade=fade), {
        f"m{i}": outputs_of(*pair) for i, pair in enumerate(zip(*challengers, strict=True))
    }


def compare(weighted, challengers, metric="accuracy", labelled=True, expected=True):
    primary = definitions(weighted.classes, primary_metric=metric)[0]
    return compare_challengers(weighted, weighted if labelled else None, challengers, challengers, primary, expected)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "log_loss"])
def test_better_and_worse_models_are_told_apart(metric, labelled):
    found = compare(*contest(0, 8000, (0.0, 2.5)), metric, labelled)
    assert [one.outcome for one in found] == ["better", "worse"]
    assert {one.basis for one in found} == {"observed" if labelled else "expected"}


def test_an_equal_model_is_not_judged_by_the_champions_own_scores():
    ours, doubly_robust, scorer = [], [], Scorer(definitions(2)[:1], 2, [])
    for seed in range(60):
        weighted, challengers = contest(seed, fade=0.7)
        ours += compare(weighted, challengers, labelled=False)
        models = weighted.with_outputs(challengers["m0"].validation, challengers["m0"].production), weighted
        doubly_robust.append(np.subtract(*(rows.draws(scorer, "expected")["accuracy"].value for rows in models)))
    assert np.mean(doubly_robust) < -0.015
    assert np.mean([one.expected_difference.value for one in ours]) == pytest.approx(0, abs=0.004)
    assert sum(one.outcome != "unclear" for one in ours) <= 7


def test_observed_values_equal_sklearn_on_rows_that_both_scored():
    weighted, challengers = contest(0)
    usable, side = np.arange(2000) % 4 > 0, weighted.production
    (found,) = compare(weighted, {"m": challengers["m0"]._replace(production_usable=usable)}, "roc_auc")
    theirs, ours = (
        roc_auc_score(side.labels[usable], o.scores[usable]) for o in (challengers["m0"].production, side.outputs)
    )
    assert (found.observed.value, found.observed_difference.value) == pytest.approx((theirs, theirs - ours))
    assert found.scored_share == pytest.approx(0.75)


def test_mcnemar_is_exact_and_both_tests_are_corrected():
    weighted, challengers = contest(0, noises=(0.6,))
    (alone,), (first, _) = compare(weighted, challengers), compare(weighted, challengers | {"twin": challengers["m0"]})
    ours, theirs = (
        o.predicted == weighted.production.labels for o in (weighted.production.outputs, challengers["m0"][2])
    )
    lost, won, test = np.sum(ours & ~theirs), np.sum(theirs & ~ours), alone.mcnemar
    assert (test.only_champion_right, test.only_challenger_right, test.odds_ratio) == (lost, won, won / lost)
    assert test.p_value == pytest.approx(binomtest(won, won + lost).pvalue)
    assert (first.mcnemar.p_value, first.p_value) == pytest.approx((2 * test.p_value, 2 * alone.p_value))


def test_mcnemar_is_withheld_on_dependent_rows():
    (weighted, challengers), rows = contest(0, 300), np.repeat(np.arange(300), 5)
    (found,) = compare(
        weighted.where(rows, rows), {"m": ChallengerOutputs(*(part[rows] for part in challengers["m0"]))}
    )
    assert found.mcnemar is None
    assert found.p_value == pytest.approx(compare(weighted, challengers)[0].p_value, rel=0.2)


@pytest.mark.parametrize("fixed", [0, 4])
def test_a_copy_or_near_copy_of_the_champion_is_unclear(fixed):
    weighted, _ = contest(0)
    predicted = weighted.production.outputs.predicted.copy()
    predicted[np.flatnonzero(predicted != weighted.production.labels)[:fixed]] ^= 1
    (found,) = compare(weighted, {"m": outputs_of(weighted.validation.outputs, Outputs(predicted))})
    assert found.outcome == "unclear"
    assert found.mcnemar.p_value == pytest.approx(min(1, 2 * 0.5**fixed))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda part: Outputs(part.predicted) if isinstance(part, Outputs) else part, "no scores"),
        (lambda part: Outputs(part.predicted, 3 * part.scores) if isinstance(part, Outputs) else part, "probabilities"),
        (lambda part: part if isinstance(part, Outputs) else ~part, "scored none"),
    ],
)
def test_outputs_that_cannot_give_the_metric(change, reason):
    weighted, challengers = contest(0, 300)
    (found,) = compare(weighted, {"m": ChallengerOutputs(*map(change, challengers["m0"]))}, "log_loss")
    assert (found.outcome, found.p_value) == ("unclear", None)
    assert reason in found.observed.reason
    assert reason in found.expected.reason


def test_no_estimate_where_the_batch_is_unknown():
    (found,) = compare(*contest(0), labelled=False, expected=False)
    assert (found.outcome, found.expected.value, found.observed.value) == ("unclear", None, None)
