"""What all simulators share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_count
from credtime.errors import InputError


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        require_count(name, count)


def check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name}={share!r} is not a share of the genes. Give a number from 0 to 1.")


def assemble(values: Any, obs: Mapping[str, Any], var: Any) -> AnnData:
    """Name the cells and the genes, and as the root the cell that is 1% along ``obs["true_time"]``."""
    n_cells, n_genes = values.shape
    cells, genes = [f"cell{i}" for i in range(n_cells)], [f"gene{i}" for i in range(n_genes)]
    root = cells[np.argsort(obs["true_time"])[n_cells // 100]]
    return AnnData(values, pd.DataFrame(obs, cells), pd.DataFrame(var).set_axis(genes), uns={"root": root})
