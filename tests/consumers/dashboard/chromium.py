"""Launches the Chromium that is on PATH."""

import shutil
from contextlib import contextmanager

PROGRAM_NAMES = ("chromium", "chromium-browser")
PATH = next(filter(None, map(shutil.which, PROGRAM_NAMES)), None)
_OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PATH, args=_OFFLINE_FLAGS)
        yield browser
        browser.close()
