"""Against a real Alertmanager, on loopback."""

import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from shiftwatch.alerts.channels import Alertmanager
from shiftwatch.settings import Levels, PsiLevels
from tests.alerts.audits import LINK, Nights
from tests.alerts.receivers import free_port

LINES = {"psi": PsiLevels(0.3), "gap": Levels(0.01, 0.1)}  # written levels resolve at the first pass
PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="Alertmanager is not installed (Debian: prometheus-alertmanager)")


@contextmanager
def running(folder, port):
    config = folder / "alertmanager.yml"
    config.write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    flags = [f"--config.file={config}", f"--storage.path={folder}/data", "--cluster.listen-address="]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([PROGRAM, *flags, f"--web.listen-address=127.0.0.1:{port}"]) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/-/ready").is_success:
                        break
                time.sleep(0.05)
            yield url
        finally:
            process.kill()


def active(url):
    alerts = httpx.get(f"{url}/api/v2/alerts").json()
    return {(alert["labels"]["rule"], alert["labels"]["severity"]): alert for alert in alerts}


def test_alerts_start_worsen_ease_and_resolve(tmp_path):
    name = 'chürn "}\\\n{{ x }}'
    with running(tmp_path, free_port()) as url:
        job = Nights(tmp_path, [Alertmanager(url=f"{url}/", labels={"team": "ml"})], job=name, **LINES)
        job.run(0, "psi", "gap")
        alert = active(url)["psi", "warning"]
        assert (alert["labels"]["job"], alert["labels"]["team"], alert["generatorURL"]) == (name, "ml", LINK)
        assert "age (PSI 0.42)" in alert["annotations"]["description"]
        assert datetime.fromisoformat(alert["endsAt"]) > datetime.now(UTC) + timedelta(days=31)
        for number, (rules, wanted) in enumerate(
            [(["!gap"], "critical"), (["gap"], "warning"), ([], None), (["!gap/f1"], "critical")], 1
        ):
            job.run(number, *rules, link="file:///var/lib/a b/report.html")
            assert set(active(url)) == ({("gap", wanted)} if wanted else set())
        assert active(url)["gap", "critical"]["labels"]["subject"] == "f1"
        assert job.alerts.undelivered() == 0


def test_a_restarted_alertmanager_is_notified_again(tmp_path):
    port = free_port()
    with running(tmp_path, port) as url:
        job = Nights(tmp_path, [Alertmanager(url=f"{url}/api/v2/alerts")])
        job.alerts.send_test()
        job.run(0, "psi")
        assert set(active(url)) == {("psi", "warning")}
    assert job.alerts.deliver() == job.alerts.deliver() == 1
    assert job.alerts.events()[0].delivered
    with running(tmp_path, port):
        assert job.alerts.deliver() == 0
        assert set(active(url)) == {("psi", "warning")}


def test_only_what_fired_is_ended_and_new_labels_strand_nothing(tmp_path):
    with running(tmp_path, free_port()) as url:

        def job(team):
            return Nights(tmp_path, [Alertmanager(url=url, labels={"team": team})], **LINES)

        def teams():
            return sorted(alert["labels"]["team"] for alert in httpx.get(f"{url}/api/v2/alerts").json())

        def ended():
            lines = httpx.get(f"{url}/metrics").text.splitlines()
            return sum(float(x.split()[-1]) for x in lines if 'alerts_received_total{status="resolved"' in x)

        job("old").run(0, "psi", "gap")
        assert (teams(), ended()) == (["old", "old"], 0)
        job("new").run(1, "psi", "gap")
        assert (teams(), ended()) == (["new", "new"], 2)
        job("newer").run(2)
        assert (teams(), ended()) == ([], 4)
