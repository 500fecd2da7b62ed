"""Run the manual's examples. As a script, also renew the printed output and the pictures that follow them.

CREDTIME_SHARED=folder python -m scripts.examples [docs/tutorial.md ...]

The folder holds data/pancreas_e15.h5ad. The Seurat tutorial needs R with SeuratObject.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image
from typer.testing import CliRunner

import credtime as ct
from credtime.cli import app

DOCS = Path(__file__).resolve().parents[1] / "docs"
# A block of code, then what the page shows of it: printed output, a picture, or both.
EXAMPLE = re.compile(
    r"^(?P<indent> *)```(?P<language>python|sh|r)\n(?P<code>.*?)^(?P=indent)```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<picture>figures/[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


def run(page: Path) -> Iterator[tuple[re.Match[str], str]]:
    """Run each example in the working folder, and yield it with its output while its figures are still open.

    Python blocks share one namespace. Commands run if their input exists, and R code if `write_seurat` has run.
    """
    text, namespace = page.read_text("utf-8"), dict[str, Any]()
    for example in EXAMPLE.finditer(text):
        code = textwrap.dedent(example["code"])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if example["language"] == "python":
                padding = "\n" * text.count("\n", 0, example.start("code"))  # so that a traceback gives the page's line
                exec(compile(padding + code, page, "exec"), namespace)
            elif example["language"] == "sh":
                _run_commands(code)
            elif Path("session.RData").exists():
                print(_run_r(f'load("session.RData")\n{code}'), end="")
        yield example, printed.getvalue()
        plt.close("all")


def write_pancreas(shared: Path) -> None:
    """The first tutorial's input, with its labels under the name that scVelo's download has."""
    adata = ct.read(shared / "data" / "pancreas_e15.h5ad")
    adata.obs = adata.obs[["cell_type"]].rename(columns={"cell_type": "clusters"})
    adata.write_h5ad("pancreas.h5ad")


def has_seurat() -> bool:
    check = ["Rscript", "-e", 'stopifnot(nzchar(system.file(package = "SeuratObject")))']
    return bool(shutil.which("Rscript")) and subprocess.run(check, capture_output=True).returncode == 0


def write_seurat() -> None:
    """An R session in which `object` is the simulated tissue."""
    adata = ct.datasets.tissue()
    adata.to_df().T.to_csv("counts.csv")
    adata.obs[["cell_type"]].to_csv("about.csv")
    _run_r("""
        counts <- as(as.matrix(read.csv("counts.csv", row.names = 1)), "CsparseMatrix")
        object <- CreateSeuratObject(counts, meta.data = read.csv("about.csv", row.names = 1))
    """)


def _run_commands(code: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True) if line.startswith("credtime ") else []
        if len(words) > 2 and Path(words[2]).exists() and "--scheduler" not in words:
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            print(result.stdout, end="")


def _run_r(code: str) -> str:
    script = f'library(Matrix)\nlibrary(SeuratObject)\n{code}\nsave(object, file = "session.RData", compress = FALSE)\n'
    Path("example.R").write_text(script)
    result = subprocess.run(["Rscript", "example.R"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def save_picture(parts: list[Image.Image], path: Path) -> None:
    """Side by side. A palette of 256 colours makes the file about a third of the size."""
    whole = Image.new("RGB", (sum(part.width for part in parts), max(part.height for part in parts)), "white")
    for at, part in enumerate(parts):
        whole.paste(part, (sum(earlier.width for earlier in parts[:at]), 0))
    whole.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def _open_figures() -> list[Image.Image]:
    files = [io.BytesIO() for _ in plt.get_fignums()]
    for number, file in zip(plt.get_fignums(), files, strict=True):
        plt.figure(number).savefig(file, dpi=110, bbox_inches="tight")
    return [Image.open(file) for file in files]


def renew(page: Path) -> None:
    if page.name == "tutorial.md":
        write_pancreas(Path(os.environ["CREDTIME_SHARED"]))
    if page.name == "tutorial-seurat.md":
        write_seurat()
    text, outputs = page.read_text("utf-8"), []
    for example, printed in run(page):
        if example["picture"]:
            save_picture(_open_figures(), DOCS / example["picture"])
        if example["output"] is not None:
            outputs.append((example.span("output"), "".join(f"{line.rstrip()}\n" for line in printed.splitlines())))
    for (start, end), printed in reversed(outputs):
        text = text[:start] + printed + text[end:]
    page.write_text(text, "utf-8")


def _shows_results(page: Path) -> bool:
    return any(each["picture"] or each["output"] is not None for each in EXAMPLE.finditer(page.read_text("utf-8")))


if __name__ == "__main__":
    pd.set_option("display.width", 120, "display.max_columns", 20, "display.precision", 3)
    for page in [Path(name).resolve() for name in sys.argv[1:]] or filter(_shows_results, sorted(DOCS.glob("*.md"))):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            renew(page)
