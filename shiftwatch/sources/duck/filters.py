"""What a query's WHERE clauses ask of each table that it reads, so that files which cannot pass are never opened.

A filter that is left out costs time and never a row, so whatever is in doubt is left out.
"""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from shiftwatch.sources.duck.queries import Node, nodes

Filters = list[Node | None]  # each true of every row that counts; None stands for one that cannot be handed on
_VOLATILE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval"}
_AT_LEAST, _AT_MOST = "COMPARE_GREATERTHANOREQUALTO", "COMPARE_LESSTHANOREQUALTO"
_LEFT_IS_GREATER = {
    "COMPARE_GREATERTHAN": True,
    _AT_LEAST: True,
    "COMPARE_LESSTHAN": False,
    _AT_MOST: False,
}


class Scan(NamedTuple):
    table: Node  # a table's name, or a call of a table function
    filters: Filters  # their columns are unqualified


def scans(tree: Node) -> list[Scan]:
    defined = [entry for node in nodes(tree, "cte_map") for entry in node["cte_map"]["map"]]
    mentions = Counter(entry["key"].lower() for entry in defined)
    names = set(mentions)
    mentions.update(node["table_name"].lower() for node in nodes(tree, "table_name"))
    used_once = {e["key"].lower(): e["value"] for e in defined if mentions[e["key"].lower()] == 2}
    handed: dict[int, Filters] = {}  # by the id of a SELECT or a table
    for select in nodes(tree, "from_table"):
        outer = [each if each and _passes_through(select, each) else None for each in handed.get(id(select), [])]
        own = [None] if select["sample"] else [*_conjuncts(select["where_clause"]), *outer]
        for table in _filtered_tables(select["from_table"]):
            alias = table["alias"] or table.get("table_name", "")
            handed[id(table)] = filters = [each and _unqualified(each, alias) for each in own]
            if "subquery" in table:
                handed[id(table["subquery"]["node"])] = filters
            elif (cte := used_once.get(_plain_name(table).lower())) and not cte["aliases"]:
                handed[id(cte["query_node"])] = filters
    tables = [node for node in nodes(tree, "table_name") if (name := _plain_name(node)) and name.lower() not in names]
    calls = [node for node in nodes(tree, "function") if node.get("type") == "TABLE_FUNCTION"]
    return [Scan(table, handed.get(id(table), [])) for table in (*tables, *calls)]


def columns_of(expression: Node) -> set[str]:
    return {node["column_names"][-1].lower() for node in nodes(expression, "column_names")}


def bounds_of(test: Node) -> Iterator[tuple[bool, Node]]:
    """For a range test on a column: tests that a file's greatest value (True) or its least (False) must pass."""
    comparison = {"class": "COMPARISON", "alias": ""}
    if test["type"] == "COMPARE_BETWEEN":
        yield from bounds_of(comparison | {"type": _AT_LEAST, "left": test["input"], "right": test["lower"]})
        yield from bounds_of(comparison | {"type": _AT_MOST, "left": test["input"], "right": test["upper"]})
    elif test["type"] == "COMPARE_EQUAL":
        yield from bounds_of(test | {"type": _AT_LEAST})
        yield from bounds_of(test | {"type": _AT_MOST})
    elif test["type"] in _LEFT_IS_GREATER:
        for side, other in (("left", "right"), ("right", "left")):
            if _rises_with_a_column(test[side]) and not columns_of(test[other]):
                yield _LEFT_IS_GREATER[test["type"]] == (side == "left"), test


def constant_text(expression: Node) -> str | None:
    literal = expression.get("literal") or {}
    return literal["text"] if literal.get("kind") == "STRING" else None


def _rises_with_a_column(value: Node) -> bool:
    if value["class"] == "CAST" and not value["try_cast"]:
        return value["type_expr"]["type_name"].lower() == "date" and _rises_with_a_column(value["child"])
    if value["class"] == "FUNCTION" and len(value["arguments"]) == 2:
        first, second = (argument["expression"] for argument in value["arguments"])
        name, text = value["function_name"], constant_text(first)
        return (text is not None and (name == "date_trunc" or (name, text) == ("timezone", "UTC"))) and (
            _rises_with_a_column(second)
        )
    return bool(value["class"] == "COLUMN_REF")


def _plain_name(table: Node) -> str:
    return "" if table.get("schema_name") else str(table.get("table_name", ""))


def _conjuncts(test: Node | None) -> Filters:
    if test is None:
        return []
    if test["type"] == "CONJUNCTION_AND":
        return [each for child in test["children"] for each in _conjuncts(child)]
    opaque = any(node["class"] in ("SUBQUERY", "STAR", "POSITIONAL_REFERENCE") for node in nodes(test, "class"))
    volatile = any(call["function_name"] in _VOLATILE for call in nodes(test, "function_name"))
    return [None if opaque or volatile else test]


def _filtered_tables(table: Node) -> Iterator[Node]:
    """Those that can lose a row that fails the WHERE, with no other change to the result."""
    if table["sample"] or table.get("column_name_alias"):
        return
    if table["type"] != "JOIN":
        yield table
    elif table["ref_type"] in ("REGULAR", "CROSS", "NATURAL") and not table["alias"]:
        if table["join_type"] in ("INNER", "LEFT", "SEMI", "ANTI"):
            yield from _filtered_tables(table["left"])
        if table["join_type"] in ("INNER", "RIGHT"):
            yield from _filtered_tables(table["right"])


def _unqualified(test: Node, alias: str) -> Node | None:
    test = deepcopy(test)
    for column in nodes(test, "column_names"):
        *qualifier, name = column["column_names"]
        if [part.lower() for part in qualifier] not in ([], [alias.lower()]):
            return None
        column["column_names"] = [name]
    return test


def _passes_through(select: Node, test: Node) -> bool:
    """Whether a test on a SELECT's result can be made on the rows that it reads instead."""
    items = select["select_list"]
    if (
        select["from_table"]["type"] == "JOIN"
        or any(modifier["type"] != "ORDER_MODIFIER" for modifier in select["modifiers"])
        or any(select[clause] for clause in ("group_expressions", "having", "qualify"))
        or select["aggregate_handling"] != "STANDARD_HANDLING"
        or any(node["class"] == "WINDOW" for node in nodes(items, "class"))
    ):
        return False
    kept, changed, has_star = set[str](), set[str](), False
    for item in items:
        if item["class"] == "STAR":
            if any(item[key] for key in ("columns", "expr", "rename_list", "qualified_exclude_list")) or item[
                "relation_name"
            ] not in _own(select):
                return False
            has_star = True
            changed |= {*item["exclude_list"], *(entry["key"] for entry in item["replace_list"])}
        elif item["class"] == "COLUMN_REF" and item["alias"] in ("", item["column_names"][-1]):
            is_field = ".".join(item["column_names"][:-1]) not in _own(select)
            (changed if is_field else kept).add(item["column_names"][-1].lower())
        elif item.get("function_name") == "unnest":  # it can make columns of any name
            return False
        else:
            changed.add(item["alias"])
    wanted = columns_of(test)
    return wanted.isdisjoint(map(str.lower, changed)) and (has_star or wanted <= kept)


def _own(select: Node) -> tuple[str, str]:
    """The qualifiers of the columns of its one table."""
    return "", select["from_table"]["alias"]
