"""Everything that is stored about one time axis, as flat tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

from credtime.data.design import column
from credtime.genes.null import LEVEL
from credtime.results.stored import find_record, read_genes
from credtime.results.timing import read_timing

GENE_TESTS = ("switchde", "trends", "lineage_differences")


@dataclass(frozen=True)
class Results:
    adata: AnnData
    key: str
    fit: Mapping[str, Any] | None  # None where the times are the user's own
    following: Mapping[str, Mapping[str, Any]]  # the records that rest on these times, by key
    leading: str | None  # the gene test that was just asked for, where earlier ones are stored too

    @classmethod
    def of(cls, adata: AnnData, key: str, leading: str | None = None) -> "Results":
        key = str(column(adata.obs, key, "key").name)
        fit = None if read_timing(adata, key).draws is None else find_record(adata, key)
        records = {name: record for name in adata.uns if (record := find_record(adata, name))}
        following: dict[str, Mapping[str, Any]] = {}
        for _ in range(2):  # enrichment rests on a gene test, which rests on the times
            following |= {n: r for n, r in records.items() if r["settings"].get("time_key") in (key, *following)}
        return cls(adata, key, fit, following, leading)

    @property
    def model(self) -> str | None:
        return None if self.fit is None else str(self.fit["model"])

    @property
    def verdict(self) -> str:
        return "unchecked" if self.fit is None else str(self.fit["diagnostics"]["verdict"])

    @property
    def n_lineages(self) -> int:
        fates = self.adata.obsm.get(f"{self.key}_fates")
        return 1 if fates is None else int(fates.shape[1])

    @property
    def tests(self) -> list[str]:
        """The keys of the gene tests, the leading one first."""
        return sorted(self.keys(*GENE_TESTS), key=lambda key: key != self.leading)

    def keys(self, *models: str) -> list[str]:
        """The keys of the following results from these functions, in that order."""
        return [key for model in models for key, record in self.following.items() if record["model"] == model]

    def summary(self) -> str:
        parts = [f"{self.adata.n_obs:,} cells"]
        if self.n_lineages > 1:
            parts[0] += f" on {self.n_lineages} lineages"
        table = self.gene_table()
        if table is not None and "qval" in table and table["qval"].notna().any():
            chosen = table["significant"].isin([True]) if "significant" in table else table["qval"] < LEVEL
            count = pd.Index.nunique if "term" in table else len  # there, a gene has a row for each term
            tested, found = (count(table.index[rows]) for rows in (table["qval"].notna(), chosen))
            parts.append(f"{found:,} of {tested:,} tested genes are significant")
        return "; ".join(parts) + "."

    def cell_table(self) -> pd.DataFrame:
        """The fit's columns, the fates, then the user's metadata."""
        obs = self.adata.obs
        own = [self.key] if self.fit is None else [name for name in self.fit["slots"]["obs"] if name in obs]
        own += [key for key in self.keys("states") if key in obs]
        parts = [obs[own]]
        if f"{self.key}_fates" in self.adata.obsm:
            parts.append(self.adata.obsm[f"{self.key}_fates"].add_prefix(f"{self.key}_fate_"))
        taken = {"cell", *(name for part in parts for name in part)}
        parts.append(obs.drop(columns=own).rename(columns=lambda name: f"input_{name}" if name in taken else name))
        return pd.concat(parts, axis=1)

    def gene_table(self) -> pd.DataFrame | None:
        """The first gene test, then the other tests and the fit's own table, with a prefix where names would clash."""
        projected = self.fit is not None and self.fit["settings"].get("projected")
        own = None if self.fit is None or projected else read_genes(self.adata, self.key)
        if own is not None and self.model in ("phenopath", "cgplvm"):
            return own
        tests = [self.adata.varm[key].add_prefix(f"{key}_" if at else "") for at, key in enumerate(self.tests)]
        if own is not None and len(own):
            taken = {name for table in tests for name in table}
            tests.append(own.rename(columns=lambda name: f"{self.model}_{name}" if name in taken else name))
        return pd.concat(tests, axis=1) if tests else None

    def enrichment_table(self) -> pd.DataFrame | None:
        tables = [self.following[key]["table"] for key in self.keys("enrichment")]
        return pd.concat(tables).set_index("gene_set") if tables else None
