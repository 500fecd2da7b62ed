"""What an `mfa` fit tells the user: the gene table and the findings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.data.ranks import ranks
from credtime.engine.graph import WIDE_GAP
from credtime.fit import ARBITRARY_DIRECTION, Finding
from credtime.models.mfa.draft import LATE_ROOT, Draft
from credtime.models.mfa.engines import fit_genes
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Model

_FLAT = 0.01
_FAINT = 1.15  # pure noise stays below this `Draft.strength`


def lineage_names(count: int) -> list[str]:
    return [f"lineage_{i + 1}" for i in range(count)]


def gene_table(
    model: Model, data: Features, moments: Array, names: pd.Index, varying: Array, used: Array
) -> pd.DataFrame:
    """Regress every gene that varies on the fitted cells, so that those which the fit left out are ranked too."""
    if model.has_trunk:  # under a tight prior on θ, a steep slope that all lineages share would pass for branching
        model = replace(model, shared=_FLAT, anchor=None)
    at = fit_genes(model, data, moments, learn=False)[1]
    n_genes = len(varying)
    sd = (data.positive or data.values.scaling).sd
    slopes = at.coefficients[0, :n_genes, model.slopes] * sd[:, None]
    # With zero inflation, a gene may branch in its values or in how often it is seen.
    score = (1 / at.tie[0]).reshape(-1, n_genes).max(axis=0) * (model.branches > 1)
    arms = ["trunk"] * model.has_trunk + lineage_names(model.branches)
    columns = {"branch_score": score} | {f"slope_{arm}": slope for arm, slope in zip(arms, slopes.T, strict=True)}
    table = pd.DataFrame(columns, index=varying).reindex(range(len(names)), fill_value=0.0)
    table["used"] = table.index.isin(used)
    status = np.where(table["used"], 0, np.where(table.index.isin(varying), 1, 2))
    table["status"] = pd.Categorical.from_codes(status, ["fitted", "left out", "constant"])
    return table.set_axis(names)


def findings(fit: Draft, asked: int, time: Array, root: Array | None) -> list[Finding]:
    found = _lineage_findings(fit, asked)
    if fit.strength < _FAINT:
        message = (
            "The genes vary together no more than pure noise would, so the order may mean nothing. "
            "Check layer= and mask_var=."
        )
        found.append(Finding("unreliable", "no_signal", message))
    if fit.support.gap > WIDE_GAP:
        message = (
            f"Some cells lie {fit.support.gap:.1f} times further from all the rest than neighbours usually are, so "
            "their place on the fork is a guess. Leave out unrelated cell types, or set adjust= for batches."
        )
        found.append(Finding("caution", "gap", message))
    if root is None:
        return [*found, ARBITRARY_DIRECTION]
    if (before := float(np.median(ranks(time)[root]))) > LATE_ROOT:
        message = (
            f"{before:.0%} of the cells come before the root, so the fork does not start there. "
            "Check root=, or use ct.tl.trajectory, whose lineages can bend."
        )
        found.append(Finding("caution", "late_root", message))
    return found


def _lineage_findings(fit: Draft, asked: int) -> list[Finding]:
    kept = fit.optimum.model.branches
    reason = "too few cells, or had no end of its own"
    if kept < asked:
        message = (
            f"The data supports {kept} of the {asked} lineages asked for. An unsupported lineage held {reason}, "
            f"and is left out. Set branches={kept}, or try ct.tl.trajectory, whose lineages can bend."
        )
        return [Finding("caution", "unsupported", message)]
    if weak := [name for name, ok in zip(lineage_names(kept), fit.support.holds, strict=True) if not ok]:
        message = (
            f"Unsupported: {', '.join(weak)} held {reason}. The published model keeps every lineage, so do not "
            "trust these fates. Ask for fewer branches, or set published=False."
        )
        return [Finding("unreliable", "unsupported", message)]
    return []
