"""A headless Chromium page, as the fixture `page`."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Software WebGL, since test machines have no graphics card.
_ARGUMENTS = [
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-background-networking",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        candidates = [*map(shutil.which, _NAMES), playwright.chromium.executable_path]
        found = [path for path in candidates if path and Path(path).exists()]
        if not found:
            pytest.skip("Chromium is not installed: run `playwright install chromium`.")
        browser = playwright.chromium.launch(executable_path=found[0], args=_ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def browser():
    """It lives for one test, since its event loop would upset Prefect's."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    yield browser.new_page(viewport={"width": 1280, "height": 900})
    for context in browser.contexts:
        context.close()
