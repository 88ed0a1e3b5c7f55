"""Keeps the work that depends on the validation set alone, so that later batches reuse it."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import lightgbm as lgb
import numpy as np

from shiftwatch.stats.boosting import Problem, Trees, boost
from shiftwatch.version import __version__

MOST_FILES = 16  # a validation set needs up to four, and as many again for a night on which a column is broken

Key = Sequence[str | np.ndarray]


@dataclass(frozen=True)
class Cache:
    """Only ever a short cut: one that is absent, or cannot be read or written, changes no result."""

    folder: Path | None = None

    def arrays(self, key: Key, compute: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
        if not self.folder:
            return compute()
        digest = hashlib.sha256(repr((__version__, lgb.__version__)).encode())
        for part in key:
            digest.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
        path = self.folder / f"{digest.hexdigest()}.npz"
        with (
            suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
            path.open("rb") as file,
            np.load(file) as kept,
        ):
            arrays = list(kept.values())
            os.utime(path)  # the least recently used go first
            return arrays
        computed = compute()
        with suppress(OSError):
            _store(computed, path)
        return computed

    def boost(self, problem: Problem) -> Trees:
        if not self.folder:
            return boost(problem)

        def grown() -> Sequence[np.ndarray]:
            trees = boost(problem)
            texts = np.array([booster.model_to_string().encode() for booster in trees.boosters], dtype=bytes)
            return texts, np.array(trees.rounds), trees.held_out

        key: Key
        key = repr((problem.objective, problem.categorical)), problem.x, problem.y, problem.folds, *problem.starts
        texts, rounds, held_out = self.arrays(key, grown)
        return Trees([lgb.Booster(model_str=text.decode()) for text in texts], int(rounds), held_out)


def _store(arrays: Sequence[np.ndarray], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as aside:
        np.savez(aside, *arrays)
    Path(aside.name).replace(path)
    for stale in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
        stale.unlink()
