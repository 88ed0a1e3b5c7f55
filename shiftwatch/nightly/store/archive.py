"""The pages of the batches that the job's own page has no room for. A run draws a few, however many there are."""

import os
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from shiftwatch.files import replace_file, writing
from shiftwatch.nightly.store.folders import Store, Versioned
from shiftwatch.nightly.store.places import Place
from shiftwatch.results.estimate import Record

PAGE_BATCHES = 150  # their table takes a third of the 500 KB that a page may have
MOST_DRAWN = 2  # pages that gain or lose a batch in an ordinary run: the newest, and with retention the oldest


class Drawn(Record, frozen=True, array_like=True):
    """What a page was drawn from."""

    first: Place  # a page keeps this, so that a change redraws one page and not all
    names: int  # a checksum of its batches' names
    changes: int | None  # and one of when their folders changed; None for a page of links alone
    size: int


class Archive(Versioned, frozen=True, kw_only=True):
    files: dict[str, Drawn] = {}


class _Page(NamedTuple):
    file: str
    places: Sequence[Place]
    folders: Sequence[str]

    @property
    def title(self) -> str:
        return f"{self.places[0].batch} to {self.places[-1].batch}"

    @property
    def names(self) -> int:
        return zlib.crc32("/".join(self.folders).encode())


def refresh_archive(store: Store, job: str, *, whole: bool) -> tuple[tuple[str, str], ...]:
    """The title and file of each page, oldest first. The caller holds the job's lock.

    Unless the `whole` archive is asked for, a store that has many batches new to it gets pages of plain links, which
    take no reading. Each later run gives one more of them its figures.
    """
    before = (store.recall("archive", Archive) or Archive()).files
    with writing(store.folder):
        pages = list(_pages(store, [drawn.first for drawn in before.values()]))
        files = {page.file: before[page.file] for page in pages if _stands(store, page, before.get(page.file))}
        missing = [page for page in pages if page.file not in files]
        standing = [(page, files[page.file].changes) for page in pages if page.file in files]
        due = [page for page, changes in standing if changes is not None and changes != _changes(store, page)]
        if whole or len(missing) <= MOST_DRAWN:
            plain = [page for page, changes in standing if changes is None]
            due += [*missing, *(plain if whole else plain[-1:])]
        else:
            files |= {page.file: _list(store, job, page) for page in missing}
        files |= {page.file: _draw(store, job, page) for page in due}
        for path in store.folder.glob("older-*.html"):
            if path.name not in files:
                path.unlink()
    store.remember("archive", Archive(files=files))
    return tuple((page.title, page.file) for page in pages)


def _pages(store: Store, firsts: Sequence[Place]) -> Iterator[_Page]:
    """The newest overlaps the job's page, so that it is whole from the start and is not drawn again at each run."""
    folders = store.folders()
    places, names = list(folders.values()), list(folders)
    cuts = sorted({0, len(places), *(bisect_left(places, first) for first in firsts)})
    for start, end in pairwise(cuts):
        for first in range(start, min(end, len(places) - PAGE_BATCHES), PAGE_BATCHES):
            last = min(first + PAGE_BATCHES, end)
            yield _Page(f"older-{names[first]}.html", places[first:last], names[first:last])


def _stands(store: Store, page: _Page, drawn: Drawn | None) -> bool:
    """Whether the file is there, whole, and links to these batches."""
    path = store.folder / page.file
    return bool(drawn and drawn.names == page.names and path.exists() and path.stat().st_size == drawn.size)


def _changes(store: Store, page: _Page) -> int:
    """A new revision changes its batch's folder."""
    audits = os.fspath(store.audits)
    times = [os.lstat(f"{audits}/{folder}").st_mtime_ns for folder in page.folders]
    return zlib.crc32(repr(times).encode())


def _draw(store: Store, job: str, page: _Page) -> Drawn:
    from shiftwatch.report.dashboard import render_older_page

    changes, batches = _changes(store, page), [entry.summary for entry in store.entries_at(page.places)]
    replace_file(store.folder / page.file, content := render_older_page(job, page.title, batches).encode())
    return Drawn(page.places[0], page.names, changes, len(content))


def _list(store: Store, job: str, page: _Page) -> Drawn:
    from shiftwatch.report.dashboard import render_older_links

    reports = [
        (place.batch, f"audits/{name}/1/report.html") for place, name in zip(page.places, page.folders, strict=True)
    ]
    content = render_older_links(job, page.title, reports).encode()
    replace_file(store.folder / page.file, content, durable=False)  # `_stands` finds one that a power cut emptied
    return Drawn(page.places[0], page.names, None, len(content))
