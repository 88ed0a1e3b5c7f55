"""Levels that are new to validation, and whether they are known ones spelt another way."""

import re

import numpy as np
import polars as pl

from shiftwatch.arrays import Ints
from shiftwatch.results.summaries import Respelling
from shiftwatch.sources.limits import FEWEST_SHOWN
from shiftwatch.summaries.columns import LONGEST_NAME, CodedColumn

MOST_COMPARED = 2000  # of the unseen levels, commonest first
SHORTEST_STEM = 2  # characters: a single one begins too many levels by chance


def unseen_shares(column: CodedColumn, night: Ints, known: pl.Series | None) -> list[float]:
    """Of the levels that are not `known`. Among validation's periods, of those that no other period has."""
    size = len(column.values) + 1
    if known is None:
        new = np.bincount(np.unique(night * size + column.ranks) % size, minlength=size)[:-1] == 1
    else:
        new = ~pl.Series(column.values, dtype=pl.String).is_in(known.implode()).to_numpy()
    unseen, present = np.append(new, False)[column.ranks], column.ranks < size - 1
    shares: list[float] = (np.bincount(night, unseen) / np.bincount(night, present).clip(1)).round(4).tolist()
    return shares


def find_respelling(batch: pl.Series, known: pl.Series) -> Respelling | None:
    values = batch.drop_nulls().alias("level")
    unseen = values.filter(~values.is_in(known.implode())).value_counts().sort("count", "level", descending=True)
    if unseen.is_empty():
        return None
    by_letters = {_letters(level): level for level in known}
    lengths = {len(level) for level in unseen["level"][:MOST_COMPARED]}
    longest = max(lengths)  # a column that is cut short has no longer value
    by_stem = {level[:longest].rstrip(): level for level in known if len(level) > longest >= SHORTEST_STEM}

    def original(level: str) -> str | None:
        trimmed = re.sub(r"^[^\W_]*[\W_]+", "", level), re.sub(r"[\W_]+[^\W_]*$", "", level)
        spellings = (by_letters.get(_letters(each)) for each in (level, *trimmed) if each)
        return next(filter(None, spellings), by_stem.get(level))

    matched = [
        (level, found, count) for level, count in unseen.head(MOST_COMPARED).rows() if (found := original(level))
    ]
    if not matched:
        return None
    level, found, count = matched[0]
    names = (level[:LONGEST_NAME], found[:LONGEST_NAME]) if count >= FEWEST_SHOWN else ()
    return Respelling(round(sum(count for *_, count in matched) / len(values), 4), *names)


def _letters(level: str) -> str:
    return re.sub(r"[\W_]+", "", level.casefold()) or level
