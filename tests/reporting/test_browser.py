import shutil

import polars as pl
import pytest

OFFLINE_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<script>console.error('ran')</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    executable = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if executable is None:
        pytest.skip("Chromium is not on PATH; install it to test the report in a browser")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_ARGUMENTS)


@pytest.fixture
def page(browser, render_page, tmp_path):
    keys = ["<script>", MARKUP, *(f"order-{n}" for n in range(2, 400))]
    frame = pl.DataFrame({"id": keys, "g": [MARKUP, "b"] * 200, "x": [500, 600, *range(398)]})
    rules = [
        {"column": "x", "detector": "range", "max": 299, "reason": MARKUP, "name": "high"},
        {"column": "x", "detector": "percentile", "group_by": "g", "action": "cap"},
    ]
    render_page(frame, *rules, key="id")
    page = browser.new_page()
    page.errors, page.requests = [], []
    page.on("console", lambda message: page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    page.close()


def list_visible_keys(page):
    return page.locator("#entries tbody tr:visible td.key").all_inner_texts()


def test_report_loads_without_errors_or_requests(page):
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.errors == []
    assert page.requests == [page.url]


def test_content_security_policy_blocks_sibling_file(page, tmp_path):
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    result = page.evaluate(
        """new Promise(done => Object.assign(new Image(), {
            onload: () => done("loaded"), onerror: () => done("blocked"), src: "dot.svg"}))"""
    )
    assert result == "blocked"


def test_search_finds_entries_beyond_the_first_page(page):
    assert len(list_visible_keys(page)) == 25
    page.fill("#search", "HIGH order-377")
    assert list_visible_keys(page) == ["order-377"]
    assert page.inner_text("#match-count") == "1 of 108 entries"
    page.fill("#search", "no such thing")
    assert list_visible_keys(page) == []
    page.fill("#search", "high")
    page.click("#more")
    assert len(list_visible_keys(page)) == 100
    assert page.errors == []


def test_report_escapes_markup_in_keys(page):
    page.fill("#search", "high <script>")
    assert list_visible_keys(page) == ["<script>", MARKUP]
    assert page.inner_text("#rule-1 .reason") == MARKUP
    assert page.locator("script").count() == 1


def test_report_fits_narrow_viewport(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
