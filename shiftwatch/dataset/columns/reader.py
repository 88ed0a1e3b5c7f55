"""Turns a chunk of one side into typed rows."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from shiftwatch.dataset.columns.dates import DateColumn
from shiftwatch.dataset.columns.embeddings import Projection
from shiftwatch.dataset.columns.levels import LevelColumn
from shiftwatch.dataset.columns.numbers import NumberColumn
from shiftwatch.dataset.columns.outcomes import ClassColumn, Outcomes, read_outcome
from shiftwatch.dataset.columns.pairing import Column
from shiftwatch.dataset.columns.view import Columns, Stored
from shiftwatch.dataset.rows import Rows
from shiftwatch.errors import DataError
from shiftwatch.sources import limits
from shiftwatch.sources.cells import CodedText, as_key
from shiftwatch.sources.names import in_order


@dataclass
class Remarks:
    """What reading met on its way. Those of several chunks add up."""

    words: Counter[str] = field(default_factory=Counter)  # by column of numbers: cells that were none
    respelt: set[str] = field(default_factory=set)
    strange_labels: Counter[str] = field(default_factory=Counter)
    binary_labels: Counter[int] = field(default_factory=Counter)  # by class
    cut: Counter[str] = field(default_factory=Counter)  # by column: levels past the limit on their length

    def add(self, other: "Remarks") -> None:
        self.words += other.words
        self.respelt |= other.respelt
        self.binary_labels.update(other.binary_labels)
        self.cut += other.cut
        self.strange_labels = Counter(dict((self.strange_labels + other.strange_labels).most_common(1000)))


@dataclass(frozen=True)
class Reader:
    features: dict[str, Column]
    projections: tuple[Projection, ...]
    segments: dict[str, Column]
    outcomes: Outcomes
    keys: dict[str, str]  # the id and group columns
    time: NumberColumn | DateColumn | None
    timed: bool = False  # the audit has a time column, so rows without one get null times
    weight: NumberColumn | None = None
    label_weight: NumberColumn | None = None

    @property
    def feature_names(self) -> list[str]:
        return in_order([*self.features, *(name for projection in self.projections for name in projection.names)])

    def sources(self, features: Collection[str]) -> list[str]:
        """The columns to read for these features, and for everything that is not a feature."""
        columns = [column for name, column in self.features.items() if name in features]
        columns += [*self.segments.values(), *filter(None, (self.time, self.weight, self.label_weight))]
        vectors = [name for projection in self._projections(features) for name in projection.vectors.sources]
        return list(
            dict.fromkeys([*(c.source for c in columns), *vectors, *self.outcomes.sources, *self.keys.values()])
        )

    def coded(self, frame: pl.DataFrame, features: Collection[str]) -> dict[str, CodedText]:
        """The sources of levels, which reading and fingerprinting share."""
        columns = [*(column for name, column in self.features.items() if name in features), *self.segments.values()]
        sources = {column.source for column in columns if isinstance(column, LevelColumn)}
        return {source: CodedText.of(frame.get_column(source)) for source in sources}

    def read(
        self,
        frame: pl.DataFrame,
        coded: dict[str, CodedText],
        positions: range,
        features: Collection[str],
        remarks: Remarks,
    ) -> Rows:
        def read_column(name: str, column: Column) -> Stored:
            if isinstance(column, LevelColumn):
                return _levels(name, column, coded[column.source], remarks)
            return _numbers(name, column, frame, remarks)

        typed = {name: read_column(name, column) for name, column in self.features.items() if name in features}
        typed |= {
            column.name: column for projection in self._projections(features) for column in projection.read(frame)
        }
        segments = {name: typed[name] if name in typed else read_column(name, c) for name, c in self.segments.items()}
        outcomes, count = self.outcomes, len(positions)
        outputs, usable = outcomes.champion.read(frame) if outcomes.champion else (None, np.ones(count, dtype=bool))
        labels, strange = read_outcome(outcomes.label, frame) if outcomes.label else (np.full(count, np.nan), {})
        remarks.strange_labels.update(strange)
        if isinstance(outcomes.label, ClassColumn) and outcomes.label.binary:
            remarks.binary_labels.update({index: int(np.count_nonzero(labels == index)) for index in (0, 1)})
        keys = [_hashed(as_key(frame.get_column(source))).alias(role) for role, source in self.keys.items()]
        if self.time is not None:
            keys.append(_numbers("time", self.time, frame, Remarks()))
        elif self.timed:
            keys.append(pl.Series("time", dtype=pl.Float64).extend_constant(None, count))
        if self.weight:
            keys.append(_weights(self.weight, frame, positions))
        if self.label_weight:
            keys.append(_label_weights(self.label_weight, frame, positions))
        return Rows(
            Columns({name: typed[name] for name in in_order(typed) if name in features}, count),
            Columns(segments, count),
            outputs,
            usable,
            labels,
            {name: model.read(frame) for name, model in outcomes.challengers.items()},
            None,
            np.arange(positions.start, positions.stop),
            pl.DataFrame(keys),
        )

    def _projections(self, features: Collection[str]) -> list[Projection]:
        return [projection for projection in self.projections if any(name in features for name in projection.names)]


def _levels(name: str, column: LevelColumn, text: CodedText, remarks: Remarks) -> CodedText:
    levels, respelt = column.read(text)
    if respelt:
        remarks.respelt.add(name)
        if cut := int((text.values.str.len_chars().fill_null(0).to_numpy() > limits.TEXT_LENGTH)[text.codes].sum()):
            remarks.cut[name] += cut
    return levels


def _numbers(name: str, column: NumberColumn | DateColumn, frame: pl.DataFrame, remarks: Remarks) -> pl.Series:
    numbers = column.read(frame.get_column(column.source))
    if numbers.words:
        remarks.words[name] += numbers.words
    if numbers.respelt:
        remarks.respelt.add(name)
    return pl.Series(name, numbers.values, nan_to_null=True)


def _weights(column: NumberColumn, frame: pl.DataFrame, positions: range) -> pl.Series:
    values = column.read(frame.get_column(column.source)).values
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        value = values[bad[0]]
        fault = "null or not a number" if np.isnan(value) else "negative" if value < 0 else "infinite"
        raise DataError(
            f"The weight {column.source!r} is {fault} on row {positions[bad[0]] + 1:,}. "
            "Give every row a finite weight of 0 or more."
        )
    return pl.Series("weight", values)


def _label_weights(column: NumberColumn, frame: pl.DataFrame, positions: range) -> pl.Series:
    numbers = column.read(frame.get_column(column.source))
    bad = np.flatnonzero(np.isinf(numbers.values) | (numbers.values <= 0))
    if len(bad) or numbers.words:
        fault = f"is {numbers.values[bad[0]]:g} on row {positions[bad[0]] + 1:,}" if len(bad) else "holds text"
        raise DataError(
            f"The label weight {column.source!r} {fault}. It must be a positive number, one over the chance that the "
            "row was picked for labelling. Leave it empty on the other rows."
        )
    return pl.Series("label_weight", numbers.values)


def _hashed(text: pl.Series) -> pl.Series:
    hashes = text.hash(seed=2)
    return hashes.set(text.is_null(), None) if text.has_nulls() else hashes
