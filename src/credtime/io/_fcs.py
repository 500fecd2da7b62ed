"""Flow and mass cytometry."""

import re
import struct
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.inputs.matrices import CYTOMETRY
from credtime.io._files import reading
from credtime.runtime.machine import require_memory
from credtime.runtime.progress import log

_NOT_A_MARKER = re.compile(
    r"time|[fs]sc?([\W_].*)?|(event|cell)[\W_]?(length|#|number)|center|offset|width|residual|file[\W_]?num\w*",
    re.IGNORECASE,
)
_METAL = re.compile(r"\(?[A-Z][a-z]?\d{2,3}\)?D[id]")
_MASS_COFACTOR, _FLOW_COFACTOR = 5, 150  # the usual ones: Nowicka et al. (2017), F1000Research 6:748


def read_fcs(path: Path) -> AnnData:
    """X holds the values as measured, and the layer ``arcsinh`` the same on the scale on which they are analysed."""
    import flowio

    require_memory(6.0 * path.stat().st_size, f"Reading {path}", "Export fewer events.")
    with reading(path, "an FCS file", flowio.exceptions.FlowIOException, struct.error, IndexError):
        with path.open("rb") as file:
            flow = flowio.FlowData(file)
        events = pd.DataFrame(flow.as_array().astype(np.float32), columns=flow.pnn_labels)
        events.index = events.index.astype(str).astype(object)
        is_marker = np.array([not _NOT_A_MARKER.fullmatch(channel) for channel in events])
        unmixed = _compensated(events, flow.text.get("spillover") or flow.text.get("spill"))
    names = [label.strip() or channel for label, channel in zip(flow.pns_labels, flow.pnn_labels, strict=True)]
    var = pd.DataFrame({"channel": flow.pnn_labels}, pd.Index(names, dtype=object))[is_marker]
    cofactor = _MASS_COFACTOR if any(map(_METAL.match, flow.pnn_labels)) else _FLOW_COFACTOR
    log.info(f"{path.name}: the layer {CYTOMETRY!r} holds arcsinh(value / {cofactor}), after any stored compensation.")
    layers = {CYTOMETRY: np.arcsinh(unmixed[:, is_marker] / cofactor)}
    return AnnData(events.to_numpy()[:, is_marker], events.loc[:, ~is_marker].copy(), var, layers=layers)


def _compensated(events: pd.DataFrame, spillover: str | None) -> Array:
    """The keyword lists a count, that many channels, and then the share of each dye that each channel sees."""
    values = events.to_numpy(copy=True)
    count, *fields = (spillover or "0").split(",")
    at = events.columns.get_indexer([channel.strip() for channel in fields[: int(count)]])
    if len(at) and (at >= 0).all():  # an export that is already compensated renames its channels
        shares = np.array(fields[len(at) :], float).reshape(len(at), len(at))
        values[:, at] = values[:, at] @ np.linalg.inv(shares)
    return values
