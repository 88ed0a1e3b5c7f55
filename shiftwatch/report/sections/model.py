"""The sections about how the model did: metrics, segments, and classes."""

import math
from collections.abc import Iterable, Sequence

from shiftwatch.formatting import counted, show, width_of
from shiftwatch.report.axis import Axis, axis_over, extent
from shiftwatch.report.blocks import Code, Flag, Legend, Note, Panel, Panels, Section
from shiftwatch.report.charts import Grid, interval_plot, shorten, whole_percent
from shiftwatch.report.glossary import TERMS, direction, meaning
from shiftwatch.report.sections.overview import broken_features, waterfall
from shiftwatch.report.tables import ROWS_AT_FIRST, Cell, Column, Row, estimate_cell, table, undefined_cell, with_minus
from shiftwatch.report.wording import observed_of
from shiftwatch.results.audit import Audit, Metric
from shiftwatch.results.details import Classes, ClassMetric, ClassRow, Matrix, Segment
from shiftwatch.results.estimate import Estimate

_MOST_IN_MATRIX = 10  # classes, so that the grid fits a phone
_SERIES = ("validation", "expected", "observed")
_PLOT = Column("Intervals", kind="chart")
_VALIDATION = Column("Validation", "Measured on the validation set as it is.")
_EXPECTED = Column("Expected", TERMS["Expected"])
_OBSERVED = Column("Observed", TERMS["Observed"])
_GAP = Column("Gap", TERMS["Gap"])


def metrics(audit: Audit) -> Section | None:
    if not audit.metrics:
        return None
    judged = ", ".join(metric.title for metric in audit.metrics.values() if metric.judged)
    lead = f"The verdict judges {judged}. " if judged else ""
    lead += "Small figures are 95% intervals, and each row's plot has its own scale."
    columns = [
        Column("Metric", kind="text"),
        _PLOT,
        Column("Forecast", TERMS["Forecast"]),
        _VALIDATION,
        Column("IPW", f"{TERMS['IPW']} A simpler cross-check on expected."),
        _EXPECTED,
        _OBSERVED,
        _GAP,
    ]
    rows = [_metric_row(name, metric) for name, metric in audit.metrics.items()]
    displaced = Panels([Panel("", "", [waterfall(audit)])]) if broken_features(audit) else None
    blocks = [displaced, _legend(audit.metrics.values()), table("metrics", columns, rows)]
    return Section("metrics", "Metrics", lead, blocks)


def _legend(rows: Iterable[Metric | Segment]) -> Legend:
    drawn = {style for row in rows for style, estimate in _by_style(row).items() if estimate.value is not None}
    return Legend([(style, style.title()) for style in _SERIES if style in drawn])


def _metric_row(name: str, metric: Metric) -> Row:
    flag = Flag("Costly shift", "warn") if metric.harmed else None
    width = width_of(metric.validation, metric.expected, metric.observed)
    levels = (metric.forecast, metric.validation, metric.ipw, metric.expected)
    observed = estimate_cell(observed_of(metric), metric.scale, width)
    if metric.overall and metric.observed.value is not None:
        observed = observed._replace(
            aside=f"known rows: {with_minus(show(metric.observed.value, metric.scale, width))}"
        )
    return Row(
        [
            Cell(
                metric.title,
                f"{meaning(name)} {direction(name, metric)}",
                block=Flag("Degraded", "bad") if metric.degraded else flag,
            ),
            Cell(block=interval_plot(_by_style(metric))),
            *(estimate_cell(level, metric.scale, width) if level else Cell() for level in levels),
            observed,
            estimate_cell(metric.gap, metric.scale, width, signed=True),
        ]
    )


def _by_style(row: Metric | Segment | ClassMetric) -> dict[str, Estimate]:
    observed = row.observed if isinstance(row, ClassMetric) else observed_of(row)
    return {"validation": row.validation, "expected": row.expected, "observed": observed}


def _level_cells(row: Segment | ClassMetric, scale: str) -> list[Cell]:
    return [estimate_cell(level, scale) for level in _by_style(row).values()]


def segments(audit: Audit) -> Section | None:
    metric = audit.metrics.get(audit.primary_metric or "")
    if not audit.segments or metric is None:
        return None
    lead = f"{metric.title} on slices of the batch, with 95% intervals. Select a slice for its SQL."
    if any(segment.gap.value is not None for segment in audit.segments):
        degraded = sum(segment.degraded for segment in audit.segments)
        lead = (
            f"{degraded or 'None'} of {counted(len(audit.segments), 'slice')} did clearly worse than expected. {lead}"
        )
    axis = axis_over(end for segment in audit.segments for end in extent(*_by_style(segment).values()))
    share = Column("Share", "Its share of the batch, and what that was in validation.")
    columns = [Column("Slice", kind="text"), _PLOT, share, _VALIDATION, _EXPECTED, _OBSERVED, _GAP]
    worst_first = sorted(audit.segments, key=lambda segment: not segment.degraded)
    rows = [_segment_row(segment, metric.scale, axis) for segment in worst_first]
    return Section(
        "segments", "Segments", lead, [_legend(worst_first), table("segments", columns, rows, sortable=True)]
    )


def _segment_row(segment: Segment, scale: str, axis: Axis) -> Row:
    origin = "Found by search, confirmed on other rows. " if segment.found else ""
    size = f"{counted(segment.labelled_rows, 'labelled row')}." if segment.labelled_rows else ""
    share = segment.production_share if segment.overall_share is None else segment.overall_share
    cells = [
        Cell(segment.description, origin + size, block=Flag("Degraded", "bad") if segment.degraded else None),
        Cell(block=interval_plot(_by_style(segment), axis)),
        Cell(show(share, "share"), f"was {show(segment.validation_share, 'share')}", share),
        *_level_cells(segment, scale),
        estimate_cell(segment.gap, scale, signed=True),
    ]
    return Row(cells, Code(segment.sql, "SQL"))


def classes(audit: Audit) -> Section | None:
    found = audit.classes
    if found is None:
        return None
    estimator = "observed" if found.observed else "expected" if found.expected else "validation"
    columns = [
        Column("Class", kind="text"),
        Column("Share", "Of all rows, those truly in the class."),
        Column("Precision", "Of rows predicted to be in the class, those that are."),
        Column("Recall", "Of rows in the class, those predicted to be."),
        Column("F1", "The harmonic mean of precision and recall."),
        Column("F1 expected", "What this batch's mix of rows should give."),
        Column("F1 in validation"),
    ]
    listed = list(found.table)
    lead = f"Figures are {estimator if estimator != 'validation' else 'from validation'}, with 95% intervals."
    if len(listed) > ROWS_AT_FIRST and estimator != "validation":
        listed.sort(key=lambda row: _change(row.f1.validation, getattr(row.f1, estimator)))
        lead += " Those whose F1 fell most come first."
    blocks = [
        table("classes", columns, [_class_row(row, estimator) for row in listed], sortable=True),
        Note(found.undefined_rule) if len(found.names) > 2 else None,
        _matrices(found),
        Panels([_confusions(found)]) if len(found.names) > 2 and found.commonest else None,
    ]
    return Section("classes", "Classes", f"{lead} Select a class to compare it with validation.", blocks)


def _change(before: Estimate, after: Estimate) -> float:
    return math.inf if before.value is None or after.value is None else after.value - before.value


def _class_row(row: ClassRow, estimator: str) -> Row:
    measures = {"Share": row.share, "Precision": row.precision, "Recall": row.recall, "F1": row.f1}
    scales = dict.fromkeys(measures, "share") | {"F1": "unit"}
    columns = [Column("Measure", kind="text"), *(Column(style.title()) for style in _SERIES)]
    compared = [Row([Cell(name), *_level_cells(measure, scales[name])]) for name, measure in measures.items()]
    cells = [estimate_cell(getattr(measure, estimator), scales[name]) for name, measure in measures.items()]
    cells.append(estimate_cell(row.f1.expected, "unit") if estimator == "observed" else Cell())
    cells.append(estimate_cell(row.f1.validation, "unit") if estimator != "validation" else Cell())
    return Row([Cell(row.name), *cells], table(f"class {row.name}", columns, compared))


def _matrices(found: Classes) -> Panels:
    """The last two of validation, expected and observed, on the classes most often confused."""
    shown = [(name, matrix) for name in _SERIES if (matrix := getattr(found, name))][-2:]
    latest, count = shown[-1][1], len(found.names)
    errors = [sum(latest[i]) + sum(row[i] for row in latest) - 2 * latest[i][i] for i in range(count)]
    chosen = sorted(sorted(range(count), key=lambda i: -errors[i])[:_MOST_IN_MATRIX])
    caption = "Where each true class (a row) was predicted (a column), in percent of that class."
    if count > len(chosen):
        caption += f" These are the {len(chosen)} most confused of {count} classes."
    return Panels([Panel(f"Confusion, {name}", caption, [_grid(found.names, m, chosen)]) for name, m in shown])


def _grid(names: Sequence[str], matrix: Matrix, chosen: Sequence[int]) -> Grid:
    heads = labels = shorten([names[i] for i in chosen], 40)
    if max(map(len, heads)) * len(heads) > 24:  # too wide for a phone, so columns go by letter
        heads = [chr(ord("a") + position) for position in range(len(chosen))]
        labels = [f"{head}. {label}" for head, label in zip(heads, labels, strict=True)]
    rows = []
    for label, i in zip(labels, chosen, strict=True):
        total = sum(matrix[i])
        shares = [matrix[i][j] / total for j in chosen] if total > 0 else []
        rows.append((label, [(whole_percent(share)[:-1], round(100 * max(share, 0) ** 0.5)) for share in shares]))
    return Grid(heads, rows)


def _confusions(found: Classes) -> Panel:
    def cell(share: float | None, reason: str) -> Cell:
        return undefined_cell(reason) if share is None else Cell(show(share, "share"), order=share)

    rows = [
        Row(
            [
                Cell(f"{each.true}, taken for {each.predicted}"),
                cell(each.expected, "No estimate can be made for this batch."),
                cell(each.observed, "The batch has too few labels on rows with an output."),
            ]
        )
        for each in found.commonest
    ]
    columns = [Column("Mistake", kind="text"), Column("Expected"), Column("Observed")]
    return Panel("Commonest mistakes", "As a share of all rows.", [table("mistakes", columns, rows)])
