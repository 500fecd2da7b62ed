"""Look for something technical that the order follows: depth, or a column of the cells' metadata."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.fit import Diagnostics, Finding
from credtime.numerics.ranks import ranks
from credtime.prepare.formula.design import columns_read
from credtime.prepare.formula.grammar import quote
from credtime.prepare.nuisance.batches import effects_on_points
from credtime.prepare.recipe import Prepared
from credtime.prepare.standardised import standardise
from credtime.runtime.blocks import Blocks, dense

# Columns that ought to follow the order: times, labels and the results of other tools.
_EXPECTED = re.compile(
    r"(?i)time|tru[et]|stage|(?<![a-z])(?:day|hour|week|age|[dh]p[fi]|dpt|t)s?(?![a-z])|type|cluster|leiden|louvain|"
    r"state|lineage|branch|segment|fate|annot|label|(?<!orig.)ident|phase|score|entropy|umap|tsne|_snn_|_lower|_upper"
)
_QUALITY = re.compile(r"(?i)mito|(?<![a-z])(?:mt|rb|hb)(?![a-z])|ribo|doublet|scrublet|ambient|contam")
_DEPTH = re.compile(r"(?i)count|umi|n_?genes|n_?feature|size_?factor")  # judged from the genes themselves
_MOST_GROUPS = 100
_CELLS_IN_A_GROUP = 10
_TOLD = 0.6  # of the variance of the order, or of a leading component
_LARGE_SHIFT = 4  # times the first component of noise
_MOST_SUSPECTS = 2
_FOLLOWS_DEPTH = 0.8  # a rank correlation
_COMPONENTS = 10


def check_depth(time: Array, size: Array) -> Diagnostics:
    if np.ptp(size) == 0 or np.ptp(time) == 0:
        return Diagnostics([], {})
    correlation = float(np.corrcoef(ranks(time), ranks(size))[0, 1])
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
    scores = data.leading(_COMPONENTS, 0)
    return scores * np.linalg.norm(data.transposed_times(scores), axis=0) / len(scores)


def check_columns(prepared: Prepared, time: Array, settings: Mapping[str, Any]) -> list[Finding]:
    """``time`` is the sample's."""
    obs = prepared.data.obs.iloc[prepared.sample.position]
    modelled = _modelled_columns(obs, settings)
    order = _unit(ranks(time))
    points = cache(partial(leading_points, prepared))  # needed only if there are groups
    findings, suspects = [], []
    for label, values in obs.items():
        name = str(label)
        if name in modelled or ((_DEPTH.search(name) or _EXPECTED.search(name)) and not _QUALITY.search(name)):
            continue
        codes, levels = pd.factorize(values.astype(str) if values.dtype == object else values, use_na_sentinel=False)
        if 2 <= len(levels) <= min(_MOST_GROUPS, len(obs) / _CELLS_IN_A_GROUP):
            groups = np.eye(len(levels), dtype=np.float32)[codes]
            targets = np.column_stack([order, _unit(points()[:, :3])])
            told = np.square(groups.T @ targets).T @ (1 / groups.sum(axis=0)) / len(obs)
            if told.max() > _TOLD:
                suspects.append((told, name, groups, values.dtype.kind in "iuf"))
        elif values.dtype.kind in "iuf" and len(levels) > 2 and values.notna().all():
            told = (order @ ranks(values.to_numpy(float)) / len(obs)) ** 2 * 12
            if told > _TOLD:
                findings.append(_follows(name, quote(name), told, technical=bool(_QUALITY.search(name))))
    for told, name, groups, is_number in sorted(suspects, key=lambda suspect: -suspect[0].max())[:_MOST_SUSPECTS]:
        term = f"C({quote(name)})" if is_number else quote(name)
        effects = effects_on_points(points(), groups[:, 1:] - groups[:, 1:].mean(axis=0), 0, asked=False)
        if effects.removed > max(effects.kept, _LARGE_SHIFT):
            message = (
                f"The groups of obs[{name!r}] each hold the same process, shifted apart as batches are. The fit may "
                f"follow that shift. Unless it is the process, set adjust={term!r} to remove it."
            )
            findings.append(Finding("caution", "unadjusted_batch", message))
        elif told[0] > _TOLD:
            findings.append(_follows(name, term, told[0], technical=False))
    return findings


def _modelled_columns(obs: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """Those that the user gave a part in the fit."""
    in_formulas = [name for key in ("adjust", "covariates") for name in columns_read(obs, settings.get(key), key)]
    named = [name for key in ("capture_time", "sample_key", "survival") for name in as_names(settings.get(key))]
    return in_formulas + named


def _unit(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-30)


def _follows(name: str, term: str, share: float, *, technical: bool) -> Finding:
    message = f"obs[{name!r}] explains {share:.0%} of the order. If that is not biology, set adjust={term!r}."
    return Finding("caution" if technical else "note", "follows_column", message)
