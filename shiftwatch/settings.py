"""The one settings model behind the Python keywords, the command's flags and the job file."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from shiftwatch.errors import SettingsError, suggest

Task = Literal["binary", "multiclass", "regression"]
Severity = Literal["warning", "critical"]
Share = Annotated[float, Meta(gt=0, lt=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
Names = tuple[str, ...]
LABEL_WEIGHT = "label_weight"  # a column of this name needs no setting
LEARNERS = ("lightgbm", "logistic", "forest")


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every table of settings."""


def _doc(text: str) -> Meta:
    return Meta(description=text)


class UnlabelledAs(Settings, frozen=True):
    label: str | int | float | bool
    after_batches: Annotated[int, Meta(ge=0, le=1000)] = 0


class AuditSettings(Settings, frozen=True):
    label: Annotated[str | None, _doc("Column of true outcomes. Without it, the audit covers shift alone.")] = None
    score: Annotated[str | None, _doc("Column of P(positive), or a pattern such as score_{class}.")] = None
    prediction: Annotated[str | None, _doc("Column of predicted classes or numbers.")] = None
    task: Annotated[Task | None, _doc("The kind of model. Inferred when left out.")] = None
    positive: Annotated[str | int | float | bool | None, _doc("The positive class of a binary model.")] = None
    threshold: Annotated[float | None, _doc("Scores at or above this predict positive. Default 0.5.")] = None
    features: Annotated[Names | None, _doc("Columns to control for. Default: all without another role.")] = None
    ignore: Annotated[Names, _doc("Columns to leave out.")] = ()
    categorical: Annotated[Names, _doc("Columns whose numbers are category codes.")] = ()
    embeddings: Annotated[Names, _doc("List columns, or patterns such as emb_*, that hold an embedding.")] = ()
    id: Annotated[str | None, _doc("Column that identifies a row.")] = None
    group: Annotated[str | None, _doc("Column shared by dependent rows, such as a patient.")] = None
    weight: Annotated[str | None, _doc("Column of row weights. A side that lacks it counts each row once.")] = None
    label_weight: Annotated[
        str | None, _doc("Column of one over the chance that a row was picked for labelling. Default label_weight.")
    ] = None
    time: Annotated[str | None, _doc("Column that orders rows whose neighbours are dependent.")] = None
    model_version: Annotated[str | None, _doc("Column that says which version of the model scored the row.")] = None
    unlabelled_as: Annotated[
        UnlabelledAs | None, _doc("For a feed of one outcome: the label of the other rows, and after_batches.")
    ] = None
    segments: Annotated[Names, _doc("Columns to break the primary metric down by.")] = ()
    metrics: Annotated[Names, _doc("Metrics to add to the default set, or 'all'.")] = ()
    primary_metric: Annotated[str | None, _doc("The metric that the verdict leads with.")] = None
    challengers: Annotated[Names | dict[str, str], _doc("Other models' score or prediction columns.")] = ()
    costs: Annotated[
        dict[str, float | dict[str, float]] | tuple[tuple[float, ...], ...] | None,
        _doc("Cost of each outcome: tp, fp, fn and tn, or {true: {predicted: cost}}. A gain is negative."),
    ] = None
    losses: Annotated[dict[str, Any], _doc("Your own per-row losses, as name: f(label, output). Python only.")] = {}
    learner: Annotated[Any, _doc("Propensity learner: lightgbm, logistic or forest.")] = "lightgbm"
    beta: Annotated[Positive, _doc("The beta of F-beta.")] = 2.0
    top_k: Annotated[Count, _doc("The k of top-k accuracy.")] = 3
    top_share: Annotated[Share, _doc("Share of rows, highest scores first, for precision and lift at k.")] = 0.1
    far: Annotated[Share, _doc("False accept rate at which the true accept rate is read.")] = 0.01
    huber_delta: Annotated[Positive, _doc("Error at which Huber loss turns linear.")] = 1.0
    quantile: Annotated[Share, _doc("The quantile of pinball loss.")] = 0.5
    undefined_classes: Annotated[
        Literal["skip", "zero"], _doc("How macro averages count a class absent from truth and predictions.")
    ] = "skip"
    psi_bins: Annotated[int, Meta(ge=2, le=100, description="How many quantile bins PSI cuts a number into.")] = 10
    negative_share: Annotated[Share | None, _doc("Share of negatives kept when the model was trained.")] = None
    drop_to_detect: Annotated[Share | None, _doc("State the labels needed to see a drop of this size.")] = None
    remedy: Annotated[
        bool | None, _doc("Try recalibrating and retraining. Default: only with a finding about the model.")
    ] = None
    golden_tolerance: Annotated[float, Meta(ge=0, description="Largest error that passes a golden example.")] = 0.0
    decimal: Annotated[Literal[".", ","] | None, _doc("Decimal mark in text files, where it is ambiguous.")] = None
    date_format: Annotated[str | None, _doc("Format of dates in text, such as %d-%m-%Y, where ambiguous.")] = None
    sample_rows: Annotated[int, Meta(ge=1000, description="Most rows a side that models are fitted on.")] = 100_000
    seed: Annotated[int, Meta(ge=0, lt=2**31, description="Seed of every random choice.")] = 0

    def __post_init__(self) -> None:
        for name in ("threshold", "beta", "huber_delta", "golden_tolerance"):
            if not math.isfinite(getattr(self, name) or 0):
                raise SettingsError(f"The setting {name} is {getattr(self, name)}. Give a finite number.")
        if self.unlabelled_as and not self.label:
            raise SettingsError("unlabelled_as fills in the column of labels. Name that column in label.")
        named = isinstance(self.learner, str)
        if named and self.learner not in LEARNERS:
            raise SettingsError(f"Unknown learner {self.learner!r}. {suggest(self.learner, LEARNERS)}")
        if not named and (isinstance(self.learner, type) or not hasattr(self.learner, "predict_proba")):
            raise SettingsError("The learner must be an instance of a scikit-learn classifier with predict_proba.")
        for name, loss in self.losses.items():
            if not callable(loss):
                raise SettingsError(f"The loss {name!r} is not a function. Pass f(label, output), from Python.")

    def record(self) -> dict[str, Any]:
        """The settings as JSON values, with Python objects by name."""
        plain = msgspec.json.encode(self, enc_hook=lambda value: getattr(value, "__name__", type(value).__name__))
        return msgspec.json.decode(plain, type=dict[str, Any])


class Levels(Settings, frozen=True):
    """A rule with a threshold for each severity. An empty table turns the rule off."""

    warning: float | None = None
    critical: float | None = None
    for_batches: Count = 1
    adaptive: bool = False  # a level must also be unusual among ordinary nights

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.thresholds)):
            raise ValueError("an alert threshold must be a finite number")

    @property
    def thresholds(self) -> list[float]:
        return [level for level in (self.warning, self.critical) if level is not None]


class PsiLevels(Levels, frozen=True):
    features: dict[str, Levels] = {}  # levels for single features


class Switch(Settings, frozen=True):
    """A rule that either holds or does not."""

    severity: Literal["warning", "critical", "off"] = "warning"
    for_batches: Count = 1


class AlertRules(Settings, frozen=True):
    """Field names are the `rule` of an alert; a floor's is `floor:METRIC`.

    Drops are absolute for metrics on a 0-1 scale, and relative for losses.
    """

    shift_auc: Levels = Levels(0.60, 0.85, adaptive=True)
    psi: PsiLevels = PsiLevels(0.25, adaptive=True)
    unknown_share: Levels = Levels(0.05, 0.25, adaptive=True)
    ess: Levels = Levels(100, adaptive=True)
    expected_drop: Levels = Levels(0.02, 0.10, adaptive=True)
    gap: Levels = Levels(0.02, 0.05, adaptive=True)
    floor: dict[str, Levels] = {}
    score_shift: Switch = Switch()
    level: Switch = Switch()
    too_good: Switch = Switch()
    bad_data: Switch = Switch("critical")
    golden: Switch = Switch("critical")
    too_few_rows: Switch = Switch()
    unjudged: Switch = Switch()
    batch_size: Levels = Levels(3)  # times larger or smaller than usual
    feed: Switch = Switch()
    missing_batch: Switch = Switch("critical")
    failed_audit: Switch = Switch("critical")


S = TypeVar("S", bound=Settings)


def parse(values: Mapping[str, Any], model: type[S]) -> S:
    """Check plain values against a settings model. An unknown key is answered with the nearest known one."""
    try:
        return msgspec.convert(values, model)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at ")
        place = path.strip("`$.")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            where = f" in {place}" if place else ""
            mend = suggest(unknown[1], _keys_at(model, place))
            raise SettingsError(f"Unknown setting {unknown[1]!r}{where}. {mend}") from None
        raise SettingsError(f"Correct the setting {place or 'file'}: {cause.replace('`', '')}.") from None


def _keys_at(model: type[Settings], place: str) -> list[str]:
    tables = _tables(msgspec.inspect.type_info(model))
    for step in filter(None, re.sub(r"\[.*?\]", "", place).split(".")):
        fields = [field for table in tables for field in table.fields if field.encode_name == step]
        tables = [table for field in fields for table in _tables(field.type)]
    return list(dict.fromkeys(field.encode_name for table in tables for field in table.fields))


def _tables(kind: Any) -> list[msgspec.inspect.StructType]:
    """The settings tables that a value of this type can hold, through lists, maps and unions."""
    if isinstance(kind, msgspec.inspect.StructType):
        return [kind]
    inner = [getattr(kind, name) for name in ("type", "item_type", "value_type") if hasattr(kind, name)]
    return [table for part in (*inner, *getattr(kind, "types", ())) for table in _tables(part)]
