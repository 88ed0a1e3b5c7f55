import io
import pickle
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch import cache as module
from shiftwatch.arrays import Floats
from shiftwatch.cache import Cache
from shiftwatch.dataset.columns.view import Columns

calls = []


@dataclass(frozen=True)
class Fit:
    values: Floats
    names: list[str]


def columns(frame):
    return Columns(frame.to_dict(), len(frame))


def fit(frame: Columns, weights: Floats, scale: float = 1.0) -> Fit:
    calls.append(scale)
    return Fit(np.asfortranarray(np.column_stack(list(frame)) * weights * scale), frame.names)


ROWS = pl.DataFrame({"a": [1.0, 2.0], "b": [3.0, None]})
FRAME, WEIGHTS = columns(ROWS), np.array([[1.0, 2.0], [3.0, 4.0]])


def computes(cache, *args, **kwargs):
    """Whether the function was called. Either way the result must be its own."""
    calls.clear()
    found, called = cache.call(fit, *args, **kwargs), bool(calls)
    truth = fit(*args, **kwargs)
    assert (found.values.tobytes("A"), found.names) == (truth.values.tobytes("A"), truth.names)
    return called


def test_any_change_of_an_argument_or_of_the_code_is_computed_afresh(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    frames = map(columns, [ROWS, ROWS.reverse(), ROWS.rename({"a": "c"}), ROWS.fill_null(0), ROWS + 1e-12])
    cases = [(frame, WEIGHTS) for frame in frames]
    cases += [(FRAME, WEIGHTS.T), (FRAME, np.nextafter(WEIGHTS, 9)), (FRAME, WEIGHTS.view(int)), (FRAME, WEIGHTS, 2.0)]
    assert [computes(cache, *case) for case in cases * 2] == [True] * len(cases) + [False] * len(cases)
    monkeypatch.setattr(module, "_code", lambda: b"another release")
    assert computes(cache, FRAME, WEIGHTS)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.sampled_from(["cut", "flip", "garbage"]))
def test_a_damaged_file_is_rebuilt(tmp_path_factory, where, how):
    cache = Cache(tmp_path_factory.mktemp("cache"))
    computes(cache, FRAME, WEIGHTS)
    (path,) = cache.folder.iterdir()
    good = path.read_bytes()
    at = int(where * len(good))
    flipped = good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
    path.write_bytes({"cut": good[:at], "flip": flipped, "garbage": np.random.default_rng(at).bytes(at)}[how])
    assert (computes(cache, FRAME, WEIGHTS), path.read_bytes()) == (True, good)


def test_one_whole_file_cannot_pass_for_another(tmp_path):
    cache = Cache(tmp_path)
    computes(cache, FRAME, WEIGHTS), computes(cache, FRAME, WEIGHTS, 2.0)
    one, other = tmp_path.iterdir()
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1]), other.write_bytes(contents[0])
    assert computes(cache, FRAME, WEIGHTS)


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("in_array", [False, True])
def test_nothing_is_unpickled_even_under_a_true_checksum(tmp_path, in_array):
    cache, payload = Cache(tmp_path / "cache"), Toucher(tmp_path / "touched")
    computes(cache, FRAME, WEIGHTS)
    (path,) = cache.folder.iterdir()
    np.save(file := io.BytesIO(), np.array([payload], dtype=object))
    content = msgspec.msgpack.encode({"values": file.getvalue(), "names": []}) if in_array else pickle.dumps(payload)
    path.write_bytes(module._seal(path.stem, content) + content)
    assert computes(cache, FRAME, WEIGHTS)
    assert not payload.path.exists()


def test_each_kind_is_bounded_in_files_and_bytes_and_keeps_what_is_in_use(tmp_path, monkeypatch):
    cache, other = Cache(tmp_path, "batch", most_files=3), Cache(tmp_path)
    computes(other, FRAME, WEIGHTS)
    for scale in range(10):
        computes(cache, FRAME, WEIGHTS, scale)
        assert computes(cache, FRAME, WEIGHTS, -1) == (scale == 0)
    assert (len(list(tmp_path.iterdir())), computes(other, FRAME, WEIGHTS)) == (4, False)
    monkeypatch.setattr(module, "MOST_BYTES", 2.5 * next(tmp_path.iterdir()).stat().st_size)
    computes(cache, FRAME, WEIGHTS, 11)
    assert len(list(tmp_path.glob("*.batch"))) == 2


def test_a_cache_that_cannot_be_written_changes_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert [computes(Cache(tmp_path / "file"), FRAME, WEIGHTS) for _ in range(2)] == [True, True]


def test_a_file_that_does_not_fit_on_the_disk_leaves_nothing(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        assert computes(Cache(tmp_path), FRAME, WEIGHTS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
