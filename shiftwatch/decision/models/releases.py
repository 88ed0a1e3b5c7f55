"""After a release, earlier nights still say what the inputs are like, and no longer what the outputs are."""

from collections.abc import Sequence

from msgspec.structs import replace

from shiftwatch.decision.broken_data import output_column
from shiftwatch.decision.history import History
from shiftwatch.results.audit import Audit, Finding, Measurements
from shiftwatch.results.versions import inputs_only

INPUT_RULES = ("too_few_rows", "bad_data", "psi", "shift_auc", "unknown_share", "ess", "feed", "batch_size")
SAME_OUTPUTS = 0.95  # of the rows that two validation sets share: a few may round the other way


def since_release(measured: Measurements, history: History) -> History:
    """With only the inputs of the nights that another model scored."""
    models = _scored([*history.nights, measured])
    while len(models) > 1 and not _is_new(models):
        models.pop()
    if len(models) < 2:
        return history
    count = next(at for at, night in enumerate(history.nights) if night is models[-2]) + 1
    return history._replace(nights=[*map(without_outputs, history.nights[:count]), *history.nights[count:]])


def is_release(measured: Measurements, nights: Sequence[Measurements]) -> bool:
    """Whether this is the first batch whose validation set another model scored."""
    models = _scored([*nights, measured])
    return bool(measured.model_sketch) and len(models) > 1 and _is_new(models)


def _scored(nights: Sequence[Measurements]) -> list[Measurements]:
    return [night for night in nights if night.model_sketch]


def _is_new(models: Sequence[Measurements]) -> bool:
    """Whether the last is another model than the one before."""
    before, now = (each.model_sketch for each in models[-2:])
    if shared := before.keys() & now.keys():
        return sum(before[row] == now[row] for row in shared) < SAME_OUTPUTS * len(shared)
    # No row is shared either where a column is broken tonight, or where validation changes with every batch.
    *earlier, last = (each.provenance.validation_fingerprint for each in models[-3:])
    return len(set(earlier)) == 1 and last not in earlier


def is_about_inputs(finding: Finding, measured: Measurements) -> bool:
    return finding.cause in INPUT_RULES and not (finding.subject and finding.subject == output_column(measured))


def without_outputs(night: Audit) -> Audit:
    return replace(
        inputs_only(night),
        findings=tuple(finding for finding in night.findings if is_about_inputs(finding, night)),
        checked=tuple(rule for rule in night.checked if rule in INPUT_RULES),
    )
