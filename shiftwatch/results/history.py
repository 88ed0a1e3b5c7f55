"""A job's past, in the form that its pages and its web server need."""

import re
import shlex
from collections.abc import Sequence
from typing import Literal

from shiftwatch.results.audit import Alert, Finding, OrdinaryRanges, VerdictCode
from shiftwatch.results.estimate import Estimate, Record

_DIGITS = re.compile(r"(\d+)")
EVENTS_SHOWN = 200  # at most, on a job's page


def natural_order(name: str) -> str:
    """Sorts names as people read them: run-9 comes before run-10."""
    parts = _DIGITS.split(name)
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    return "".join(parts)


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
    overall: Estimate | None = None  # as in Metric
    extrapolated_share: float = 0.0
    findings: tuple[Finding, ...] = ()
    ordinary: OrdinaryRanges | None = None  # without those of features
    auc_has_levels: bool = True  # False where the shift AUC was judged among ordinary nights
    start: str | None = None  # as in Run
    end: str | None = None
    version: str | None = None  # the largest, whose figures these are
    release: str | None = None  # as in Audit


class AlertEvent(Record, frozen=True):
    at: str
    batch: str
    rule: str
    status: Literal["firing", "resolved"]
    severity: Literal["warning", "critical"]
    message: str
    delivered: bool
    subject: str | None = None
    revision: int | None = None  # of the audit that raised or ended it
    report: str | None = None  # of that revision, as in BatchSummary. Only pages are given it


class Acknowledgement(Record, frozen=True):
    """Someone knows of an incident, so it is quiet until a time."""

    by: str
    note: str
    until: str

    def __str__(self) -> str:
        return f"acknowledged by {self.by} until {self.until[:16].replace('T', ' ')} UTC: {self.note}"


def ack_command(file: str, alerts: Sequence[Alert]) -> str:
    """To copy. It names as much as the alerts have in common."""
    words = ["shiftwatch", "ack", file]
    for flag, values in (("rule", {a.rule for a in alerts}), ("subject", {a.subject for a in alerts})):
        if len(values) == 1 and (value := values.pop()):
            words.append(f"--{flag}={value}")
    return shlex.join([*words, "--for", "7d", "--note", "WHY"])


class AcceptedSpan(Record, frozen=True):
    """What these batches showed of a rule and its subjects is intended."""

    rule: str
    subjects: tuple[str, ...]  # none stands for the whole rule
    first: str  # the orders of the batches
    last: str
    batch: str  # the newest that had been audited by then
    by: str
    note: str
    at: str  # to the microsecond, which places it among the revisions

    def covers(self, order: str, alert: Alert) -> bool:
        about = alert.rule == self.rule and (not self.subjects or alert.subject in self.subjects)
        return about and self.first <= order <= self.last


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
    acknowledged: dict[str, Acknowledgement] = {}  # by the key of an alert in `firing`
    file: str = "JOB.toml"  # for the commands that pages offer
    observed: BatchSummary | None = None  # the newest batch whose labels give the primary metric
    observed_age: int | None = None  # the batches since that one
    shown_by: dict[str, str] = {}  # by the key of an alert in `firing`: the newest batch that showed it


class JobHistory(Record, frozen=True):
    status: JobStatus
    batches: tuple[BatchSummary, ...]  # oldest first
    events: tuple[AlertEvent, ...]  # oldest first
    auc_warning: float | None
    auc_critical: float | None
    ranking: ChallengerRanking | None
    older: tuple[tuple[str, str], ...] = ()  # the title and address of each page of earlier batches, oldest first
