"""Pseudotime from a panel of marker genes."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from credtime.arrays import Scale
from credtime.data.design import Formula
from credtime.data.sampling import Seed
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.genes import Mask
from credtime.inputs.markers import Priors, as_names, choose_panel, read_beliefs, usable_markers
from credtime.models.ouija.adapter import Ouija
from credtime.models.ouija.model import Family
from credtime.models.ouija.prior import Beliefs
from credtime.results.job import Job


def ouija(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    strength: Priors | None = None,
    switch_time: Priors | None = None,
    transient: Sequence[str] | None = None,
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
        root: A cell, ``"column=value"`` or a gene that is high at the start. It only sets the direction.
        published: Fit the R package's model, faults included, to reproduce a paper.
        layer: The layer to read. By default ``"counts"`` if there is one, or else X.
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
    panel, notes = choose_panel(adata, genes, mask_var)
    beliefs, peaks = read_beliefs(adata, panel, strength, switch_time, transient)
    job = job.read(root, layer, scale, mask_var if genes is None else as_names(genes))
    expression = job.data.expression
    assert expression is not None
    named = (genes is not None) | peaks | ~np.isnan(beliefs.strength[:, 0]) | ~np.isnan(beliefs.switch_time[:, 0])
    varies, findings = usable_markers(expression, panel, named)
    names = adata.var_names[panel[varies]].to_numpy(object)
    family: Family = "published" if published else "counts" if expression.scale == "counts" else "hurdle"
    beliefs = Beliefs(beliefs.strength[varies], beliefs.switch_time[varies])
    settings = {
        "genes": names,
        "strength": None if strength is None else dict(strength.items()),
        "switch_time": None if switch_time is None else dict(switch_time.items()),
        "transient": as_names(transient) or None,
        "published": published,
    }
    model = Ouija(family, names, peaks[varies], beliefs, constant=panel[~varies])
    return job.run(
        model, settings, panel=panel[varies], mask_var=mask_var, adjust=adjust, notes=notes, findings=findings
    )
