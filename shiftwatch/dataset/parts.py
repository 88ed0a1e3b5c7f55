"""The work done on each part of a table, wherever that part is."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.outcomes import why_not_probabilities
from shiftwatch.dataset.columns.reader import Reader, Remarks
from shiftwatch.dataset.dependence import Units, with_content
from shiftwatch.dataset.label_weights import LabelWeightCounts
from shiftwatch.dataset.profile import SIGNAL, Counts, Scale, count_on, given_weights, signal
from shiftwatch.dataset.rows import Rows
from shiftwatch.dataset.sampling import Lottery, Rates
from shiftwatch.sources.fingerprints import digest_rows
from shiftwatch.sources.table import Chunk, Table

P = TypeVar("P")
R = TypeVar("R")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # ordered and lazy, as `map` is
PARTS_AT_ONCE = 2  # one is decoded while the other is counted


def map_locally(function: Callable[[P], R], parts: Sequence[P]) -> Iterator[R]:
    """`map`, a few parts at a time so that memory stays flat."""
    if len(parts) == 1:
        yield function(parts[0])
        return
    with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
        running: deque[Future[R]] = deque()
        for part in parts:
            running.append(pool.submit(function, part))
            if len(running) > PARTS_AT_ONCE:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@dataclass(frozen=True)
class Part:
    start: int
    rows: int
    chunk: Chunk
    reader: Reader
    features: tuple[str, ...]
    units: Units = field(default_factory=lambda: Units(None, 1))

    def read(self, features: Collection[str] | None = None) -> Rows:
        """Typed rows with these features only, or with all of the schema's."""
        wanted = [name for name in self.features if features is None or name in features]
        by_content = self.units.blocks is not None
        needed = set(self.reader.feature_names if by_content else wanted)
        pieces = (rows for rows, _, _ in self._typed(needed, None))
        return Rows.concat([self.units.assign(with_content(r) if by_content else r).only(wanted) for r in pieces])

    def scan(self, columns: Sequence[str] | None) -> Iterator[tuple[Rows, Remarks, int]]:
        """Every feature, a piece at a time, with the digest of `columns` where a fingerprint is still to be found."""
        return (
            (with_content(rows), remarks, digest) for rows, remarks, digest in self._typed(set(self.features), columns)
        )

    def _typed(self, features: set[str], columns: Sequence[str] | None) -> Iterator[tuple[Rows, Remarks, int]]:
        at, sources = self.start, list(dict.fromkeys([*(columns or ()), *self.reader.sources(features)]))
        for frame in self.chunk.pieces(sources) if sources else [pl.DataFrame(height=self.rows)]:
            remarks, coded = Remarks(), self.reader.coded(frame, features)
            digest = digest_rows(pl.DataFrame([frame[name] for name in columns]), coded) if columns else 0
            yield self.reader.read(frame, coded, range(at, at + frame.height), features, remarks), remarks, digest
            at += frame.height


def parts_of(table: Table, reader: Reader) -> list[Part]:
    features = tuple(reader.feature_names)
    return [
        Part(at, chunk.rows, chunk, reader, features) for chunk, at in zip(table.chunks, table.starts(), strict=True)
    ]


@dataclass(frozen=True)
class OutcomeCounts:
    """How many rows have a label, and how many are predicted as each class."""

    labelled: int
    usable: int
    predicted: Ints
    label_weights: LabelWeightCounts

    @staticmethod
    def of(rows: Rows, classes: int) -> "OutcomeCounts":
        predicted = np.zeros(classes, dtype=int)
        if rows.outputs is not None and classes:
            predicted = np.bincount(rows.outputs.predicted[rows.usable].astype(int), minlength=classes)
        labelled = int(np.count_nonzero(~np.isnan(rows.labels)))
        return OutcomeCounts(labelled, int(rows.usable.sum()), predicted, LabelWeightCounts.of(rows))

    def __add__(self, other: "OutcomeCounts") -> "OutcomeCounts":
        return OutcomeCounts(
            self.labelled + other.labelled,
            self.usable + other.usable,
            self.predicted + other.predicted,
            self.label_weights + other.label_weights,
        )


def count_outcomes(classes: int, part: Part) -> OutcomeCounts:
    """Reads the label, its weight and the champion's outputs alone."""
    outcomes = replace(part.reader.outcomes, challengers={})
    reader = Reader({}, (), {}, outcomes, {}, None, label_weight=part.reader.label_weight)
    scans = replace(part, reader=reader, features=()).scan(None)
    return reduce(OutcomeCounts.__add__, (OutcomeCounts.of(rows, classes) for rows, _, _ in scans))


@dataclass
class Summary:
    outcome_counts: OutcomeCounts
    counts: dict[str, Counts]
    signal: Counts | None
    not_probabilities: str | None
    remarks: Remarks
    digest: int
    candidates: list[Rows]
    tickets: list[Floats]

    def add(self, other: "Summary") -> "Summary":
        self.outcome_counts += other.outcome_counts
        self.counts = {name: counts + other.counts[name] for name, counts in self.counts.items()}
        self.signal = self.signal and other.signal and self.signal + other.signal
        self.not_probabilities = self.not_probabilities or other.not_probabilities
        self.remarks.add(other.remarks)
        self.digest += other.digest
        self.candidates += other.candidates
        self.tickets += other.tickets
        return self


@dataclass(frozen=True)
class Summariser:
    scales: dict[str, Scale]
    signal: Scale | None
    classes: tuple[str, ...]
    columns: tuple[str, ...] | None
    lottery: Lottery | None  # None keeps every row
    rates: Rates

    def __call__(self, part: Part) -> Summary:
        return reduce(Summary.add, starmap(self.summarise, part.scan(self.columns)))

    def summarise(self, rows: Rows, remarks: Remarks, digest: int) -> Summary:
        outputs = signal(rows, self.classes)
        tickets: Floats = np.zeros(0)
        candidates = rows
        if self.lottery is not None:
            tickets = self.lottery.tickets(rows)
            wanted = self.rates.wanted(rows, tickets)
            candidates, tickets = rows[wanted].copied(), tickets[wanted]
        return Summary(
            OutcomeCounts.of(rows, len(self.classes)),
            {name: count_on(scale, rows.features, name, given_weights(rows)) for name, scale in self.scales.items()},
            None
            if self.signal is None or outputs is None
            else count_on(self.signal, outputs, SIGNAL, given_weights(rows, rows.usable)),
            why_not_probabilities(rows.outputs, rows.usable),
            remarks,
            digest,
            [candidates],
            [tickets],
        )
