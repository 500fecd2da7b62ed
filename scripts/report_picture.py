"""Renew the picture of the report. It needs Chromium, and the pancreas as for `scripts.examples`."""

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from credtime.cli import app
from scripts.examples import DOCS, save_picture, write_pancreas

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as driver:
    write_pancreas(Path(os.environ["CREDTIME_SHARED"]))
    app(
        ["run", "pancreas.h5ad", "-o", "out", "--root", "clusters=Ductal", "--color", "clusters"], standalone_mode=False
    )
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 1540})
    page.goto(Path("out/report.html").resolve().as_uri())
    page.wait_for_selector("body[data-ready=all]")
    save_picture([Image.open(io.BytesIO(page.screenshot()))], DOCS / "report.png")
