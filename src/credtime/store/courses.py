"""The fitted courses of genes under a stored `phenopath` or `cgplvm` fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.errors import InputError, listing
from credtime.models.interactions.cgplvm.model import N_SPLINES
from credtime.models.registry import Trait, has_trait, models_with
from credtime.numerics.lookup import first_positions
from credtime.store.records import read_genes, read_record


def read_term(adata: AnnData, key: str, term: str | None) -> tuple[Mapping[str, Any], int, pd.DataFrame]:
    """The record, the position of a term, and its rows of the gene table. By default, the term with the most hits."""
    record = read_record(adata, key, *models_with(Trait.INTERACTIONS))
    genes = read_genes(adata, key)
    terms = list(record["state"]["shown"]["terms"])
    if "term" in genes:
        genes = genes[genes["dimension"].to_numpy() == 0]
    if term is None:
        hits = genes["term"][genes["significant"].to_numpy()].value_counts() if "term" in genes else pd.Series()
        term = str(hits.idxmax()) if hits.sum() else terms[0]
    matches = [j for j, name in enumerate(terms) if term in (name, name.partition("[T.")[0])]
    if len(matches) != 1:
        raise InputError(f"term={term!r} is not one of the fit's terms, which are {listing(terms)}.")
    return record, matches[0], genes[(genes["term"] == terms[matches[0]]).to_numpy()] if "term" in genes else genes


def fitted_positions(record: Mapping[str, Any], names: pd.Index) -> Array:
    """Where these genes are among those of the fit, or -1."""
    return first_positions(pd.Index(record["state"]["recipe"]["expression"]["genes"]), names.astype(str))


def courses(record: Mapping[str, Any], term: int, genes: Array, time: Array) -> Array:
    """Log expression at a low and a high value of the term, 2 × times × genes, with all else at its average."""
    state = record["state"]
    main, varying = state["shown"]["main"][term], state["shown"]["varying"][term]
    coefficients, scaling = state["coefficients"][genes], state["scaling"]
    if has_trait(record["model"], Trait.SPLINES):
        basis = spline_basis(time, N_SPLINES)
    else:
        basis = np.outer(time, np.arange(record["settings"]["dimensions"]) == 0)
    nuisance = np.zeros((2, len(state["explained"])))
    first = len(state["adjust_sd"])
    own = slice(first, first + main.shape[1])
    nuisance[:, 0], nuisance[:, 1:][:, own] = 1, main - scaling["centre"][own]
    design = np.array([np.kron(np.r_[1, row], basis) for row in varying]) - (nuisance @ state["explained"])[:, None]
    return (nuisance @ scaling["shift"][:, genes])[:, None] + design @ coefficients.T * scaling["sd"][genes]
