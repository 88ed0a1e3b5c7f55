"""Checks and adjusts the text of a user's query."""

import re
from collections.abc import Callable
from itertools import pairwise

from shiftwatch.errors import SourceError
from shiftwatch.sources.duckdb_export import cause_of, one_line

# Functions that a SELECT may call, which write files, change settings or run other SQL.
_SIDE_EFFECTS = re.compile(r"(force_)?checkpoint|(en|dis)able_\w+|truncate_duckdb_logs|query|\w+_execute(_\w+)?")


def single_select(text: str) -> str:
    """The query, ready to be put in brackets."""
    import duckdb

    try:
        kinds = [statement.type for statement in duckdb.extract_statements(text)]
    except duckdb.Error as error:
        raise SourceError(f"The query is not valid SQL: {cause_of(error)} Correct it: {one_line(text)}") from None
    tokens = _tokens(text)
    calls = [_word(token) for token, after in pairwise(tokens) if after.startswith("(")]
    if kinds != [duckdb.StatementType.SELECT] or any(map(_SIDE_EFFECTS.fullmatch, calls)):
        raise SourceError(f"A source must be a single SELECT that changes nothing. Correct it: {one_line(text)}")
    select = "".join(token for token in tokens if not token.startswith(";")).strip()
    return select + "\n" if "--" in select.rpartition("\n")[2] else select


def with_careful_readers(select: str, scan: Callable[[str], str | None]) -> str:
    """Replace each FROM 'file' by what `scan` gives for it, and have read_csv look at every row for its types.

    Left to itself, DuckDB takes a title for the header, and rounds a late 1.6 in a column of whole numbers.
    """
    tokens = _tokens(select)
    words = [_word(token) for token in tokens]
    for at, token in enumerate(tokens[1:], start=1):
        literal = re.match(r"'((?:[^']|'')*)'", token)
        clause = words[at - 1] == "join" or (words[at - 1] == "from" and words[max(0, at - 2)] != "distinct")
        if literal and clause and (call := scan(literal[1].replace("''", "'"))):
            tokens[at] = call + token[literal.end() :]
        elif token.startswith("(") and words[at - 1] in ("read_csv", "read_csv_auto"):
            end = _closing(tokens, at)
            if "sample_size" not in words[at:end]:
                tokens[end] = ", sample_size = -1" + tokens[end]
    return "".join(tokens)


def _tokens(text: str) -> list[str]:
    """Each with the spaces and comments that follow it."""
    import duckdb

    encoded, starts = text.encode(), [start for start, _ in duckdb.tokenize(text)]
    pieces = [encoded[start:end].decode() for start, end in pairwise([*starts, len(encoded)])]
    return [piece for piece in pieces if not piece.startswith(("--", "/*"))]


def _word(token: str) -> str:
    return re.split(r"\W", token.lstrip('"').lower(), maxsplit=1)[0]


def _closing(tokens: list[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(tokens)):
        depth += tokens[at].startswith("(") - tokens[at].startswith(")")
        if not depth:
            break
    return at
