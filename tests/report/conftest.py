import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import credtime as ct

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path, args=FLAGS) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def visit(browser):
    """Open a report. The page's ``trouble`` lists errors, dialogues and anything that it asked of a network."""

    def opened(path, address="", **window):
        page = browser.new_page(**({"viewport": {"width": 1366, "height": 800}} | window))
        page.trouble = []
        page.on("console", lambda message: page.trouble.append(message.text))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: page.trouble.append(what.message))
        own = ("data:", "blob:", path.as_uri())
        page.on("request", lambda request: request.url.startswith(own) or page.trouble.append(request.url))
        page.goto(path.as_uri() + address)
        try:
            page.wait_for_selector("body[data-ready=all]")
        finally:
            assert page.trouble == []
        return page

    return opened


@pytest.fixture(scope="session")
def fork():
    """A tree with two named fates and every kind of gene result. Its best-known genes have names to search for."""
    adata = ct.simulate.counts(500, 130, branches=2, dynamic=0.6, strength=3, mean_count=3, modules=0)
    values = adata.to_df().to_numpy()
    values[:, -1] = 0
    adata.X = values
    adata.var_names = ["MYOG", "CDK1", "CDK10", "TES", "TESK1", *adata.var_names[5:-1], "SILENT"]
    time, branch = adata.obs["true_time"], adata.obs["true_branch"].astype(str)
    ends = {name: f"type={name}" for name in ("Muscle", "Fat")}
    late = np.where(branch == branch[time.idxmax()], *ends)
    adata.obs["type"] = np.select([time < 0.1, time > 0.8], ["Stem", late], "Between")
    ct.tl.trajectory(adata, root="type=Stem", ends=ends)
    ct.tl.switchde(adata)
    ct.tl.drivers(adata)
    ct.tl.cluster_trends(adata)
    return adata


@pytest.fixture(scope="session")
def treated(tmp_path_factory):
    """Two conditions on a tree, with gene sets. One gene's name starts another's, and none is called Gcgr."""
    adata = ct.datasets.treated()
    lowered, others = (list(adata.var_names[adata.var["lowered"] == side]) for side in (True, False))
    adata.var_names = adata.var_names.to_series().replace(lowered[:3], ["Sst", "Sstr3", "Gcg"]).to_numpy()
    adata.var_names = adata.var_names.to_series().replace(others[0], "Ss1").to_numpy()
    sets = {
        "Cell Cycle": ["Sst", *others[1:6]],
        "Cell Cycle Checkpoints": ["Sstr3", *others[6:12]],
        "Cycle of the cell wall": ["Sst", "Gcg", *others[12:18]],
        "Cell death": others[18:24],
        "Urea cycle": others[24:30],
    }
    library = tmp_path_factory.mktemp("sets") / "pathways_v2.gmt"
    library.write_text("".join("\t".join([name, "na", *genes]) + "\n" for name, genes in sets.items()))
    ct.tl.trajectory(adata, root="cell_type=Stem", rng=7)
    ct.tl.progression(adata, covariates="condition")
    ct.tl.trends(adata, covariates="condition")
    ct.tl.drivers(adata, min_effect=0.25)
    ct.tl.cluster_trends(adata, mask_var=["Sst", "Sstr3", "Gcg", *others[1:60]], n_groups=6)
    for key in ("trends", "drivers", "cluster_trends"):
        ct.tl.enrichment(adata, gene_sets=library, key=key, key_added=f"{key}_enrichment")
    return adata
