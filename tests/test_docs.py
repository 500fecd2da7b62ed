"""The manual builds, and its examples run."""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import credtime as ct
from credtime.cli import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """Python blocks share one namespace. A command in a shell block runs too, if the page has made its input."""
    monkeypatch.chdir(tmp_path)
    text, namespace, ran = page.read_text("utf-8"), {}, 0
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block[3])
        if block[2] == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))  # so that a traceback gives the page's line
            exec(compile(padding + code, page, "exec"), namespace)
            plt.close("all")
            ran += 1
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True) if line.startswith("credtime ") else []
            if len(words) > 2 and Path(words[2]).exists() and "--scheduler" not in words:
                result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
    assert ran == text.count("```python")


def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "api.html").read_text("utf-8")
    for package in ("tl", "pl", "io", "simulate"):
        for name in getattr(ct, package).__all__:
            assert f'id="credtime.{package}.{name}"' in reference
