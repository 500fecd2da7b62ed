"""Look among the cells' metadata for something technical that the order follows."""

import re

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.fit import Finding
from credtime.numerics.ranks import ranks
from credtime.prepare.formula.design import columns_read
from credtime.prepare.formula.grammar import quote
from credtime.prepare.nuisance.batches import effects_on_points
from credtime.prepare.recipe import Prepared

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


def check_columns(prepared: Prepared, time: Array) -> list[Finding]:
    """``time`` is every cell's."""
    sample = prepared.sample
    obs, time, points = prepared.data.obs.iloc[sample.position], time[sample.position], sample.coordinates[0]
    adjusted = columns_read(obs, prepared.settings["adjust"], "adjust")
    targets = np.column_stack([ranks(time), points[:, :3]])
    targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-30)
    findings, suspects = [], []
    for label, values in obs.items():
        name = str(label)
        if name in adjusted or ((_DEPTH.search(name) or _EXPECTED.search(name)) and not _QUALITY.search(name)):
            continue
        codes, levels = pd.factorize(values.astype(str) if values.dtype == object else values, use_na_sentinel=False)
        if 2 <= len(levels) <= min(_MOST_GROUPS, len(obs) / _CELLS_IN_A_GROUP):
            groups = np.eye(len(levels), dtype=np.float32)[codes]
            told = np.square(groups.T @ targets).T @ (1 / groups.sum(axis=0)) / len(obs)
            if told.max() > _TOLD:
                suspects.append((told, name, groups, values.dtype.kind in "iuf"))
        elif values.dtype.kind in "iuf" and len(levels) > 2 and values.notna().all():
            told = (targets[:, 0] @ ranks(values.to_numpy(float)) / len(obs)) ** 2 * 12
            if told > _TOLD:
                findings.append(_follows(name, quote(name), told, technical=bool(_QUALITY.search(name))))
    for told, name, groups, is_number in sorted(suspects, key=lambda suspect: -suspect[0].max())[:_MOST_SUSPECTS]:
        term = f"C({quote(name)})" if is_number else quote(name)
        effects = effects_on_points(points, groups[:, 1:] - groups[:, 1:].mean(axis=0), 0, asked=False)
        if effects.removed > max(effects.kept, _LARGE_SHIFT):
            message = (
                f"The groups of obs[{name!r}] each hold the same process, shifted apart as batches are. The fit may "
                f"follow that shift. Unless it is the process, set adjust={term!r} to remove it."
            )
            findings.append(Finding("caution", "unadjusted_batch", message))
        elif told[0] > _TOLD:
            findings.append(_follows(name, term, told[0], technical=False))
    return findings


def _follows(name: str, term: str, share: float, *, technical: bool) -> Finding:
    message = f"obs[{name!r}] explains {share:.0%} of the order. If that is not biology, set adjust={term!r}."
    return Finding("caution" if technical else "note", "follows_column", message)
