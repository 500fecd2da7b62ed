"""What each lineage is: its cells, its place in the tree and its drivers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.labels import names_in
from credtime.report._colours import colours_of
from credtime.report._packs import as_labels
from credtime.report._parts import Card, Gene, Listing, Section, counted, in_words, with_intervals
from credtime.report._results import Results
from credtime.report.explorer.cells import is_label, label_column
from credtime.store import DECIDED

_MOST_FORKS = 4  # in the summary


def lineage_sections(results: Results, drivers: Mapping[str, Sequence[Gene]], color: str | None) -> Iterator[Section]:
    if not results.lineages or results.shape != "tree":
        return
    tree, cards = results.tree, []
    for at, (name, colour) in enumerate(zip(results.lineages, colours_of(results.lineages), strict=True)):
        sentences = [_members(results, results.fates[:, at] >= DECIDED, label_column(results, color))]
        sentences += [] if tree is None else [_place(tree, name)]
        cards.append(Card(name, colour, sentences, drivers.get(name, ())))
    explanation = (
        f"A lineage runs from the start to one end. A {results.unit} before a fork may still reach several ends, and "
        f"is undecided until one fate passes {DECIDED:.0%}. Click a name or a gene to see it on the map."
    )
    if tree is None:
        yield Section("Lineages", "", explanation, cards=cards)
        return
    rows = tree.rename_axis("segment").reset_index()
    listing = Listing(
        "tree", with_intervals(rows, ["segment", "parent", "lineages", "start", "end", "support"]), "tree"
    )
    yield Section("Lineages", _forks(tree), explanation, tables=[listing], cards=cards)


def _members(results: Results, decided: Array, label: str | None) -> str:
    text = f"It has {counted(decided.sum(), f'decided {results.unit}')}"
    if not (label and decided.any() and is_label(results.adata.obs[label])):
        return f"{text}."
    shares = pd.Series(as_labels(results.adata.obs[label][decided])).value_counts(normalize=True)[:2]
    held = in_words(f"{share:.0%} {level}" for level, share in shares.items() if share >= 0.05)
    return f"{text}: by {label}, {held}." if held else f"{text}."


def _place(tree: pd.DataFrame, name: str) -> str:
    own = tree.loc[name]
    sisters = tree["lineages"][(tree["parent"] == own["parent"]) & (tree.index != name)]
    others = in_words(
        (other for names in sisters for other in names_in(names, tree.index[~tree.index.isin(tree["parent"])])), 5
    )
    text = f"It parts from {others} at time {own['start']:.2f} ({own['start_lower']:.2f} to {own['start_upper']:.2f})"
    return text + (f", and {own['support']:.0%} of the gene folds find it." if np.isfinite(own["support"]) else ".")


def _forks(tree: pd.DataFrame) -> str:
    ends = tree[~tree.index.isin(tree["parent"])]
    forks = list(ends.groupby(ends["start"].round(2)))
    if len(forks) > _MOST_FORKS:
        return f"They go their own ways between time {forks[0][0]:.2f} and {forks[-1][0]:.2f}."
    (time, first), *later = forks
    parts = [f"{in_words(first.index, 6)} {'parts' if len(first) == 1 else 'part'} at time {time:.2f}"]
    return "; ".join([*parts, *(f"{in_words(own.index, 6)} at {time:.2f}" for time, own in later)]) + "."
