"""Inputs that score which cells a fit keeps."""

from functools import partial

from anndata import AnnData

from benchmarks import atlas
from benchmarks.ablation.frame import Input
from benchmarks.common import real
from benchmarks.situations import make


def _germ_cells(seed: int) -> AnnData:
    adata = real("li2017_germline")
    adata.obs = adata.obs[[]].assign(foreign=adata.obs["label"].str.contains("Soma"))
    return adata


def _tissues_as_a_batch(seed: int) -> AnnData:
    adata = atlas.with_tissues(0.1, seed)
    adata.obs["batch"] = adata.obs["foreign"].astype(str)
    return adata


def _unnamed_batches(seed: int) -> AnnData:
    case = make({"batch": 1.0}, lineages=2, n_cells=1000, n_genes=500, rng=seed)
    case.adata.obs, case.adata.uns["root"] = case.adata.obs[[]].assign(foreign=False), case.root
    return case.adata


def _whole(name: str, seed: int) -> AnnData:
    adata = real(name)
    adata.obs, adata.uns["root"] = adata.obs[[]].assign(foreign=False), adata.uns.get("root", adata.obs_names[0])
    return adata


_WHOLE = ("howick2019_berghei", "grun2016_intestine", "baccin2020_marrow", "guo2010", "hayashi2018")
_MIXED = {
    "tissues": partial(atlas.with_tissues, 0.1),
    "tissues as a batch": _tissues_as_a_batch,
    "droplets": partial(atlas.with_droplets, 0.1),
    "germ cells": _germ_cells,
    "batches": _unnamed_batches,
    **{f"hole in {name}": partial(atlas.with_a_hole, name) for name in atlas.HOLED},
    **{name: partial(_whole, name) for name in _WHOLE},
}
INPUTS = [Input(f"atlas/{name}", build, atlas.judged) for name, build in _MIXED.items()]
INPUTS.append(Input("rare/in 100,000", partial(atlas.with_a_rare_lineage, 100_000), atlas.found_rare))
