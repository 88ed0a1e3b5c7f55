"""The JSON API and /metrics."""

import shutil
import subprocess
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from shiftwatch.errors import SettingsError
from shiftwatch.nightly.store.entry import summarise
from shiftwatch.nightly.store.folders import Store
from shiftwatch.nightly.store.history import store_of
from shiftwatch.nightly.store.pages import refresh_pages
from shiftwatch.results.audit import Audit
from shiftwatch.server.access import check_exposure
from tests.alerts.audits import audit_of, day
from tests.server.sites import job_in, stored

ODD = 'a"} 1\n\\b{'


def samples(client, job="churn"):
    found = (
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    )
    return {
        (sample.name.removeprefix("shiftwatch_"), *sample.labels.values()): sample.value
        for sample in found
        if sample.labels.pop("audit_job") == job
    }


def test_the_api_gives_jobs_batches_audits_and_alerts(tmp_path, serve):
    client = serve(stored(job_in(tmp_path), [], [], ["psi"]))
    (status,) = client.get("/api/jobs").json()
    assert status == client.get("/api/jobs/churn").json()
    assert (status["latest"]["batch"], status["undelivered"], status["overdue"]) == (day(2), 1, None)
    assert len(client.get("/api/jobs/churn/batches").json()) == 3
    assert [each["batch"] for each in client.get("/api/jobs/churn/batches?last=2").json()] == [day(1), day(2)]
    assert Audit.from_json(client.get(f"/api/jobs/churn/batches/{day(2)}").content) == audit_of(2, ["psi"])
    alerts = client.get("/api/jobs/churn/alerts")
    assert [(event["rule"], event["delivered"]) for event in alerts.json()["events"]] == [("psi", False)]
    assert "s3cr3t" not in alerts.text + str(status)


def test_a_wrong_request_is_answered_with_its_fix(tmp_path, serve):
    client = serve(job_in(tmp_path))
    wanted = {"chrun": (404, "Did you mean 'churn'"), "churn/batches/1999": (404, "no audit")}
    wanted |= {f"churn/batches?last={last}": (400, "whole number") for last in ("0", "-1", "x", "9" * 5000)}
    for path, (code, fix) in wanted.items():
        answer = client.get(f"/api/jobs/{path}")
        assert (answer.status_code, fix in answer.json()["error"]) == (code, True)


def test_metrics_hold_the_state_of_each_job(tmp_path, serve):
    now = datetime.now(UTC).replace(microsecond=0)
    stopped = stored(job_in(tmp_path, schedule="30 2 * * *"), ["!gap"], last_run="2020-01-01T02:31:00+00:00")
    running = stored(job_in(tmp_path, "fraud", schedule="30 2 * * *"), [], last_run=now.isoformat())
    client = serve(stopped, running)
    wanted = {
        ("overdue",): 1,
        ("undelivered_alerts",): 1,
        ("alert_firing", "gap", "critical"): 1,
        ("verdict", "shift_harmful"): 1,
        ("verdict", "stable"): 0,
        ("shift_auc",): 0.71,
        ("primary_metric", "observed", "accuracy"): 0.75,
        ("feature_psi", "age"): 0.42,
    }
    assert samples(client).items() >= wanted.items()
    wanted = {("overdue",): 0, ("last_run_failed",): 0, ("last_run_timestamp_seconds",): now.timestamp()}
    assert samples(client, "fraud").items() >= wanted.items()


def test_an_undefined_number_has_no_sample(tmp_path, serve):
    client = serve(stored(job_in(tmp_path), [], labelled=0), job_in(tmp_path, "new"))
    assert [key[1] for key in samples(client) if key[0] == "primary_metric"] == ["validation", "expected"]
    assert samples(client, "new") == {("undelivered_alerts",): 0}


def test_users_text_stays_text_in_labels(tmp_path, serve):
    client = serve(stored(job_in(tmp_path, ODD), ["psi"], feature=ODD))
    assert samples(client, ODD)["feature_psi", ODD] == 0.42
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    check = subprocess.run(["promtool", "check", "metrics"], input=client.get("/metrics").content, check=False)
    assert check.returncode == 0


def test_a_job_that_cannot_be_read_shows_as_failed_and_hides_no_other(tmp_path, serve):
    client = serve(stored(job_in(tmp_path), []), stored(job_in(tmp_path, "fraud"), []))
    (tmp_path / "churn/.state/alerts/alerts.json").write_text("{")
    assert (samples(client)["last_run_failed",], samples(client, "fraud")["last_run_failed",]) == (1, 0)
    assert "damaged" in client.get("/api/jobs/churn/alerts").json()["error"]
    assert client.get("/").status_code == 200


def test_a_scrape_does_not_read_the_whole_history(tmp_path, serve, monkeypatch):
    client = serve(stored(job_in(tmp_path), [], []))
    monkeypatch.delattr(Store, "entries")
    assert [client.get(path).status_code for path in ("/", "/metrics", "/api/jobs")] == [200] * 3


def test_while_labels_lag_the_newest_observed_value_is_given_with_its_age(tmp_path, serve):
    job = stored(job_in(tmp_path), [], [], [], labelled=0)
    store, audit = store_of(job), audit_of(0, revision=2)
    store.add(replace(store.latest(day(0)), summary=summarise(audit, audit.run)), {})
    refresh_pages(job)
    found = samples(serve(job))
    assert (found["primary_metric", "observed", "accuracy"], found[("observed_age_batches",)]) == (0.75, 2)


def test_a_token_of_white_space_is_refused():
    with pytest.raises(SettingsError, match="only white space"):
        check_exposure("127.0.0.1", " \n")
