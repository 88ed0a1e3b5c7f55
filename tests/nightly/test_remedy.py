from shiftwatch.errors import SourceError
from shiftwatch.estimation.outcome_model import fit_outcome_model
from shiftwatch.nightly.backtest import backtest
from tests.nightly.shop import day
from tests.nightly.test_golden import run


def test_late_labels_of_several_small_nights_are_pooled(shop):
    job, waiting = shop.job(source='labels = "labels"'), None
    for number in (1, 2, 3):
        labels = shop.night(number, count=150, late=True, broken=True)
        shop.append("labels", labels.clear() if waiting is None else waiting)
        waiting = labels
        run(job, number)
    remedies = {each.audit.run.batch: each.audit.remedy for each in backtest(job)}
    assert "have 150, and it takes 200" in remedies[day(1)].summary
    assert (remedies[day(2)].rows, remedies[day(2)].batches, remedies[day(2)].advice) == (300, 2, "retrain")


def test_the_outcome_model_is_not_fitted_again(shop, monkeypatch):
    def from_the_cache(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("shiftwatch.stats.refinement.boost", None)
            return fit_outcome_model(*arguments)

    monkeypatch.setattr("shiftwatch.nightly.remedy.fit_outcome_model", from_the_cache)
    shop.night(1, broken=True)
    assert run(shop.job(), 1).remedy.advice == "retrain"


def test_a_failure_to_try_them_keeps_the_audit(shop, monkeypatch):
    def refuse(*_):
        raise SourceError("The warehouse is locked.")

    monkeypatch.setattr("shiftwatch.nightly.remedy.measure_remedy", refuse)
    shop.night(1, broken=True)
    found = run(shop.job(), 1)
    assert found.verdict.code == "model_degraded"
    assert "could not be tried. The warehouse is locked." in found.verdict.action
