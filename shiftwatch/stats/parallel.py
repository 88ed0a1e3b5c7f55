"""Single-threaded work, side by side.

LightGBM's own threads collapse on a busy machine, and make results depend on their number.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Value = TypeVar("Value")


def side_by_side(work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    # Polars sizes its pool by the container's CPU quota, which os.cpu_count() does not see.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, items))
