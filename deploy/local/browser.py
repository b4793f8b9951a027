"""Give the browser tests a program called `chromium`."""

import shlex
import shutil
import subprocess
import sys

from deploy.local.programs import BUILD, SetupError, program

LINKS = BUILD / "bin"  # `make test` adds it to PATH
OTHER_NAMES = ("chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")


def install_chromium() -> None:
    if shutil.which("chromium"):
        return
    if not (browser := next(filter(None, map(shutil.which, OTHER_NAMES)), None)):
        try:
            program("chromium")
            return
        except SetupError:
            browser = _from_playwright()
    # A script, since browsers look for their files beside the name that they were started by.
    LINKS.mkdir(parents=True, exist_ok=True)
    (LINKS / "chromium").write_text(f'#!/bin/sh\nexec {shlex.quote(browser)} "$@"\n')
    (LINKS / "chromium").chmod(0o755)


def _from_playwright() -> str:
    from playwright.sync_api import sync_playwright

    if subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]).returncode:
        raise SetupError("The tests need Chromium, which could not be installed. Put `chromium` on PATH.")
    with sync_playwright() as playwright:
        return playwright.chromium.executable_path
