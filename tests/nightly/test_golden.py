import polars as pl

from shiftwatch.nightly.backtest import backtest
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from tests.nightly.shop import cli, day

BY_NIGHT = 'golden = "SELECT * FROM golden WHERE CAST(night AS DATE) = $date"'
QUIET = "[alerts]\ntoo_few_rows = {}\n"


def score(shop, number, *wrong):
    scores = [0.1 if name in wrong else 0.9 for name in "abc"]
    shop.append("golden", pl.DataFrame({"id": list("abc"), "label": 1, "score": scores, "night": day(number)}))


def run(job, number):
    result = run_job(job, Plan(date=day(number))).results[-1]
    return store_of(job).audit(result.entry)


def test_an_incident_dates_each_miss_and_speaks_when_it_changes(shop, hook):
    job = shop.job(source=BY_NIGHT, tail=QUIET + hook.notify)
    audits = []
    for number, wrong in enumerate(["a", "a", None, "ab", ""], 1):
        shop.night(number, count=5)
        if wrong is not None:
            score(shop, number, *wrong)
        audits.append(run(job, number))
    assert audits[3].verdict.summary.endswith(f"wrong: b since {day(4)}; a since {day(1)}.")
    assert [post["status"] for post in hook.posts] == ["firing"] * 3 + ["resolved"]
    assert [len(each.messages) for each in backtest(job)] == [1, 0, 1, 1, 1]


def test_a_failing_query_alerts_and_keeps_the_audit_until_a_rerun_passes(shop):
    job = shop.job(source=BY_NIGHT)
    shop.night(1)
    found = run(job, 1)
    assert [(alert.rule, alert.severity) for alert in found.alerts] == [("golden", "critical")]
    assert "could not be checked" in found.verdict.summary
    assert found.primary.observed.value
    assert cli("check", shop.path, "--date", day(1)).exit_code
    score(shop, 1)
    assert "3 of 3 examples right" in cli("check", shop.path, "--date", day(1)).output
    assert (run(job, 1).alerts, run(job, 1).run.revision) == ((), 2)


def test_todays_answers_do_not_rewrite_an_earlier_batch(shop):
    job = shop.job(source='golden = "golden"\nlabels = "labels"')
    labels = shop.night(1, count=5, late=True)
    shop.append("labels", labels.clear())
    score(shop, 1)
    run(job, 1)
    shop.sql("UPDATE golden SET score = 0 WHERE id = 'a'")
    shop.append("labels", labels)
    shop.night(2, count=5, late=True)
    assert run(job, 2).golden.misses[0].since == day(2)
    first = run(job, 1)
    assert (first.run.revision, first.rows.labelled, first.golden.rows, first.golden.failed) == (2, 5, 3, 0)


def test_a_revisited_batch_does_not_speak_for_the_newest(shop):
    job = shop.job(source=BY_NIGHT + '\nlabels = "labels"')
    labels = shop.night(1, count=5, late=True)
    shop.append("labels", labels.clear())
    score(shop, 1, "a")
    run(job, 1)
    shop.append("labels", labels)
    shop.night(2, count=5, late=True)
    output = cli("run", shop.path, "--date", day(2)).output
    assert "The golden set has no rows" in output
    assert f"In {day(2)}: The model gets" not in output
