"""The short summaries: one for a terminal, one for tickets and CI."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from shiftwatch.formatting import show, show_count, show_estimate, show_psi, width_of
from shiftwatch.report.wording import headline_of, printable, worst_first
from shiftwatch.results.audit import Audit
from shiftwatch.results.estimate import Estimate

_TERMINAL_WIDTH = 100
_MOST_LISTED = 5
# Markup, tables, entities and maths; an underscore inside a word is none of these.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
# Trackers turn these into links and mentions even when escaped, so a zero-width space splits them.
_LINK_STARTS = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def terminal_summary(audit: Audit) -> str:
    facts = [*_metric_facts(audit), *_shift_facts(audit)]
    facts += [(alert.severity.upper(), alert.message) for alert in worst_first(audit.alerts)]
    indent = max(len(name) for name, _ in facts) + 2
    lines = [_wrap(f"{_title(audit)} [{audit.verdict.code}]"), _wrap(audit.verdict.summary)]
    lines += [_wrap(audit.verdict.action, "Next: "), ""]
    lines += [_wrap(text, f"  {name:<{indent}}") for name, text in facts]
    return "\n".join(lines)


def markdown_summary(audit: Audit) -> str:
    alerts = [f"- **{alert.severity.title()}:** {_escape(alert.message)}" for alert in worst_first(audit.alerts)]
    blocks = [
        f"## {_escape(_title(audit))}",
        f"**Verdict** (`{audit.verdict.code}`): {_escape(audit.verdict.summary)}",
        f"**Next:** {_escape(audit.verdict.action)}",
        "\n".join(alerts),
        _metric_table(audit),
        _table(("Check", "Result"), _shift_facts(audit)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _title(audit: Audit) -> str:
    place = f"{audit.run.job}, {audit.run.batch}: " if audit.run else ""
    return place + headline_of(audit).title


def _metric_facts(audit: Audit) -> list[tuple[str, str]]:
    metric = audit.metrics.get(audit.verdict.metric or audit.primary_metric or "")
    if metric is None:
        return []
    width = width_of(metric.validation, metric.expected, metric.observed)
    estimates = {"Validation": metric.validation, "Expected": metric.expected, "Observed": metric.observed}
    if metric.forecast:
        estimates["Forecast"] = metric.forecast
    facts = {name: f"{metric.title} {show_estimate(each, metric.scale, width)}" for name, each in estimates.items()}
    if audit.overlap.unknown_share and metric.observed.value is not None:
        facts["Observed"] += " outside unknown territory"
        if audit.decomposition and audit.decomposition.observed.value is not None:
            facts["Observed"] += f"; {show(audit.decomposition.observed.value, metric.scale, width)} with it"
    return list(facts.items())


def _shift_facts(audit: Audit) -> list[tuple[str, str]]:
    shift, rows, weights = audit.shift, audit.rows, audit.weights
    auc = "not measured"
    if shift.auc is not None:
        auc = show_estimate(Estimate(shift.auc, shift.low, shift.high), "unit") + "; 0.5 is no shift"
    size = f"{rows.production:,} in the batch, {rows.labelled:,} labelled; {rows.validation:,} in validation"
    if weights.ess is not None:
        size += f", worth {show_count(weights.ess)} once reweighted"
    facts = [("Shift AUC", auc), ("Rows", size)]
    if drifted := [f"{each.name} (PSI {show_psi(each.psi)})" for each in audit.features if each.drifted]:
        facts.append(("Drifted", _first(drifted)))
    if audit.overlap.unknown_share > 0:
        share = f"{show(audit.overlap.unknown_share, 'share')} of rows are unlike validation"
        regions = _first([region.description for region in audit.overlap.regions])
        facts.append(("Unknown", f"{share}: {regions}" if regions else share))
    if audit.left_out:
        facts.append(("Left out", _first([column.name for column in audit.left_out])))
    return facts


def _first(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def _wrap(text: str, lead: str = "") -> str:
    wrapper = textwrap.TextWrapper(
        _TERMINAL_WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(printable(text))


def _metric_table(audit: Audit) -> str:
    rows = []
    for name, metric in audit.metrics.items():
        if metric.judged or name == audit.primary_metric:
            width = width_of(metric.validation, metric.expected, metric.observed)
            levels = (metric.validation, metric.expected, metric.observed)
            gap = show_estimate(metric.gap, metric.scale, width, signed=True)
            rows.append((metric.title, *(show_estimate(each, metric.scale, width) for each in levels), gap))
    if not rows:
        return ""
    terms = "Expected is what validation predicts for this batch's data mix. Gap is observed minus expected."
    if audit.overlap.unknown_share:
        terms += " These leave out unknown territory."
    table = _table(("Metric", "Validation", "Expected", "Observed", "Gap"), rows)
    return f"{table}\n\n{terms} Brackets hold 95% intervals."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(text: str) -> str:
    return _LINK_STARTS.sub("\u200b", _MARKUP.sub(r"\\\g<0>", printable(text)))
