from datetime import timedelta
from html import escape
from io import BytesIO

import pytest
from axe_playwright_python.sync_playwright import Axe
from msgspec.structs import replace
from playwright.sync_api import expect
from pypdf import PdfReader

from shiftwatch.report.dashboard import render_index, render_job_page
from shiftwatch.report.page import render_report
from tests.report import records
from tests.report.records import HOSTILE, NOW

PHONE = {"width": 375, "height": 720}
PAGES = {
    "report": lambda: render_report(records.audit(), job_page="index.html"),
    "broken": lambda: render_report(records.among_nights(records.fault("age"))),
    "job": lambda: render_job_page(records.history(8), NOW),
    "index": lambda: render_index([records.status(), records.status("eta", failure="No table.")], NOW),
}


def names(page, section):
    return page.locator(f"{section} .table > table > tbody > tr > th:visible :is(summary, a)").all_inner_texts()


def test_features_sort_both_ways_and_search(visit):
    page = visit(PAGES["report"]())
    assert names(page, "#features")[:2] == ["age", "stay"]
    psi = page.get_by_role("button", name="PSI").first
    psi.click()
    assert names(page, "#features")[:3] == ["stay", "age", "lab_4"]
    psi.click()
    assert names(page, "#features")[0] == "lab_0"
    page.get_by_label("Search features").fill("STA")
    assert names(page, "#features") == ["stay"]
    expect(page.locator("#features [role=status]")).to_have_text("1 of 7 match")


def test_search_reaches_all_of_500_features(visit):
    features = tuple(records.feature(f"f{n}", 0.01, 0.002, bins=3) for n in range(500))
    page = visit(render_report(records.audit(features=features)))
    assert len(names(page, "#features")) == 12
    page.locator("#features input").fill("f499")
    assert names(page, "#features") == ["f499"]
    page.locator("#features input").fill("")
    page.locator("#features .show-all").click()
    assert len(names(page, "#features")) == 500


def test_without_javascript_everything_can_be_read(visit):
    page = visit(PAGES["report"](), java_script_enabled=False)
    overlay = page.locator("#features .more .overlay").nth(1)
    expect(overlay).to_be_hidden()
    page.locator("#features summary").nth(1).click()
    expect(overlay).to_be_visible()
    assert page.locator("button:visible, input:visible").count() == 0
    expect(page.locator("#settings").get_by_text("seed", exact=True)).to_be_visible()


def test_sql_is_copied_exactly(visit):
    audit = records.audit(name="a\u00a0'<b>\n\"")
    page = visit(render_report(audit), permissions=["clipboard-read", "clipboard-write"])
    page.locator("#unknown button").click()
    expect(page.locator("#unknown button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == audit.overlap.regions[0].sql


def test_links_lead_from_the_index_to_a_report_and_back(visit, tmp_path):
    (batch := tmp_path / "readmission/audits/2026-03-02").mkdir(parents=True)
    (batch / "links.js").touch()  # a job writes it beside each batch
    visit(
        render_report(records.audit(), job_page="../../../index.html"),
        name="readmission/audits/2026-03-02/1/report.html",
    )
    visit(PAGES["job"](), name="readmission/index.html")
    page = visit(PAGES["index"](), name="index.html", now=NOW)
    page.get_by_role("link", name="readmission").click()
    for chart in range(4):
        page.locator(".links").nth(chart).locator("a").first.click()
        expect(page.locator("h1")).to_have_text("The model has got worse")
        page.get_by_role("link", name="Job history").click()
    page.get_by_role("link", name="All jobs").click()
    expect(page.locator("h1")).to_contain_text("1 of 2")


def test_section_links_work_in_a_notebook_frame(visit):
    page = visit(f'<iframe width="1200" height="600" srcdoc="{escape(PAGES["report"]())}"></iframe>')
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Settings").click()
    expect(frame.locator("#settings")).to_be_in_viewport()


def test_an_index_left_open_does_not_mark_a_running_job_as_stopped(visit, tmp_path):
    page = visit(render_index([records.status("nightly")], NOW), now=NOW)
    fresh = records.status("has run", overdue_after="2026-03-17T03:30:00+00:00")
    (tmp_path / "page.html").write_text(render_index([fresh], NOW), encoding="utf-8")
    page.clock.fast_forward(24 * 3600 * 1000)
    expect(page.locator(".jobs")).to_contain_text("has run")
    assert page.locator(".fault:visible").count() == 0


def test_a_job_that_stops_is_marked_though_no_page_is_rewritten(visit):
    weekly = records.status("weekly", "shift_harmful", overdue_after="2026-03-17T03:30:00+00:00")
    page = visit(render_index([records.status("nightly"), weekly], NOW), now=NOW)
    assert names(page, ".jobs") == ["weekly", "nightly"]
    expect(page.locator("h1")).to_contain_text("1 of 2")
    assert page.locator(".fault:visible").count() == 0
    page.clock.fast_forward(24 * 3600 * 1000)
    expect(page.locator("h1")).to_contain_text("2 of 2")
    assert names(page, ".jobs") == ["nightly", "weekly"]
    expect(page.locator(".fault:visible")).to_contain_text("Stopped")
    expect(visit(PAGES["job"](), now=NOW + timedelta(days=2)).get_by_text("Stopped")).to_be_visible()


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_holds_the_answer(visit, screen):
    page = visit(PAGES["report"](), **screen)
    for part in ("h1", ".summary", ".next", ".alerts", ".waterfall"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_long_and_hostile_names_stay_text_and_inside_a_phone(visit):
    name = HOSTILE + "x" * 150
    job = records.status(name, failure=name, folder="job")
    pages = (
        render_report(records.audit(name=name)),
        render_job_page(records.history(5, (name,), status=job), NOW),
        render_index([job], NOW),
    )
    for html in pages:
        page = visit(html, **PHONE)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.locator("img").count() == 0
        assert "<img src=x" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("look", [{}, {"color_scheme": "dark", **PHONE}], ids=["light laptop", "dark phone"])
def test_accessibility(visit, name, look):
    page = visit(PAGES[name](), **look)
    page.evaluate("document.querySelector('details')?.toggleAttribute('open')")
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []


def test_print_is_light_and_shows_every_row(visit):
    page = visit(render_job_page(records.history(30), NOW), color_scheme="dark")
    page.emulate_media(media="print")
    assert len(names(page, "#batches")) == 30
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_every_printed_page_of_a_table_has_its_headings(visit):
    features = tuple(records.feature(f"column_{n}", 0.01, 0.002, bins=3) for n in range(90))
    pdf = PdfReader(BytesIO(visit(render_report(records.audit(features=features))).pdf()))
    sheets = [text for page in pdf.pages if "column_" in (text := " ".join(page.extract_text().split()))]
    assert len(sheets) > 1
    assert [text.count("Feature Distribution PSI") for text in sheets] == [1] * len(sheets)
    assert "column_89" in sheets[-1]


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["laptop", "phone"])
def test_a_broken_feature_is_drawn_on_the_first_screen(visit, screen):
    page = visit(PAGES["broken"](), **screen)
    expect(page.locator(".lead-chart h3")).to_have_text("Broken: age")
    expect(page.locator(".lead-chart .overlay")).to_be_in_viewport(ratio=1)
    expect(page.locator(".cost")).to_have_text("Accuracy: 76.0% observed, 85.0% in validation.")
    expect(page.locator("#metrics .waterfall")).to_be_visible()


def test_no_page_overflows_at_any_width(visit):
    large = records.around(-1_234_567, 45_678)
    metric = replace(records.metric("Mean squared error"), scale="loss", forecast=large, overall=large)
    metric = replace(metric, **dict.fromkeys(("validation", "ipw", "expected", "observed", "gap"), large))
    for html in (render_report(replace(records.among_nights(), metrics={"accuracy": metric})), PAGES["job"]()):
        page = visit(html)
        for width in (320, 700, 861, 900, 1041, 1181, 1366):
            page.set_viewport_size({"width": width, "height": 720})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_right_to_left_names_leave_the_text_around_them_in_order(visit):
    first, second = "גיל", "المدينة"
    page = visit(render_report(records.among_nights(records.fault(first, message=f"{first} 24, {second} 35."))))
    lefts = page.locator(".summary").evaluate(
        """(line, words) => words.map((word) => {
            const range = new Range(), at = line.textContent.indexOf(word);
            range.setStart(line.firstChild, at);
            range.setEnd(line.firstChild, at + word.length);
            return range.getBoundingClientRect().left;
        })""",
        [first, "24", second, "35"],
    )
    assert lefts == sorted(lefts)


def test_a_name_with_right_to_left_words_can_be_searched_for(visit):
    page = visit(render_report(records.audit(name="גיל (years)")))
    page.get_by_label("Search features").fill("גיל (y")
    expect(page.locator("#features [role=status]")).to_have_text("1 of 7 match")


def test_tooltips_have_real_line_breaks(visit):
    tip = visit(PAGES["job"]()).locator(".links").nth(2).locator("title").first.text_content()
    assert [line.split()[0] for line in tip.split("\n")] == ["2026-03-02:", "shift"]
