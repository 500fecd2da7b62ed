"""What each command does. Whatever can be checked is checked before the fit."""

import re
from pathlib import Path
from typing import Any

from credtime import datasets, io, tl
from credtime.cli._genes import GeneTests, if_possible
from credtime.cli._keywords import named_starts, share_out
from credtime.cli._workspace import Outcome, Workspace
from credtime.errors import InputError, listing
from credtime.inputs.expression import read_expression
from credtime.io._folder import RESULT
from credtime.models.registry import Trait, has_trait
from credtime.prepare.formula.design import column
from credtime.runtime.progress import log, step
from credtime.store import read_record
from credtime.store.records import read_model

__all__ = ["Outcome", "demo", "genes", "project", "run"]
from credtime.store.gene_tables import result_key


def demo(**options: Any) -> Outcome:
    workspace = Workspace.take(options | {"color": "cell_type"})
    adata = datasets.tissue()
    workspace.check(adata)
    log.info("The data is simulated: no cell or gene in it is real.")
    tl.trajectory(adata, root="cell_type=Stem")
    GeneTests("switchde", {}, None, None).run(adata, "pseudotime", 0)
    return workspace.write(adata, "pseudotime", "A simulated tissue with three fates")


def run(*, model: str, key: str, seed: int, test: str | None = None, **options: Any) -> Outcome:
    workspace = Workspace.take(options)
    tests_own_genes = has_trait(model, Trait.INTERACTIONS)
    if tests_own_genes and test not in (None, "none"):
        raise InputError(f"--test does not apply to --model {model}, which tests its own genes. Use 'credtime genes'.")
    chosen = None if tests_own_genes or test == "none" else test or _usual_test(options)
    if workspace.gene_sets and not chosen and not tests_own_genes:
        raise InputError("--gene-sets does not apply to --test none. Leave out one of them.")
    starts = options.pop("starts", None)
    for_model, for_test = share_out(options, model, chosen)
    if starts:
        for_model["root"] = named_starts(starts, model, has_root="root" in options)
    adata = workspace.read(
        options.get("layer"), root=starts or options.get("root", ()), genes=for_model.get("genes", ())
    )
    if chosen and adata.X is None and not any(adata.layers) and not (test or for_test or workspace.gene_sets):
        log.info("The input has no expression values, so no genes are tested.")
        chosen = None
    tests = GeneTests.checked(adata, chosen, for_test, workspace.gene_sets)
    needs_components = has_trait(model, Trait.EMBEDDING) and "use_rep" not in for_model
    if needs_components and "X_pca" not in adata.obsm and adata.X is not None:
        from credtime.store.plane import components

        log.info("The input has no obsm['X_pca'], so two principal components are made. --use-rep names another.")
        adata.obsm["X_pca"] = components(read_expression(adata, options.get("layer"), options.get("scale")))
    try:
        getattr(tl, model)(adata, **for_model, key_added=key, rng=seed)
    except InputError as error:
        if not starts:
            raise
        raise InputError(re.sub(r"^root(?=[=:])", "starts", str(error))) from error
    if has_trait(model, Trait.DRAWN_CURVES):
        if_possible("Finding states", tl.states, adata, time_key=key)
    if tests_own_genes and read_record(adata, key)["settings"].keys() & {"covariates", "survival"}:
        if_possible("Grouping the genes", tl.patterns, adata, key=key)
    tests.run(adata, key, seed)
    return workspace.write(adata, key, test=chosen)


def genes(*, time_key: str, seed: int, test: str | None = None, **options: Any) -> Outcome:
    workspace, test = Workspace.take(options), test or _usual_test(options)
    if test == "none":
        raise InputError("--test none leaves 'credtime genes' nothing to do. Leave it out.")
    _, keywords = share_out(options, None, test)
    adata = workspace.read(options.get("layer"), fits=False)
    if time_key == "pseudotime" and not any(str(name).casefold() == time_key for name in adata.obs):
        raise InputError(f"Name the column of times with --time-key. The metadata's columns are {listing(adata.obs)}.")
    time_key = str(column(adata.obs, time_key, "--time-key").name)
    GeneTests.checked(adata, test, keywords, workspace.gene_sets).run(adata, time_key, seed)
    return workspace.write(adata, time_key, test=result_key(test, test, keywords.get("features")), fitted=False)


def _usual_test(options: dict[str, Any]) -> str:
    """Against a control both tests make the same comparison, and a tree needs the curves of `trends` anyway."""
    return "trends" if "control" in options else "switchde"


def project(*, reference: Path, key: str, seed: int, **options: Any) -> Outcome:
    reference = reference / RESULT if (reference / RESULT).is_file() else reference
    workspace = Workspace.take(options, reference)
    with step("Reading the reference"):
        earlier = io.read(reference, matrices="disk")
    read_model(earlier, key)
    adata = workspace.read(options.get("layer"), genes=earlier.var_names)
    tl.project(adata, reference=earlier, key=key, key_added=key, rng=seed, **options)
    return workspace.write(adata, key)
