"""One gene's least-squares curve under each of several sets of times, for plots."""

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.genes.curves import basis_size, roughness
from credtime.genes.switches.dictionary import Dictionary
from credtime.genes.switches.sigmoid import Form, Problem


def refit_curves(
    values: Array, times: Array, period: float | None, sigmoid: bool, baseline: bool
) -> tuple[Array, Array]:
    """A grid over the first column of ``times`` (cells × sets), and the sigmoid or spline for each set on it."""
    origin, span = (0.0, period) if period else (times[:, 0].min(), np.ptp(times[:, 0]))
    grid = np.linspace(0, 1, 200)
    values = values.astype(float)
    scaled = np.clip((times.T.astype(float) - origin) / span, 0, 1)
    if sigmoid:
        return origin + span * grid, _sigmoids(values, scaled, grid, Form(baseline, bool(period)))
    size = basis_size(len(values))
    curves = []
    for time in scaled:
        basis = spline_basis(time, size, periodic=bool(period))
        curves.append(np.linalg.solve(basis.T @ basis + roughness(size, bool(period)), basis.T @ values))
    on_grid = np.array(curves) @ spline_basis(grid, size, periodic=bool(period)).T
    return origin + span * grid, np.clip(on_grid, values.min(), values.max())


def _sigmoids(values: Array, times: Array, knots: Array, form: Form) -> Array:
    """Each set of times is a gene of its own, with every cell at its nearest knot."""
    nearest = np.rint(times * (len(knots) - 1)).astype(int)
    cells, first, second = (
        np.array([np.bincount(at, values**power, len(knots)) for at in nearest]) for power in range(3)
    )
    return Dictionary.of(knots, form).fit(Problem.weighted(first, second, cells, knots, form)).at(knots, form.periodic)
