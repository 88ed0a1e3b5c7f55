"""Keeps fitted values on disk, named by a hash of all that they were computed from."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_type_hints

import lightgbm as lgb
import msgspec
import numpy as np
import polars as pl
import scipy

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")
MOST_FILES = 64  # a validation set needs up to six for each model version, and more where a column is broken
MOST_BYTES = 256_000_000  # of each kind; a million validation rows of a binary model need a tenth of this
SEAL_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Cache:
    """Only ever a short cut: one that is absent, damaged, or cannot be written changes no result.

    A file holds a checksum and then MessagePack, which is read as a type that the caller names. Nothing is unpickled.
    """

    folder: Path | None = None
    kind: str = "validation"  # each kind has its own room in the folder, where the least recently used go first
    most_files: int = MOST_FILES
    last_use: bool = False  # nothing is added, and what is read is deleted
    scope: bytes = b""  # a part of every key

    def within(self, key: object) -> "Cache":
        """For several values that depend on the same things."""
        return replace(self, scope=self._hash(key))

    def call(self, function: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        """The result of a function that depends on its arguments alone."""
        if not self.folder:
            return function(*args, **kwargs)
        key = function.__module__, function.__qualname__, args, kwargs
        model: type[Value] = get_type_hints(function)["return"]
        return self.value(model, key, lambda: function(*args, **kwargs))

    def value(self, model: type[Value], key: object, compute: Callable[[], Value]) -> Value:
        """`key` holds all that `compute` depends on: records, arrays, plain values and objects with a `cache_key`."""
        if not self.folder:
            return compute()
        name = self._hash(key).hex()
        path = self.folder / f"{name}.{self.kind}"
        with suppress(OSError, msgspec.DecodeError):
            content = memoryview(path.read_bytes())
            if content[:SEAL_BYTES] == _seal(name, content[SEAL_BYTES:]):
                with suppress(OSError):
                    (os.unlink if self.last_use else os.utime)(path)
                return msgspec.msgpack.decode(content[SEAL_BYTES:], type=model, dec_hook=_decoded)
        computed = compute()
        if not self.last_use:
            with suppress(OSError):
                self._store(path, msgspec.msgpack.encode(computed, enc_hook=_encoded))
        return computed

    def _hash(self, key: object) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode((_code(), self.scope, key), enc_hook=_digest)).digest()

    def _store(self, path: Path, content: bytes) -> None:
        if len(content) > MOST_BYTES // 2:  # it would push out all the others
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, aside = tempfile.mkstemp(dir=path.parent, suffix=path.suffix)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines([_seal(path.stem, content), content])
            Path(aside).replace(path)
        finally:  # on a full disk, half of a file would take the room that the audit needs
            Path(aside).unlink(missing_ok=True)
        kept = sorted(((each.stat(), each) for each in path.parent.glob(f"*{path.suffix}")), key=_newest_first)
        sizes = np.cumsum([status.st_size for status, _ in kept])
        for _, stale in kept[min(self.most_files, int(np.searchsorted(sizes, MOST_BYTES, "right"))) :]:
            stale.unlink(missing_ok=True)


NO_CACHE = Cache()


def _newest_first(file: tuple[os.stat_result, Path]) -> int:
    return -file[0].st_mtime_ns


def _seal(name: str, content: bytes | memoryview) -> bytes:
    """Of the name too, so that one file cannot pass for another."""
    seal = hashlib.sha256(name.encode())
    seal.update(content)
    return seal.digest()


@cache
def _code() -> bytes:
    """The source itself, since a checkout changes between releases; and the libraries that compute."""
    digest = hashlib.sha256(repr([library.__version__ for library in (lgb, np, pl, scipy)]).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py"), key=str):
        digest.update(path.read_bytes())
    return digest.digest()


def _digest(value: Any) -> object:
    if hasattr(value, "cache_key"):
        return value.cache_key()
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, np.isfortran(value), hashlib.sha256(value.ravel("A").data).digest()
    return value.item()  # a NumPy scalar


def _encoded(value: Any) -> object:
    if isinstance(value, lgb.Booster):
        return value.model_to_string()
    if isinstance(value, np.ndarray):
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return file.getbuffer()
    return value.item()


def _decoded(model: type, stored: Any) -> object:
    return lgb.Booster(model_str=stored) if model is lgb.Booster else np.load(io.BytesIO(stored), allow_pickle=False)
