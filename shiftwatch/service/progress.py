"""Progress bars, drawn only where stderr is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
