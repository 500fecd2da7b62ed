"""The gene test that was asked for, and those that follow from the shape of the fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from credtime import io, tl
from credtime.cli._keywords import accepted
from credtime.errors import InputError, listing
from credtime.inputs.comparison import read_comparison
from credtime.inputs.genes import match_genes
from credtime.inputs.screens import read_screen
from credtime.runtime.progress import log, step
from credtime.store import find_record, read_diagnostics
from credtime.store.slots import fit_key, own_routes
from credtime.symbols import gene_symbols

_ABOUT_THE_VALUES = ("layer", "scale", "adjust", "mask_var", "min_effect", "fates_key")


@dataclass(frozen=True)
class GeneTests:
    test: str | None
    keywords: Mapping[str, Any]
    n_groups: int | None
    gene_sets: Path | None

    @classmethod
    def checked(cls, adata: AnnData, test: str | None, keywords: dict[str, Any], gene_sets: Path | None) -> "GeneTests":
        """Refuse now what the tests would refuse after the fit, the gene sets too."""
        any_times = np.arange(adata.n_obs, dtype=float)
        if "control" in keywords:
            if "covariates" not in keywords:
                raise InputError("--control needs --covariates, the column of which it is a value.")
            read_screen(adata, keywords["covariates"], keywords["control"], keywords.get("sample_key"), any_times)
        elif keywords.keys() & {"covariates", "sample_key"}:
            read_comparison(adata, keywords.get("covariates"), keywords.get("sample_key"), any_times)
        if keywords.get("min_effect", 0) < 0 or keywords.get("n_groups", 1) < 1:
            raise InputError("--min-effect cannot be below 0, nor --n-groups below 1.")
        sets = {} if gene_sets is None else io.read_gene_sets(gene_sets)
        members = list(dict.fromkeys(gene for genes in sets.values() for gene in genes))
        if sets and (match_genes(adata.var, members) < 0).all():
            raise InputError(
                f"{gene_sets} names genes like {listing(members[:3])}, and the data like "
                f"{listing(gene_symbols(adata.var)[:3])}. None match: check the species and the kind of identifier."
            )
        n_groups = keywords.pop("n_groups", None)
        return cls(test, keywords, n_groups, gene_sets)

    def run(self, adata: AnnData, key: str, seed: int) -> None:
        done = [] if self.test is None else self._test(adata, key, seed)
        for result in (done or [key]) if self.gene_sets else ():
            name = "enrichment" if result in (self.test, key) else f"{result}_enrichment"
            if_possible("Testing gene sets", tl.enrichment, adata, gene_sets=self.gene_sets, key=result, key_added=name)

    def _test(self, adata: AnnData, key: str, seed: int) -> list[str]:
        """Run the tests, and name those whose genes are worth testing for enrichment."""
        assert self.test is not None
        asked = {name: value for name, value in self.keywords.items() if name in accepted(self.test)}
        shared = {name: value for name, value in self.keywords.items() if name in _ABOUT_THE_VALUES}
        common = {"time_key": key, "rng": seed}
        getattr(tl, self.test)(adata, **common, **asked)
        on_a_tree = _is_branched(adata, key) and "lineage" not in asked
        if on_a_tree and self.test != "drivers":
            if_possible("Finding each fate's drivers", tl.drivers, adata, **common, **shared)
        grouped = self.test == "trends" or self.n_groups is not None or (on_a_tree and self.test == "switchde")
        if grouped and self.test != "trends":
            if_possible("Fitting the genes' curves", tl.trends, adata, **common, **shared)
        if grouped and find_record(adata, "trends"):
            if_possible("Grouping the genes", tl.cluster_trends, adata, n_groups=self.n_groups)
        if "covariates" in asked:
            conditions = {name: asked[name] for name in ("covariates", "control", "sample_key") if name in asked}
            if_possible("Comparing conditions", tl.progression, adata, time_key=key, **conditions)
        ran = [self.test, "drivers" if on_a_tree else None, "cluster_trends" if grouped else None]
        return [name for name in dict.fromkeys(ran) if name and find_record(adata, name)]


def if_possible(description: str, analysis: Callable[..., Any], adata: AnnData, **keywords: Any) -> None:
    """An analysis that this result does not allow must not cost the user the fit."""
    try:
        with step(description):
            analysis(adata, **keywords)
    except InputError as error:
        log.warning(f"{description} was left out. {error}")


def _is_branched(adata: AnnData, key: str) -> bool:
    key = fit_key(adata, key)
    record, fates = find_record(adata, key), own_routes(adata, key)
    if record is None or fates is None or fates.shape[1] < 2:
        return False
    return read_diagnostics(record).shape != "none"
