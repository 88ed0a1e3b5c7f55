"""The short summaries: one for a terminal, one for tickets and CI."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from shiftwatch.formatting import show, show_count, show_estimate, width_of
from shiftwatch.report.findings import compared_with, moved_as_usual, other_findings, standing, verdict_finding
from shiftwatch.report.labelling import labelling_advice
from shiftwatch.report.sections.golden import golden_tally
from shiftwatch.report.wording import extrapolation, headline_of, known_rows_only, observed_of, printable, show_range
from shiftwatch.results.audit import Audit
from shiftwatch.results.estimate import Estimate

_TERMINAL_WIDTH = 100
_MOST_LISTED = 5
# Markup, tables, entities and maths; an underscore inside a word is none of these.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
# Trackers turn these into links and mentions even when escaped, so a zero-width space splits them.
_LINK_STARTS = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def terminal_summary(audit: Audit) -> str:
    facts = [*_version_facts(audit), *_metric_facts(audit), *_shift_facts(audit)]
    facts += [(name.upper(), message) for name, message in _findings(audit)]
    indent = max(len(name) for name, _ in facts) + 2
    lines = [_wrap(f"{_title(audit)} [{audit.verdict.code}]"), _wrap(audit.verdict.summary, _severity(audit).upper())]
    lines += [_wrap(audit.verdict.action, "Next: "), ""]
    lines += [_wrap(text, f"  {name:<{indent}}") for name, text in facts]
    if advice := labelling_advice(audit):  # the command is not wrapped, so that it can be copied
        lines += ["", _wrap(f"{advice.sentence} To pick the rows:"), f"  {printable(advice.code.text)}"]
    return "\n".join(lines)


def markdown_summary(audit: Audit) -> str:
    alerts = [f"- **{name}:** {_escape(message)}" for name, message in _findings(audit)]
    blocks = [
        f"## {_escape(_title(audit))}",
        f"**Verdict** (`{audit.verdict.code}`): {_severity(audit)}{_escape(audit.verdict.summary)}",
        f"**Next:** {_escape(audit.verdict.action)}",
        "\n".join(alerts),
        _metric_table(audit),
        _table(("Check", "Result"), [*_version_facts(audit), *_shift_facts(audit)]),
    ]
    if advice := labelling_advice(audit):
        blocks.append(f"{_escape(advice.sentence)} To pick the rows:\n\n    {printable(advice.code.text)}")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _title(audit: Audit) -> str:
    place = f"{audit.run.job}, {audit.run.batch}: " if audit.run else ""
    return place + headline_of(audit).title


def _severity(audit: Audit) -> str:
    leading = verdict_finding(audit)
    return f"{standing(leading)}: " if leading and leading.severity != "info" else ""


def _findings(audit: Audit) -> list[tuple[str, str]]:
    """Every alert and accepted finding, and the first few notes."""
    lines = [(standing(each), each.message) for each in other_findings(audit)]
    kept = sum(name != "Note" for name, _ in lines) + _MOST_LISTED
    return lines[:kept] + ([("Note", f"The report has {len(lines) - kept} more.")] if lines[kept:] else [])


def _version_facts(audit: Audit) -> list[tuple[str, str]]:
    facts = []
    for each in audit.versions:
        text = f"{each.version}: {each.verdict.code}, on {each.rows.production:,} rows"
        if metric := each.primary:
            expected, observed = (show_estimate(at, metric.scale) for at in (metric.expected, observed_of(metric)))
            text += f"; {metric.title} expected {expected}, observed {observed}"
        facts.append(("Version", text))
    return facts + ([("Figures", f"The others here are of version {audit.version}")] if audit.version else [])


def _metric_facts(audit: Audit) -> list[tuple[str, str]]:
    name = audit.verdict.metric or audit.primary_metric or ""
    if (metric := audit.metrics.get(name)) is None:
        return []
    width = width_of(metric.validation, metric.expected, metric.observed)
    estimates = {
        "Forecast": metric.forecast,
        "Validation": metric.validation,
        "Expected": metric.expected,
        "Observed": observed_of(metric),
    }
    facts = {
        key: f"{metric.title} {show_estimate(each, metric.scale, width)}" for key, each in estimates.items() if each
    }
    if known_rows_only(audit) and metric.expected.value is not None:
        facts["Expected"] += " on the known rows only"
    if metric.overall and metric.observed.value is not None:
        facts["Observed"] += f"; {show(metric.observed.value, metric.scale, width)} on the known rows only"
    if name == audit.primary_metric and audit.ordinary and (usual := audit.ordinary.observed):
        facts["Ordinary"] = f"{metric.title} {show_range(usual, lambda at: show(at, metric.scale, width))}"
    return list(facts.items())


def _shift_facts(audit: Audit) -> list[tuple[str, str]]:
    shift, rows, weights = audit.shift, audit.rows, audit.weights
    auc = "not measured"
    if shift.auc is not None:
        auc = show_estimate(Estimate(shift.auc, shift.low, shift.high), "unit") + "; 0.5 is no shift"
        if audit.ordinary and audit.ordinary.shift_auc:
            auc += f", and {show_range(audit.ordinary.shift_auc, '{:.2f}'.format)} is ordinary"
    size = f"{rows.production:,} in the batch, {rows.labelled:,} labelled; {rows.validation:,} in validation"
    if weights.ess is not None:
        size += f", worth {show_count(weights.ess)} once reweighted"
    facts = [("Caveat", caveat)] if (caveat := extrapolation(audit)) else []
    facts += [("Shift AUC", auc), ("Rows", size), ("Reference", compared_with(audit))]
    if usual := [feature.name for feature in moved_as_usual(audit)]:
        facts.append(("As usual", f"For these, a large distance from validation is ordinary: {_first(usual)}"))
    if audit.overlap.unknown_share > 0:
        share = f"{show(audit.overlap.unknown_share, 'share')} of rows are unlike validation"
        regions = _first([region.description for region in audit.overlap.regions])
        facts.append(("Unknown", f"{share}: {regions}" if regions else share))
    if audit.remedy and audit.remedy.summary not in audit.verdict.action:
        facts.append(("Remedy", audit.remedy.summary))
    if audit.golden:
        facts.append(("Golden", golden_tally(audit.golden)))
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
    metrics = [metric for name, metric in audit.metrics.items() if metric.judged or name == audit.primary_metric]
    if not metrics:
        return ""
    forecast, rows = ["Forecast"] if any(metric.forecast for metric in metrics) else [], []
    for metric in metrics:
        width = width_of(metric.validation, metric.expected, metric.observed)
        levels = [*(metric.forecast for _ in forecast), metric.validation, metric.expected, observed_of(metric)]
        gap = show_estimate(metric.gap, metric.scale, width, signed=True)
        rows.append((metric.title, *(show_estimate(each, metric.scale, width) if each else "" for each in levels), gap))
    terms = "Forecast is the likely value before the batch's labels. " if forecast else ""
    terms += "Expected is what validation predicts for this batch's data mix. Gap is observed minus expected."
    if known_rows_only(audit):
        terms += " Observed covers all labelled rows; expected and the gap cover the known rows only."
    table = _table(("Metric", *forecast, "Validation", "Expected", "Observed", "Gap"), rows)
    return f"{table}\n\n{terms} Brackets hold 95% intervals."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(text: str) -> str:
    return _LINK_STARTS.sub("\u200b", _MARKUP.sub(r"\\\g<0>", printable(text)))
