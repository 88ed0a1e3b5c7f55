"""Progress, on stderr. Bars are drawn only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

Progress = Callable[[str, float], None]  # the stage, and the share of the work done


@contextmanager
def stage_bar(*, shown: bool = True) -> Iterator[Progress | None]:
    if not (shown and sys.stderr.isatty()):
        yield None
        return
    from tqdm import tqdm

    layout = "{desc:<32.32} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, desc="Reading", bar_format=layout, leave=False) as bar:

        def advance(stage: str, done: float) -> None:
            bar.n = done
            bar.set_description_str(stage)

        yield advance


@contextmanager
def batch_bar(title: str, total: int) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each batch. Without a terminal, it writes a line for every tenth batch."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(total=total, desc=title, unit="batch") as bar:
            yield bar.update
        return
    counter = count(1)

    def advance() -> None:
        if (done := next(counter)) % 10 == 0:
            print(f"{title}: {done} of {total} batches done.", file=sys.stderr)

    yield advance
