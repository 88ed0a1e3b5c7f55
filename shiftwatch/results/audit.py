"""The audit itself, as `audit.json` holds it."""

from typing import Any, Literal, get_args

import msgspec

from shiftwatch.results.details import Calibration, Challenger, Classes, Segment, Threshold
from shiftwatch.results.estimate import Estimate, Record
from shiftwatch.results.features import Conversion, FeatureDrift, Histogram, LeftOut, QualityIssue
from shiftwatch.results.golden import Golden
from shiftwatch.results.remedy import Remedy
from shiftwatch.results.summaries import NightSummary

FORMAT_VERSION = 1
VerdictCode = Literal[  # worst first
    "bad_data",
    "model_degraded",
    "outputs_changed",
    "unknown_territory",
    "shift_harmful",
    "past_limit",
    "inconclusive",
    "shift_harmless",
    "stable",
]
WORST_FIRST: tuple[VerdictCode, ...] = get_args(VerdictCode)
QUIET_VERDICTS: tuple[VerdictCode, ...] = ("shift_harmless", "stable")  # these ask for no action
FindingSeverity = Literal["info", "warning", "critical"]  # info raises no alert


class Finding(Record, frozen=True):
    """Something that a batch shows, and what follows from it."""

    cause: str  # the name of the rule that judged it
    subject: str | None  # a column, a metric or a segment
    severity: FindingSeverity
    message: str
    verdict: VerdictCode | None = None  # the verdict that it leads to, unless an earlier finding has one
    action: str = ""
    size: float | None = None  # on the scale of the rule's levels
    onset: str | None = None  # the batch in which a lasting decline last took a sudden turn for the worse
    kind: str | None = None  # of a fault in a column, such as "unit" or "nulls"
    accepted: float | None = None  # its size when someone accepted it as intended

    @property
    def lasting(self) -> bool:
        """Whether it stays a finding for as long as it lasts. A harmless change becomes ordinary."""
        return self.verdict not in (None, *QUIET_VERDICTS) or self.kind is not None


class Verdict(Record, frozen=True):
    code: VerdictCode
    summary: str  # one plain sentence with its numbers
    action: str  # what to do next
    metric: str | None = None  # the metric that the summary speaks of


class Alert(Record, frozen=True, omit_defaults=True):
    rule: str
    severity: Literal["warning", "critical"]
    message: str
    subject: str | None = None

    @property
    def key(self) -> str:
        return incident_key(self.rule, self.subject)


def incident_key(rule: str, subject: str | None) -> str:
    return f"{rule}/{subject}" if subject else rule


class Shortfall(Record, frozen=True):
    """A side with too few rows, or too few groups of dependent rows, to compare."""

    side: str
    rows: int
    groups: int
    rows_needed: int
    groups_needed: int


class RowCounts(Record, frozen=True):
    validation: int
    production: int
    labelled: int
    sampled: int | None = None  # production rows that the models saw, where not all
    needed: int | None = None  # where the verdict is inconclusive
    shortfall: Shortfall | None = None
    picked: int = 0  # of the labelled rows: those that were picked, and are weighted to stand for the batch

    @property
    def observed_share(self) -> float:
        """Of the batch, that the observed figures speak for."""
        return 1.0 if self.picked else self.labelled / self.production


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
    extrapolated_share: float = 0.0  # of the batch: in the estimates, although no weights reach it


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
    gap_p_value: float | None = None  # two-sided and uncorrected, of judged metrics
    change_p_value: float | None = None
    decomposition: Decomposition | None = None  # of judged metrics
    modelled: float | None = None  # by the outcome model alone, over the whole batch; forecasts start from it
    bounds: tuple[float | None, float | None] = (None, None)  # of the values that the metric can take
    observed_error: float | None = None  # from picked rows: the standard error, with the batch's own label noise


class Power(Record, frozen=True):
    """At 80% power, in the metric's own units."""

    metric: str
    smallest_drop: float | None  # None without production labels
    target_drop: float
    labels_needed: int | None  # None where the validation set is too small for any number of labels to do


class LabelsWanted(Record, frozen=True):
    """How many more rows to pick for labelling, and what their labels would show of the primary metric."""

    rows: int
    size: float  # in the metric's own units
    decline: bool  # whether a decline of that size would be caught, or only the metric be known to within it


class OutputTest(Record, frozen=True):
    p_value: float  # corrected for the number of tests
    excess_psi: float  # beyond what noise, and the shift that weights leave or periods show, would give


class OutputScale(Record, frozen=True):
    improbable: tuple[float, float]  # the shares of validation and of the batch whose scores are no probabilities
    size: float | None  # the batch's typical output over validation's
    spread: float | None  # the same for the distance between outputs


class ScoreShift(Record, frozen=True):
    """The label-free check on the model's outputs."""

    psi: float
    psi_reweighted: float | None
    p_value: float | None
    unexplained: bool  # the outputs moved more than the inputs explain
    histogram: Histogram
    trusted: bool = True  # where not, `expected` comes from the weights alone
    tests: tuple[OutputTest, ...] = ()
    scale: OutputScale | None = None
    mean: float | None = None  # of the batch's scores, top scores or predictions
    misfit: float | None = None  # with periods: 0 where the outputs follow the features as before, 1 where not at all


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


class Range(Record, frozen=True):
    low: float
    high: float


class OrdinaryRanges(Record, frozen=True):
    """Where 95% of ordinary nights lie. A range is None where too few nights have the figure."""

    periods: int  # of validation, that the batch was compared with
    nights: int  # earlier batches
    shift_auc: Range | None
    unknown_share: Range | None
    ess: Range | None
    expected: Range | None  # these three are of the primary metric
    observed: Range | None
    gap: Range | None
    psi: dict[str, Range]


class Run(Record, frozen=True):
    """Set where a job made the audit. Times are ISO 8601 with an offset."""

    job: str
    batch: str
    revision: int
    audited_at: str
    start: str | None = None
    end: str | None = None
    label_wait: int | None = None  # how many batches later its first labels came; None in a backfill


class Measurements(Record, frozen=True, kw_only=True):
    """What a batch shows. The marks inside it (degraded, harmed, drifted, unexplained) are set by the decision."""

    format_version: int = FORMAT_VERSION
    task: Literal["binary", "multiclass", "regression"] | None  # None without a label
    rows: RowCounts
    step: int | None = None  # where validation has periods: how many of that length the batch starts after 1970
    time_column: str | None = None  # named or found
    shift: Shift
    weights: Weights
    overlap: Overlap
    primary_metric: str | None = None
    metrics: dict[str, Metric] = {}  # the primary metric first
    power: Power | None = None
    labels_wanted: LabelsWanted | None = None  # None where the labels so far are enough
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
    remedy: Remedy | None = None  # only with a finding about the model, or on request
    golden: Golden | None = None
    summary: NightSummary | None = None  # in a job, or where validation has periods
    version: str | None = None  # with `model_version`: the version whose figures these are
    versions: tuple["Measurements", ...] = ()  # each that has validation rows, on its own rows of the batch
    unvalidated: dict[str, int] = {}  # the rows of each that has none
    model_sketch: dict[int, int] = {}  # in a job: hashes that tell whether another model scored a validation set
    notes: tuple[str, ...] = ()
    provenance: Provenance
    run: Run | None = None

    @property
    def primary(self) -> Metric | None:
        return self.metrics.get(self.primary_metric or "")


class Audit(Measurements, frozen=True, kw_only=True):
    verdict: Verdict
    findings: tuple[Finding, ...] = ()  # in the order in which they claim the verdict
    alerts: tuple[Alert, ...] = ()  # critical first
    ordinary: OrdinaryRanges | None = None  # None where the batch was judged as a single audit
    checked: tuple[str, ...] = ()  # the rules that this batch could judge
    decomposition: Decomposition | None = None  # of the verdict's metric
    versions: tuple["Audit", ...] = ()
    release: str | None = None  # what was released, where this is its first batch

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def from_json(text: bytes) -> "Audit":
        return msgspec.json.decode(text, type=Audit)
