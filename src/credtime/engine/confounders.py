"""Look for something technical that the order follows: depth, or a column of the cells' metadata."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.engine.columns import Factor, factors, lineages_of_one_group, own_columns, share_between
from credtime.engine.curve import spline_basis
from credtime.engine.graph import NeighbourGraph
from credtime.fit import Diagnostics, Finding, Placement
from credtime.labels import DECIDED
from credtime.numerics.ranks import ranks, spearman
from credtime.prepare.formula.design import columns_read
from credtime.prepare.formula.grammar import quote
from credtime.prepare.nuisance.batches import effects_on_points
from credtime.prepare.recipe import Prepared
from credtime.prepare.standardised import standardise
from credtime.runtime.blocks import Blocks, dense

N_LEADING = 10  # components that the checks read

# It is no news that these follow the order: times, labels, other tools' results, and depth, which has its own check.
_EXPECTED = re.compile(
    r"(?i)time|tru[et]|stage|(?<![a-z])(?:day|hour|week|age|[dh]p[fi]|dpt|t)s?(?![a-z])|type|cluster|leiden|louvain|"
    r"state|lineage|branch|segment|fate|annot|label|(?<!orig.)ident|phase|score|entropy|umap|tsne|_snn_|_lower|_upper|"
    r"count|umi|n_?genes|n_?feature|size_?factor"
)
_QUALITY = re.compile(r"(?i)mito|(?<![a-z])(?:mt|rb|hb)(?![a-z])|ribo|doublet|scrublet|ambient|contam")
_EXPLAINS = 0.6  # of the variance of the order, or of a leading component
_LARGE_SHIFT = 4  # times the first component of noise
_MOST_SUSPECTS, _TRIAL_CELLS = 3, 1500
_BETTER, _SHARED = 2.0, 0.65  # `_shared_course` after adjusting: times that before, and the least
_FOLLOWS_DEPTH = 0.8  # a rank correlation


def check_depth(time: Array, size: Array) -> Diagnostics:
    if np.ptp(size) == 0 or np.ptp(time) == 0:
        return Diagnostics()
    correlation = spearman(time, size)
    message = (
        f"The order follows sequencing depth (correlation {correlation:.2f}). If that is not biology, add the cells' "
        "log total counts to adjust=."
    )
    findings = [Finding("caution", "depth", message)] if abs(correlation) > _FOLLOWS_DEPTH else []
    return Diagnostics(findings, {"depth_correlation": correlation})


def leading_points(prepared: Prepared) -> Array:
    """The sample's leading components, without what the model was told to allow for."""
    sample = prepared.sample
    if sample.coordinates:
        return sample.coordinates[0]
    if not len(sample.genes):
        return sample.embedded
    logged = np.log1p(dense(sample.matrix) / sample.size[:, None]) if prepared.recipe.keep_counts else sample.matrix
    known = np.hstack([sample.design, sample.known.get("covariates", sample.design[:, :0])])
    data = standardise(Blocks.of(logged.astype(np.float32, copy=False)), known)
    scores = data.leading(N_LEADING, 0)
    return scores * np.linalg.norm(data.transposed_times(scores), axis=0) / len(scores)


def check_columns(
    prepared: Prepared, placed: Placement, settings: Mapping[str, Any], *, has_gap: bool
) -> list[Finding]:
    rows = prepared.sample.position
    obs = own_columns(prepared.data.obs.iloc[rows])
    order = ranks(placed.time[rows])
    modelled = _modelled_columns(obs, settings)
    columns = list(factors(obs))
    findings = [] if placed.fates is None else _check_lineages(columns, placed.fates.iloc[rows], order)
    r2 = {}
    for name, values in obs.items():
        if values.dtype.kind in "iuf" and values.nunique() > 1 and values.notna().all():
            r2[str(name)] = spearman(order, values.to_numpy(float)) ** 2
    if columns := [each for each in columns if each.name not in modelled]:
        r2 |= {each.name: share_between(each.codes, order[:, None])[0] for each in columns}
        points = leading_points(prepared)
        if batch := _hidden_batch(columns, points, order):
            term = f"C({quote(batch.name)})" if batch.levels.dtype.kind in "iuf" else quote(batch.name)
            message = (
                f"The groups of obs[{batch.name!r}] each hold the same process, shifted apart as batches are, and "
                f"their orders agree better without that shift. Set adjust={term!r} to remove it."
            )
            findings.append(Finding("caution", "unadjusted_batch", message))
            del r2[batch.name]
        elif has_gap:
            findings += _check_islands(columns, points)
    return findings + [
        _follows(name, share)
        for name, share in r2.items()
        if share > _EXPLAINS and name not in modelled and (_QUALITY.search(name) or not _EXPECTED.search(name))
    ]


def _check_lineages(columns: Sequence[Factor], fates: pd.DataFrame, order: Array) -> list[Finding]:
    lineage = np.where(fates.max(axis=1) > DECIDED, fates.to_numpy().argmax(axis=1), -1)
    for factor in columns if fates.shape[1] > 1 else ():
        for number, code, share in lineages_of_one_group(factor, lineage, order):
            message = (
                f"Of the cells of the lineage {fates.columns[number]!r}, {share:.0%} have {factor.label(code)}, "
                "though other cells are mixed. It may be peculiar to that group. If so, leave it out of ends=."
            )
            return [Finding("caution", "one_group_lineage", message)]
    return []


def _check_islands(columns: Sequence[Factor], points: Array) -> list[Finding]:
    # Of columns that do about as well, the one with the fewest levels is named.
    r2 = [share_between(each.codes, points[:, :3]).max() - 0.01 * len(each.levels) for each in columns]
    message = f"obs[{columns[int(np.argmax(r2))].name!r}] tells the islands apart."
    return [Finding("note", "islands_by_column", message)] if max(r2) > _EXPLAINS else []


def _hidden_batch(columns: Sequence[Factor], points: Array, order: Array) -> Factor | None:
    """A column that parts the cells along a leading component, and whose removal gives a better order."""
    r2 = [share_between(each.codes, points[:, :N_LEADING]) for each in columns]
    suspects = sorted((shares.sum(), number) for number, shares in enumerate(r2) if shares[:3].max() > _EXPLAINS)
    for _, number in suspects[:_MOST_SUSPECTS]:
        codes = columns[number].codes
        design = np.eye(codes.max() + 1, dtype=np.float32)[codes, 1:]
        design -= design.mean(axis=0)
        effects = effects_on_points(points, design, 0, asked=False)
        if effects.removed > max(effects.kept, _LARGE_SHIFT):
            adjusted = (points - design @ effects.by_column)[:_TRIAL_CELLS]
            graph = NeighbourGraph.of(adjusted * adjusted.std(axis=0))
            trial = ranks(graph.distance_from(graph.far_end()))
            before, after = (
                _shared_course(adjusted, codes[: len(trial)], each) for each in (order[: len(trial)], trial)
            )
            if after > max(_BETTER * before, _SHARED):
                return columns[number]
    return None


def _shared_course(points: Array, codes: Array, order: Array) -> float:
    """For the typical group, the share of its course along the order that the other groups' cells predict."""
    basis, shares = spline_basis(order, 5), []
    for code in np.flatnonzero(np.bincount(codes) > len(codes) / 50):
        own = codes == code
        others = basis[~own]
        predicted = basis[own] @ np.linalg.solve(others.T @ others + np.eye(5), others.T @ points[~own])
        shares.append(points[own].var(axis=0).sum() - (points[own] - predicted).var(axis=0).sum())
    return float(np.median(shares) / points.var(axis=0).max())


def _modelled_columns(obs: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """Those that the user gave a part in the fit."""
    in_formulas = [name for key in ("adjust", "covariates") for name in columns_read(obs, settings.get(key), key)]
    named = [name for key in ("capture_time", "sample_key", "survival") for name in as_names(settings.get(key))]
    return in_formulas + named


def _follows(name: str, share: float) -> Finding:
    message = f"obs[{name!r}] explains {share:.0%} of the order."
    if _QUALITY.search(name):
        return Finding("caution", "follows_column", f"{message} If that is not biology, filter the cells by it.")
    return Finding("note", "follows_column", message)
