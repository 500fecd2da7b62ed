"""From genes × conditions to the long table that users read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from credtime.arrays import Array
from credtime.genes.core.columns import BORROWED, LACKING, NO_SHARED_TIME, TESTED, TOO_FEW_CELLS, Columns, joined
from credtime.genes.core.data import GeneData
from credtime.genes.core.families import Family
from credtime.genes.core.null import LEVEL, Z_95
from credtime.genes.core.screen import FEWEST_IN_A_CONDITION, Screen
from credtime.genes.responses.discovery import place_weights, qvalues
from credtime.genes.responses.responses import responses
from credtime.genes.responses.shrinkage import Shrinkage
from credtime.genes.sources import vouched
from credtime.numerics.groups import group_sums

MOST_ROWS = 4_000_000  # with more pairs of a condition and a gene, only those with p < 0.05 get a row

_COLUMNS = (
    *("condition", "gene", "pval", "qval", "status", "rank", "lineage", "effect", "effect_lower", "effect_upper"),
    *("effect_start", "effect_end", "effect_unshrunk", "pval_level", "qval_level"),
    *("effect_level", "effect_level_lower", "effect_level_upper", "score"),
)


@dataclass
class _Labels:
    """Text as small numbers."""

    number: dict[str, int] = field(default_factory=dict)

    def codes(self, values: Array) -> Array:
        codes, distinct = pd.factorize(values.ravel())
        numbers = [self.number.setdefault(text, len(self.number)) for text in distinct]
        return np.array([*numbers, -1], np.int16)[codes].reshape(values.shape)

    def named(self, codes: Array) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, list(self.number)).reorder_categories(sorted(self.number))


def response_table(data: GeneData, screen: Screen, family: Family, least: float, of_genes: Array) -> pd.DataFrame:
    """A row for each condition and gene, the best of a condition first. ``of_genes`` is each gene's status.

    ``gene`` is a position among the chosen genes.
    """
    n_conditions = len(screen.names) - 1
    is_small = condition_sizes(data, screen)[1:] < FEWEST_IN_A_CONDITION
    statuses, places, priors = _Labels(), _Labels(), [Shrinkage(n_conditions) for _ in range(2)]
    tested, borrowed, too_few, apart = statuses.codes(np.array([TESTED, BORROWED, TOO_FEW_CELLS, NO_SHARED_TIME]))
    nowhere = places.codes(np.array([""]))[0]
    parts, n_tests = [], 0
    for genes, found in _vouched(data, screen, family):
        place = places.codes(found.pop("where"))
        status = np.where(is_small, too_few, statuses.codes(of_genes[genes])[:, None])
        status[(place < 0) & np.isin(status, [tested, borrowed])] = apart
        if data.lacking is not None:
            lacks = group_sums(data.lacking[:, genes], screen.condition_of_sample).T > 0
            status[lacks[:, 1:] | lacks[:, :1]] = statuses.codes(np.array([LACKING]))
        has_effect = np.isin(status, [tested, borrowed])
        rows = _with_intervals(found, least, has_effect, status == tested)
        gene, condition = np.broadcast_arrays(genes[:, None].astype(np.int32), np.arange(n_conditions, dtype=np.int32))
        rows |= {"gene": gene, "condition": condition, "status": status}
        rows["lineage"] = np.where(has_effect, place, nowhere)
        errors = _of_the_surest_look(found, found["pval"]), found["error_level"]
        for prior, name, error in zip(priors, ("effect", "effect_level"), errors, strict=True):
            prior.learn(condition[has_effect], found[name][has_effect], error[has_effect])
        n_tests += int(np.sum(status == tested))
        kept = np.fmin(found["pval"], found["pval_level"]) < LEVEL
        kept = kept & has_effect if is_abridged(data, screen) else np.ones_like(kept)
        parts.append({name: values[kept] for name, values in rows.items()})
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    _add_qvalues(columns, n_tests, n_conditions)
    _finish(columns, priors, 1 if data.scale == "log" else 1 / np.log(2))
    table = {name: columns.pop(name) for name in _COLUMNS}
    named = {"status": statuses.named(table["status"]), "lineage": places.named(table["lineage"])}
    named["condition"] = pd.Categorical.from_codes(table["condition"], screen.names[1:])
    return pd.DataFrame(table | named, copy=False)


def is_abridged(data: GeneData, screen: Screen) -> bool:
    return len(data.genes) * (len(screen.names) - 1) > MOST_ROWS


def condition_sizes(data: GeneData, screen: Screen) -> Array:
    """The cells that the test uses, the control's first."""
    return np.bincount(screen.condition[data.times.inside] + 1, minlength=len(screen.names) + 1)[1:]


def _vouched(data: GeneData, screen: Screen, family: Family) -> Iterator[tuple[Array, Columns]]:
    """A feature that was computed from genes is no surer than they are."""
    if data.sources is None or not any(map(len, data.sources.members)):
        yield from responses(data, screen, family)
        return
    genes, members = data.sources
    of_genes = joined(len(genes.genes), list(responses(genes, screen, genes.family_of_samples)))
    for features, found in responses(data, screen, family):
        yield features, vouched(found, of_genes, [members[feature] for feature in features])


def _with_intervals(found: Columns, least: float, has_effect: Array, is_tested: Array) -> Columns:
    """The interval of ``effect`` holds whichever look was chosen."""
    rows = dict(found)
    share, effect, error = rows.pop("share"), found["effect"], found["error"]
    for suffix, multiple in (("", -ndtri(LEVEL * share / 2)), ("_level", Z_95)):
        half = (multiple * found[f"error{suffix}"]).astype(np.float32)
        rows[f"effect{suffix}_lower"] = found[f"effect{suffix}"] - half
        rows[f"effect{suffix}_upper"] = found[f"effect{suffix}"] + half
    rows["pval_of_any"] = found["pval"]
    if least:
        beyond = 2 * ndtr((least / found["unit"] - np.abs(effect)) / error) / share
        rows["pval"] = np.clip(beyond, found["pval"], 1)
    tests = "pval", "pval_level"
    return {name: np.where(is_tested if name in tests else has_effect, x, np.nan) for name, x in rows.items()}


def _of_the_surest_look(columns: Columns, pvalues: Array) -> Array:
    """The error that ``effect`` would need to have these p-values, which allow for the choice of the look."""
    z = np.maximum(-ndtri(np.minimum(pvalues, 1) / 2), 1e-3)
    return np.maximum(columns["error"], np.abs(columns["effect"]) / z).astype(np.float32)


def _add_qvalues(columns: Columns, n_tests: int, n_conditions: int) -> None:
    """What raises a gene's chance of being found also spares its effect some shrinkage."""
    pvalues = columns["pval"]
    place = (columns["lineage"].astype(np.int64) * n_conditions + columns["condition"]) * 2 + (columns["effect"] > 0)
    weights = place_weights(pvalues, n_tests, place, columns.pop("share_of_place") / (2 * n_conditions))
    columns["qval"] = np.maximum(qvalues(pvalues / weights, n_tests), pvalues)
    columns["qval_level"] = qvalues(columns["pval_level"], n_tests)
    columns["error"] = _of_the_surest_look(columns, columns.pop("pval_of_any") / np.maximum(weights, 1))


def _finish(columns: Columns, priors: list[Shrinkage], factor: float) -> None:
    """Shrink, rank and sort, one column at a time. ``factor`` turns natural logs into the table's units."""
    unit = columns.pop("unit") * np.float32(factor)
    columns["effect_unshrunk"] = columns["effect"] * unit
    for prior, suffix in zip(priors, ("", "_level"), strict=True):
        name = f"effect{suffix}"
        effect = columns[name] = prior.shrunk(columns["condition"], columns[name], columns.pop(f"error{suffix}")) * unit
        columns[f"{name}_lower"] = np.minimum(columns[f"{name}_lower"] * unit, effect)
        columns[f"{name}_upper"] = np.maximum(columns[f"{name}_upper"] * unit, effect)
    score = columns["score"] = np.maximum(columns["effect_lower"], -columns["effect_upper"])
    significant = np.fmin(columns["qval"], columns["qval_level"]) < LEVEL
    order = np.lexsort([-score, ~significant, columns["condition"]])
    for name, values in columns.items():
        columns[name] = values[order]
    place = np.arange(1, len(order) + 1) - columns["condition"].searchsorted(columns["condition"])
    columns["rank"] = np.where(np.isnan(columns["score"]), np.nan, place).astype(np.float32)
