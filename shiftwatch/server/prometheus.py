"""The state of each job as Prometheus gauges. An undefined number has no sample, so it never reads as healthy."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from heapq import nlargest
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from shiftwatch.results.audit import VerdictCode
from shiftwatch.results.history import BatchSummary, JobStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
JOB_LABEL = "audit_job"  # Prometheus keeps `job` for the scrape target
MOST_FEATURES = 20  # each is a time series that Prometheus must keep
GAUGES = {
    "last_run_timestamp_seconds": "When the job last ran.",
    "last_run_failed": "1 if the last run could not audit a batch, or the job's state cannot be read.",
    "overdue": "1 if a scheduled run has not ended within its time limit.",
    "undelivered_alerts": "Messages waiting in the outbox.",
    "alert_firing": "1 for each alert that is firing and not acknowledged.",
    "alert_acknowledged": "1 for each alert that is firing and acknowledged.",
    "last_audit_timestamp_seconds": "When the newest batch was audited.",
    "verdict": "1 for the newest batch's verdict, 0 for the others.",
    "batch_rows": "Rows in the newest batch.",
    "labelled_rows": "Labelled rows in the newest batch.",
    "shift_auc": "How well a classifier tells the newest batch from validation; 0.5 is no shift.",
    "effective_sample_size": "What the reweighted validation rows are worth.",
    "unknown_share": "Share of the newest batch that is unlike anything validated.",
    "primary_metric": "The primary metric of the newest batch, on each basis; observed is of the newest with labels.",
    "observed_age_batches": "How many batches ago the observed primary metric was.",
    "feature_psi": f"PSI of the {MOST_FEATURES} features that moved most.",
}
Sample = tuple[str, dict[str, str], float | None]


def is_overdue(status: JobStatus, now: datetime) -> bool | None:
    return now > datetime.fromisoformat(status.overdue_after) if status.overdue_after else None


def render(statuses: Sequence[JobStatus], now: datetime) -> bytes:
    families = {name: GaugeMetricFamily(f"shiftwatch_{name}", meaning) for name, meaning in GAUGES.items()}
    for status in statuses:
        for name, labels, value in _job_samples(status, now):
            if value is not None:
                families[name].add_sample(families[name].name, {JOB_LABEL: status.name, **labels}, value)

    class Snapshot(Collector):
        def collect(self) -> list[GaugeMetricFamily]:
            return list(families.values())

    return generate_latest(Snapshot())


def _job_samples(status: JobStatus, now: datetime) -> Iterator[Sample]:
    yield "last_run_timestamp_seconds", {}, _seconds(status.last_run)
    yield "last_run_failed", {}, status.failure is not None if status.last_run or status.failure else None
    yield "overdue", {}, is_overdue(status, now)
    yield "undelivered_alerts", {}, status.undelivered
    for alert in status.firing:
        labels = {"rule": alert.rule, "severity": alert.severity} | (
            {"subject": alert.subject} if alert.subject else {}
        )
        yield "alert_acknowledged" if alert.key in status.acknowledged else "alert_firing", labels, 1
    if status.latest:
        yield from _batch_samples(status.latest)
    if (batch := status.observed or status.latest) and batch.metric and batch.observed:
        yield "primary_metric", {"metric": batch.metric, "basis": "observed"}, (batch.overall or batch.observed).value
        yield "observed_age_batches", {}, status.observed_age


def _batch_samples(batch: BatchSummary) -> Iterator[Sample]:
    yield "last_audit_timestamp_seconds", {}, _seconds(batch.audited_at)
    for code in get_args(VerdictCode):
        yield "verdict", {"verdict": code}, code == batch.verdict
    yield "batch_rows", {}, batch.rows
    yield "labelled_rows", {}, batch.labelled
    yield "shift_auc", {}, batch.auc.value
    yield "effective_sample_size", {}, batch.ess
    yield "unknown_share", {}, None if batch.auc.value is None else batch.unknown_share
    for basis in ("validation", "expected", "forecast"):
        if batch.metric and (estimate := getattr(batch, basis)):
            yield "primary_metric", {"metric": batch.metric, "basis": basis}, estimate.value
    for feature in nlargest(MOST_FEATURES, batch.psi, key=batch.psi.__getitem__):
        yield "feature_psi", {"feature": feature}, batch.psi[feature]


def _seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None
