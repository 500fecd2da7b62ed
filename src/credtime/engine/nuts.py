"""The No-U-Turn sampler, through nutpie. No other file knows that library."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.engine.optimise import Density
from credtime.machine import in_parallel


class Effort(NamedTuple):
    """For each chain, under nutpie's names."""

    tune: int
    draws: int
    maxdepth: int  # a path has fewer than 2^maxdepth steps
    target_accept: float = 0.8


class Chains(NamedTuple):
    draws: Array  # chain × draw × parameter
    divergences: int


def sample(density: Density, starts: Sequence[Array], effort: Effort, seed: int) -> Chains:
    """One chain from each start.

    The density should be near standard normal already, which is why a short tuning is enough.
    """
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ announces its next version
        import nutpie  # noqa: F401

    seeds = np.random.default_rng(seed).integers(2**62, size=len(starts)).tolist()
    chains = list(in_parallel(partial(_chain, density, effort), list(zip(starts, seeds, strict=True))))
    return Chains(np.array([chain.draws for chain in chains]), sum(chain.divergences for chain in chains))


def _chain(density: Density, effort: Effort, job: tuple[Array, int]) -> Chains:
    # One chain a call, since nutpie does not tell its callback which chain it wants a start for.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    (start, seed), tune = job, effort.tune
    model = from_pyfunc(
        len(start),
        lambda: density,
        lambda *_: lambda position: {"position": np.array(position)},
        [np.dtype(float)],
        [start.shape],
        ["position"],
        make_initial_point_fn=lambda _: start.copy(),
    )
    trace: Any = nutpie.sample(
        model, chains=1, seed=seed, progress_bar=False, return_raw_trace=True, **effort._asdict()
    )
    (positions,), (statistics,) = trace.get_arrow_trace()
    if positions.num_rows < tune + effort.draws:  # nutpie swallows the interrupt, and returns what it has
        raise KeyboardInterrupt
    position, diverged = _column(positions, "position"), _column(statistics, "diverging")
    return Chains(position.flatten().to_numpy().reshape(-1, len(start))[tune:], sum(diverged.to_pylist()[tune:]))


def _column(batch: Any, name: str) -> Any:
    import pyarrow

    return pyarrow.array(batch.column(name))
