import threading

from threadpoolctl import threadpool_info, threadpool_limits

from shiftwatch.nightly import lookahead
from shiftwatch.nightly.attempts import Audited, BatchAuditor, Failure, Request
from shiftwatch.nightly.lookahead import Lookahead
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.sources.duck.database import DuckDB
from shiftwatch.stats import parallel
from tests.nightly.shop import day


def test_small_batches_are_measured_together_and_large_ones_alone_with_the_same_results(shop, monkeypatch):
    for number in (1, 2, 4):
        shop.night(number, shift=number / 4)
    auditor, measure = BatchAuditor(shop.job()), BatchAuditor.measure
    requests = [Request(batch, None) for batch in auditor.reader.calendar.between(day(1), day(4))]
    threads, meeting = [], threading.Barrier(2, timeout=60)

    def watched(*arguments):
        threads.append(threading.current_thread())
        if len(threads) <= 2:
            meeting.wait()
        return measure(*arguments)

    monkeypatch.setattr(BatchAuditor, "measure", watched)
    with Lookahead(auditor) as ahead:
        together = [*ahead.attempts(requests[:1], then=requests[1:]), *ahead.attempts(requests[1:])]
        monkeypatch.setattr(lookahead, "MOST_CELLS", 0)
        alone = list(ahead.attempts(requests))
    assert list(map(type, together)) == [Audited, Audited, Failure, Audited]
    assert together == alone
    assert [thread is threading.current_thread() for thread in threads] == [False] * 3 + [True] * 3


def test_the_blas_limit_lasts_until_the_last_audit_has_ended():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    parallel._libraries.cache_clear()  # other tests may have loaded more
    with threadpool_limits(2, user_api="blas"):
        first, second = parallel.one_blas_thread(), parallel.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_a_night_with_late_labels_opens_the_warehouse_once(shop, monkeypatch):
    labels, _ = (shop.night(number, late=True) for number in (1, 2))
    shop.append("outcomes", labels.clear())
    run_job(job := shop.job(source='labels = "outcomes"'), Plan(date=day(1)))
    shop.append("outcomes", labels)
    opened, connect = [], DuckDB._connect
    monkeypatch.setattr(DuckDB, "_connect", lambda self, scratch: opened.append(self) or connect(self, scratch))
    report = run_job(job, Plan(date=day(2)))
    assert [result.state for result in (*report.revisited, *report.results)] == ["audited", "audited"]
    assert [warehouse._views for warehouse in opened] == [None]  # and has closed it
