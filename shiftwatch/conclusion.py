"""Decides a batch, and where the findings call for it, tries the remedies and decides again with them."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import replace

from shiftwatch.decision.history import History
from shiftwatch.decision.models.remedy import has_fallen, wants_remedy
from shiftwatch.decision.models.versions import decide_versions
from shiftwatch.results.audit import Audit, Measurements
from shiftwatch.results.remedy import Remedy
from shiftwatch.settings import AlertRules

if TYPE_CHECKING:
    from shiftwatch.pipeline.measure import Outcome
    from shiftwatch.sources.table import Table


def conclude(
    measured: Measurements, history: History, rules: AlertRules, try_remedies: Callable[[Audit], Remedy]
) -> Audit:
    """Of several versions, the remedies are tried on the one that the verdict is about."""
    audit = decide_versions(measured, history, rules)
    own = next((each for each in audit.versions if each.version == audit.version), audit)
    if not wants_remedy(own):
        return audit
    remedy = try_remedies(own)
    versions = tuple(
        replace(each, remedy=remedy) if each.version == own.version else each for each in measured.versions
    )
    return decide_versions(replace(measured, remedy=remedy, versions=versions), history, rules)


def conclude_alone(outcome: "Outcome", rules: AlertRules, recent: Sequence["Table"] = ()) -> Audit:
    """An audit outside a job. `recent` is oldest first."""
    from shiftwatch.pipeline.remedy import measure_remedy, of_version

    def try_remedies(audit: Audit) -> Remedy:
        own = next((each for each in outcome.versions if each.measured.version == audit.version), outcome)
        earlier = of_version(reversed(recent), own.dataset.plan.settings, audit.version)
        return measure_remedy(own.dataset, own.model, chain([own.production], earlier), has_fallen(audit))

    return conclude(outcome.measured, History(periods=outcome.periods), rules, try_remedies)
