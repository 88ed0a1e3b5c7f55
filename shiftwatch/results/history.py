"""A job's past, in the form that its pages and its web server need."""

from typing import Literal

from shiftwatch.results.audit import Alert, VerdictCode
from shiftwatch.results.estimate import Estimate, Record


class BatchSummary(Record, frozen=True):
    """The latest revision of one batch. The estimates are of `metric`, the primary one."""

    batch: str
    revision: int
    audited_at: str
    report: str  # URL path, relative to the job's folder
    verdict: VerdictCode
    summary: str
    rows: int
    labelled: int
    auc: Estimate
    ess: float | None
    unknown_share: float
    metric: str | None
    metric_title: str | None
    scale: Literal["share", "unit", "loss"] | None
    validation: Estimate | None
    expected: Estimate | None
    observed: Estimate | None
    forecast: Estimate | None
    psi: dict[str, float]
    alerts: tuple[Alert, ...]


class AlertEvent(Record, frozen=True):
    at: str
    batch: str
    rule: str
    status: Literal["firing", "resolved"]
    severity: Literal["warning", "critical"]
    message: str
    delivered: bool


class Standing(Record, frozen=True):
    """One challenger against the champion, across batches."""

    name: str
    batches: int
    wins: int
    median_difference: float
    p_value: float | None  # Wilcoxon signed-rank, with Holm's correction
    outcome: Literal["better", "worse", "unclear"]


class ChallengerRanking(Record, frozen=True):
    metric: str
    friedman_p_value: float | None  # needs three models or more
    standings: tuple[Standing, ...]


class JobStatus(Record, frozen=True):
    """One line of the index of jobs."""

    name: str
    folder: str  # URL path, relative to the output folder
    schedule: str | None
    timezone: str
    latest: BatchSummary | None
    last_run: str | None
    overdue_after: str | None  # with no run by then, the job has stopped
    failure: str | None  # why the last run failed
    firing: tuple[Alert, ...]
    undelivered: int


class JobHistory(Record, frozen=True):
    status: JobStatus
    batches: tuple[BatchSummary, ...]  # oldest first
    events: tuple[AlertEvent, ...]  # oldest first
    auc_warning: float | None
    auc_critical: float | None
    ranking: ChallengerRanking | None
    older: tuple[tuple[str, str], ...] = ()  # the title and address of each page of earlier batches, oldest first
