"""Every model, by name. The command line, `project`, the gene tests and the report find them here."""

from enum import Flag, auto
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


class Trait(Flag):
    """What a fit holds beyond times and fates. Each brings its own plots, sections of the report or further steps."""

    NONE = 0
    EMBEDDING = auto()  # it reads an embedding, and no genes
    DRAWN_CURVES = auto()  # posterior draws of whole curves
    MARKERS = auto()  # a panel of genes, each with the time of its switch or peak
    BRANCH_SCORES = auto()  # a ranking of the genes that tell its lineages apart
    INTERACTIONS = auto()  # its own test of whether a gene's course depends on a covariate
    SPLINES = auto()  # those courses are curves, not straight lines


TRAITS = {
    "ouija": Trait.MARKERS | Trait.DRAWN_CURVES,
    "pseudogp": Trait.EMBEDDING | Trait.DRAWN_CURVES,
    "mfa": Trait.BRANCH_SCORES,
    "phenopath": Trait.INTERACTIONS,
    "cgplvm": Trait.INTERACTIONS | Trait.SPLINES,
}


def has_trait(name: str | None, trait: Trait) -> bool:
    return trait in TRAITS.get(name or "", Trait.NONE)


def models_with(trait: Trait) -> list[str]:
    return [name for name in MODELS if has_trait(name, trait)]


def model_class(name: str) -> "type[Model]":
    return resolve_name(MODELS[name])
