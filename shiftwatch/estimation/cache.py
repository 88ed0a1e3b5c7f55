"""Keeps the trees that depend on the validation set alone, so that later batches reuse them."""

import hashlib
import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import lightgbm as lgb
import numpy as np

from shiftwatch.stats.boosting import Problem, Trees, boost
from shiftwatch.version import __version__

MOST_FILES = 6  # a regression keeps two, so this holds three validation sets


def cached_boost(folder: Path, problem: Problem) -> Trees:
    """The cache is only ever a short cut: one that cannot be read or written changes no result."""
    digest = hashlib.sha256(repr((__version__, lgb.__version__, problem.objective, problem.categorical)).encode())
    for array in (problem.x, problem.y, problem.folds, *problem.starts):
        digest.update(np.ascontiguousarray(array).data)
    path = folder / f"{digest.hexdigest()}.npz"
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), path.open("rb") as file, np.load(file) as stored:
        boosters = [lgb.Booster(model_str=text.decode()) for text in stored["boosters"]]
        return Trees(boosters, int(stored["rounds"]), stored["held_out"])
    trees = boost(problem)
    with suppress(OSError):
        _store(trees, path)
    return trees


def _store(trees: Trees, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    boosters = np.array([booster.model_to_string().encode() for booster in trees.boosters], dtype=bytes)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as aside:
        np.savez(aside, boosters=boosters, rounds=trees.rounds, held_out=trees.held_out)
    Path(aside.name).replace(path)
    for stale in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
        stale.unlink()
