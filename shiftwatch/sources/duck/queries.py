"""A user's query, as DuckDB's parser sees it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from shiftwatch.errors import SourceError, one_line
from shiftwatch.sources.duck.export import cause_of
from shiftwatch.sources.quoting import quote_name

Node = dict[str, Any]
# Functions that a SELECT may call, which write files, change settings or run other SQL.
_SIDE_EFFECTS = re.compile(r"(force_)?checkpoint|(en|dis)able_\w+|truncate_duckdb_logs|query|\w+_execute(_\w+)?")


class Query(NamedTuple):
    select: str  # ready to be put in brackets
    tree: str  # as JSON


@cache
def _parser() -> Any:
    """Opening a database costs more than parsing a query."""
    import duckdb

    return duckdb.connect(config={"threads": 1})


def _call(function: str, argument: str) -> str:
    with _parser().cursor() as parser:
        return str(parser.execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0])


@lru_cache
def parse_query(text: str) -> Query:
    import duckdb

    try:
        with _parser().cursor() as parser:
            statements = parser.extract_statements(text)
    except duckdb.Error as error:
        raise SourceError(f"The query is not valid SQL: {cause_of(error)} Correct it: {one_line(text)}") from None
    tree = json.loads(_call("json_serialize_sql", text))  # an error, unless it holds SELECTs alone
    calls = list(nodes(tree, "function_name"))
    if tree["error"] or len(statements) != 1 or any(_SIDE_EFFECTS.fullmatch(c["function_name"]) for c in calls):
        raise SourceError(f"A source must be a single SELECT that changes nothing. Correct it: {one_line(text)}")
    for reader in calls:
        # Left to itself, read_csv rounds a late 1.6 in a column of whole numbers.
        if reader["function_name"] in ("read_csv", "read_csv_auto") and '"sample_size"' not in json.dumps(reader):
            option = json.loads(_call("json_serialize_sql", "FROM read_csv(sample_size = -1)"))
            reader["arguments"] += next(nodes(option, "function_name"))["arguments"]
    return Query(written(tree), json.dumps(tree))


def only_compared(query: Query) -> set[str]:
    """The parameters that the query uses only as a bound on a column."""
    tree = json.loads(query.tree)
    uses = Counter(node["identifier"].lower() for node in nodes(tree, "identifier"))
    for node in nodes(tree, "class"):
        if node["class"] in ("COMPARISON", "BETWEEN"):
            operands = [node[key] for key in ("left", "right", "input", "lower", "upper") if key in node]
            if all(each["class"] in ("COLUMN_REF", "PARAMETER") for each in operands):
                uses.subtract(each["identifier"].lower() for each in operands if each["class"] == "PARAMETER")
    return {name for name, others in uses.items() if not others}


def written(tree: Node) -> str:
    return _call("json_deserialize_sql", json.dumps(tree))


def written_expression(expression: Node) -> str:
    tree = json.loads(parse_query("SELECT 1").tree)
    tree["statements"][0]["node"]["select_list"] = [expression]
    return written(tree).removeprefix("SELECT ")


def table_named(name: str, alias: str) -> Node:
    """What follows FROM."""
    tree = json.loads(parse_query(f"FROM {quote_name(name)} AS {quote_name(alias)}").tree)
    return dict(tree["statements"][0]["node"]["from_table"])


def nodes(tree: Any, key: str) -> Iterator[Node]:
    """The nodes of a syntax tree that have this key, each before those within it."""
    if isinstance(tree, dict) and key in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes(branch, key)
