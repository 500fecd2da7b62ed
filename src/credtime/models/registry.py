"""Every model, by name. The command line, `project`, the gene tests and the report find them here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from credtime.engine.contract import Model

# As text, so that the command line's help loads none of them.
MODELS = {
    "trajectory": "credtime.models.trajectory.model:Trajectory",
    "ouija": "credtime.models.ouija.adapter:Ouija",
    "pseudogp": "credtime.models.pseudogp.adapter:PseudoGP",
    "mfa": "credtime.models.mfa.adapter:MFA",
    "phenopath": "credtime.models.interactions.phenopath.adapter:PhenoPath",
    "cgplvm": "credtime.models.interactions.cgplvm.adapter:CGPLVM",
}


def model_class(name: str) -> "type[Model]":
    return resolve_name(MODELS[name])
