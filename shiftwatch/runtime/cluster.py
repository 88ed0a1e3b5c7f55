"""Work on a Dask cluster. The functions are the ones that run locally; only the map differs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from shiftwatch.errors import ShiftwatchError

P = TypeVar("P")
R = TypeVar("R")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
WAIT_SECONDS = 30  # for a scheduler or worker that is just starting


class ClusterError(ShiftwatchError):
    """The cluster cannot be reached, or could not finish a task."""


@contextmanager
def cluster_mapper(address: str | None) -> Iterator[Map | None]:
    """An ordered, lazy map over the cluster's workers. None where there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError("--scheduler needs Dask. Install shiftwatch with its `dask` extra.") from None
    try:
        client = Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise ClusterError("No Dask scheduler answers at the --scheduler address. Check it, or start one.") from None
    with client:
        _await_worker(client)
        yield partial(_map, client)


def _await_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_SECONDS)
    except TimeoutError:
        raise ClusterError("The Dask cluster has no workers. Start one with `dask worker ADDRESS`.") from None


def _map(client: Any, function: Callable[[P], R], items: Iterable[P]) -> Iterator[R]:
    """Keeps two tasks a thread in flight, so that results never pile up. Dask repeats the work of a lost worker."""
    window = 2 * max(1, sum(client.nthreads().values()))
    flying: deque[Any] = deque()
    for item in items:
        # Bound in a partial, the item is opaque to Dask, which would otherwise search it for tasks and keys.
        flying.append(client.submit(partial(function, item), pure=False))
        if len(flying) >= window:
            yield _result(flying.popleft())
    while flying:
        yield _result(flying.popleft())


def _result(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        while not future.done():  # a scheduler that has lost its last worker keeps the task for ever
            try:
                future.exception(timeout=WAIT_SECONDS)  # waits, and raises nothing of the task's own
            except TimeoutError:
                _await_worker(future.client)
        return future.result()
    except KilledWorker:
        raise ClusterError("One task killed every Dask worker that took it. Give the workers more memory.") from None
    except CancelledError:
        raise ClusterError("The Dask scheduler was lost. Start it, and run the command again.") from None
