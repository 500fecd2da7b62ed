"""Flow and mass cytometry."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.inputs.matrices import CYTOMETRY
from credtime.io._channels import are_markers, is_mass_cytometry
from credtime.io._files import reading
from credtime.runtime.machine import require_memory
from credtime.runtime.progress import log

_MASS_COFACTOR, _FLOW_COFACTOR = 5, 150  # the usual ones: Nowicka et al. (2017), F1000Research 6:748


def read_fcs(path: Path) -> AnnData:
    """X holds the values as measured, and the layer ``arcsinh`` the same on the scale on which they are analysed."""
    import flowio

    require_memory(6.0 * path.stat().st_size, f"Reading {path}", "Export fewer events.")
    with reading(path, "an FCS file", flowio.exceptions.FlowIOException, struct.error, IndexError, TypeError):
        flow = _parsed(path)
        events = pd.DataFrame(flow.as_array().astype(np.float32), columns=flow.pnn_labels)
        if len(events) < flow.event_count:
            raise EOFError(f"it has {len(events):,} of its {flow.event_count:,} events")
        events.index = events.index.astype(str).astype(object)
        unmixed = _compensated(events, flow.text.get("spillover") or flow.text.get("spill"))
    channels = flow.pnn_labels
    labels = [label.strip() for label in flow.pns_labels]
    is_marker = are_markers(channels, labels)
    names = pd.Index([label or channel for label, channel in zip(labels, channels, strict=True)], dtype=object)
    if not is_marker.any():
        raise InputError(f"{path} has no marker among its channels, {listing(names)}. Export the stained sample.")
    obs = events.loc[:, ~is_marker].copy()
    if len(obs.columns):
        log.info(f"{path.name}: {listing(names[~is_marker], 60)} are not markers, and go to obs by their channels.")
    var = pd.DataFrame({"channel": channels}, names)[is_marker]
    cofactor = _MASS_COFACTOR if is_mass_cytometry(channels) else _FLOW_COFACTOR
    log.info(f"{path.name}: the layer {CYTOMETRY!r} holds arcsinh(value / {cofactor}), after any stored compensation.")
    layers = {CYTOMETRY: np.arcsinh(unmixed[:, is_marker] / cofactor)}
    return AnnData(events.to_numpy()[:, is_marker], obs, var, layers=layers)


def _parsed(path: Path) -> Any:
    import flowio

    try:
        with path.open("rb") as file:
            return flowio.FlowData(file, ignore_offset_error=True)  # MACSQuant counts one byte past its data
    except flowio.exceptions.MultipleDataSetsError as error:
        raise InputError(f"{path} holds several data sets. Export the one to read as a file of its own.") from error


def _compensated(events: pd.DataFrame, spillover: str | None) -> Array:
    """The keyword lists a count, that many channels, and then the share of each dye that each channel sees."""
    values = events.to_numpy(copy=True)
    count, *fields = (spillover or "0").split(",")
    at = events.columns.get_indexer([channel.strip() for channel in fields[: int(count)]])
    if len(at) and (at >= 0).all():  # an export that is already compensated renames its channels
        shares = np.array(fields[len(at) :], float).reshape(len(at), len(at))
        values[:, at] = values[:, at] @ np.linalg.inv(shares)
    return values
