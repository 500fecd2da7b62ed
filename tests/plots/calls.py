"""How to call each plot, and the analysed data to call it on."""

import warnings

import numpy as np

import credtime as ct
from benchmarks.drawn import drawn

# What a plot needs beyond the data of `every_model`. One that is not listed needs nothing.
CALLS = {
    "bound": {"key": "phenopath"},
    "branch_genes": {"key": "mfa"},
    "gene": {"name": "gene1"},
    "gene_by_condition": {"gene": "gene1", "key": "phenopath", "term": "arm[T.treated]"},
    "interactions": {"key": "phenopath"},
    "markers": {"key": "ouija"},
    "predictive": {"key": "ouija"},
    "screen": {"key": "screen"},
    "weibull": {"key": "phenopath"},
}
SHAPES = {
    "line": ("A>B B>C", {"root": "node=A", "branches": 1}),
    "loop": ("A>B B>C C>D D>A", {"cycle": True}),
    "graph": ("A>B B>C B>D C>E D>E E>F", {"root": "node=A"}),
    "forest": ("A>B B>C B>D X>Y Y>Z", {"root": {"A": "node=A", "X": "node=X"}}),
    "bush": (
        "A>B B>C B>D B>E " + " ".join(f"{'CDE'[at % 3]}>{end}" for at, end in enumerate("FGHIJKLMNOPQ")),
        {
            "root": "node=A",
            "ends": {f"Late $descendant$ of a long line, {end}": f"node={end}" for end in "FGHIJKLMNOPQ"},
        },
    ),
}


def every_model():
    adata = ct.simulate.counts(240, 60, branches=3, dynamic=0.8, strength=3, mean_count=3, modules=0, donors=6)
    random, root = np.random.default_rng(0), adata.uns["root"]
    adata.obs["days"], adata.obs["died"] = 100 * random.weibull(1.5, 240), random.random(240) < 0.7
    adata.obs["day"] = (3 * adata.obs["true_time"]).round()
    adata.obs["arm"] = np.where(adata.obs["donor"].cat.codes % 2, "treated", "control")
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        ct.tl.trajectory(adata, root=root, branches=3, capture_time="day")
        ct.tl.ouija(adata, genes=list(adata.var_names[adata.var["kind"] == "switch"][:4]), root=root, key_added="ouija")
        ct.tl.mfa(adata, root=root, inference="variational", key_added="mfa")
        ct.tl.phenopath(adata, covariates="arm", survival=("days", "died"), root=root, key_added="phenopath")
        for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends):
            follow_up(adata)
        ct.tl.progression(adata, covariates="arm")
        ct.tl.progression(adata, covariates="donor", control="donor0", sample_key="", key_added="screen")
    return adata


def shaped(name):
    """Its genes and its 40 cell types have long names."""
    graph, keywords = SHAPES[name]
    adata = drawn(graph, n_cells=max(600, 110 * len(graph.split())))
    adata.var_names = [f"ENSMUSG-a-long-name-{at:05}" for at in range(adata.n_vars)]
    kind = adata.obs["time"].rank(pct=True).mul(39.9).astype(int)
    adata.obs["cell type, as annotated"] = [f"CD4-positive, alpha-beta memory T cell {at:02}" for at in kind]
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        ct.tl.trajectory(adata, **keywords)
        for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.cluster_trends):
            follow_up(adata)
        if name not in ("line", "loop"):
            ct.tl.drivers(adata)
    return adata


def plots_of_a_shape(adata, color):
    """Names and keywords of the plots that a fit of `trajectory` and its gene tests allow."""
    genes = list(adata.varm["trends"].sort_values("rank").index[:4])
    calls = [
        ("trajectory", {}),
        ("trajectory", {"color": color, "basis": "pseudotime_pca", "legend_loc": "on data"}),
        ("stream", {"color": color}),
        ("stream", {"color": genes[0]}),
        ("intervals", {"color": color}),
        ("gene", {"name": genes[0]}),
        ("gene", {"name": genes}),
        *((name, {}) for name in ("cascade", "trend_groups", "switch_times", "strength", "folds")),
    ]
    if "drivers" in adata.uns:
        calls += [(name, {}) for name in ("tree", "fates", "circular_projection", "drivers")]
        calls += [("tree", {"color": color}), ("cascade", {"most": 60, "key": "drivers"})]
    return calls
