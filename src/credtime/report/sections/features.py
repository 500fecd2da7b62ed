"""The sections on scores, activities and other features that were tested in place of the genes."""

from collections.abc import Iterator

from credtime.genes.core.null import LEVEL
from credtime.report._charts import chart, line
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted, in_words, with_intervals
from credtime.report._results import Results
from credtime.report.sections.genes import titled
from credtime.store.curves import Curves, has_curves, read_curves
from credtime.store.features import FEATURE_TESTS, feature_view
from credtime.store.gene_tables import read_table

_MOST_FIGURES = 6
_COLUMNS = ["lineage", "term", "direction", "effect", "peak_time", "t0", "onset", "pval", "qval", "status"]
_TITLES = {"trends": "trends", "drivers": "drivers", "switchde": "switches"}
_CLAIMS = {"trends": "change along time", "drivers": "differ between lineages", "switchde": "switch on or off"}


def feature_sections(results: Results) -> Iterator[Section]:
    for key in results.keys(*FEATURE_TESTS):
        view = feature_view(results.adata, key)
        table, record = read_table(view, key)
        model = record["model"]
        table = (table.set_index("gene") if "gene" in table else table).sort_values("rank", kind="stable")
        found = table.index[table["qval"] < LEVEL].unique()
        claim = "differ between conditions" if "pval_time" in table else _CLAIMS[model]
        finding = f"Of {counted(view.n_vars, 'feature')}, {len(found):,} {claim} (q < {LEVEL})"
        finding += f": {in_words(found, 5)}." if len(found) else "."
        explanation = "Effects are differences, in each feature's own units."
        figures = []
        if has_curves(view, key):
            curves = read_curves(view, key)
            figures = [_figure(results, curves, name, view.var_names.get_loc(name)) for name in found[:_MOST_FIGURES]]
        rows = with_intervals(table, _COLUMNS).rename_axis("feature").reset_index()
        listing = Listing.of_the_best(key, rows, "conditions" if "pval_time" in table else model)
        title = titled(results, key, f"Features: {'conditions' if 'pval_time' in table else _TITLES[model]}")
        yield Section(title, finding, explanation, figures, [listing])


def _figure(results: Results, curves: Curves, name: str, feature: int) -> Figure:
    courses = zip(
        curves.times, curves.mean[feature], colours_of(curves.lineages, results.lineages), curves.lineages, strict=True
    )
    content = chart([line(*course) for course in courses], results.time_label, "Fitted value")
    return Figure(name, "Its fitted curve on each lineage.", content, 240, "narrow")
