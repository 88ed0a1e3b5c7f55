"""The closer looks: segments, classes, calibration, decisions and challengers."""

from typing import Literal

from shiftwatch.results.estimate import Estimate, Record

LabelSource = Literal["observed", "expected"]  # production labels, or the label-free estimate


class Segment(Record, frozen=True):
    """The primary metric on one slice of the batch."""

    description: str
    sql: str
    found: bool  # by the search, and confirmed on other rows; otherwise named by the user
    production_share: float
    validation_share: float
    labelled_rows: int
    validation: Estimate
    expected: Estimate
    observed: Estimate
    gap: Estimate
    degraded: bool = False  # after Holm's correction
    gap_p_value: float | None = None  # two-sided and uncorrected
    overall: Estimate | None = None  # observed with unknown territory included, where that holds labelled rows of it
    overall_share: float | None = None  # of the batch with unknown territory included, where that is set aside


class ClassMetric(Record, frozen=True):
    validation: Estimate
    ipw: Estimate
    expected: Estimate
    observed: Estimate


class ClassRow(Record, frozen=True):
    name: str
    share: ClassMetric
    precision: ClassMetric
    recall: ClassMetric
    f1: ClassMetric


class Confusion(Record, frozen=True):
    """Shares of all rows."""

    true: str
    predicted: str
    expected: float | None
    observed: float | None


Matrix = tuple[tuple[float, ...], ...]


class Classes(Record, frozen=True):
    """Matrices hold shares of all rows: a row for each true class, a column for each predicted one."""

    names: tuple[str, ...]
    table: tuple[ClassRow, ...]
    validation: Matrix
    ipw: Matrix | None
    expected: Matrix | None
    observed: Matrix | None
    commonest: tuple[Confusion, ...]
    undefined_rule: str


class ReliabilityPoint(Record, frozen=True):
    score: float
    rate: float
    share: float


class Reliability(Record, frozen=True):
    basis: Literal["validation", "ipw", "expected", "observed"]
    points: tuple[ReliabilityPoint, ...]
    ece: float
    ece_noise_floor: float  # what a calibrated model would show on this many rows


class Recalibration(Record, frozen=True):
    method: Literal["platt", "isotonic", "prior_correction"]
    brier_change: Estimate  # on rows that did not fit it; negative is better
    helps: bool
    formula: str | None = None


class Calibration(Record, frozen=True):
    curves: tuple[Reliability, ...]
    basis: LabelSource
    recalibrations: tuple[Recalibration, ...]
    top_class: bool = False  # with more than two classes, all of it is about the highest score of each row


class Threshold(Record, frozen=True):
    """Costs are per row, judged on rows that did not choose the threshold."""

    basis: LabelSource
    current: float | None
    best: float
    if_calibrated: float | None
    current_cost: Estimate
    best_cost: Estimate
    saving: Estimate
    curve: tuple[tuple[float, float], ...]  # threshold, cost


class McNemar(Record, frozen=True):
    only_champion_right: int
    only_challenger_right: int
    odds_ratio: float | None
    p_value: float  # exact, with Holm's correction


class Challenger(Record, frozen=True):
    """The primary metric of another model. Differences are challenger minus champion."""

    name: str
    metric: str
    expected: Estimate
    observed: Estimate
    expected_difference: Estimate
    observed_difference: Estimate
    basis: LabelSource
    p_value: float | None  # paired bootstrap on `basis`, with Holm's correction
    outcome: Literal["better", "worse", "unclear"]
    mcnemar: McNemar | None  # None without labels, for regression, and where rows are dependent or weighted
    scored_share: float = 1.0  # of the batch; the models are compared on rows that both scored
