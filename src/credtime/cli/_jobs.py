"""What each command does. Whatever can be checked is checked before the fit."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from anndata import AnnData

from credtime import datasets, io, tl
from credtime.cli._keywords import accepted, share_out
from credtime.cli._workspace import Outcome, Workspace
from credtime.data.design import column, design, groups
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import match_genes
from credtime.io._folder import RESULT
from credtime.progress import log, step
from credtime.results import read_record

__all__ = ["Outcome", "demo", "genes", "project", "run"]


def demo(**options: Any) -> Outcome:
    workspace = Workspace.take(options | {"color": "hours"})
    adata = datasets.myoblasts()
    workspace.check(adata)
    log.info(f"The data is from {adata.uns['citation']} ({adata.uns['licence']}).")
    tl.trajectory(adata, root="hours=0")
    tl.switchde(adata)
    return workspace.write(adata, "pseudotime", "Myoblasts becoming muscle")


def run(*, model: str, key: str, seed: int, test: str | None = None, **options: Any) -> Outcome:
    workspace = Workspace.take(options)
    tests_own_genes = "covariates" in accepted(model)
    if tests_own_genes and test not in (None, "none"):
        raise InputError(f"--test does not apply to --model {model}, which tests its own genes. Use 'credtime genes'.")
    chosen = None if tests_own_genes or test == "none" else test or "switchde"
    if workspace.gene_sets and not chosen and not tests_own_genes:
        raise InputError("--gene-sets does not apply to --test none. Leave out one of them.")
    for_model, for_test = share_out(options, model, chosen)
    adata = workspace.read(options.get("layer"), root=options.get("root", ()), genes=for_model.get("genes", ()))
    if chosen and adata.X is None and not any(adata.layers) and not (test or for_test or workspace.gene_sets):
        log.info("The input has no expression values, so no genes are tested.")
        chosen = None
    sets = _check_tests(adata, for_test, workspace.gene_sets)
    if model == "pseudogp" and "use_rep" not in for_model and "X_pca" not in adata.obsm and adata.X is not None:
        from credtime.pl._basis import components

        log.info("The input has no obsm['X_pca'], so two principal components are made. --use-rep names another.")
        adata.obsm["X_pca"] = components(read_expression(adata, options.get("layer"), options.get("scale")))
    getattr(tl, model)(adata, **for_model, key_added=key, rng=seed)
    if model in ("ouija", "pseudogp"):
        _if_possible("Finding states", tl.states, adata, time_key=key)
    if chosen:
        _test_genes(adata, key, chosen, for_test, seed)
    elif tests_own_genes and read_record(adata, key)["settings"].keys() & {"covariates", "survival"}:
        _if_possible("Grouping the genes", tl.patterns, adata, key=key)
    if sets:
        _if_possible("Testing gene sets", tl.enrichment, adata, gene_sets=sets, key=chosen or key)
    return workspace.write(adata, key)


def genes(*, time_key: str, seed: int, test: str = "switchde", **options: Any) -> Outcome:
    workspace = Workspace.take(options)
    if test == "none":
        raise InputError("--test none leaves 'credtime genes' nothing to do. Choose switchde or trends.")
    _, keywords = share_out(options, None, test)
    adata = workspace.read(options.get("layer"), fits=False)
    if time_key == "pseudotime" and not any(str(name).casefold() == time_key for name in adata.obs):
        raise InputError(f"Name the column of times with --time-key. The metadata's columns are {listing(adata.obs)}.")
    time_key = str(column(adata.obs, time_key, "--time-key").name)
    sets = _check_tests(adata, keywords, workspace.gene_sets)
    _test_genes(adata, time_key, test, keywords, seed)
    if sets:
        _if_possible("Testing gene sets", tl.enrichment, adata, gene_sets=sets, key=test)
    return workspace.write(adata, time_key, test=test)


def project(*, reference: Path, key: str, seed: int, layer: str | None = None, **options: Any) -> Outcome:
    reference = reference / RESULT if (reference / RESULT).is_file() else reference
    workspace = Workspace.take(options, reference)
    with step("Reading the reference"):
        earlier = io.read(reference, matrices="disk")
    read_record(earlier, key)
    adata = workspace.read(layer, genes=earlier.var_names)
    tl.project(adata, reference=earlier, key=key, layer=layer, key_added=key, rng=seed)
    return workspace.write(adata, key)


def _check_tests(adata: AnnData, keywords: Mapping[str, Any], gene_sets: Path | None) -> dict[str, list[str]]:
    """Refuse now what the gene tests would refuse after the fit, and read the gene sets."""
    design(adata.obs, keywords.get("covariates"), "covariates")
    if "sample_key" in keywords:
        groups(adata.obs, keywords["sample_key"], "sample_key")
    if gene_sets is None:
        return {}
    sets = io.read_gene_sets(gene_sets)
    members = list(dict.fromkeys(gene for genes in sets.values() for gene in genes))
    if (match_genes(adata.var, members) < 0).all():
        raise InputError(
            f"{gene_sets} names genes like {listing(members[:3])}, and the data like {listing(adata.var_names[:3])}. "
            "None match: check the species and the kind of identifier."
        )
    return sets


def _test_genes(adata: AnnData, key: str, test: str, keywords: Mapping[str, Any], seed: int) -> None:
    def only(*names: str) -> dict[str, Any]:
        return {name: keywords[name] for name in names if name in keywords}

    getattr(tl, test)(adata, time_key=key, rng=seed, **keywords)
    if f"{key}_fates" in adata.obsm and adata.obsm[f"{key}_fates"].shape[1] > 1 and "lineage" not in keywords:
        reading = only("layer", "scale", "adjust", "mask_var")
        _if_possible("Comparing lineages", tl.lineage_differences, adata, time_key=key, rng=seed, **reading)
    if "covariates" in keywords:
        _if_possible("Comparing conditions", tl.progression, adata, time_key=key, **only("covariates", "sample_key"))


def _if_possible(description: str, analysis: Callable[..., Any], adata: AnnData, **keywords: Any) -> None:
    """A follow-up that this result does not allow must not cost the user the fit."""
    try:
        with step(description):
            analysis(adata, **keywords)
    except InputError as error:
        log.warning(f"{description} was left out. {error}")
