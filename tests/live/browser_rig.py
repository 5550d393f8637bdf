"""A real `quoth ui` and a real Chromium. As a script, it makes the README's picture.

QUOTH_TEST_CHROMIUM=/usr/bin/chromium python -m tests.live.browser_rig
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "review-page.png"
OFFLINE = "background-networking component-update sync quic"


@contextmanager
def serving(database, *options):
    """Gives the address of the command, which runs in a process of its own."""
    command = [sys.executable, "-m", "quoth", "ui", "--db", str(database), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"at (http://\S+)/ ", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield address[1]
        finally:
            server.terminate()
            complaints = server.stderr.read()
    assert "Traceback" not in complaints, complaints


@contextmanager
def browsing(executable):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in OFFLINE.split()]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        yield browser
        browser.close()


if __name__ == "__main__":
    from .browser_sample import fill

    with tempfile.TemporaryDirectory() as folder:
        fill(database := Path(folder, "quoth.db"))
        with serving(database) as url, browsing(os.environ["QUOTH_TEST_CHROMIUM"]) as browser:
            page = browser.new_page(
                viewport={"width": 1080, "height": 900}, device_scale_factor=1.5
            )
            page.goto(url)
            page.get_by_label("publish", exact=True).check()
            bottom = page.locator(".request").nth(2).bounding_box()["y"] - 1
            page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": 1080, "height": bottom})
