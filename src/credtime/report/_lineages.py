"""What each lineage is: its cells, its place in the tree and its drivers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credtime.report._cells import is_label, label_column
from credtime.report._colours import colours_of
from credtime.report._packs import as_labels
from credtime.report._parts import Gene, in_words
from credtime.report._results import Results
from credtime.results import DECIDED


@dataclass(frozen=True)
class Lineage:
    name: str
    colour: str
    sentences: list[str]
    drivers: Sequence[Gene]


def lineages(results: Results, drivers: Mapping[str, Sequence[Gene]], color: str | None) -> list[Lineage]:
    label, cards = label_column(results, color), []
    for at, (name, colour) in enumerate(zip(results.lineages, colours_of(results.lineages), strict=True)):
        chance = results.fates[:, at]
        decided = chance >= DECIDED
        sentences = [
            f"About {np.nanmean(chance):.0%} of the {results.unit}s head here, and {decided.sum():,} surely do."
        ]
        if label and decided.any() and is_label(results.adata.obs[label]):
            shares = pd.Series(as_labels(results.adata.obs[label][decided])).value_counts(normalize=True)[:2]
            held = in_words(f"{share:.0%} {level}" for level, share in shares.items() if share >= 0.05)
            sentences[0] += f" By {label}, those are {held}." if held else ""
        if results.tree is not None and name in results.tree.index:
            sentences.append(_place(results.tree, name))
        cards.append(Lineage(name, colour, sentences, drivers.get(name, ())))
    return cards


def _place(tree: pd.DataFrame, name: str) -> str:
    own = tree.loc[name]
    sisters = tree["lineages"][(tree["parent"] == own["parent"]) & (tree.index != name)]
    others = in_words((other for names in sisters for other in names.split(", ")), 5)
    text = f"It parts from {others} at time {own['start']:.2f} ({own['start_lower']:.2f} to {own['start_upper']:.2f})"
    return text + (f", with support {own['support']:.2f}." if np.isfinite(own["support"]) else ".")
