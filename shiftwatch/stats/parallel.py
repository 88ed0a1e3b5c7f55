"""Single-threaded work, side by side.

LightGBM's own threads collapse on a busy machine, and make results depend on their number.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import polars as pl
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")
THREADED_ROWS = 50_000  # on shorter columns, threads spend longer waiting for the interpreter than they save
_libraries = cache(ThreadpoolController)  # finding them takes milliseconds
_limiting = threading.Lock()
_limits: list[Any] = []  # only the first holds the original number


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads stall on a busy machine, and change the order of sums.

    The limit is the whole process's, so it lasts until the last audit that runs beside others has ended.
    """
    with _limiting:
        _limits.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            _limits.pop().restore_original_limits()


def thread_pool() -> ThreadPoolExecutor:
    # Polars sizes its pool by the container's CPU quota, which os.cpu_count() does not see.
    return ThreadPoolExecutor(pl.thread_pool_size())


def side_by_side(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    if len(items := list(items)) == 1:
        return [work(items[0])]
    with thread_pool() as pool:
        return list(pool.map(work, items))


def over_columns(work: Callable[[Item], Value], columns: Iterable[Item], rows: int) -> list[Value]:
    return side_by_side(work, columns) if rows > THREADED_ROWS else list(map(work, columns))
