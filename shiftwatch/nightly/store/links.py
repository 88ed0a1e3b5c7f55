"""What a stored report cannot know: the batches around it, and its own later revisions."""

import logging
from collections.abc import Sequence

from shiftwatch.errors import StoreError
from shiftwatch.files import clear_partials, replace_file
from shiftwatch.nightly.store.folders import Store
from shiftwatch.nightly.store.places import Place

log = logging.getLogger(__name__)


def refresh_links(store: Store, places: Sequence[Place], changed: int) -> None:
    """Of the batch at that place, and of its neighbours, which link to it. The caller holds the job's lock."""
    from shiftwatch.report.navigation import render_links

    near = range(max(changed - 2, 0), min(changed + 3, len(places)))
    try:
        batches = {at: entry.summary for at in near if (entry := store.latest(places[at].batch))}
        for at in batches.keys() & {changed - 1, changed, changed + 1}:
            script = render_links(batches[at], batches.get(at - 1), batches.get(at + 1)).encode()
            path = store.batch_folder(places[at].batch) / "links.js"
            if not path.exists() or path.read_bytes() != script:
                clear_partials(path.parent, path.name)
                replace_file(path, script)
    except (StoreError, OSError) as error:  # no reason to hold back an alert
        log.warning("The links between reports are out of date. %s", error)
