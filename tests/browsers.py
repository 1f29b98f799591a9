"""A real browser for the tests of pages, and what a person does in the viewer.

The browser is Chromium, which OCTFLUID_CHROMIUM names if it is not on the PATH.
"""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=alert(1)> \"&' #?% {{7}} <!--<script>"
LAPTOP = {"width": 1280, "height": 720}
LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")
PATIENCE_MS = 30_000  # for a busy machine

expect.set_options(timeout=PATIENCE_MS)


def launch(playwright):
    names = [
        os.environ.get("OCTFLUID_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    ]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium was not found")
    return playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def new_page(browser):
    """Opens tabs. Any script error, alert or request beyond this machine fails the test."""
    context, faults = browser.new_context(viewport=LAPTOP), []

    def answer(dialog):
        faults.append(dialog.type)
        dialog.accept()

    def open_tab():
        page = context.new_page()
        page.on("dialog", answer)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(LOCAL) or faults.append(sent.url))
        return page

    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


def shown(page):
    """The B-scan on the screen, from 0, once the page has drawn."""
    page.evaluate("new Promise(requestAnimationFrame)")
    return int(re.match(r"B-scan (\d+)", page.inner_text("#bscan output"))[1]) - 1


def expect_bscan(page, index):
    expect(page.locator("#bscan .pane")).to_have_attribute("data-shown", str(index))


def on_screen(page, data, row, column):
    """Where a pixel of the scan lies while the picture is fitted. `data` is the viewer's."""
    box = page.locator("#bscan").bounding_box()
    (top, bottom), columns = data["focus"], data["shape"][2]
    scale = min(box["width"] / columns, box["height"] / ((bottom - top) * data["aspect"]))
    return (
        box["x"] + box["width"] / 2 + (column + 0.5 - columns / 2) * scale,
        box["y"] + box["height"] / 2 + (row + 0.5 - (top + bottom) / 2) * scale * data["aspect"],
    )
