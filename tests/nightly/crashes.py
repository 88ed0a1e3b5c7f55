"""What must hold after a run is killed and run again."""

import os
import signal
import subprocess
from contextlib import suppress

from shiftwatch.nightly.store.history import job_status
from shiftwatch.results.audit import Audit
from tests.nightly.shop import day, start


def kill_run(shop, wait, env=None):
    """Starts a run of night 1 and, once `wait(process)` returns, kills it and its worker. True if it was running."""
    process = start("run", shop.path, "--date", day(1), start_new_session=True, stdout=subprocess.DEVNULL, env=env)
    wait(process)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return process.returncode == -signal.SIGKILL


def check_whole(shop):
    for folder in shop.output.glob("audits/*/*/"):
        assert Audit.from_json((folder / "audit.json").read_bytes()).run.batch == day(1)
        assert (folder / "report.html").read_text().rstrip().endswith("</html>")


def check_recovered(shop, job, hook):
    check_whole(shop)
    assert shop.stored() == [f"{day(1)}/1"]
    assert {post["status"] for post in hook.posts} == {"firing"}
    assert job_status(job).undelivered == 0
    assert not [path for path in job.output.rglob("*") if "partial" in path.name or path.name == "aside"]
