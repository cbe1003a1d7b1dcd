"""A real browser for tests: the Chromium on PATH, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


@contextmanager
def chromium():
    """A headless browser. Without one, the test fails in CI and is skipped elsewhere."""
    with sync_playwright() as playwright:
        paths = [*NAMES, playwright.chromium.executable_path]
        path = next(filter(None, map(shutil.which, paths)), None)
        if path is None:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop("no browser: install Chromium, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()
