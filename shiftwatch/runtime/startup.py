"""A quicker start for the processes that are ours."""

import atexit
import ctypes
import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

ADAPTED = ("sklearn", "pandas")
COLLECT_AFTER = 50_000  # new objects. At the usual 700, a run spends a tenth of its time searching modules for garbage
# For glibc's mallopt: the free memory that is kept, the size from which a block is mapped afresh, and the arenas.
MALLOC_OPTIONS = {-1: 256 << 20, -3: 32 << 20, -8: 1}


def collect_less_garbage() -> None:
    gc.set_threshold(COLLECT_AFTER)
    atexit.register(gc.freeze)  # spares the last search for garbage


def tune_process() -> None:
    """The library never calls this, since the process is then its caller's. Call it before any thread imports."""
    collect_less_garbage()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # audits use one, and the others would spin as they start
    # Reusing freed arrays, in all threads, saves the kernel a fifth of a large audit's time in handing out pages.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)
    _load_lightgbm_alone()


def _load_lightgbm_alone() -> None:
    """LightGBM imports scikit-learn and pandas where it finds them, for adapters that no audit uses.

    That is half of a small audit's time.
    """
    hidden = [name for name in ADAPTED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail
    try:
        importlib.import_module("lightgbm")
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def importing(*modules: str) -> Iterator[None]:
    """Imports on another thread, while the block waits for rows. A failure shows when a module is used."""

    def load() -> None:
        with suppress(Exception):
            for name in modules:
                importlib.import_module(name)

    (thread := threading.Thread(target=load)).start()
    try:
        yield
    finally:
        thread.join()
