"""Deleting what is no longer wanted. Audits go only where the job asks for it."""

from collections.abc import Collection

from shiftwatch.service.store import Store

CACHED_FILES = 32  # a validation set that rolls forward would otherwise leave one behind every night


def prune(store: Store, keep_batches: int | None, spare: Collection[str]) -> None:
    """The caller holds the job's lock."""
    for entry in store.entries()[:-keep_batches] if keep_batches else ():
        if entry.batch not in spare:
            store.remove(entry.batch)
    cached = sorted((path for path in store.cache.glob("[!.]*") if path.is_file()), key=lambda p: p.stat().st_mtime)
    for path in cached[:-CACHED_FILES]:
        path.unlink(missing_ok=True)
