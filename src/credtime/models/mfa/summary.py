"""What an `mfa` fit tells the user: the gene table, the measures and the findings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.graph import WIDE_GAP
from credtime.errors import listing
from credtime.fit import Diagnostics, Finding
from credtime.labels import TRUNK
from credtime.models.mfa.dropout import dropout_rate
from credtime.models.mfa.features import Features, learn_features
from credtime.models.mfa.inference import Optimum, fit_genes
from credtime.models.mfa.model import Model
from credtime.models.mfa.selection import Candidate, smooth_courses
from credtime.models.mfa.start import Start
from credtime.models.nuisance import shift_beside
from credtime.prepare.recipe import Prepared

_FLAT = 0.01
_FAINT = 1.15  # pure noise stays below this `Start.signal`
_STILL_MOVING = 0.1  # of the last pass, which leaves about a fifth of its own change to go
_SURE_SUPPORT = 0.9


def gene_table(model: Model, fitted: Features, rows: Array | slice, moments: Array, prepared: Prepared) -> pd.DataFrame:
    """Regress every gene that varies on the cells, so that those which the fit left out are ranked too.

    ``fitted`` has the cells in the order of ``rows``.
    """
    expression, names, genes = prepared.data.expression, prepared.data.gene_names, prepared.used
    assert expression is not None
    if len(genes) < expression.survey.varies.sum():
        genes, design = np.flatnonzero(expression.survey.varies), prepared.cells.design
        find_shift = partial(shift_beside, design=design, state=smooth_courses(moments) if design.size else design)
        options = {"zero_inflated": fitted.masked, "detections": fitted.detections}
        data = learn_features(expression.logged(genes), design, find_shift, **options)
    else:  # damping moves a part of each gene into the others
        data, moments = fitted.damped(None), moments[rows]
    if model.has_trunk:  # under a tight prior on θ, a steep slope that all lineages share would pass for branching
        model = replace(model, shared=_FLAT)
    at = fit_genes(replace(model, anchor=None, signs=None), data, moments, learn=False)[1]
    slopes = at.coefficients[0, : len(genes), model.slopes] * (data.positive or data.values.scaling).sd[:, None]
    # With zero inflation, a gene may branch in its values or in how often it is seen.
    score = (1 / at.tie[0]).reshape(-1, len(genes)).max(axis=0) * (model.branches > 1)
    columns = {f"slope_{arm}": slope for arm, slope in zip(_arms(model), slopes.T, strict=True)}
    table = pd.DataFrame({"branch_score": score} | columns, genes).reindex(range(len(names)), fill_value=0.0)
    table["used"] = table.index.isin(prepared.used)
    status = np.where(table["used"], 0, np.where(table.index.isin(genes), 1, 2))
    table["status"] = pd.Categorical.from_codes(status, ["fitted", "left out", "constant"])
    return table.set_axis(names)


def dropout(logged: Array, design: Array, fit: Candidate) -> dict[str, float]:
    found = dropout_rate(logged, np.hstack([smooth_courses(fit.moments), design]))
    return dict(zip(("dropout_rate", "dropout_rate_lower", "dropout_rate_upper"), found, strict=True))


def settling(optimum: Optimum) -> Diagnostics:
    message = "The lineages were still moving when the passes ran out. Compare runs with other seeds."
    findings = [Finding("caution", "not_converged", message)] if optimum.change > _STILL_MOVING else []
    return Diagnostics(findings, {"passes": optimum.passes, "last_change": optimum.change})


def lineage_findings(fit: Candidate, asked: int | None, evidence: pd.DataFrame | None) -> list[Finding]:
    names = fit.optimum.model.names
    reason = "too few cells, or had no end of its own"
    if evidence is not None and evidence["support"].max() < _SURE_SUPPORT:
        support = ", ".join(f"{n} has {p:.0%}" for n, p in evidence["support"].nlargest(2).items())
        message = f"The number of lineages is in doubt. Of the support, {support}. Compare both with branches=."
        return [Finding("caution", "lineages_in_doubt", message)]
    if asked is not None and len(names) < asked:
        message = (
            f"The data supports {len(names)} of the {asked} lineages asked for. An unsupported lineage held {reason}, "
            f"and is left out. Set branches={len(names)}, or try ct.tl.trajectory, whose lineages can bend."
        )
        return [Finding("caution", "unsupported", message)]
    if weak := [name for name, ok in zip(names, fit.ends.are_distinct, strict=True) if not ok]:
        message = (
            f"Unsupported: {', '.join(weak)} held {reason}. The published model keeps every lineage, so do not "
            "trust these fates. Ask for fewer branches, or set published=False."
        )
        return [Finding("unreliable", "unsupported", message)]
    return []


def shape_findings(start: Start) -> list[Finding]:
    found = []
    if start.signal < _FAINT:
        message = (
            "The genes vary together no more than pure noise would, so the order may mean nothing. "
            "Check layer= and mask_var=."
        )
        found.append(Finding("unreliable", "no_signal", message))
    if start.graph.gap > WIDE_GAP:
        message = (
            f"Some cells lie {start.graph.gap:.1f} times further from all the rest than neighbours usually are, so "
            "their place on the fork is a guess. Leave out unrelated cell types, or set adjust= for batches."
        )
        found.append(Finding("caution", "gap", message))
    return found


def prior_findings(optimum: Optimum, genes: pd.Index) -> list[Finding]:
    """Whether a stated slope came out with the other sign."""
    model = optimum.model
    if model.signs is None:
        return []
    # With zero inflation, a gene's values and detections count together.
    agreement = (model.signs * optimum.at.coefficients[0, :, model.slopes]).reshape(-1, len(genes), model.n_arms)
    against = [f"{genes[gene]} on {_arms(model)[arm]}" for gene, arm in np.argwhere(agreement.sum(axis=0) < 0)]
    message = f"The data runs against branch_genes= for {listing(against, 5)}. Check those genes and the root."
    return [Finding("caution", "against_priors", message)] if against else []


def _arms(model: Model) -> list[str]:
    return [TRUNK, *model.names] if model.has_trunk else list(model.names)
