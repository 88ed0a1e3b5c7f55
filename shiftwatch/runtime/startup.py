"""A quicker start for the processes that are ours."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

ADAPTED = ("sklearn", "pandas")


def load_lightgbm_alone() -> None:
    """LightGBM imports scikit-learn and pandas where it finds them, for adapters that no audit uses.

    That is half of a small audit's time. The library never calls this, since its caller may want the adapters.
    Call it before any thread that imports is started.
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
    """Imports on another thread, while the block waits for a database. A failure shows when a module is used."""

    def load() -> None:
        with suppress(Exception):
            for name in modules:
                importlib.import_module(name)

    (thread := threading.Thread(target=load)).start()
    try:
        yield
    finally:
        thread.join()
