"""A real job's pages in a browser: from files, from the server, and through a proxy with a path prefix."""

import json
import signal
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from shiftwatch.nightly.backfill import backfill
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import store_of
from tests.nightly.fixtures import hook, logging_as_it_was, shop  # noqa: F401
from tests.nightly.shop import Shop, cli, day, start
from tests.report.conftest import browser  # noqa: F401

PREFIX = "/tools/watch"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Night 2 is found broken by its late labels, night 3 is backfilled afterwards, and night 4 has a canary."""
    site = Shop(tmp_path_factory.mktemp("site"))
    site.sql("CREATE OR REPLACE TABLE validation AS FROM validation, (VALUES ('v1'), ('<b>v2')) AS t(version)")
    labels = [site.night(number, late=True, broken=number == 2) for number in range(1, 5)]
    site.sql("ALTER TABLE predictions ADD COLUMN version TEXT DEFAULT 'v1'")
    site.sql(f"UPDATE predictions SET version = '<b>v2' WHERE scored_at > '{day(4)}' AND id % 3 = 0")
    site.append("outcomes", labels[0])
    job = site.job(source='labels = "outcomes"', audit='model_version = "version"')
    for number in (1, 2):
        run_job(job, Plan(date=day(number)))
    site.append("outcomes", labels[1])
    run_job(job, Plan(date=day(4)))
    site.sql("UPDATE predictions SET z = z + 0.01 WHERE id = 20000001")
    backfill(job, day(2), day(3))
    return job


@contextmanager
def proxy(target, strips):
    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(PREFIX):
                return self.send_error(418)
            answer = target.get(self.path.removeprefix(PREFIX) if strips else self.path)
            self.send_response(answer.status_code)
            for name in {"content-type", "location"} & answer.headers.keys():
                self.send_header(name, answer.headers[name])
            self.end_headers()
            return self.wfile.write(answer.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.shutdown()


@pytest.fixture(params=["files", "stripped", "kept"])
def root(request, job, serve):
    if request.param == "files":
        yield job.output.as_uri()
    else:
        client = serve(replace(job, public_url=f"http://127.0.0.1{PREFIX}/"))
        with proxy(client, request.param == "stripped") as address:
            yield address


@pytest.fixture
def page(job, browser):  # noqa: F811
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert faults == []


def test_from_the_alert_log_through_revisions_and_nights(page, root):
    page.goto(f"{root}/shop/index.html")
    expect(page.locator("#alerts")).to_contain_text(f"In {day(2)}: Version v1")
    expect(page.locator(".release").first).to_have_text("Release: <b>v2")
    page.locator("#log").get_by_role("link", name=day(2)).click()
    expect(page).to_have_url(f"{root}/shop/audits/{day(2)}/2/report.html")
    expect(page.locator(".superseded")).to_contain_text("superseded by revision 3")
    page.locator(".superseded a").click()
    expect(page.locator(".neighbours b")).to_have_text("Revision 3")
    expect(page.locator(".superseded")).to_have_count(0)
    for rel, number, revision in (("next", 3, 1), ("next", 4, 1), ("prev", 3, 1), ("prev", 2, 3), ("prev", 1, 1)):
        page.locator(f"a[rel={rel}]").click()
        expect(page).to_have_url(f"{root}/shop/audits/{day(number)}/{revision}/report.html")


def test_a_report_gives_each_version_and_leads_to_a_comparison(page, root):
    page.goto(f"{root}/shop/audits/{day(4)}/1/report.html")
    expect(page.locator("#versions tbody th")).to_have_text(["<b>v2", "v1"])
    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_label("First batch")).to_have_value(day(3))
    page.get_by_label("First batch").select_option(day(2))
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(["Model degraded", "Stable"])
    page.get_by_role("link", name="Report").first.click()
    expect(page).to_have_url(f"{root}/shop/audits/{day(2)}/3/report.html")


@pytest.mark.parametrize("root", ["stripped", "kept"], indirect=True)
def test_no_address_leads_out_of_the_prefix(page, root):
    for path, way_back, target in (("shop/audits/1999/1/report.html", "shop", "shop/"), ("nothing", "All jobs", "")):
        assert page.goto(f"{root}/{path}").status == 404
        page.locator("main").get_by_role("link", name=way_back).click()
        expect(page).to_have_url(f"{root}/{target}index.html")
    assert page.goto(f"{root}/shop").ok
    expect(page).to_have_url(f"{root}/shop/")
    assert "error" in httpx.get(f"{root}/api/nothing", trust_env=False).json()


def test_a_copy_of_a_report_asks_for_nothing(page, job, tmp_path):
    copy, asked = tmp_path / "report.html", []
    copy.write_bytes((store_of(job).batch_folder(day(2)) / "1/report.html").read_bytes())
    page.on("request", lambda request: asked.append(request.url))
    page.goto(copy.as_uri())
    assert asked == [copy.as_uri()]


def test_a_job_from_init_sends_a_link_that_opens(shop, hook):  # noqa: F811
    today = (datetime.now(UTC).date() - date(2026, 3, 1)).days + 1
    for number in range(today - 2, today + 1):  # whichever is due at this hour
        shop.night(number, broken=True)
    assert cli("init", shop.path).exit_code == 0
    shop.path.write_text(f"evidently = false\n{shop.path.read_text()}\n{hook.notify}\n")
    with start("serve", shop.path, "--port", 0) as server:
        try:
            assert any(json.loads(line).get("event") == "run_ended" for line in server.stderr)
            assert "The model has got worse" in httpx.get(hook.posts[0]["link"], trust_env=False, timeout=60).text
        finally:
            server.send_signal(signal.SIGTERM)
