"""The section that compares conditions in where their cells are: how far along, and on which lineages."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.genes.core.null import LEVEL
from credtime.labels import ALL, plain_term
from credtime.report._charts import Chart, bars, chart, dots, forest, rows_height, shortened
from credtime.report._colours import colours_of
from credtime.report._packs import as_labels
from credtime.report._parts import Figure, Listing, Section, counted, in_words
from credtime.report._results import Results
from credtime.report.explorer.conditions import MOST_CURVES
from credtime.report.sections.conditions import Contrast, replicates
from credtime.report.sections.genes import MOST_ROWS, titled
from credtime.store import DECIDED
from credtime.store.palette import GREY, VERMILION

_MOST_TERMS = 3  # in the summary, and with a figure of their own
_MOST_SHARES = 4  # in a sentence


def progression_sections(results: Results) -> Iterator[Section]:
    for key in results.keys("progression"):
        stored = results.following[key]["table"]
        if "term" not in stored:  # a screen
            continue
        table = stored.assign(term=stored["term"].astype(str).map(plain_term))
        local = table["measure"] == "density"
        figures = [_differences(table[~local].iloc[:MOST_ROWS])]
        contrasts = {term: Contrast.of(results, key, term) for term in stored["term"].astype(str).unique()}
        if (table["measure"] == "fate").any():
            for name in dict.fromkeys(contrast.column for contrast in contrasts.values() if contrast.column):
                figures += _share_figures(results, key, name)
        by_term = list(table[local].groupby("term", sort=False))[:_MOST_TERMS]
        figures += [_piling_up(results, str(term), own) for term, own in by_term]
        finding, listing = _finding(results, key, contrasts), Listing(key, table, "progression")
        yield Section(titled(results, key, "Progression"), finding, replicates(results, key), figures, [listing])


def _finding(results: Results, key: str, contrasts: dict[str, Contrast]) -> str:
    table = results.following[key]["table"]
    found = table[table["qval"] < LEVEL]
    terms = list(found["term"][found["measure"] != "density"].unique())
    if not terms and len(found):
        return f"The conditions differ in where the {results.units} pile up, but not in their mean time (q < {LEVEL})."
    if not terms:
        shares = " or takes other fates" if (table["measure"] == "fate").any() else ""
        return f"No condition is surely further along{shares}, in {counted(len(table), 'comparison')}."
    sentences = []
    for term in terms[:_MOST_TERMS]:
        rows, contrast = table[table["term"] == term], contrasts[term]
        claims = [_of_shares(results, key, contrast, rows, measure) for measure in ("fate", "route")]
        claims.append(_of_times(results, rows[rows["measure"] == "time"]))
        first, *others = filter(None, claims)
        sentences += [f"With {contrast.against}, {first}", *(claim[0].upper() + claim[1:] for claim in others)]
    if terms[_MOST_TERMS:]:
        sentences.append(f"The table has {counted(len(terms) - _MOST_TERMS, 'more condition')} with a difference")
    return f"{'. '.join(sentences)} (q < {LEVEL})."


def _of_times(results: Results, rows: pd.DataFrame) -> str:
    found = rows[rows["qval"] < LEVEL]
    within = found[found["lineage"] != ALL]
    if len(within):
        sides = {"further along": within[within["effect"] > 0], "behind": within[within["effect"] < 0]}
        claims = [f"{way} on {in_words(own['lineage'], _MOST_SHARES)}" for way, own in sides.items() if len(own)]
        return f"the {results.units} are {', and '.join(claims)}"
    if found.empty:
        return ""
    effect = found["effect"].iloc[0]
    claim = f"the {results.units} are {abs(effect):.2g} {'further along' if effect > 0 else 'behind'} in time"
    # A lineage that loses its late cells lowers the mean, though no cell is slower.
    return claim if len(rows) == 1 else f"{claim} taken together, but not within any one {results.lineage_word}"


def _of_shares(results: Results, key: str, contrast: Contrast, rows: pd.DataFrame, measure: str) -> str:
    found = rows[(rows["measure"] == measure) & (rows["qval"] < LEVEL)]
    if found.empty:
        return ""
    shares = _shares(results, key, contrast.column, rows, measure) if contrast.column else pd.DataFrame()
    claims = []
    for name, effect in zip(found["lineage"], found["effect"], strict=True):
        if name in shares and {contrast.level, contrast.reference} <= set(shares.index):
            own, usual = shares.at[contrast.level, name], shares.at[contrast.reference, name]
            claims.append(f"{name}'s share goes from {usual:.0%} to {own:.0%}")
        else:
            claims.append(f"{name}'s share {'rises' if effect > 0 else 'falls'} by {100 * abs(effect):.2g} points")
    among = f"decided {results.units}" if measure == "fate" else f"{results.units} on the way to a merge"
    return f"{in_words(claims, _MOST_SHARES)} of the {among}"


def _shares(results: Results, key: str, name: str, rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Conditions × lineages, or × the arms of merges. As in the test, these are means over the donors."""
    obs, names = results.adata.obs, rows["lineage"][rows["measure"] == measure].unique()
    if measure == "fate" and results.lineages:
        takes = [pd.DataFrame(results.fates >= DECIDED, columns=results.lineages)]
    elif results.graph and (segment := results.own("segment")) is not None:
        merges = (results.graph.edges["segment"].iloc[arms] for arms in results.graph.merges)
        takes = [pd.DataFrame({arm: (segment == arm).to_numpy() for arm in arms}) for arms in merges]
    else:
        return pd.DataFrame()
    donor = obs.get(results.following[key]["settings"].get("sample_key"), obs[name])
    shares = []
    for own in takes:
        cells = own.any(axis=1).to_numpy()
        by_donor = own[cells].groupby([as_labels(obs[name])[cells], as_labels(donor)[cells]], observed=True).mean()
        shares.append(by_donor.groupby(level=0, observed=True).mean())
    return pd.concat(shares, axis=1).filter(items=names)


def _share_figures(results: Results, key: str, name: str) -> list[Figure]:
    shares = _shares(results, key, name, results.following[key]["table"], "fate")
    if not 0 < len(shares) <= MOST_CURVES:
        return []
    places, traces = np.arange(len(shares)), []
    for (lineage, own), colour in zip(shares.items(), colours_of(list(shares), results.lineages), strict=True):
        bar = {"type": "bar", "orientation": "h", "x": 100 * own.to_numpy(), "y": places, "marker": {"color": colour}}
        labels = {"name": shortened(lineage), "text": [f"{share:.0%}" for share in own], "textposition": "inside"}
        traces.append(bar | labels | {"hoverinfo": "name+text"})
    yaxis = {"tickvals": places, "ticktext": list(map(shortened, shares.index)), "autorange": "reversed"}
    content = chart(traces, f"% of the decided {results.units}", yaxis=yaxis, barmode="stack")
    caption = "The share that takes each lineage. Where donors are the replicates, it is their mean."
    return [Figure(f"Fates by {name}", caption, content, max(rows_height(len(shares)), 260), "narrow")]


def _differences(table: pd.DataFrame) -> Figure:
    found = (table["qval"] < LEVEL).to_numpy()
    several = table["term"].nunique() > 1
    names = [_row_name(row.measure, row.lineage) + (f": {row.term}" if several else "") for row in table.itertuples()]
    groups = [(f"q < {LEVEL}", VERMILION, found), ("not significant", GREY, ~found)]
    label = "Difference" if several else f"Difference with {table['term'].iloc[0]}"
    content = forest(names, table[["effect", "lower", "upper"]].to_numpy(), groups, label, zero=True)
    caption = "Differences in mean time, and in the share that takes each fate or route, with 95% intervals."
    return Figure("Further along?", caption, content, max(rows_height(len(table)), 260))


def _row_name(measure: str, lineage: str) -> str:
    if measure != "time":
        return f"share of {lineage}"
    return "time, over all" if lineage == ALL else f"time on {lineage}"


def _piling_up(results: Results, term: str, table: pd.DataFrame) -> Figure:
    caption = f"Above zero, {results.units} pile up in that stretch with {term}. Below it, they go missing."
    return Figure("Where they pile up", caption, densities(results, table), 260)


def densities(results: Results, table: pd.DataFrame) -> Chart:
    part, names = pd.factorize(table["lineage"])
    start, end, *values = (table[name].to_numpy() for name in ("start", "end", "effect", "lower", "upper"))
    traces = []
    for number, (name, colour) in enumerate(zip(names, colours_of(list(names), results.lineages), strict=True)):
        middle = (start + end)[part == number] / 2
        effect, lower, upper = (100 * each[part == number] for each in values)
        traces.append(bars((middle, middle), (lower, upper), colour))
        traces.append(dots(middle, effect, colour, name if len(names) > 1 else "", 8))
    yaxis = {"title": f"Difference, % of {results.units}", "zeroline": True, "zerolinecolor": GREY}
    return chart(traces, results.time_label, yaxis=yaxis)
