"""What the tests in a browser share."""

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=60_000)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name, within="body"):
    page.locator(within).get_by_role("link", name=name).first.click()


def open_row(page, text):
    page.locator("#view:not([aria-busy]) .row", has_text=text).first.click()
