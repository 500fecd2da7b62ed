"""Draw docs/overview.png."""

from pathlib import Path

import matplotlib.pyplot as plt

import credtime as ct

adata = ct.datasets.myoblasts()
adata = adata[adata.obs["monocle_state"] != "3"].copy()
ct.tl.trajectory(adata, root="hours=0")
ct.tl.switchde(adata)
figure, axes = plt.subplots(1, 3, figsize=(13, 3.7), layout="constrained")
ct.pl.trajectory(adata, ax=axes[0])
ct.pl.intervals(adata, ax=axes[1])
ct.pl.gene(adata, "MYOG", ax=axes[2])
figure.savefig(Path(__file__).parents[1] / "docs" / "overview.png", dpi=100)
