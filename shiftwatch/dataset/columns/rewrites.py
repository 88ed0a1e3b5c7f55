"""Spelling rules, stated once for polars and for DuckDB, so that a region's SQL selects the rows that we counted."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from shiftwatch.sources.quoting import quote_text


class Rewrite(NamedTuple):
    pattern: str
    replacement: str = ""
    only_if: str | None = None  # a pattern that the text must match


TRIM = Rewrite(r"^[\s\pZ]+|[\s\pZ\x00]+$")  # fixed-width exports pad with NULs


def rewritten(text: pl.Series, rules: Iterable[Rewrite]) -> pl.Series:
    for pattern, replacement, only_if in rules:
        new = text.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
        text = new if only_if is None else new.zip_with(text.str.contains(only_if), text)
    return text


def rewritten_sql(value: str, rules: Iterable[Rewrite]) -> str:
    text = f"CAST({value} AS VARCHAR)"
    for pattern, replacement, only_if in rules:
        new = f"regexp_replace({'v' if only_if else text}, {quote_text(pattern)}, {quote_text(replacement)}, 'g')"
        if only_if:
            new = f"list_transform([{text}], lambda v: if(regexp_matches(v, {quote_text(only_if)}), {new}, v))[1]"
        text = new
    return text
