"""The pages show the decision's findings, and raise no alarm of their own."""

import re

import pytest
from msgspec.structs import replace

from shiftwatch.cli.history import _describe
from shiftwatch.nightly.store.entry import summarise
from shiftwatch.report.dashboard import render_index, render_job_page
from shiftwatch.report.findings import compared_with
from shiftwatch.report.page import render_report
from shiftwatch.report.sections.features import features
from shiftwatch.report.sections.model import classes
from shiftwatch.report.sections.overview import waterfall
from shiftwatch.report.text import markdown_summary, terminal_summary
from shiftwatch.report.timeline import timeline
from shiftwatch.report.wording import headline_of
from shiftwatch.results.audit import Finding, Overlap
from tests.report import records
from tests.report.records import NOW, among_nights, around, fault
from tests.report.test_page import words


def first_screen(audit):
    return words(render_report(audit).split("<nav")[0])


def terminal(audit):
    return " ".join(terminal_summary(audit).split())


def history_of(*audits):
    batches = (summarise(audit, replace(audit.run, batch=f"b{n}")) for n, audit in enumerate(audits))
    return records.history(0, batches=tuple(batches), ranking=None)


def flags(audit):
    return [(row.cells[0].text, row.cells[0].block) for row in features(audit).blocks[-1].rows if row.cells[0].block]


every_view = pytest.mark.parametrize("view", [first_screen, terminal, markdown_summary])


@every_view
def test_each_finding_is_said_once(view):
    swap = {"message": "Two columns look swapped."}
    text = view(among_nights(fault("age"), fault("lab_1", **swap), fault("lab_2", **swap)))
    assert (text.count("24 times its usual"), text.count("look swapped")) == (1, 1)


@every_view
def test_a_feature_that_moved_as_it_always_does_raises_no_alarm(view):
    text = view(among_nights())
    assert "No fault found" in text
    assert re.findall(r"(?i)drifted|warning:|critical:|above 0.60", text) == []
    assert "12 earlier batches and 28 periods of validation, cut by 'seen_at'" in text


@every_view
def test_an_accepted_finding_stays_visible(view):
    text = view(among_nights(fault("age", severity="info", verdict=None, accepted=24.0)))
    assert re.search(r"(?i)accepted\W+age' is 24 times", text)
    assert "Nothing new beside what was accepted" in text


@every_view
def test_the_forecast_leads_and_extrapolation_is_said(view):
    text = view(replace(records.unlabelled(), overlap=Overlap(0.4, (), extrapolated_share=0.4)))
    assert text.index("Forecast") < text.index("Validation") < text.index("Expected")
    assert "rests on extrapolation for 40.0% of rows" in text
    assert "known rows only" not in text


def test_an_audit_that_was_stored_without_findings_shows_its_alerts():
    assert "WARNING The shift AUC is 0.74" in terminal(records.audit(findings=()))


def test_only_features_with_a_finding_are_flagged_and_broken_ones_come_first():
    assert flags(among_nights()) == []
    audit = among_nights(Finding("psi", "age", "info", "Moved."), fault("lab_3"))
    assert [(name, flag.text, flag.tone) for name, flag in flags(audit)] == [
        ("lab_3", "Broken", "bad"),
        ("age", "Unusual", "info"),
    ]
    assert "found nothing" not in words(render_report(audit))


def test_a_single_audit_says_why_it_is_one():
    assert "no dates" in compared_with(records.bare())
    assert "'day' cuts validation into too few periods, and the job has too few earlier" in compared_with(
        records.audit(step=3, time_column="day")
    )


def test_each_figure_has_its_ordinary_range():
    text = words(render_report(among_nights()))
    for figures in (
        "expected 80.0% to 86.0%, observed 79.0% to 87.0%",
        "0.70 to 0.90",
        "4,000 to 11,000",
        "0% to 5.0%",
    ):
        assert f"Ordinary: {figures}" in text
    assert "0.90 0.50 to 1.50" in text
    strips = {step.title: strip for step, strip, _ in waterfall(among_nights()).steps}
    inside = {name: 0 <= s.marks[0].at - s.band.start <= s.band.length for name, s in strips.items() if s.band}
    assert inside == {"Expected": True, "Model": False, "Observed": False}


def test_a_quiet_verdict_is_green_only_if_the_model_was_judged_and_nothing_fires():
    repeated = Finding("feed", None, "warning", "The batch is the same as the last.")
    audits = (among_nights(), records.bare("stable"), among_nights(repeated))
    assert [headline_of(audit).tone for audit in audits] == ["good", "info", "warn"]
    unjudged = records.status(latest=replace(records.batch(0), expected=None))
    assert "need attention: 0 of 1" in words(render_index([unjudged], NOW))


def test_a_job_s_page_is_not_green_while_an_earlier_batch_s_alert_fires():
    history = records.history(3, status=records.status(firing=(records.GAP_ALERT,)))
    assert 'class="hero card bad"' in render_job_page(history, NOW)


def test_no_feature_has_a_share_of_a_shift_that_was_not_found():
    audit = records.bare("stable", features=(records.feature("age", 0.01, 1.0),))
    assert "Share of shift" not in words(render_report(audit))


def test_long_class_names_stay_apart():
    names = tuple(f"a department of the shop, at aisle {n}, on the shelves by the far wall" for n in range(3))
    grid = classes(records.audit(classes=records.classes(names))).blocks[2].panels[0].blocks[0]
    assert len({label[3:] for label, _ in grid.rows}) == 3


def test_everyone_sees_the_figure_over_all_labelled_rows():
    audit = records.audit(metrics={"accuracy": replace(records.metric(), overall=around(0.636))})
    audit = replace(audit, decomposition=replace(audit.decomposition, observed=around(0.636)))
    assert "Observed on all labelled rows 63.6%" in first_screen(audit)
    assert "63.6% 62.6% to 64.6% known rows: 76.0%" in words(render_report(audit))
    assert "63.6% (62.6% to 64.6%); 76.0% on the known rows only" in terminal(audit)
    assert "| 63.6% (62.6% to 64.6%) |" in markdown_summary(audit)
    assert render_report(audit).count("Observed figures cover all labelled rows") == 6
    history = history_of(audit)
    assert re.search(r"82.0% \(known rows\) +63.6% ", "\n".join(_describe(history)))
    page = render_job_page(history, NOW)
    assert "observed 63.6%" in page
    assert "known rows only 63.6%" in words(page)


def test_the_job_s_charts_have_bands_and_colour_only_findings():
    history = history_of(among_nights(), among_nights(fault("lab_3")))
    _, metric, auc, drift = timeline(history.batches, history)
    assert [panel.blocks[-1].series[0].band.count("M") for panel in (metric, auc)] == [2, 2]
    rows = drift.blocks[-1].rows
    assert [(name, list(paths)) for name, paths in rows[:2]] == [("lab_3", ["heat0", "broken"]), ("stay", ["heat2"])]


def test_missing_nights_leave_a_gap():
    history = records.history(0, batches=tuple(map(records.batch, (6, 5, 2, 1))))
    verdicts, _, auc, _ = timeline(history.batches, history)
    assert [bool(link) for link, _ in verdicts.blocks[0].links.columns] == [True, True, False, False, True, True]
    assert auc.blocks[-1].series[-1].line.count("M") == 2
