"""Validation, cut into stretches as long as a batch: what ordinary nights looked like before the job began."""

from shiftwatch.results.estimate import Record
from shiftwatch.results.summaries import NightSummary


class PeriodMetric(Record, frozen=True):
    observed: float
    expected: float  # by an outcome model that did not see this period
    error: float  # the standard error that row noise gives their difference


class Period(Record, frozen=True):
    rows: int
    metrics: dict[str, PeriodMetric] = {}  # every metric that is defined on it
    number: int = 0  # as in `Dataset.periods.of_row`
    step: int = 0  # as `Measurements.step`
    mean_output: float | None = None  # as `ScoreShift.mean`
    misfit: float | None = None  # as `ScoreShift.misfit`
    summary: NightSummary | None = None
    version: str | None = None  # of the model
