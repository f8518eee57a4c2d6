"""Chromium for the viewer's tests and benchmark, and what they ask of a page."""

import os
import shutil
from contextlib import contextmanager
from urllib.request import urlretrieve

from playwright.sync_api import Error, sync_playwright

from tests.support import need

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
RUNNING_BROWSER = os.environ.get("SSETAPE_TESTS_BROWSER")  # Wine runs no Chromium, so it is lent that of Linux


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield need(_browser(playwright.chromium), "Chromium")


def _browser(engine):
    if RUNNING_BROWSER:
        return engine.connect_over_cdp(RUNNING_BROWSER)
    if found := next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None):
        return engine.launch(executable_path=found, args=QUIET)
    try:
        return engine.launch(channel="chrome", args=QUIET)  # which on macOS and Windows is not on PATH
    except Error:
        return None


def save(download):
    """Under the name that the server gave. A lent browser cannot write to the folders of Windows."""
    if RUNNING_BROWSER:
        urlretrieve(download.url, download.suggested_filename)
    else:
        download.save_as(download.suggested_filename)


def top(locator):
    """How far down the window an element is."""
    return round(locator.bounding_box()["y"])


def near(pixels):
    """Scroll positions are rounded."""
    return range(pixels - 1, pixels + 2)


def selection(page):
    return page.evaluate("String(getSelection())")


def scroll_to(page, selector):
    """Put an element near the window's top, and wait until the page has heard of it."""
    page.locator(selector).evaluate(
        """element => new Promise(resolve => {
            addEventListener("scroll", resolve, {once: true});
            scrollBy(0, element.getBoundingClientRect().top - 120);
        })"""
    )
