"""Putting the page together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
from anndata import AnnData

from credtime.blocks import Blocks
from credtime.pl._style import MOST_POINTS, thin
from credtime.report._fit_sections import fit_sections
from credtime.report._gene_sections import gene_sections
from credtime.report._results import Results
from credtime.results.stored import read_diagnostics

_MEANINGS = {
    "good": "No check found a reason to doubt this fit.",
    "caution": "The fit can be used, with the reservations below.",
    "unreliable": "Do not rely on these times, or on the gene tests that follow from them.",
    "unchecked": "These times were made elsewhere, so they are taken as exact. If they were inferred from these same "
    "genes, the p-values below are too small.",
}
_MEASURES = {
    "held_out_variance": "share of held-out genes' variance explained",
    "fold_agreement": "correlation between gene folds",
    "worst_fold_agreement": "the same for the worst fold",
    "median_width": "median width of the intervals",
    "depth_correlation": "correlation with sequencing depth",
    "gap": "gap between islands of cells",
    "rhat_max": "largest R-hat",
    "ess_median": "effective draws, median cell",
    "ess_min": "effective draws, worst cell",
    "bound": "evidence lower bound",
}
_MOST_LETTERS = 300


def render(
    results: Results,
    title: str,
    *,
    basis: str | None,
    color: str | None,
    notes: Sequence[str] = (),
    files: Sequence[str] = (),
) -> str:
    """The page. ``notes`` adds to the stored ones, and ``files`` names those that it is written with."""
    diagnostics = None if results.fit is None else read_diagnostics(results.fit)
    findings = [] if diagnostics is None else list(diagnostics.findings)
    measures = {} if diagnostics is None else diagnostics.measures
    records = ({} if results.fit is None else {results.key: results.fit}) | dict(results.following)
    stored = [str(note) for record in records.values() for note in record["notes"]]
    sample = replace(results, adata=_sample(results.adata, records))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("credtime.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render(
        title=title,
        summary=results.summary(),
        files=files,
        verdict={
            "level": results.verdict,
            "meaning": _MEANINGS[results.verdict],
            "findings": sorted(findings, key=lambda f: ("unreliable", "caution", "note").index(f.level)),
            "measures": {
                _MEASURES.get(name, name.replace("_", " ")): _number(value) for name, value in measures.items()
            },
        },
        sections=[*fit_sections(results, sample, basis, color), *gene_sections(results, sample)],
        notes=[
            note for note in dict.fromkeys([*notes, *stored]) if not note.endswith(tuple(f.message for f in findings))
        ],
        settings=_settings(records),
    )


def _sample(adata: AnnData, records: Mapping[str, Mapping[str, Any]]) -> AnnData:
    """As many cells as a plot can show, read in one pass. Otherwise each gene's plot would cost a pass."""
    if adata.n_obs <= MOST_POINTS:
        return adata
    keep = np.isin(np.arange(adata.n_obs), thin(adata.n_obs, MOST_POINTS))
    layers = {record["settings"].get("layer") for record in records.values()} - {None}
    matrices = {name: adata.X if name == "X" else adata.layers.get(name) for name in layers}
    matrices = {name: Blocks.of(matrix).rows(keep).load() for name, matrix in matrices.items() if matrix is not None}
    obsm = {name: values[keep] for name, values in adata.obsm.items()}
    main = matrices.pop("X", None)
    return AnnData(main, adata.obs[keep], adata.var, dict(adata.uns), obsm=obsm, varm=dict(adata.varm), layers=matrices)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _settings(records: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    lines = {}
    for key, record in records.items():
        given = {
            name: value for name, value in record["settings"].items() if not isinstance(value, np.bool_ | bool) or value
        }
        label = key if key == record["model"] else f"{record['model']} ({key})"
        lines[label] = ", ".join(f"{name} = {_plain(value)}"[:_MOST_LETTERS] for name, value in sorted(given.items()))
    for record in list(records.values())[:1]:
        lines["versions"] = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return lines


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
