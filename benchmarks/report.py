"""The report: how large it is, how long it takes to write, and how fast it answers in Chromium."""

import shutil
import tempfile
from pathlib import Path

import anndata
import numpy as np
from playwright.sync_api import sync_playwright

import credtime as ct
from benchmarks.common import real, run_parts, show, simulated_file, timed

_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_WATCH = """
new MutationObserver(() => { window[document.body.dataset.ready] = performance.now() / 1000 })
  .observe(document, { subtree: true, attributeFilter: ["data-ready"] })
"""
# From the choice of a gene to the frame after it is drawn.
_SHOW = """async (position) => {
  const { showGene } = await import("report/genes");
  const start = performance.now();
  await showGene(position);
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return (performance.now() - start) / 1000;
}"""


def measure(name: str, adata: anndata.AnnData, root: str) -> dict[str, object]:
    if ct.tl.trajectory(adata, root=root).diagnostics.shape == "tree":
        ct.tl.drivers(adata)
    ct.tl.switchde(adata)
    ct.tl.cluster_trends(adata)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        first, again = (timed(lambda: ct.report.write(adata, path)).wall for _ in range(2))
        sizes = {"data": name, "cells": adata.n_obs, "genes": adata.n_vars, "MB": path.stat().st_size / 1e6}
        return sizes | {"write s": first, "again s": again} | in_browser(path, adata.n_vars)


def in_browser(path: Path, n_genes: int) -> dict[str, float]:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS).new_page()
        page.add_init_script(_WATCH)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready=all]", timeout=120_000)
        seconds = [page.evaluate(_SHOW, int(gene)) for gene in np.random.default_rng(0).choice(n_genes, 20)]
        usable, whole, cells = page.evaluate(
            "import('report/state').then(({ page }) => [explorer, all, page.genes.expression.nCells])"
        )
    answers = {"usable s": usable, "whole page s": whole, "gene s": np.median(seconds), "slowest gene s": max(seconds)}
    return answers | {"cells with expression": cells}


def pancreas() -> None:
    """The quick part."""
    show("The report", [measure("pancreas_e15", real("pancreas_e15"), "cell_type=Ductal")])


def large() -> None:
    rows = []
    for n_cells, n_genes in ((100_000, 20_000), (1_000_000, 2_000)):
        adata = ct.read(simulated_file(n_cells, n_genes, branches=4), matrices="disk")
        rows.append(measure("simulated", adata, adata.uns["root"]))
    show("The report of large data", rows)


if __name__ == "__main__":
    run_parts(pancreas, large)
