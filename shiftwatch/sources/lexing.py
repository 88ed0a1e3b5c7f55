"""Finds the parameters in SQL, as PostgreSQL and DuckDB both spell it."""

import re
from collections.abc import Callable, Iterator

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n\r]* | /\* )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
    | (?P<quote> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=quote)
    | (?P<parameter> \$\w+ )
    | [^\W\d][\w$]* | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def tokens(sql: str) -> Iterator[tuple[str, bool]]:
    """Each piece of the text, and whether it is a parameter. A comment comes as a space."""
    at = 0
    while token := _TOKEN.match(sql, at):
        at, depth = token.end(), int(token[0] == "/*")
        while depth and (mark := _COMMENT_MARK.search(sql, at)):  # comments nest
            at, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        yield " " if token["comment"] and not depth else token[0], bool(token["parameter"])


def replace_parameters(sql: str, replacement: Callable[[str], str]) -> str:
    """
    >>> replace_parameters("SELECT '$a', $$ $a $$, b$a, $A::date /* $a */", str.upper)
    "SELECT '$a', $$ $a $$, b$a, A::date  "
    """
    return "".join(replacement(text[1:].lower()) if is_parameter else text for text, is_parameter in tokens(sql))


def parameters_in(sql: str) -> list[str]:
    return sorted({text[1:].lower() for text, is_parameter in tokens(sql) if is_parameter})
