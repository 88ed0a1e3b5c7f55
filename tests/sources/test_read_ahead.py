import pickle

import numpy as np
import polars as pl
import pytest

from shiftwatch.errors import SourceError
from shiftwatch.sources import fingerprints
from shiftwatch.sources.loading import load
from shiftwatch.sources.read_ahead import read_ahead

ROWS = 300_000


@pytest.fixture
def stored(tmp_path):
    frame = pl.DataFrame({"a": np.arange(ROWS), "b": np.arange(ROWS) % 7}).with_columns(c=pl.concat_list("a", "b"))
    frame.write_parquet(tmp_path / "rows.parquet", row_group_size=100_000)
    return frame, tmp_path / "rows.parquet"


def test_rows_are_the_same_whether_kept_read_again_or_sent_to_a_worker(stored):
    frame, path = stored
    now, later = read_ahead(load(path, "production"), ["a", "b"], 150_000)
    sent = pickle.dumps(later)
    assert len(sent) < 10_000
    assert now.read(["b", "a"]).equals(frame["b", "a"])
    for table in (later, later, pickle.loads(sent)):
        assert table.read(["c", "b", "a"]).equals(frame["c", "b", "a"])


def test_kept_columns_are_not_read_twice_and_are_then_given_up(stored):
    frame, path = stored
    _, later = read_ahead(load(path, "validation"), ["a"], ROWS)
    path.unlink()
    assert later.read(["a"]).equals(frame.select("a"))
    with pytest.raises(SourceError):
        later.read(["a"])


def test_a_fingerprint_does_not_depend_on_the_blocks(stored, monkeypatch):
    frame = stored[0].head(500).with_columns(pl.col("a").cast(pl.String))
    whole = fingerprints.digest_rows(frame)
    monkeypatch.setattr(fingerprints, "_BLOCK_BYTES", 100)
    assert fingerprints.digest_rows(frame) == whole
