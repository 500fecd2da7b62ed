"""The report's sections on the tests that follow a fit."""

from collections.abc import Iterator

import pandas as pd

from credtime import pl
from credtime.genes.null import LEVEL
from credtime.report._parts import Listing, Section, gallery, listing, picture
from credtime.report._results import Results
from credtime.tl._order import by_evidence

_TABLE_BYTES = 4_500_000  # for all the tables of genes together
_COLUMNS = [
    *("pval", "qval", "pval_time", "lineage", "t0", "t0_lower", "t0_upper", "k", "effect", "direction", "peak_time"),
    *("z", "onset", "onset_lower", "onset_upper", "stability", "held_out", "status"),
]


def gene_sections(results: Results, sample: Results) -> Iterator[Section]:
    """``sample`` holds the same results for few enough cells to plot."""
    for key in results.tests:
        yield _test(results, sample, key)
    for key in results.keys("progression"):
        table = results.following[key]["table"].set_index("term")
        text = "A positive effect on time means that the cells of that condition are further along."
        yield Section(f"progression-{key}", "Progression", text, tables=[listing(table, "term")])
    if (sets := results.enrichment_table()) is not None:
        text = (
            f"{sets.index[sets['qval'] < LEVEL].nunique():,} of {sets.index.nunique():,} gene sets hold more of the "
            f"selected genes than sets of equally abundant genes would (q < {LEVEL})."
        )
        sets = sets.sort_values("pval", kind="stable").assign(genes=lambda t: t["genes"].astype(str).str[:200])
        yield Section("enrichment", "Gene sets", text, tables=[listing(sets, "gene set")])


def gene_listing(results: Results, table: pd.DataFrame, note: str) -> Listing:
    return listing(table, "gene", note, most_bytes=_TABLE_BYTES // (1 + len(results.tests)))


def _test(results: Results, sample: Results, key: str) -> Section:
    model, adata = results.following[key]["model"], sample.adata
    table = results.adata.varm[key].iloc[by_evidence(results.adata.varm[key])]
    found, tested = table[table["qval"] < LEVEL], table["pval"].notna()
    if model == "lineage_differences":
        title, claim = "Genes that differ between lineages", "differ between lineages at the same time"
        note = "onset is when the gene starts to differ, and z is positive where it is higher on that lineage."
    elif "pval_time" in table:
        title, claim = "Genes that differ between conditions", "follow another course under another condition"
        note = "pval tests the conditions, and pval_time any change along time."
    elif model == "switchde":
        title, claim = "Genes that switch", "switch on or off"
        note = "t0 is the switch time, with its 95% interval, and k the strength: negative where the gene turns off."
    else:
        title, claim = "Genes that change", "change along time"
        note = "effect is the range of the fitted curve."
    text = f"{len(found):,} of {tested.sum():,} tested genes {claim} (q < {LEVEL})."
    if "stability" in table and len(found) and "pval_time" not in table:
        text += (
            f" {(found['stability'] == 'robust').sum():,} are robust: significant in nearly every draw of the times."
        )
    if results.fit is not None and (seen := (tested & ~table["held_out"]).sum()):
        text += f" {seen:,} helped to fit the times that they are tested against, so their p-values are too small."
    pictures = []
    if len(found):
        if model != "lineage_differences":
            pictures += [
                picture("The fitted curves of the surest genes, in order.", pl.cascade, adata, key=key, most=40)
            ]
        if model == "switchde":
            pictures += [picture("When they switch, with 95% intervals.", pl.switch_times, adata, key=key, most=40)]
        caption = "The surest genes. Any thin lines show the curve under other draws of the times."
        pictures += [picture(caption, gallery, pl.gene, adata, found.index, key=key)]
        if model == "switchde":
            pictures += [picture("How abruptly each significant gene switches, and when.", pl.strength, adata, key=key)]
    shown = table[[name for name in _COLUMNS if name in table]]
    return Section(f"genes-{key}", title, text, pictures, [gene_listing(results, shown, note)])
