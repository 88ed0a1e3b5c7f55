"""Fingerprints tell content apart, and stay what they are from one release to the next."""

from datetime import date
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.sources.fingerprints import digest_rows
from shiftwatch.sources.loading import load

TEXT = st.text("ab\0é", max_size=20)
VALUES = {
    pl.String: TEXT,
    pl.Float64: st.floats(allow_nan=False).map(lambda value: value + 0.0),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.List(pl.String): st.lists(TEXT | st.none(), max_size=3),
    pl.Struct({"a": pl.Int8, "b": pl.Int8}): st.fixed_dictionaries(dict.fromkeys("ab", st.integers(0, 2))),
}


def test_a_fingerprint_is_fixed_for_good():
    frame = pl.DataFrame(
        {
            "a": [1, None],
            "b": [0.5, float("nan")],
            "c": ["São Paulo, Brazil", ""],
            "d": [date(2026, 1, 1), None],
            "e": [[1.0, 2.0], []],
            "f": [Decimal("1.50"), None],
            "g": [True, False],
        }
    )
    assert load(frame, "production").fingerprint() == "782a42043ab01b450a69"


@pytest.mark.parametrize("dtype", VALUES, ids=str)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_row_has_its_own_hash_wherever_it_stands(dtype, data):
    values = data.draw(st.lists(VALUES[dtype] | st.none(), min_size=1, max_size=8))
    frame = pl.DataFrame({"v": pl.Series(values, dtype=dtype)})
    alone = [digest_rows(frame[at : at + 1]) for at in range(len(values))]
    assert sum(alone) % 2**64 == digest_rows(frame)
    assert len(set(alone)) == len(set(map(repr, frame["v"].to_list())))


def test_values_that_change_rows_or_signs_change_the_fingerprint():
    frames = [
        {"a": [1.0, 2.0], "b": [3.0, 4.0]},
        {"a": [1.0, 2.0], "b": [4.0, 3.0]},
        {"a": [3.0, 4.0], "b": [1.0, 2.0]},
        {"a": [-1.0, -2.0], "b": [3.0, 4.0]},
        {"a": [-1.0, 2.0], "b": [-3.0, 4.0]},
        {"a": [1.0, 2.0], "b": [-3.0, -4.0]},
    ]
    assert len({digest_rows(pl.DataFrame(frame)) for frame in frames}) == len(frames)
