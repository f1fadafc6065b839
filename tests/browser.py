"""A real Chromium, which can reach only the page that it is given."""

import os
import shutil
from contextlib import contextmanager

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    if (path := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the job page's tests need Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def opened(browser, file, **settings):
    """Fails if the page asks for anything else, runs a script, is refused something, or is wider than its window."""
    page = browser.new_page(**{"viewport": {"width": 1200, "height": 800}} | settings)
    page.set_default_timeout(90_000)
    asked, complaints = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.goto(file.as_uri())
    assert page.locator("script, img, iframe").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    yield page
    page.close()
    assert (asked, complaints) == ([file.as_uri()], [])


def tiles(page):
    """The headline figures, by label."""
    return dict(text.split("\n")[:2] for text in page.locator(".tile").all_inner_texts())
