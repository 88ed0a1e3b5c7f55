import re
from html import unescape
from typing import get_args

import pytest
from msgspec.structs import replace

from shiftwatch.metrics.catalogue import catalogue
from shiftwatch.report.charts import overlay
from shiftwatch.report.dashboard import render_index, render_job_page
from shiftwatch.report.glossary import meaning
from shiftwatch.report.page import render_report
from shiftwatch.report.sections.overview import lead_chart
from shiftwatch.results.audit import Audit, VerdictCode
from shiftwatch.settings import AuditSettings
from tests.report import records
from tests.report.records import NOW


def words(html):
    return " ".join(unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


def sections(html):
    return re.findall(r'<section class="card" id="(\w+)"', html)


@pytest.mark.parametrize("code", get_args(VerdictCode))
def test_every_verdict_leads_with_its_sentence_then_its_action(code):
    audit = records.audit(code)
    assert f"{audit.verdict.summary} What to do {audit.verdict.action}" in words(render_report(audit))[:300]


def test_a_stored_audit_draws_the_same_report():
    audit = records.audit()
    assert render_report(Audit.from_json(audit.to_json())) == render_report(audit)


def test_sections_with_nothing_to_show_are_left_out():
    assert sections(render_report(records.bare())) == ["quality", "columns", "settings", "glossary"]


def test_broken_data_comes_first():
    assert sections(render_report(records.audit("bad_data")))[0] == "quality"


def test_what_was_not_measured_is_not_shown_as_healthy():
    assert "Unknown territory undefined" in words(render_report(records.bare()))
    assert "the effect is unknown" in words(render_report(records.bare("shift_harmless")))
    assert "Observed, Gap: undefined. The batch has no labels yet." in words(render_report(records.unlabelled()))


def test_each_step_of_the_waterfall_starts_where_the_last_ended():
    strips = {step.title: strip for step, strip, _ in lead_chart(records.audit()).steps}
    ends = [strips[title].marks[0].at for title in ("Validation", "Data mix", "Model", "Unknown territory")]
    for title, start, end in zip(("Data mix", "Model", "Unknown territory"), ends, ends[1:], strict=False):
        assert strips[title].bar == ("worse", pytest.approx(end), pytest.approx(start - end))
    assert strips["Observed"].marks[0].at == pytest.approx(ends[-1])


def test_a_gap_that_the_verdict_let_pass_is_not_drawn_as_harm():
    audit = records.audit(metrics={"accuracy": replace(records.metric(), degraded=False)})
    assert [strip.bar.style for step, strip, _ in lead_chart(audit).steps if step.title == "Model"] == ["noise"]


def test_an_audit_from_python_gives_the_call_that_repeats_it():
    audit = records.audit(provenance=replace(records.audit().provenance, command=None))
    assert "shiftwatch.audit(validation, production, label='age')" in words(render_report(audit))


def test_the_waterfall_leads_with_the_forecast():
    titles = [step.title for step, _, _ in lead_chart(records.unlabelled()).steps]
    assert titles == ["Forecast", "Validation", "Data mix", "Expected", "Observed"]


def test_a_fall_in_a_loss_is_drawn_as_better():
    audit = records.audit(metrics={"accuracy": replace(records.metric(), higher_is_better=False)})
    assert {strip.bar.style for _, strip, _ in lead_chart(audit).steps if strip.bar} == {"better"}


def test_bins_beyond_the_limit_are_pooled_and_not_lost():
    bins = overlay(records.histogram(100)).bins
    assert (len(bins), bins[-1][0], bins[-1][2][0]) == (24, "(77 smaller bins)", "77%")


def test_fifty_features_with_many_long_levels_stay_under_400_kb():
    features = tuple(records.feature(f"feature_{n}", 0.3, 0.02, 60, "a long level " * 20) for n in range(50))
    assert len(render_report(records.audit(features=features)).encode()) < 400_000


def test_a_hundred_classes_are_all_listed_and_the_matrix_stays_small():
    names = tuple(f"class {n}" for n in range(100))
    html = render_report(records.audit(classes=records.classes(names)))
    assert all(f"<summary>{name}</summary>" in html for name in names)
    assert "the 10 most confused of 100 classes" in html


def test_every_metric_is_explained():
    kinds = ((), ("a", "b"), ("a", "b", "c"))
    assert [name for classes in kinds for name in catalogue(classes, AuditSettings()) if not meaning(name)] == []


def test_the_index_lists_the_worst_first():
    jobs = [
        records.status("stopped", overdue_after="2026-03-10T10:00:00+02:00"),
        records.status("failed", failure="No table."),
        records.status("critical", "model_degraded", firing=(records.GAP_ALERT,)),
        records.status("warning", "shift_harmless", firing=(records.AUC_ALERT,)),
        records.status("new", latest=None, last_run=None, overdue_after=None),
        records.status("fine"),
    ]
    html = render_index(jobs[::-1], NOW)
    assert re.findall(r'href="./(\w+)/index.html"', html) == [job.name for job in jobs]
    assert "need attention: 5 of 6" in words(html)
    assert len(re.findall(r'<p class="fault" data-overdue-after="[^"]*">', html)) == 1


def test_a_thousand_nights_each_link_to_their_report():
    history = records.history(1000, tuple(f"f{n}" for n in range(30)))
    html = render_job_page(history, NOW)
    assert sections(html)[:2] == ["recent", "all"]
    assert set(re.findall(r'href="./(audits/[^"]*)"', html)) == {batch.report for batch in history.batches}
    assert "Highest of the other 10" in html
    assert len(html.encode()) < 2_000_000


def test_a_job_with_no_batch_and_an_index_with_no_job_say_what_to_do():
    empty = records.history(0, status=records.status(latest=None), ranking=None)
    assert "shiftwatch run" in words(render_job_page(empty, NOW))
    assert "shiftwatch init" in words(render_index([], NOW))
