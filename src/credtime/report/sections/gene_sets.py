"""The sections on gene sets, each titled by the genes in which they were looked for."""

from collections import Counter
from collections.abc import Iterator

from credtime.genes.core.null import LEVEL
from credtime.report._parts import Listing, Section, counted
from credtime.report._results import Results
from credtime.report.explorer.splits import split_of

_AMONG = {
    "switchde": "switching genes",
    "trends": "changing genes",
    "drivers": "drivers",
    "cluster_trends": "trend groups",
    "lineage_differences": "lineage differences",
}


def gene_set_sections(results: Results) -> Iterator[Section]:
    for key, title in _titles(results).items():
        table = results.following[key]["table"].sort_values("pval", kind="stable")
        found, sets = table[table["qval"] < LEVEL], counted(table["gene_set"].nunique(), "set")
        finding = f"Of {sets}, none is enriched (q < {LEVEL})."
        if n_found := found["gene_set"].nunique():
            best = found.iloc[0]
            where = f" in {best['selection']}" if _basis_model(results, key) in ("drivers", "cluster_trends") else ""
            finding = f"Of {sets}, {n_found:,} {'is' if n_found == 1 else 'are'} enriched (q < {LEVEL})"
            finding += f", led by “{best['gene_set']}”{where}."
        explanation = "An enriched set holds more of the selected genes than a set of equally abundant genes would."
        rows, basis = table[["gene_set", *table.columns.drop("gene_set")]], _basis(results, key)
        split = split_of(results, basis) if basis in results.following else None
        yield Section(title, finding, explanation, tables=[Listing.of_the_best(key, rows, "enrichment", split=split)])


def among(results: Results, key: str) -> str:
    """The genes in which this result looked for sets."""
    if results.following[key]["settings"].get("own_lists"):
        return "given genes"
    if _basis(results, key) in results.condition_tests:
        return "genes that differ between conditions"
    return _AMONG.get(_basis_model(results, key), "interacting genes")


def _basis(results: Results, key: str) -> str:
    return str(results.following[key]["settings"].get("time_key"))


def _basis_model(results: Results, key: str) -> str:
    return str(results.records.get(_basis(results, key), {}).get("model"))


def _titles(results: Results) -> dict[str, str]:
    """Where two would be alike, the library tells them apart, or failing that a number."""
    keys = results.keys("enrichment")
    titles = dict.fromkeys(keys, "Gene sets")
    details = (
        lambda key: f" in {among(results, key)}",
        lambda key: f" ({name})" if (name := results.following[key]["settings"].get("gene_sets")) else "",
        lambda key: f" {keys.index(key) + 1}",
    )
    for detail in details:
        counts = Counter(titles.values())
        titles = {key: title + (detail(key) if counts[title] > 1 else "") for key, title in titles.items()}
    return titles
