"""Small batches are measured two at a time, since one audit leaves a second core idle for much of its time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from shiftwatch.nightly.attempts import Attempt, BatchAuditor, Loaded, Request

MOST_CELLS = 5_000_000  # of both sides: a second audit of this size adds about 200 MB


class _Started(NamedTuple):
    result: Callable[[], Attempt]
    running: bool  # on another thread


class Lookahead(ThreadPoolExecutor):
    """Only the caller's thread reads the warehouse, in the order of the requests."""

    def __init__(self, auditor: BatchAuditor) -> None:
        super().__init__(2)
        self.auditor, self._ahead = auditor, dict[str, _Started]()

    def attempts(self, requests: Sequence[Request], then: Sequence[Request] = ()) -> Iterator[Attempt]:
        """`then` holds those that will be asked for next."""
        queue = [*requests, *then[:1]]
        for at, request in enumerate(requests):
            following = queue[at + 1 : at + 2]
            started = self._ahead.pop(request.batch.name, None) or self._start(request, last=not following)
            if following and started.running:
                self._ahead[following[0].batch.name] = self._start(following[0], last=True)
            self.auditor.reader.release()
            yield started.result()

    def _start(self, request: Request, *, last: bool) -> _Started:
        """`last` of the reads that come in a row."""
        loaded = self.auditor.load(request)
        if last:
            self.auditor.reader.release()
        if not isinstance(loaded, Loaded):
            return _Started(lambda: loaded, running=False)
        if loaded.cells > MOST_CELLS or self.auditor.mapper:
            return _Started(loaded.finish, running=False)
        return _Started(self.submit(loaded.finish).result, running=True)
