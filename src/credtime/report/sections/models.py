"""The sections that one model has and the others do not."""

from collections.abc import Callable, Iterator

import numpy as np

from credtime import tl
from credtime.genes.precedence import precedence
from credtime.models.registry import Trait
from credtime.report._charts import chart, clickable, dots, line, rows_height, shortened
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted, in_words
from credtime.report._results import Results
from credtime.report.sections.genes import MOST_ROWS, heat_map, leading_genes, switch_times
from credtime.report.sections.interactions import interaction_sections
from credtime.store.palette import BLUE, GREY, INK, VERMILION

_MOST_COMPARED = 80
_MOST_DOTS = 5_000
_N_CURVES = 30


def model_sections(results: Results) -> Iterator[Section]:
    for trait, sections in _OF_TRAIT.items():
        if results.has(trait) and not results.is_projected:
            yield from sections(results)
    for key in results.keys("states") if results.fit else ():
        table = results.following[key]["table"].rename_axis("state").reset_index()
        units = results.units
        finding = (
            f"The {units} fall into {len(table)} states." if len(table) > 1 else "Time runs evenly, with no pause."
        )
        explanation = (
            f"A state is a group of {units} that is surely ordered against other groups, and hardly within itself."
        )
        yield Section("States", finding, explanation, [_precedence(results)], [Listing(key, table, "states")])


def _precedence(results: Results) -> Figure:
    cells = results.spread(_MOST_COMPARED)
    before = precedence(np.asarray(results.timing.draws)[cells], results.adata.obs_names[cells], None).to_numpy()
    colours = {"colorscale": [[0, BLUE], [0.5, "#f7f7f7"], [1, VERMILION]], "zmin": 0, "zmax": 1}
    scale = {"colorbar": {"thickness": 10, "outlinewidth": 0}, "hoverinfo": "z"}
    axis = {"title": f"{results.unit.capitalize()}s, early to late", "showticklabels": False, "ticks": ""}
    trace = {"type": "heatmap", "z": before.round(2)} | colours | scale
    content = chart([trace], "", xaxis=axis, yaxis=axis | {"autorange": "reversed"})
    caption = "The chance that the row comes before the column. Pale squares are groups with no order within them."
    return Figure("Certainty of the order", caption, content)


def _curves(results: Results) -> Iterator[Section]:
    drawn = tl.predictive(results.adata, n_draws=_N_CURVES, key=results.key)["curve"]
    embedding = results.adata.obsm.get(np.ravel(results.settings["use_rep"])[0])
    if embedding is None or embedding.shape[1] < 2:
        return
    curves, points = drawn.to_numpy()[..., :2], np.asarray(embedding)[results.spread(_MOST_DOTS)]
    traces = [line(curve[:, 0], curve[:, 1], f"{BLUE}50", width=1) for curve in curves]
    traces.append(line(curves[..., 0].mean(axis=0), curves[..., 1].mean(axis=0), INK, "mean curve"))
    cells = {"x": points[:, 0], "y": points[:, 1], "name": results.units, "colour": GREY}
    content = chart(traces, *map(str, drawn["feature"].to_numpy()[:2])) | {"dots": cells}
    caption = "Each thin line is a plausible curve. Where they spread, the path is uncertain."
    finding = f"The order follows a curve through {in_words(np.ravel(results.settings['use_rep']))}."
    yield Section("Curves", finding, "", [Figure("Plausible curves", caption, content, 400)])


def _markers(results: Results) -> Iterator[Section]:
    table = results.fitted_genes()
    at = results.positions(table.index)
    order = np.flatnonzero(table["used"])[np.argsort(table["t0"][table["used"]].to_numpy(), kind="stable")]
    table, at = table.iloc[order].drop(columns=["used", "status"]), at[order]
    surest = np.sort(np.argsort((table["t0_upper"] - table["t0_lower"]).to_numpy())[:MOST_ROWS])
    figures = [
        heat_map(results, "The markers", at[surest], by_peak=False),
        switch_times(results, table.iloc[surest], at[surest]),
    ]
    yield Section(
        "Markers",
        f"The order rests on {counted(len(table), 'marker')}.",
        "Each switches on, switches off or peaks once. Click a row to see its fitted curve.",
        figures,
        [Listing("markers", table.rename_axis("gene").reset_index(), str(results.model), at)],
        {"Earliest first": leading_genes(results, at)},
    )


def _branch_genes(results: Results) -> Iterator[Section]:
    if not results.lineages:
        return
    table = results.fitted_genes()
    order = np.argsort(-table["branch_score"].to_numpy(), kind="stable")
    at, table = results.positions(table.index)[order], table.iloc[order]
    best = table.dropna(subset="branch_score").iloc[:MOST_ROWS]
    best = best.set_axis(results.symbols_of(best.index))
    highest = best[[f"slope_{name}" for name in results.lineages]].to_numpy().argmax(axis=1)
    traces = [
        dots(
            best["branch_score"].iloc[rows],
            rows,
            colour,
            f"highest on {name}",
            9,
            **clickable(best.index[rows], at[rows]),
        )
        for i, (name, colour) in enumerate(zip(results.lineages, colours_of(results.lineages), strict=True))
        if len(rows := np.flatnonzero(highest == i))
    ]
    names = {"tickvals": np.arange(len(best)), "ticktext": [shortened(name) for name in best.index]}
    content = chart(
        traces, "Branch score", yaxis=names | {"autorange": "reversed", "showgrid": True, "gridcolor": "#eeeeee"}
    )
    caption = "The genes whose slope differs most between the lineages."
    figures = [Figure("Branch scores", caption, content | {"rowGenes": at[: len(best)]}, rows_height(len(best)))]
    figures.append(heat_map(results, "The leading branch genes", at[: len(best)], by_peak=False))
    columns = ["branch_score", *(name for name in table if name.startswith("slope_")), "status"]
    yield Section(
        "Branch genes",
        "The genes are ranked by how much the lineages differ in them.",
        "Click a row to see the gene.",
        figures,
        [Listing("branch genes", table[columns].rename_axis("gene").reset_index(), str(results.model), at)],
        {"Led by": leading_genes(results, at)},
    )


_OF_TRAIT: dict[Trait, Callable[[Results], Iterator[Section]]] = {
    Trait.MARKERS: _markers,
    Trait.EMBEDDING | Trait.DRAWN_CURVES: _curves,
    Trait.BRANCH_SCORES: _branch_genes,
    Trait.INTERACTIONS: interaction_sections,
}
