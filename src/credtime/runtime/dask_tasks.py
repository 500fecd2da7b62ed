"""Dask's tasks, run here or on a cluster. Dask is imported only once there are any."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from credtime.runtime.progress import tracked, tracking

_FAN_IN = 8


def delayed(work: Callable[..., Any]) -> Any:
    import dask

    return dask.delayed(work, pure=False)


def has_cluster() -> bool:
    import dask

    return dask.config.get("scheduler", None) in ("dask.distributed", "distributed")


def persisted(tasks: Sequence[Any]) -> Sequence[Any]:
    """The tasks, with their results kept on the cluster's workers."""
    import dask

    return dask.persist(*tasks)


def computed(tasks: Sequence[Any]) -> Iterator[Any]:
    """Each task's result, in order. From a cluster they are fetched one by one, so they need not all fit here."""
    if has_cluster():
        import distributed

        futures = deque(distributed.get_client().compute(list(tasks)))
        return tracked((futures.popleft().result() for _ in tasks), len(tasks))
    import dask.callbacks

    with tracking() as move:

        def after_task(_key: Any, _result: Any, _graph: Any, state: dict[str, Any], _worker: Any) -> None:
            move(len(state["finished"]), sum(len(state[kind]) for kind in ("finished", "running", "ready", "waiting")))

        with dask.callbacks.Callback(posttask=after_task):
            return iter(dask.compute(*tasks))


def total(add: Callable[..., Any], tasks: Sequence[Any]) -> Any:
    """The sum of the tasks' results, made on the workers."""
    receipts = [delayed(_nothing)(task) for task in tasks]  # to show progress by
    while len(tasks) > 1:
        tasks = [delayed(add)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
    return list(computed([*receipts, *tasks]))[-1]


def _nothing(_: Any) -> None:
    return None
