"""Runs that were killed with their supervisor, as Kubernetes kills a whole container that is out of memory.

No process is left to say so. Each run therefore leaves a mark while it works, and a later one speaks for it.
"""

from contextlib import suppress

from shiftwatch.errors import StoreError
from shiftwatch.nightly.store.folders import Store, Versioned

MARK = "unfinished"
KILLS_TO_ALERT = 2  # one is a reboot or an eviction, which the next run makes good


class Unfinished(Versioned, frozen=True, kw_only=True):
    runs: int = 0  # in a row


def mark_start(store: Store) -> str | None:
    """The failure to raise before starting, if the last runs were killed. The caller holds the job's lock."""
    killed = 0
    with suppress(StoreError):  # the run itself says that the store is unusable
        killed = (store.recall(MARK, Unfinished) or Unfinished()).runs
        store.remember(MARK, Unfinished(runs=killed + 1))
    if killed < KILLS_TO_ALERT:
        return None
    return f"The last {killed} runs were killed. In a container that is most often a lack of memory: give it more."


def mark_end(store: Store) -> None:
    with suppress(OSError):
        store.forget(MARK)
