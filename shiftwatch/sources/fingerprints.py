"""Hashes of rows. They are stored, so they are our own arithmetic: polars' hashes may change with any release."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shiftwatch.sources.cells import CodedText
from shiftwatch.sources.names import in_order

Hashes = NDArray[np.uint64]
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_BLOCK_BYTES = 2**21  # of a column are hashed at once, since the work takes several times as much memory
_WIDE = (pl.Int128, pl.UInt128)
_NULL = np.uint64(0x6E756C6C6E756C6C)  # any word that data is unlikely to hold


def digest_rows(frame: pl.DataFrame, coded: Mapping[str, CodedText] = {}) -> int:
    """The sum of the rows' hashes, so that chunks add up. `coded` holds the columns that are coded already."""

    def words(name: str) -> Hashes:
        if name in coded and frame.get_column(name).dtype in (pl.String, pl.Categorical, pl.Enum):
            return _words(coded[name].values).take(coded[name].codes)
        column = frame.get_column(name)
        step = max(1, _BLOCK_BYTES * len(column) // max(1, int(column.estimated_size())))
        blocks = [_words(column.slice(at, step)) for at in range(0, max(1, len(column)), step)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    return int(_mixed(_of_columns(map(words, in_order(frame.columns)), frame.height)).sum())


def polars_digest(frame: pl.DataFrame) -> int:
    """What version 0.1.0 stored. It serves only to recognise those batches."""
    columns = [frame.get_column(name) for name in in_order(frame.columns)]
    columns = [c.cast(pl.String) if isinstance(c.dtype, pl.Categorical | pl.Enum) else c for c in columns]
    return int(pl.DataFrame(columns).hash_rows(seed=1).to_numpy().sum())


def _of_columns(columns: Iterable[Hashes], rows: int) -> Hashes:
    hashes = np.full(rows, _ODD)
    for words in columns:
        hashes ^= words
        _mixed(hashes)
    return hashes


def _words(column: pl.Series) -> Hashes:
    """64 bits for each value."""
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        words = _of_columns((_words(column.struct.field(field.name)) for field in dtype.fields), column.len())
    elif dtype.is_nested():
        lists = column.to_physical() if isinstance(dtype, pl.Map) else column
        lists = lists.arr.to_list() if isinstance(dtype, pl.Array) else lists
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        words = _of_runs(_words(lists.filter(lengths > 0).explode()), lengths)
    elif dtype.is_float():
        words = (column.cast(pl.Float64).to_numpy() + 0.0).view(np.uint64)  # adding 0 turns -0.0 into 0.0
        words[np.isnan(words.view(float))] = ~_NULL  # NaN has many spellings in bits
    elif dtype in (pl.Boolean, pl.Null) or dtype.is_temporal() or (dtype.is_integer() and dtype not in _WIDE):
        words = (
            column.to_physical()
            .cast(pl.UInt64 if dtype == pl.UInt64 else pl.Int64)
            .fill_null(0)
            .to_numpy()
            .view(np.uint64)
        )
    else:
        words = _of_text(column.bin.encode("hex") if dtype == pl.Binary else column.cast(pl.String))
    return np.where(column.is_null().to_numpy(), _NULL, words) if column.has_nulls() else words


def _of_text(text: pl.Series) -> Hashes:
    """Read eight bytes at a time."""
    sizes = text.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    joined = text.str.join("").cast(pl.Binary).item() + bytes(8)
    at_each_byte: Hashes = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    counts = np.maximum(1, (sizes + 7) >> 3)
    ends = np.cumsum(counts)
    starts = np.cumsum(sizes) - sizes
    words = at_each_byte[np.repeat(starts - 8 * (ends - counts), counts) + np.arange(0, 8 * counts.sum(), 8)]
    words[ends - 1] <<= (8 * (8 * counts - sizes)).astype(np.uint64)  # drops the next value's bytes
    return np.asarray(_of_runs(words, counts) + sizes.view(np.uint64))


def _of_runs(words: Hashes, lengths: NDArray[np.int64]) -> Hashes:
    """One hash for each run of words, which depends on their order."""
    if len(words) and lengths.min() == lengths.max():  # the same sums, in far fewer steps
        rows: Hashes = np.add(words.reshape(len(lengths), -1), np.arange(1, lengths[0] + 1, dtype=np.uint64) * _ODD)
        return np.asarray(_mixed(_mixed(rows)).sum(axis=1))
    ends = np.cumsum(lengths)
    places = np.arange(1, len(words) + 1) - np.repeat(ends - lengths, lengths)
    running = np.zeros(len(words) + 1, dtype=np.uint64)
    np.cumsum(_mixed(_mixed(words + places.view(np.uint64) * _ODD)), out=running[1:])
    return np.asarray(running[ends] - running[ends - lengths])


def _mixed(words: Hashes) -> Hashes:
    """In place."""
    words ^= words >> np.uint64(32)
    words *= _ODD
    return words
