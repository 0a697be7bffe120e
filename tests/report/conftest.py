import os
import re
import shutil

import pytest

from tests.report.firefox import open_firefox_page

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def find_program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"the browser tests need `{names[0]}` on PATH")


@pytest.fixture(scope="module")
def browser():
    chromium = find_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def any_page(request, tmp_path_factory):
    """One tab of each browser, for tests that need only what `FirefoxPage` offers."""
    if request.param == "chromium":
        yield request.getfixturevalue("browser").new_page(offline=True)
        return
    with open_firefox_page(
        find_program("firefox-esr", "firefox"), tmp_path_factory.mktemp("profile")
    ) as page:
        yield page


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens HTML as a local file. The page must raise nothing and load nothing else."""
    file = tmp_path / "report.html"
    pages, errors, requests = [], [], set()

    def open_(html, fragment="", **options):
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.add(re.split("[?#]", request.url)[0]))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_
    for page in pages:
        page.close()
    assert errors == []
    assert requests == {file.as_uri()}
