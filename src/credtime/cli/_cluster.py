"""Joining a Dask cluster."""

import asyncio
import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from credtime.errors import InputError
from credtime.runtime.progress import log

_SECONDS_TO_ANSWER = 4
_SECONDS_FOR_A_WORKER = 10
_SAME = "Install the same versions of Python, dask, distributed and credtime here and on the cluster."


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Make the scheduler at this address, if there is one, compute all Dask arrays."""
    if address is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.versions import VersionMismatchWarning
    except ImportError as error:
        raise InputError("--scheduler needs Dask's distributed: pip install distributed.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures come back here as exceptions
    warnings.simplefilter("always", VersionMismatchWarning)
    try:
        with _understood(address):
            asyncio.run(asyncio.wait_for(_greet(address), _SECONDS_TO_ANSWER))
            client = Client(address, timeout=_SECONDS_TO_ANSWER)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler: no Dask scheduler answered at {address} within {_SECONDS_TO_ANSWER} s. "
            "Give the address that 'dask scheduler' prints, such as tcp://HOST:8786."
        ) from error
    with client:
        try:
            with _understood(address):
                client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
                _check_versions(client)
        except TimeoutError as error:
            raise InputError(f"--scheduler: {address} has no workers. Start some with 'dask worker'.") from error
        log.info(f"Computing on {len(client.nthreads())} Dask workers.")
        try:
            yield
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(
                "the cluster lost its scheduler or its workers, perhaps for lack of memory"
            ) from error


@contextmanager
def _understood(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError):
        raise
    except Exception as error:  # versions that are far apart fail in the first calls, in many ways
        raise InputError(f"--scheduler: {address} answered, but was not understood ({error!r}). {_SAME}") from error


def _check_versions(client: Any) -> None:
    """With other versions, tasks cannot be unpacked, and the workers die as they would for lack of memory."""
    found = client.get_versions(packages=["credtime"])
    others = {"the scheduler": found["scheduler"]} | {f"the worker {name}": v for name, v in found["workers"].items()}
    for place, versions in others.items():
        for package, n_parts in {"python": 2, "dask": 3, "distributed": 3, "credtime": 3}.items():
            here, there = (str(side["packages"].get(package) or "missing") for side in (found["client"], versions))
            if here.split(".")[:n_parts] != there.split(".")[:n_parts]:
                raise InputError(f"--scheduler: {package} is {here} here, and {there} on {place}. {_SAME}")


async def _greet(address: str) -> None:
    """The client's own timeout does not cover a port that accepts the call and then says nothing."""
    from distributed import Security
    from distributed.comm import connect

    (await connect(address, **Security().get_connection_args("client"))).abort()
