"""The audit itself, as `audit.json` holds it."""

from typing import Any, Literal

import msgspec

from shiftwatch.results.details import Calibration, Challenger, Classes, Segment, Threshold
from shiftwatch.results.estimate import Estimate, Record
from shiftwatch.results.features import Conversion, FeatureDrift, Histogram, LeftOut, QualityIssue

FORMAT_VERSION = 1
VerdictCode = Literal[
    "inconclusive", "bad_data", "model_degraded", "unknown_territory", "shift_harmful", "shift_harmless", "stable"
]


class Verdict(Record, frozen=True):
    code: VerdictCode
    summary: str  # one plain sentence with its numbers
    action: str  # what to do next
    metric: str | None = None  # the metric that the summary speaks of


class Alert(Record, frozen=True):
    rule: str
    severity: Literal["warning", "critical"]
    message: str


class RowCounts(Record, frozen=True):
    validation: int
    production: int
    labelled: int
    sampled: int | None = None  # production rows that the models saw, where not all
    needed: int | None = None  # where the verdict is inconclusive


class Shift(Record, frozen=True):
    """The numbers are None where there are too few rows, or no feature, to measure a shift."""

    auc: float | None
    low: float | None
    high: float | None
    p_value: float | None
    learner: str
    auc_reweighted: float | None = None  # what is left after weighting; 0.5 is balance
    warning: float | None = None
    critical: float | None = None
    propensity: Histogram | None = None


class Weights(Record, frozen=True):
    """None where no validation row resembles the batch."""

    ess: float | None
    ess_share: float | None
    max: float | None
    clipped_at: float | None = None
    clipped_share: float | None = None
    bins: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()  # of validation rows, by weight


class Region(Record, frozen=True):
    """Counts are of every row that matches `sql`, so regions can overlap."""

    description: str
    sql: str
    production_rows: int
    validation_rows: int
    share: float
    features: tuple[str, ...]


class Overlap(Record, frozen=True):
    unknown_share: float
    regions: tuple[Region, ...]
    diffuse_share: float = 0.0  # the part of unknown_share that the classifier sees and no short rule describes


class Metric(Record, frozen=True):
    title: str
    higher_is_better: bool
    scale: Literal["share", "unit", "loss"]  # a percentage; a score near 0-1; in the metric's own units
    validation: Estimate
    ipw: Estimate
    expected: Estimate
    observed: Estimate
    gap: Estimate
    change: Estimate  # expected minus validation
    overall: Estimate | None = None  # observed with unknown territory included, where that holds labelled rows
    forecast: Estimate | None = None  # from the labels of recent batches
    judged: bool = False  # the primary metric or one of its guards
    degraded: bool = False  # the gap is significant, after Holm's correction, and large enough to matter
    harmed: bool = False  # the same for `change`
    is_loss: bool = False  # it has no upper bound, so its changes are judged relative to its size


class Decomposition(Record, frozen=True):
    """validation + data_mix + model + unknown_territory = observed, over every labelled row.

    Without production labels only the first two are defined.
    """

    metric: str
    validation: Estimate
    data_mix: Estimate
    model: Estimate
    unknown_territory: Estimate
    observed: Estimate


class Power(Record, frozen=True):
    """At 80% power, in the metric's own units."""

    metric: str
    smallest_drop: float | None  # None without production labels
    target_drop: float
    labels_needed: int | None  # None where the validation set is too small for any number of labels to do


class ScoreShift(Record, frozen=True):
    """The label-free check on the model's outputs."""

    psi: float
    psi_reweighted: float | None
    p_value: float | None
    unexplained: bool  # the outputs moved more than the inputs explain
    histogram: Histogram
    trusted: bool = True  # where not, `expected` comes from the weights alone


class Embedding(Record, frozen=True):
    name: str
    width: int
    components: int
    explained_variance: float


class Provenance(Record, frozen=True):
    version: str
    settings: dict[str, Any]
    validation_source: str
    production_source: str
    validation_fingerprint: str
    production_fingerprint: str
    command: str | None = None  # repeats the audit


class Run(Record, frozen=True):
    """Set where a job made the audit. Times are ISO 8601 with an offset."""

    job: str
    batch: str
    revision: int
    audited_at: str
    start: str | None = None
    end: str | None = None


class Audit(Record, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    task: Literal["binary", "multiclass", "regression"] | None  # None without a label
    rows: RowCounts
    verdict: Verdict
    shift: Shift
    weights: Weights
    overlap: Overlap
    primary_metric: str | None = None
    metrics: dict[str, Metric] = {}  # the primary metric first
    decomposition: Decomposition | None = None  # of the verdict's metric
    power: Power | None = None
    score_shift: ScoreShift | None = None
    features: tuple[FeatureDrift, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    converted: tuple[Conversion, ...] = ()
    embeddings: tuple[Embedding, ...] = ()
    quality: tuple[QualityIssue, ...] = ()
    segments: tuple[Segment, ...] = ()
    classes: Classes | None = None
    calibration: Calibration | None = None
    threshold: Threshold | None = None
    challengers: tuple[Challenger, ...] = ()
    alerts: tuple[Alert, ...] = ()
    notes: tuple[str, ...] = ()
    provenance: Provenance
    run: Run | None = None

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def from_json(text: bytes) -> "Audit":
        return msgspec.json.decode(text, type=Audit)
