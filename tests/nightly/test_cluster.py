import json
import os
import signal

import pytest
from msgspec.structs import replace

from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.runtime import cluster as clusters
from tests.nightly.shop import cli, day, free_port, rows, wait_until

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def findings(job):
    store = store_of(job)
    return [replace(store.audit(entry), run=None).to_json() for entry in store.entries()]


def test_parts_of_one_batch_are_summarised_on_the_workers(cluster, tmp_path):
    rows(1500, 0).write_parquet(tmp_path / "validation.parquet")
    (tmp_path / "batch").mkdir()
    for part in range(1, 5):
        rows(1500, part, shift=0.3 * part).write_parquet(tmp_path / f"batch/{part}.parquet")
    words = ["audit", tmp_path / "validation.parquet", tmp_path / "batch", "--json", "--sample-rows", 2000]
    words += ["--label", "label", "--score", "score", "--id", "id"]
    with distributed.get_task_stream(cluster) as tasks:
        spread = cli(*words, "--scheduler", cluster.scheduler.address)
    assert json.loads(spread.stdout) == json.loads(cli(*words).stdout)
    assert tasks.data


def test_a_run_on_a_worker_equals_a_local_one(cluster, shop):
    shop.night(1, shift=1.0)
    here, there = shop.job(name="here"), shop.job(name="there")
    run_job(here, Plan(date=day(1)))
    run_job(there, Plan(date=day(1), scheduler=cluster.scheduler.address, by_parts=False))
    assert findings(there) == findings(here) != []
    assert run_job(there, Plan(date=day(1), scheduler=cluster.scheduler.address)).results[0].state == "unchanged"


def test_run_spreads_several_jobs(cluster, shop):
    shop.night(1)
    jobs = [shop.job(name=name, path=shop.folder / f"{name}.toml") for name in "ab"]
    with distributed.get_task_stream(cluster) as tasks:
        assert cli("run", shop.folder, "--date", day(1), "--scheduler", cluster.scheduler.address).exit_code == 0
    assert [len(findings(job)) for job in jobs] == [1, 1]
    assert len(tasks.data) == 2


def test_a_worker_killed_during_a_backfill_loses_nothing(cluster, shop):
    for number in range(1, 4):
        shop.night(number, shift=number / 8)
    here, there = shop.job(name="here"), shop.job(name="there")
    fuse = shop.folder / "fuse"
    fuse.touch()

    def die_once(batch=day(2)):  # noqa: B008
        """On a worker: whichever of them first takes that batch is killed while it holds it."""
        from shiftwatch.nightly.reader import Reader

        sides = Reader.sides

        def sides_or_die(reader, asked):
            if asked.name == batch and fuse.exists():
                fuse.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return sides(reader, asked)

        Reader.sides = sides_or_die

    cluster.run(die_once)
    results = backfill(there, day(1), day(3), scheduler=cluster.scheduler.address)
    backfill(here, day(1), day(3))
    assert ([result.state for result in results], fuse.exists()) == (["audited"] * 3, False)
    assert findings(there) == findings(here)


def test_an_absent_scheduler_is_a_failed_audit(shop, monkeypatch):
    monkeypatch.setattr(clusters, "WAIT_SECONDS", 0.2)
    [result] = run_job(shop.job(), Plan(date=day(1), scheduler=f"tcp://127.0.0.1:{free_port()}")).results
    assert "No Dask scheduler answers" in result.message
    assert result.alerts[0].rule == "failed_audit"


def test_a_cluster_without_workers_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(clusters, "WAIT_SECONDS", 0.3)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # the other cluster holds the usual port
    with distributed.LocalCluster(n_workers=1, **options) as local:
        with clusters.cluster_mapper(local.scheduler_address) as each:
            local.scale(0)
            wait_until(lambda: not local.scheduler.workers)
            with pytest.raises(clusters.ClusterError, match="no workers"):
                list(each(abs, [1]))
        with pytest.raises(clusters.ClusterError, match="no workers"), clusters.cluster_mapper(local.scheduler_address):
            pass
