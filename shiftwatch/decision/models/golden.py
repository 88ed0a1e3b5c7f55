"""The rule `golden`: any miss is a finding, and so is a set that could not be checked."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from shiftwatch.decision.rules import mildest
from shiftwatch.formatting import counted
from shiftwatch.results.audit import Audit, Finding, Measurements, VerdictCode
from shiftwatch.results.golden import Golden, Miss
from shiftwatch.results.history import natural_order
from shiftwatch.settings import Switch

MOST_NAMED = 10  # ids in a message; the report lists the rest


def dated(measured: Measurements, nights: Sequence[Audit]) -> Measurements:
    """With the batch since which each miss has failed. A night that had no golden rows to judge ends nothing."""
    if not (measured.golden and measured.run):
        return measured
    last = next((night.golden for night in reversed(nights) if night.golden and night.golden.rows), None)
    since = {miss.id: miss.since for miss in last.misses} if last else {}
    misses = tuple(replace(miss, since=since.get(miss.id) or measured.run.batch) for miss in measured.golden.misses)
    return replace(measured, golden=replace(measured.golden, misses=misses))


def golden(measured: Measurements, nights: Sequence[Audit], switch: Switch) -> list[Finding] | None:
    if not (found := measured.golden):
        return None
    if not (faults := _faults(found)):
        return []
    verdict: VerdictCode = "model_degraded" if found.wrong else "inconclusive"
    action = "Check what scores the golden set, and the query that reads it. Then audit this batch again."
    if found.wrong:
        action = "Check the model version, the threshold and the serving path, and roll back what changed."
        action += " If a prediction may differ from its label, set golden_tolerance." * (found.tolerance == 0)
    # Another row that fails is news, even where the incident is open, acknowledged or accepted.
    last = next((night for night in reversed(nights) if night.golden), None)
    onset = measured.run.batch if measured.run else None
    if last and last.golden and faults <= _faults(last.golden):
        onset = next((finding.onset for finding in last.findings if finding.cause == "golden"), onset)
    return [Finding("golden", None, mildest(switch), describe_faults(found), verdict, action, found.failed, onset)]


def describe_faults(found: Golden) -> str:
    return " ".join(_sentences(found))


def _faults(found: Golden) -> set[str | None]:
    return {miss.id for miss in found.misses} if found.rows else {None}


def _sentences(found: Golden) -> Iterator[str]:
    if found.error:
        yield f"The golden examples could not be checked. {found.error}"
    elif not found.rows:
        yield "The golden set has no rows, so the model was not checked against it."
    among = f"of {counted(found.rows, 'golden example')}"
    if found.wrong:
        how = f"wrong by more than {found.tolerance:g}" if found.tolerance else "wrong"
        yield f"The model gets {found.wrong:,} {among} {how}{_named(found.misses[: found.wrong], found.wrong)}."
    if found.blank:
        blank = found.misses[found.wrong :]
        lacks = " or ".join(part for part in ("label", "output") if any(getattr(m, part) is None for m in blank))
        yield f"There is no usable {lacks or 'value'} for {found.blank:,} {among}{_named(blank, found.blank)}."


def _named(misses: Sequence[Miss], count: int) -> str:
    """The newest failures first, since it is they that are news."""
    named = sorted(misses, key=lambda miss: natural_order(miss.since or ""), reverse=True)[:MOST_NAMED]
    groups = groupby(named, lambda miss: miss.since)
    parts = [", ".join(miss.id for miss in group) + (f" since {since}" if since else "") for since, group in groups]
    more = [f"and {count - len(named):,} more"] if count > len(named) else []
    return ": " + "; ".join(parts + more) if named else ""
