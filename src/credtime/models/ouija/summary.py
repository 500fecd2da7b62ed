"""What an `ouija` fit tells the user of its markers and its chains."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import expit

from credtime.arrays import Array
from credtime.engine.sampling.convergence import check_chains
from credtime.engine.sampling.orders import Search
from credtime.fit import Diagnostics, Finding, central_interval
from credtime.models.ouija.curves import BASELINE, HEIGHT, ONSET, RATE, RATE_UNIT

_ROUGH_RHAT = 1.2

ADVICE = "Add markers, or state their directions with strength=."
ROOT_AGAINST_PRIORS = Finding(
    "caution",
    "root_against_priors",
    "The root lies late in the direction that strength= and switch_time= imply. Time was reversed to start at the "
    "root, so the genes now run against their priors. Check the root and the signs.",
)
SHARED_FACTOR = Finding(
    "caution",
    "shared_factor",
    "The markers vary together apart from time, so a part of the order may be depth or a gene module. The intervals "
    "were widened. Pass the whole matrix and name the markers with genes=, or choose markers of different pathways.",
)


def named_parameters(values: Array, peaks: Array, unit: Array) -> dict[str, Array]:
    """Draws × genes of the parameters that users read."""
    rate = values[:, RATE]
    return {
        "t0": expit(values[:, ONSET]),
        "k": np.where(peaks, np.nan, RATE_UNIT * rate),
        "width": np.where(peaks, np.exp(-rate / 2) / np.sqrt(2 * RATE_UNIT), np.nan),
        "mu0": unit * np.exp(values[:, HEIGHT]) / 2,
        "baseline": unit * np.exp(values[:, BASELINE]).round(12),
    }


def marker_table(
    names: pd.Index, used: Array, constant: Array, peaks: Array, parameters: dict[str, Array], wider: dict[str, Array]
) -> pd.DataFrame:
    """The estimates are from the draws of ``parameters``, and the intervals from the ``wider`` ones."""
    columns = {}
    for name, draws in parameters.items():
        columns[name] = draws.mean(axis=0)
        if name in ("t0", "k"):
            columns[f"{name}_lower"], columns[f"{name}_upper"] = central_interval(wider[name].T)
    status, kind = np.zeros(len(names), int), np.full(len(names), -1)
    status[used], status[constant], kind[used] = 1, 2, peaks
    table = pd.DataFrame(columns, used).reindex(range(len(names))).set_axis(names)
    table.insert(0, "used", status == 1)
    table.insert(1, "status", pd.Categorical.from_codes(status, ["not in the panel", "ok", "constant"]))
    table.insert(2, "kind", pd.Categorical.from_codes(kind, ["switch", "transient"]))
    return table


def check_curves(draws: Array, search: Search, statistics: Mapping[str, Array]) -> Diagnostics:
    """The cells' own noise can hide chains that disagree about the curves, so those are checked too."""
    onsets = draws[:, :, ONSET]
    chains = check_chains(onsets)
    measures = {"rhat_max_switch_times": chains["rhat_max"], "ess_min_switch_times": chains["ess_min"]}
    measures |= search.measures
    if "diverging" in statistics:
        measures["divergences"] = int(statistics["diverging"].sum())
    findings = []
    if search.is_rivalled:
        message = (
            f"A different order fits almost as well: it is {search.gap:.1f} log units below the best, and "
            f"correlates with it at {search.correlation:.2f}. The intervals may not include it. {ADVICE}"
        )
        findings.append(Finding("caution", "rival_order", message))
    share = measures.get("divergences", 0) / np.prod(draws.shape[:2])
    if share > 0.05:
        message = f"{share:.0%} of the sampler's paths diverged, so the intervals may be too narrow. {ADVICE}"
        findings.append(Finding("caution", "divergences", message))
    if chains.verdict == "unreliable":
        # A gene that hardly changes has no switch time to agree on, and a large panel always has some.
        surest = onsets[:, :, np.argsort(onsets.var(axis=(0, 1)))[:20]]
        message = f"The chains disagree about some switch times (R-hat up to {chains['rhat_max']:.2f})"
        if check_chains(surest).verdict == "unreliable":
            findings.append(Finding("caution", "switch_times_disagree", f"{message}. {ADVICE}"))
        else:
            findings.append(Finding("note", "switch_times_disagree", f"{message}, but not about the surest ones."))
    elif chains["rhat_max"] > _ROUGH_RHAT:
        message = (
            f"The chains mix slowly for some switch times (R-hat up to {chains['rhat_max']:.2f}), so the ends of their "
            "intervals are rough. The cells' times are checked apart from this."
        )
        findings.append(Finding("note", "rough_switch_times", message))
    return Diagnostics(findings, measures)
