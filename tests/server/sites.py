"""Jobs with a stored history, made without auditing anything."""

from shiftwatch.alerts.channels import Webhook
from shiftwatch.nightly.job import Job, Source
from shiftwatch.nightly.store.entry import Entry, summarise
from shiftwatch.nightly.store.history import LastRun, alerts_of, store_of
from shiftwatch.nightly.store.pages import refresh_pages
from tests.alerts.audits import audit_of


def job_in(output, name="churn", **keys):
    never_called = (Webhook(url="http://127.0.0.1:1/s3cr3t"),)
    source = Source("validation", "production")
    return Job(name=name, source=source, path=output / "job.toml", output=output, notify=never_called, **keys)


def stored(job, *nights, last_run=None, **details):
    """Each night is a list of the rules that fire."""
    store = store_of(job)
    with store.lock(0):
        for number, alerts in enumerate(nights):
            audit = audit_of(number, alerts, job=job.name, **details)
            summary = summarise(audit, audit.run)
            entry = Entry(summary=summary, order=summary.batch, inputs="", production_fingerprint="")
            store.add(entry, {"audit.json": audit.to_json(), "report.html": f"<p>{summary.batch}".encode()})
            alerts_of(job).observe(audit, order=entry.order, link="", quiet=False)
        if last_run:
            store.remember("last-run", LastRun(at=last_run))
        refresh_pages(job)
    return job
