"""Gives the parts of nested columns names of their own: a struct's or a JSON object's fields, tags, class scores."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl

from shiftwatch.dataset.columns.numbers import SPELLING_ROWS, is_text
from shiftwatch.dataset.columns.rewrites import Rewrite, rewritten_sql
from shiftwatch.sources import limits
from shiftwatch.sources.names import fold
from shiftwatch.sources.quoting import quote_text
from shiftwatch.sources.table import Chunk, Derived, Table

Shape = Literal["struct", "object", "list"]
Key = str | int | tuple[str, ...]  # a field or a tag; a place in a list; or any tag but these
COMMON_SHARE = 0.01  # of rows have a key or a tag, or it is too rare to move a metric
MOST_TAGS = 30  # as many as a categorical feature has bins
OTHER_TAGS = "(other)"
NESTED_SHARE = 0.9  # of a text column's values are objects or lists, where the rest may be cut short
_ADD_COMMAS = (  # pandas saves an array as [0.1  0.9 ] or ['a' 'b']
    Rewrite(r"\s+\]$", "]"),
    Rewrite(r"([\d.])\s+", r"\1,", only_if=r"^\[[-+\d.e\s]*\]$"),
    Rewrite(r"'\s+'", "','"),
)


def shape_of(column: pl.Series) -> Shape | None:
    """Text has the shape that it spells, as CSV files and many databases hold nested values."""
    if column.dtype.is_nested():
        return (
            "struct"
            if isinstance(column.dtype, pl.Struct)
            else "object"
            if isinstance(column.dtype, pl.Map)
            else "list"
        )
    if not is_text(column.dtype):
        return None
    text = column.drop_nulls().head(200).cast(pl.String).str.strip_chars()
    text = text.filter(~text.is_in(["", "null", "NULL"]))
    shapes: dict[Shape, str] = {"object": r'^\{\s*["}]', "list": r"(?s)^\[.*\]$"}
    return next(
        (shape for shape, mark in shapes.items() if text.str.contains(mark).sum() > NESTED_SHARE * len(text)), None
    )


def as_lists(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.List | pl.Array):
        return column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
    return _evaluate(_list_sql("v"), column)


@dataclass(frozen=True)
class Parts:
    """How one nested column is taken apart."""

    source: str
    shape: Shape
    keys: dict[str, Key]  # by the name of the new column
    untyped: frozenset[str] = frozenset()  # JSON's numbers, which arrive as text

    def read(self, column: pl.Series) -> Iterator[pl.Series]:
        if self.shape == "struct":
            fields = column.struct.unnest()
            return (fields.get_column(str(key)).alias(name) for name, key in self.keys.items())
        if self.shape == "object":  # one call for all keys parses each row once
            paths = ", ".join(map(_pointer, self.keys.values()))
            values = _evaluate(f"json_extract_string(TRY_CAST(v AS JSON), [{paths}])", column)
            return (values.list.get(at, null_on_oob=True).alias(name) for at, name in enumerate(self.keys))
        lists = as_lists(column)
        return (_of_lists(lists, key).alias(name) for name, key in self.keys.items())

    def sql(self, value: str, dtype: pl.DataType, key: Key) -> str:
        if self.shape == "struct":
            return f"struct_extract({value}, {quote_text(str(key))})"
        if self.shape == "object":
            return f"json_extract_string(TRY_CAST({value} AS JSON), {_pointer(key)})"
        lists = f"CAST({value} AS VARCHAR[])" if dtype.is_nested() else _list_sql(value)
        if isinstance(key, tuple):
            return f"(NOT list_has_all([{', '.join(map(quote_text, key))}], {lists}))"
        return f"list_contains({lists}, {quote_text(key)})" if isinstance(key, str) else f"{lists}[{key + 1}]"


def parts_of_struct(column: pl.Series) -> Parts:
    return Parts(column.name, "struct", {f"{column.name}.{field}": field for field in column.struct.fields})


def json_keys(column: pl.Series) -> dict[str, bool]:
    """The common keys of its objects, and for each whether no value is text."""
    found: dict[str, list[bool]] = {}
    texts = _evaluate("TRY_CAST(v AS JSON)::VARCHAR", column).drop_nulls()
    for text in texts:
        with suppress(ValueError, AttributeError, RecursionError):  # not JSON, or not an object
            for key, value in json.loads(text).items():
                found.setdefault(key, []).append(isinstance(value, str))
    return {key: not any(worded) for key, worded in found.items() if len(worded) >= _common(texts.len())}


def common_tags(column: pl.Series) -> list[str] | None:
    """Commonest first. None where the lists are vectors or records, or never hold two values."""
    lists = as_lists(column).drop_nulls()
    inner = lists.explode().drop_nulls()
    if inner.dtype.is_nested() or not (inner.dtype.is_integer() or is_text(inner.dtype) or inner.dtype == pl.Null):
        return None
    words, lengths = inner.cast(pl.String), lists.list.len()
    numeric = words.len() and words.str.contains(r"^[-+]?[\d.][-+\d.eE\s]*$").all()
    if numeric and (lengths.n_unique() == 1 or not words.str.contains(r"^-?\d+$").all()):
        return None
    if words.str.starts_with("{").any() or (not column.dtype.is_nested() and (lengths == 1).all()):
        return None
    counts = Counter(lists.cast(pl.List(pl.String)).list.unique().explode().drop_nulls().sort())
    return [tag for tag, count in counts.most_common(MOST_TAGS) if count >= _common(lists.len())]


def with_parts(table: Table, nested: Sequence[Parts]) -> Table:
    """The table with more columns, which are worked out whenever they are read. A column that exists is kept."""
    types, derived, taken = dict(table.types), dict(table.derived), set(map(fold, table.types))
    fresh = [replace(p, keys={name: key for name, key in p.keys.items() if fold(name) not in taken}) for p in nested]
    fresh = [parts for parts in fresh if parts.keys]
    for parts in fresh:
        dtype = table.types[parts.source]
        types |= {column.name: column.dtype for column in parts.read(pl.Series(dtype=dtype))}
        for name, key in parts.keys.items():
            sql = parts.sql(table.sql(parts.source), dtype, key)
            untyped = name in parts.untyped or (parts.shape == "struct" and table.is_untyped(parts.source))
            derived[name] = Derived(parts.source, None if parts.shape == "list" else str(key), sql, untyped)
    by_name = {name: parts for parts in fresh for name in parts.keys}
    chunks = tuple(_ChunkWithParts(chunk, by_name) for chunk in table.chunks)
    return replace(table, types=types, derived=derived, chunks=chunks).in_memory() if fresh else table


def some_values(table: Table, name: str, *, spread: bool) -> pl.Series:
    """From all over the table, or from its first rows."""
    every = 1 + table.rows // (SPELLING_ROWS + 1)
    return (table.read([name], every) if spread else table.head(SPELLING_ROWS, [name])).to_series()


@dataclass(frozen=True)
class _ChunkWithParts:
    chunk: Chunk
    parts: Mapping[str, Parts]  # by the name of each new column

    @property
    def rows(self) -> int:
        return self.chunk.rows

    def pieces(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        wanted = {self.parts[name].source: self.parts[name] for name in columns if name in self.parts}
        stored = dict.fromkeys([*(name for name in columns if name not in self.parts), *wanted])
        for piece in self.chunk.pieces(list(stored)):
            found = piece.to_dict()
            for source, parts in wanted.items():
                found |= {column.name: column for column in parts.read(found[source])}
            yield pl.DataFrame([found[name] for name in columns])


def _list_sql(text: str) -> str:
    as_json = f"TRY_CAST(TRY_CAST({text} AS JSON) AS VARCHAR[])"  # the plain cast does not know JSON's escapes
    return f"coalesce({as_json}, TRY_CAST({rewritten_sql(text, _ADD_COMMAS)} AS VARCHAR[]))"


def _of_lists(lists: pl.Series, key: Key) -> pl.Series:
    if isinstance(key, int):
        return lists.list.get(key, null_on_oob=True)
    tags = lists.cast(pl.List(pl.String))
    if isinstance(key, str):
        return tags.list.contains(key)
    return tags.list.eval(~pl.element().is_in(list(key))).list.any()


def _common(rows: int) -> float:
    return max(COMMON_SHARE * rows, min(limits.FEWEST_SHOWN, rows))


def _pointer(key: Key) -> str:
    return quote_text("/" + str(key).replace("~", "~0").replace("/", "~1"))


def _evaluate(sql: str, column: pl.Series) -> pl.Series:
    """An expression of `v`. DuckDB parses nested text, so that a region's SQL finds the same values."""
    import duckdb

    values: Any = column if column.dtype.is_nested() else column.cast(pl.String)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("cells", values.to_frame("v").__arrow_c_stream__())
        return pl.DataFrame(connection.sql(f"SELECT {sql} FROM cells")).to_series()
