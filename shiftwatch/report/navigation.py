"""The ways between a job's pages: a report's links, the comparison of two batches, and the way back from nowhere."""

import json
from collections.abc import Sequence
from heapq import nlargest

from jinja2.utils import htmlsafe_json_dumps

from shiftwatch.formatting import show, show_count, show_estimate, show_psi
from shiftwatch.report.findings import findings_of, standing
from shiftwatch.report.templating import asset, render_page
from shiftwatch.report.wording import headline_of, printable
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.history import BatchSummary

_MOST_FEATURES = 20  # of each batch; with `_MOST_FINDINGS`, it bounds the page's size
_MOST_FINDINGS = 5


def render_links(latest: BatchSummary, before: BatchSummary | None, after: BatchSummary | None) -> str:
    """A script for every revision of a batch. A stored report never changes, so what comes later is kept beside it."""

    def neighbour(batch: BatchSummary | None) -> dict[str, str] | None:
        return {"name": batch.batch, "report": batch.report} if batch else None

    facts = {
        "name": latest.batch,
        "latest": latest.revision,
        "verdict": headline_of(latest).label,
        "before": neighbour(before),
        "after": neighbour(after),
    }
    return f"{asset('links.js')}showLinks({json.dumps(facts)});\n"


def render_comparison(job: str, batches: Sequence[BatchSummary]) -> str:
    return render_page(
        "compare.html",
        script="compare.js",
        title=f"{job}: compare two batches",
        place=job,
        links=[("This job", "index.html"), ("All jobs", "../index.html")],
        batches=htmlsafe_json_dumps([_column(batch) for batch in batches], separators=(",", ":")),
        footer="Written by shiftwatch.",
    )


def _column(batch: BatchSummary) -> dict[str, object]:
    findings = [f"{standing(each)}: {each.message}" for each in findings_of(batch) if standing(each) != "Note"]
    more = [f"The report has {len(findings) - _MOST_FINDINGS} more."] if findings[_MOST_FINDINGS:] else []
    levels: dict[str, Estimate | None] = {
        "in validation": batch.validation,
        "forecast": batch.forecast,
        "expected": batch.expected,
        "observed": batch.overall or batch.observed,
    }
    facts = {
        "Verdict": headline_of(batch).label,
        "Alerts": " ".join(findings[:_MOST_FINDINGS] + more) or "None",
        "Version": batch.version,
        "Release": batch.release,
        "Rows": f"{batch.rows:,}, {batch.labelled:,} labelled",
        **{f"{batch.metric_title}, {at}": show_estimate(e, batch.scale or "") for at, e in levels.items() if e},
        "Shift AUC": show_estimate(batch.auc, "unit"),
        "Unknown territory": None if batch.auc.value is None else show(batch.unknown_share, "share"),
        "Effective validation rows": None if batch.ess is None else show_count(batch.ess),
    }
    highest = nlargest(_MOST_FEATURES, batch.psi, key=batch.psi.__getitem__)
    return {
        "name": batch.batch,
        "report": batch.report,
        "facts": [(printable(title), printable(text)) for title, text in facts.items() if text],
        "features": [(printable(name), show_psi(batch.psi[name])) for name in highest],
    }


def render_not_found(home: str, jobs: Sequence[tuple[str, str]]) -> str:
    """`home` leads to the index, and `jobs` holds the name and address of the job that the address lay in, if any."""
    return render_page(
        "missing.html",
        title="No such page",
        place="",
        links=[*jobs, ("All jobs", home)],
        footer="Written by shiftwatch.",
    )
