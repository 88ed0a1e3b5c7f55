"""Single-threaded work, side by side.

LightGBM's own threads collapse on a busy machine, and make results depend on their number.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import polars as pl
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")
_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads stall on a busy machine, and change the order of sums."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


def side_by_side(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    # Polars sizes its pool by the container's CPU quota, which os.cpu_count() does not see.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, items))
