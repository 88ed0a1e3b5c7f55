import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")  # Playwright holds an event loop, which must not outlive these tests
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Browser tests need chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails on any console error, dialog, or request for anything but a page."""
    faults, contexts = [], []

    def watch_request(request):
        if not request.url.startswith(("data:", "blob:", tmp_path.as_uri())):
            faults.append(request.url)

    def open_page(html, *, name="page.html", width=1366, height=720, now=None, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", watch_request)
        if now:
            page.clock.install(time=now)
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
