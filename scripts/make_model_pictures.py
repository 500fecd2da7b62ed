"""Draw the pictures of the model pages, by running each page's own examples."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

import credtime as ct

DOCS = Path(__file__).parents[1] / "docs"

warnings.simplefilter("ignore")


def first_example(page: str) -> dict:
    """What the page's first block of code leaves behind."""
    names: dict = {}
    exec(re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)[0], names)
    return names


def pair() -> list:
    return plt.subplots(1, 2, figsize=(10.5, 3.9), layout="constrained")[1]


def save(name: str) -> None:
    plt.savefig(DOCS / f"{name}.png", dpi=80)
    plt.close("all")


first_example("ouija")
save("ouija")

adata, (left, right) = first_example("pseudogp")["adata"], pair()
ct.tl.states(adata)
ct.pl.predictive(adata, time=[0.3, 0.7], ax=left)
ct.pl.consistency(adata, ax=right)
save("pseudogp")

adata, (left, right) = first_example("mfa")["adata"], pair()
ct.pl.fates(adata, ax=left)
ct.pl.branch_genes(adata, n_genes=12, ax=right)
save("mfa")

names, (left, right) = first_example("phenopath"), pair()
ct.pl.interactions(names["adata"], ax=left)
ct.pl.gene_by_condition(names["adata"], names["hits"]["pval"].idxmin(), ax=right)
save("phenopath")

adata, (left, right) = first_example("models")["adata"], pair()
ct.pl.trace(adata, kind="log_posterior", ax=left)
ct.pl.trace(adata, kind="autocorrelation", ax=right)
save("chains")
