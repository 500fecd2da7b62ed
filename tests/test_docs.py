"""The manual builds, and its examples run."""

import subprocess
import sys
from pathlib import Path

import pytest

import credtime as ct
from scripts import examples

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page.name == "tutorial.md":
        examples.write_pancreas(request.getfixturevalue("shared"))
    if page.name == "tutorial-seurat.md":
        if not examples.has_seurat():
            pytest.skip("needs R with SeuratObject")
        examples.write_seurat()
    ran = list(examples.run(page))
    assert sum(example["language"] == "python" for example, _ in ran) == page.read_text("utf-8").count("```python")
    for example, printed in ran:
        if example["output"] and example["language"] != "sh":
            assert printed, f"The page shows output that this does not print:\n{example['code']}"
        if example["output"] and "Verdict: good" in example["output"]:
            assert "Verdict: good" in printed


def test_every_public_function_has_a_line_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    for package in ("tl", "pl", "io", "simulate", "datasets"):
        for name in getattr(ct, package).__all__:
            assert f"| `ct.{package}.{name}` |" in page


def test_the_manual_builds_without_warnings(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "reference.html").read_text("utf-8")
    for package in ("tl", "pl", "io", "simulate", "datasets"):
        for name in getattr(ct, package).__all__:
            assert f'id="credtime.{package}.{name}"' in reference
