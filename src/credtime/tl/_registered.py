"""The public function of a registered model that has no file of its own here."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

from anndata import AnnData

from credtime.arrays import Scale
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.genes import Mask
from credtime.models.registry import model_class
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed


def public_function(name: str) -> Callable[..., Fit]:
    """It takes the arguments that all models share, and the fields of the model's dataclass."""
    kind = model_class(name)

    def fit(
        adata: AnnData,
        *,
        root: CellSpec | None = None,
        layer: str | None = None,
        mask_var: Mask = None,
        adjust: Formula | None = None,
        scale: Scale | None = None,
        key_added: str = "pseudotime",
        rng: Seed = 0,
        **options: Any,
    ) -> Fit:
        model = kind(**options)
        job = Job.begin(adata, name, key_added, rng).read(root, layer, scale, mask_var)
        return job.run(model, vars(model), mask_var=mask_var, adjust=adjust)

    shared = list(signature(fit).parameters.values())[:-1]
    own = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in signature(kind).parameters.values()]
    fit.__name__, fit.__doc__ = name, kind.__doc__
    fit.__signature__ = signature(fit).replace(parameters=[*shared, *own])  # type: ignore[attr-defined]
    return fit
