"""Which metrics there are, and which of them an audit computes."""

from collections.abc import Sequence
from dataclasses import replace

from shiftwatch.errors import SettingsError, suggest
from shiftwatch.metrics import classification, custom, probability, ranking, regression
from shiftwatch.metrics.curves import Curves
from shiftwatch.metrics.definition import NO_SCORES, Definition
from shiftwatch.metrics.sums import Need
from shiftwatch.settings import AuditSettings, Task

DEFAULTS: dict[Task, str] = {  # the default primary metric first
    "binary": "accuracy precision recall f1 f1_macro roc_auc average_precision log_loss brier",
    "multiclass": "accuracy balanced_accuracy precision recall f1_macro f1_micro f1_weighted roc_auc log_loss brier",
    "regression": "mae rmse r2 mean_error",
}
GUARDS: dict[Task, tuple[str, ...]] = {
    "binary": ("roc_auc", "log_loss", "f1"),
    "multiclass": ("roc_auc", "log_loss", "f1_macro"),
    "regression": ("rmse",),
}
LOPSIDED = 0.93  # of labels in one class; a choice. A useless model is then within a few points of a good one
# Noise alone raises these, so a small batch would look degraded beside a large validation set.
RAISED_BY_NOISE = ("ece", "brier_reliability")
# Names from elsewhere whose nearest spelling here is a different metric, or none.
OTHER_NAMES = {
    "ap": "average_precision",
    "auprc": "average_precision",
    "pr_auc": "average_precision",
    "auroc": "roc_auc",
    "cross_entropy": "log_loss",
    "kappa": "cohen_kappa",
    "matthews_corrcoef": "mcc",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "sensitivity": "recall",
    "tpr": "recall",
    "top_k": "top_k_accuracy",
}


def guards(task: Task) -> tuple[str, ...]:
    """Judged beside the primary metric, since ranking can hold while calibration breaks."""
    return GUARDS[task]


def balanced_default(task: Task, shares: Sequence[float], has_scores: bool) -> str | None:
    """The primary metric where accuracy says little. `shares` are those of the classes in validation's labels."""
    if task == "regression" or max(shares) < LOPSIDED or max(shares) == 1:
        return None
    if task == "binary" and shares[0] >= LOPSIDED:
        return "average_precision" if has_scores else "f1"
    return "f1_macro"


def catalogue(classes: tuple[str, ...], settings: AuditSettings, probabilities: bool = True) -> dict[str, Definition]:
    """Every metric for a model with these classes; none means regression."""
    count = len(classes)
    if count:
        nearest = probability.brier if probabilities else classification.error
        built_in = [
            *classification.definitions(count, settings),
            *ranking.definitions(count, settings, nearest),
            *probability.definitions(count),
        ]
    else:
        built_in = list(regression.definitions(settings))
    known: dict[str, Definition] = {}
    for definition in (*built_in, *custom.definitions(classes, settings)):
        if definition.name in known or definition.name == "all":
            raise SettingsError(f"The name {definition.name!r} is taken by a built-in metric. Rename your loss.")
        known[definition.name] = definition
    return known


def choose(
    task: Task, classes: tuple[str, ...], settings: AuditSettings, *, has_scores: bool, not_probabilities: str | None
) -> tuple[Definition, ...]:
    """The primary metric, then the defaults, then those that the settings add."""
    known = catalogue(classes, settings, has_scores and not_probabilities is None)
    defaults = DEFAULTS[task].split()
    primary = settings.primary_metric or defaults[0]
    asked = [primary, *(name for name in settings.metrics if name != "all")]
    for name in asked:
        if name not in known:
            raise SettingsError(_refusal(name, task, known))
    if primary in RAISED_BY_NOISE:
        raise SettingsError(
            f"The metric {primary!r} rises on small batches by noise alone, so no verdict can rest on it. "
            "Add it to metrics, and make 'brier' or 'log_loss' the primary metric."
        )
    if primary == "mean_error":
        raise SettingsError("Errors of both signs cancel in 'mean_error', so no verdict can rest on it. Use 'mae'.")
    implied = [*defaults, *(["cost"] if settings.costs else []), *settings.losses]
    if "all" in settings.metrics:
        implied += known
    implied = [name for name in implied if has_scores or not known[name].needs_scores]
    chosen = (known[name] for name in dict.fromkeys([primary, *implied, *asked]))
    return _sharing_curves([_as_available(definition, has_scores, not_probabilities) for definition in chosen])


def _sharing_curves(chosen: list[Definition]) -> tuple[Definition, ...]:
    """Curves are the costliest sums, so one set that is detailed enough for all of the metrics serves them all."""
    curves = [need for definition in chosen for need in definition.needs if isinstance(need, Curves)]

    def shared(need: Need) -> Need:
        if not isinstance(need, Curves):
            return need
        alike = [other for other in curves if (other.top_only, other.strict) == (need.top_only, need.strict)]
        return replace(need, with_scores=any(c.with_scores for c in alike), bins=max(c.bins for c in alike))

    return tuple(replace(definition, needs=tuple(map(shared, definition.needs))) for definition in chosen)


def _as_available(definition: Definition, has_scores: bool, not_probabilities: str | None) -> Definition:
    if definition.needs_scores and not has_scores:
        reason = NO_SCORES
    elif definition.reads == "probabilities" and not_probabilities:
        reason = not_probabilities
    else:
        return definition
    return replace(definition, unavailable=reason, needs=(), row_loss=classification.error)


def _refusal(name: str, task: Task, known: dict[str, Definition]) -> str:
    if name in ("cost", "profit") and task != "regression":
        return f"The metric {name!r} needs the cost of each outcome. Set costs."
    if any(name in catalogue(classes, AuditSettings()) for classes in ((), ("a", "b", "c"))):
        return f"The metric {name!r} does not apply to a {task} model. {suggest('', known)}"
    plain = name.casefold().removeprefix("neg_").removesuffix("_score")
    return f"Unknown metric {name!r}. {suggest(OTHER_NAMES.get(plain, plain), known)}"
