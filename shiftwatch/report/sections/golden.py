"""The golden examples that failed."""

from shiftwatch.formatting import counted
from shiftwatch.report.blocks import Section
from shiftwatch.report.tables import text_table
from shiftwatch.results.audit import Audit
from shiftwatch.results.golden import Golden


def golden_tally(found: Golden) -> str:
    if not found.rows:
        return "Not checked: " + ("they could not be read" if found.error else "the set has no rows")
    within = f", to within {found.tolerance:g}" if found.tolerance else ""
    return f"{found.rows - found.failed:,} of {counted(found.rows, 'example')} right{within}"


def golden(audit: Audit) -> Section | None:
    if not (found := audit.golden):
        return None
    lead = f"{golden_tally(found)}. {found.error or 'These are rows that the model must always get right.'}"
    if len(found.misses) < found.failed:
        lead += f" The first {len(found.misses):,} failures are listed."
    rows = [(each.id, each.label or "missing", each.output or "missing", each.since or "") for each in found.misses]
    misses = text_table("golden examples", ("Example", "Should be", "The model says", "Failing since"), rows)
    return Section("golden", "Golden examples", lead, [misses if rows else None])
