"""A user's query, as DuckDB's parser sees it."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from shiftwatch.errors import SourceError, one_line
from shiftwatch.sources.sql.duckdb_export import cause_of

# Functions that a SELECT may call, which write files, change settings or run other SQL.
_SIDE_EFFECTS = re.compile(r"(force_)?checkpoint|(en|dis)able_\w+|truncate_duckdb_logs|query|\w+_execute(_\w+)?")


class Query(NamedTuple):
    select: str  # ready to be put in brackets
    tables: frozenset[str]  # the unqualified names that it reads, of tables or of files
    parameters: list[str]


@cache
def _parser() -> Any:
    """Opening a database costs more than parsing a query."""
    import duckdb

    return duckdb.connect(config={"threads": 1})


@lru_cache
def parse_query(text: str) -> Query:
    import duckdb

    with _parser().cursor() as parser:

        def call(function: str, argument: str) -> Any:
            return parser.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]

        try:
            statements = parser.extract_statements(text)
        except duckdb.Error as error:
            raise SourceError(f"The query is not valid SQL: {cause_of(error)} Correct it: {one_line(text)}") from None
        tree = json.loads(call("json_serialize_sql", text))  # an error, unless it holds SELECTs alone
        calls = _nodes(tree, "function_name")
        if tree["error"] or len(statements) != 1 or any(_SIDE_EFFECTS.fullmatch(c["function_name"]) for c in calls):
            raise SourceError(f"A source must be a single SELECT that changes nothing. Correct it: {one_line(text)}")
        for reader in _nodes(tree, "function_name"):
            # Left to itself, read_csv rounds a late 1.6 in a column of whole numbers.
            if reader["function_name"] in ("read_csv", "read_csv_auto") and '"sample_size"' not in json.dumps(reader):
                option = json.loads(call("json_serialize_sql", "FROM read_csv(sample_size = -1)"))
                reader["arguments"] += next(_nodes(option, "function_name"))["arguments"]
        select = call("json_deserialize_sql", json.dumps(tree))
    tables = {node["table_name"] for node in _nodes(tree, "table_name") if not node.get("schema_name")}
    defined = {entry["key"] for node in _nodes(tree, "cte_map") for entry in node["cte_map"]["map"]}
    return Query(select, frozenset(tables - defined), sorted(statements[0].named_parameters))


def _nodes(tree: Any, key: str) -> Iterator[dict[str, Any]]:
    """The nodes of a syntax tree that have this key."""
    if isinstance(tree, dict) and key in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch, key)
