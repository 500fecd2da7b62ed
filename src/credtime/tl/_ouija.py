"""Pseudotime from a panel of marker genes."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Scale
from credtime.errors import InputError
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.genes import Mask
from credtime.inputs.markers import Priors, choose_panel, read_beliefs, usable_markers
from credtime.inputs.modalities import by_modality, read_modalities, with_tables, without_other_features
from credtime.models.ouija.adapter import Ouija
from credtime.models.ouija.model import Family
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed


def ouija(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    strength: Priors | None = None,
    switch_time: Priors | None = None,
    transient: Sequence[str] | None = None,
    modalities: str | Sequence[str] | None = None,
    root: CellSpec | None = None,
    published: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells by a panel of marker genes, each of which switches or peaks once.

    Writes the estimate and its 95% interval to ``obs``, the draws to ``obsm`` and the gene table to ``varm``.

    Args:
        adata: Counts, linear values or logs that have not been scaled.
        genes: The markers, by name or id. By default those of ``mask_var``, or else all genes.
        strength: Priors on how steeply genes switch, as gene → mean or (mean, sd). 10 is a clear rise, −10 a fall.
        switch_time: Priors on when genes switch or peak, from 0 to 1, as gene → mean or (mean, sd).
        transient: The markers that peak.
        modalities: Tables in ``obsm``, such as proteins, whose columns may be markers too. Each table has its own depth
            and noise. So do named features of the main matrix that are not genes, such as antibodies.
        root: A cell, ``"column=value"`` or a gene that is high at the start. It only sets the direction.
        published: Fit the R package's model, faults included, to reproduce a paper.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The markers as a mask or a column of ``var``, in place of ``genes``.
        adjust: A formula of nuisance columns of ``obs``, such as ``"batch"``.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default told from the values.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its gene table has the switch or peak time ``t0`` and the strength ``k``, each with ``_lower`` and
        ``_upper``, a peak's ``width``, ``mu0`` (half the rise) and ``baseline``.

    Example:
        >>> adata = ct.datasets.myoblasts()
        >>> strength = {"CDK1": -10, "ID1": -10, "MYOG": 10, "MEF2C": 10, "MYH3": 10}
        >>> fit = ct.tl.ouija(adata, genes=list(strength), strength=strength)
    """
    job = Job.begin(adata, "ouija", key_added, rng)
    features = with_tables(adata, as_names(modalities))
    panel, notes = choose_panel(features, genes, mask_var)
    if genes is None and mask_var is None:
        panel = without_other_features(features, panel)
    panel, n_genes = by_modality(features, panel)
    beliefs, peaks = read_beliefs(features, panel, strength, switch_time, transient)
    others, known = read_modalities(adata, features, panel[n_genes:])
    if published and others:
        raise InputError(
            f"The published model has one kind of noise, and {others[0].name!r} needs its own. Drop either."
        )
    job = job.read(root, layer, scale, np.isin(np.arange(adata.n_vars), panel[:n_genes]))
    expression = job.data.expression
    assert expression is not None
    named = (genes is not None) | peaks | ~np.isnan(beliefs.strength[:, 0]) | ~np.isnan(beliefs.switch_time[:, 0])
    varies, findings = usable_markers(expression, panel[:n_genes], named[:n_genes], len(panel) - n_genes)
    kept = np.r_[varies, np.ones(len(panel) - n_genes, bool)]
    names = features.var_names[panel[kept]].to_numpy(object)
    family: Family = "published" if published else "counts" if expression.scale == "counts" else "hurdle"
    settings = {
        "genes": names,
        "strength": None if strength is None else dict(strength.items()),
        "switch_time": None if switch_time is None else dict(switch_time.items()),
        "transient": as_names(transient) or None,
        "modalities": as_names(modalities) or None,
        "published": published,
    }
    model = Ouija(family, names, peaks[kept], beliefs.take(kept), others, constant=panel[~kept])
    used = panel[:n_genes][varies]
    return job.run(
        model, settings, panel=used, mask_var=mask_var, adjust=adjust, known=known, notes=notes, findings=findings
    )
