import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest

from shiftwatch.errors import SettingsError
from shiftwatch.server.access import check_exposure
from shiftwatch.server.app import build_app, serve_http
from tests.alerts.audits import day
from tests.server.sites import job_in, stored

REPORT = f"/churn/audits/{day(0)}/1/report.html"


@pytest.fixture
def job(tmp_path):
    return stored(job_in(tmp_path / "out"), ["psi"])


def raw_status(client, path):
    """httpx would tidy the path before sending it."""
    with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_every_link_of_the_index_opens_though_the_outputs_differ(tmp_path, serve, job):
    others = [stored(job_in(tmp_path / "other", name), []) for name in ("metrics", "api", "a/b <i>")]
    client = serve(job, *others)
    index = client.get("/").text
    links = set(re.findall(r'href="((?!data:)[^"#]+)"', index))
    assert len({Path(link).parts[0] for link in links}) == 4
    assert {client.get(link).status_code for link in links} == {200}
    assert "a/b <i>" not in index


def test_pages_are_the_static_files(serve, job):
    client = serve(job)
    assert client.get("/churn", follow_redirects=True).content == (job.output / "churn/index.html").read_bytes()
    report = client.get(REPORT)
    assert (report.text, report.headers["x-content-type-options"]) == (f"<p>{day(0)}", "nosniff")
    assert client.get(REPORT, headers={"If-None-Match": report.headers["etag"]}).status_code == 304
    assert client.post(REPORT).status_code == 405


def test_a_job_that_has_never_run_is_listed(tmp_path, serve):
    client = serve(job_in(tmp_path / "absent"))
    assert ("churn" in client.get("/").text, client.get("/churn/").status_code) == (True, 404)
    assert client.get("/api/jobs/churn/batches").json() == []


def test_nothing_private_or_outside_is_served(tmp_path, serve, job):
    folder, audits = job.output / "churn", job.output / "churn/audits"
    stored(job_in(job.output, "unserved"), [])
    outside = tmp_path / "outside"
    outside.mkdir()
    for file in (outside / "report.html", audits / day(0) / "1/rows.parquet", folder / "job.toml"):
        file.write_text("private")
    (audits / day(0) / "2").symlink_to(outside)
    (audits / day(0) / "3").mkdir()
    (audits / day(0) / "3/report.html").symlink_to(outside / "report.html")
    (audits / day(0) / "3/audit.json").symlink_to(folder / ".state/alerts/alerts.json")
    shutil.copytree(audits / day(0), audits / ".hidden", symlinks=True)
    client = serve(job)
    paths = [
        *(f"/churn/audits/{day(0)}/{name}" for name in ("1/rows.parquet", "2/report.html", "3/report.html")),
        f"/churn/audits/{day(0)}/3/audit.json",
        "/churn/audits/.hidden/1/report.html",
        "/churn/audits/",
        "/churn/job.toml",
        "/churn/.state/alerts/alerts.json",
        "/churn/%2estate/status.json",
        "/churn/../unserved/index.html",
        "/churn/%2e%2e/%2e%2e/outside/report.html",
        f"/churn/{outside}/report.html",
        "/churn/%00",
        f"/churn/{'a' * 5000}",
        "/unserved/index.html",
        "/.state/lock",
        "/api/jobs/churn/batches/../../.state",
    ]
    assert {path: raw_status(client, path) for path in paths} == dict.fromkeys(paths, 404)
    assert raw_status(client, REPORT) == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.org"])
def test_any_address_but_loopback_needs_a_token(host):
    for token in (None, "", " \n"):
        with pytest.raises(SettingsError, match="SHIFTWATCH_TOKEN"):
            check_exposure(host, token)
    check_exposure(host, "token")


def test_with_a_token_only_the_health_check_is_open(serve, job):
    client = serve(job, token="tökén:1\n")
    wrong = ["", "Bearer", "Bearer t", "Basic !!", "Basic bWU6dA==", "Basic é", "Other tökén:1"]
    for path in ("/", "/metrics", "/api/jobs", REPORT, "/absent"):
        assert {client.get(path, headers={"Authorization": text.encode()}).status_code for text in wrong} == {401}
    assert client.get("/").headers["www-authenticate"].startswith("Basic")
    assert client.get(REPORT, headers={"Authorization": "Bearer tökén:1".encode()}).status_code == 200
    assert client.get(REPORT, auth=("anyone", "tökén:1")).status_code == 200
    assert client.get("/healthz").text == "ok\n"


def test_without_a_token_it_answers_only_to_its_own_names(tmp_path, serve):
    client = serve(job_in(tmp_path, public_url="https://Reports.example.org/"))
    names = {"localhost:1": 200, "[::1]:1": 200, "reports.example.org": 200, "other.example.org": 403, "[": 403}
    assert {name: client.get("/", headers={"Host": name}).status_code for name in names} == names


def test_the_health_check_fails_with_the_scheduler(serve, job):
    assert serve(job, healthy=lambda: False).get("/healthz").status_code == 503


def test_two_jobs_of_one_name_are_refused(tmp_path):
    with pytest.raises(SettingsError, match="both named 'churn'"):
        build_app([job_in(tmp_path / "a"), job_in(tmp_path / "b")], None, lambda: True)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingsError, match=r"in use\. Choose"):
        serve_http([], "127.0.0.1", taken.getsockname()[1], None, lambda: True)


SERVE = """
import logging
from shiftwatch.server.app import serve_http
logging.basicConfig(format="%(message)s")
logging.getLogger("shiftwatch").setLevel("INFO")
serve_http([], "127.0.0.1", 0, None, lambda: True)
print("returned")
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_makes_it_return(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVE], cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert httpx.get(f"{url}healthz", trust_env=False, timeout=60).status_code == 200
        finally:
            process.send_signal(number)
        assert process.communicate() == ("returned\n", "")
    assert process.returncode == 0
