"""What the columns of an audit turned out to be."""

from dataclasses import dataclass
from typing import Literal

from shiftwatch.results.audit import Embedding
from shiftwatch.results.features import Conversion, LeftOut
from shiftwatch.settings import Task

Kind = Literal["numeric", "categorical", "embedding"]


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    sql: str  # a DuckDB expression on production's own columns; NULL where missing
    integral: bool  # every value of validation and of the sample is a whole number


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]  # sorted by case-folded name
    task: Task | None  # None without a label
    classes: tuple[str, ...]  # () for regression; binary is (negative, positive)
    has_outputs: bool
    has_scores: bool
    probabilities: str | None  # why validation's scores are not probabilities
    threshold: float | None
    segments: tuple[Feature, ...]
    challengers: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    converted: tuple[Conversion, ...]
    embeddings: tuple[Embedding, ...]
    time: str | None = None  # the time column, named or found. Rows.keys["time"] is null on a side that lacks it
    time_is_date: bool = False  # Rows.keys["time"] is days since 1970, in UTC; else it only orders a side's rows
