"""Finds the rows that depend on each other: those of a group, of a block of time, or copies of one row."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.batch_level import coarse_codes
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.periods import Periods
from shiftwatch.dataset.profile import SIGNAL, Scale, scale_of
from shiftwatch.dataset.rows import Hashes, Rows, errors_of, judgeable
from shiftwatch.results.features import QualityIssue
from shiftwatch.stats.groups import Contingency, anova_p_value
from shiftwatch.stats.sampling import scramble

TIME_BLOCKS = 25  # as long as blocks can be while a side still has enough of them to resample
FEWEST_TIME_BLOCKS = 12  # fewer cannot be resampled, once some hold no label
OVERLAPPING_BLOCKS = 6  # of each side lie in the other's span where the sides share their blocks: a quarter; a choice
FALSE_DEPENDENCE_RATE = 0.01  # of each test; needless blocks only widen intervals a little
PROBED_FEATURES = 30  # more cost time, and dependence seldom hides from all of these
PARTS_OF_PERIOD = 4  # are compared, to see whether errors come in runs within a period
BEYOND_CHANCE = 10  # times more equal rows than independent features give; correlated ones give a few times more
FEWEST_COPIED = 0.01  # a smaller share of copies changes no interval
FEWEST_REPORTED = 0.001  # a smaller share of copies is not worth a finding
FEWEST_UNITS = 20  # fewer distinct rows are a few kinds of row, not copies


def with_content(rows: Rows) -> Rows:
    """Add the key `content`: a hash of the features, at 32 bits so that the file format does not matter."""
    content = np.zeros(len(rows), dtype=np.uint64)
    for name in rows.features.names:
        content ^= rows.features.each(name, _bits)
        content *= np.uint64(0x9E3779B97F4A7C15)
        content ^= content >> np.uint64(32)
    return replace(rows, keys=pl.DataFrame([*rows.keys, pl.Series("content", content)]))


def _bits(column: pl.Series) -> np.ndarray:
    return column.hash(seed=3).to_numpy() if column.dtype == pl.String else float32_bits(column.to_numpy())


def contents(rows: Rows, with_outputs: bool = False) -> Hashes:
    content: Hashes = rows.keys["content"].to_numpy()
    if not with_outputs or rows.outputs is None:
        return content
    return scramble(content ^ float32_bits(rows.outputs.strength).astype(np.uint64), 0)


def float32_bits(values: Floats | Ints) -> NDArray[np.uint32]:
    """The values' bits at single precision, so that the file format does not matter."""
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding 0 turns -0.0 into 0.0


@dataclass(frozen=True)
class Units:
    """Gives the rows of one side their units."""

    kind: Literal["group", "time", "copies"] | None
    side: int
    edges: Floats | None = None
    blocks: Hashes | None = None  # contents too common to be copies
    with_outputs: bool = False
    shared: bool = False  # a block of time is one unit for both sides

    def independent(self, rows: Rows, total: int, feature: str, scale: Scale) -> int:
        """How many independent rows a side of `total` rows is worth, as evidence about one feature."""
        if self.edges is not None:
            return round(len(rows) / _by_block(self.edges, rows, rows.features, feature, scale).design_effect)
        return total if self.kind is None else rows.unit_count

    def assign(self, rows: Rows) -> Rows:
        if self.kind is None:
            return rows
        if self.kind == "group":
            shared, alone = rows.keys["group"].fill_null(0).to_numpy(), rows.keys["group"].is_null().to_numpy()
        elif self.edges is not None:
            times = rows.keys["time"].to_numpy()
            shared, alone = (
                scramble(np.searchsorted(self.edges, times).astype(np.uint64), 2 + (0 if self.shared else self.side)),
                np.isnan(times),
            )
        else:
            assert self.blocks is not None
            shared = contents(rows, self.with_outputs)
            alone = np.isin(shared, self.blocks)
        return replace(rows, units=np.where(alone, scramble(rows.positions.astype(np.uint64), self.side), shared))


@dataclass(frozen=True)
class Dependence:
    validation: Units
    production: Units
    sentence: str | None
    findings: list[QualityIssue]


def find_dependence(
    validation: Rows, production: Rows, group: str | None, time: str | None, periods: Periods | None
) -> Dependence:
    sides = (validation, production)
    copies = _Copies(sides, with_outputs=False)
    if copies.any_equal and not copies.rich and validation.outputs is not None:
        copies = _Copies(sides, with_outputs=True)  # the score tells apart rows that the chosen features do not
    findings = copies.findings()
    if group is not None:
        ours, theirs = (rows.keys["group"].drop_nulls().n_unique() for rows in sides)
        sentence = f"Rows that share {group!r} count as one unit: {ours:,} in validation and {theirs:,} in production."
        return Dependence(Units("group", 0), Units("group", 1), sentence, findings)
    edges: list[Floats | None] = _time_edges(validation, production, periods) if time is not None else [None, None]
    copied, blocked = max(*copies.copied, copies.shared) >= FEWEST_COPIED, any(each is not None for each in edges)
    if (shared := _shared_edges(*edges)) is not None:
        edges = [shared, shared]

    def units(side: int) -> Units:
        if edges[side] is not None:
            return Units("time", side, edges[side], shared=shared is not None)
        return Units("copies", side, None, copies.blocks, copies.with_outputs) if copied else Units(None, side)

    cuts = ["none" if each is None else _block_count(each, rows) for each, rows in zip(edges, sides, strict=True)]
    by_time = (
        f"Rows were cut by {time!r} into blocks that each count as one unit: "
        f"{cuts[0]} in validation and {cuts[1]} in production."
    )
    by_copies = "Copies of a row count as one unit." if copied else None
    return Dependence(units(0), units(1), by_time if blocked else by_copies, findings)


def _time_edges(validation: Rows, production: Rows, periods: Periods | None) -> list[Floats | None]:
    """Where to cut each side into blocks; None where neighbours in time are no more alike than other rows.

    The batch's labels are not read, so validation's errors speak for its errors.
    """
    ours, theirs = _edges(validation), _edges(production)
    periodic = periods is not None and periods.comparable
    between = within = False
    if validation.outputs is not None and (kept := judgeable(validation)).any():
        times, errors = validation.keys["time"].to_numpy()[kept], errors_of(validation)
        between = within = ours is not None and _differ(np.searchsorted(ours, times), errors)
        if periods and periodic:  # what whole periods share is the spread between nights, and no noise of one
            period = periods.of_row[kept] + 1
            place = (pl.col("time").rank("min") - 1) * PARTS_OF_PERIOD // pl.len()
            parts = pl.DataFrame({"time": times, "period": period}).select(place.over("period")).to_series().to_numpy()
            means = np.array([np.bincount(period, each) for each in errors]) / np.maximum(1, np.bincount(period))
            within = _differ(period * PARTS_OF_PERIOD + parts.astype(np.intp), errors - means[:, period])
    return [
        edges if edges is not None and (known or _comes_in_runs(edges, rows, not periodic)) else None
        for edges, rows, known in ((ours, validation, between), (theirs, production, within))
    ]


def _edges(rows: Rows) -> Floats | None:
    """A batch stamped with a few dates has too few blocks, and its order says nothing about which rows are alike."""
    times = np.sort(rows.keys["time"].drop_nulls().to_numpy())
    edges = np.unique(times[np.arange(1, TIME_BLOCKS) * len(times) // TIME_BLOCKS]) if len(times) else times
    edges = edges[edges < times.max(initial=-np.inf)]  # so that no block is empty
    return edges if len(edges) + 1 >= FEWEST_TIME_BLOCKS else None


def _shared_edges(ours: Floats | None, theirs: Floats | None) -> Floats | None:
    """Where the sides overlap in time, a block is held out of both.

    Otherwise a model would see that time on one side alone, and take the held-out rows for that side's.
    """
    if ours is None or theirs is None:
        return None
    inside = (np.count_nonzero((a >= b[0]) & (a <= b[-1])) for a, b in ((ours, theirs), (theirs, ours)))
    return np.unique(np.sort(np.append(ours, theirs))[::2]) if min(inside) >= OVERLAPPING_BLOCKS else None


def _block_count(edges: Floats, rows: Rows) -> int:
    return int(np.count_nonzero(np.bincount(np.searchsorted(edges, rows.keys["time"].drop_nulls().to_numpy()))))


def _differ(groups: Ints, errors: Floats) -> bool:
    return any(anova_p_value(groups, each) < FALSE_DEPENDENCE_RATE / len(errors) for each in errors)


def _comes_in_runs(edges: Floats, rows: Rows, with_features: bool) -> bool:
    """With periods, features that follow the clock are judged among periods, and only the outputs count here."""
    outputs = [] if rows.outputs is None else [(_alone(rows.outputs.strength.astype(float)), SIGNAL)]
    features = [(rows.features, name) for name in rows.features.names if with_features or not outputs]
    columns = [*outputs, *features[:: 1 + len(features) // PROBED_FEATURES]]
    return any(
        _by_block(edges, rows, *column, scale_of(*column)).p_value < FALSE_DEPENDENCE_RATE / len(columns)
        for column in columns
    )


def _alone(outputs: np.ndarray) -> Columns:
    return Columns({SIGNAL: pl.Series(outputs)}, len(outputs))


def _by_block(edges: Floats, rows: Rows, columns: Columns, name: str, scale: Scale) -> Contingency:
    return Contingency.of(np.searchsorted(edges, rows.keys["time"].to_numpy()), coarse_codes(scale, columns, name))


def chance_of_equal_rows(features: Columns) -> float:
    """The chance that two rows agree on every feature, were the features independent."""
    chance = 1.0
    for column in features.take(np.arange(min(len(features), 20_000))):
        chance *= _tie_rate(column.alias("value").value_counts()["count"].to_numpy())
        if chance < 1e-18:
            break
    return chance


def _tie_rate(counts: Ints) -> float:
    rows = float(counts.sum())
    return float(np.dot(counts, counts - 1.0) / max(1.0, rows * (rows - 1)))


class _Copies:
    """Tells copies from rows that are equal by chance.

    Chance makes rows equal about as often as independent features would, or else as often across the two sides as
    within each. Copying does neither.
    """

    def __init__(self, sides: tuple[Rows, Rows], with_outputs: bool) -> None:
        self.with_outputs = with_outputs
        self._sides = sides
        tallies = [np.unique(contents(rows, with_outputs), return_counts=True) for rows in sides]
        large = [counts > max(BEYOND_CHANCE * np.median(counts), FEWEST_COPIED * counts.sum()) for _, counts in tallies]
        self.blocks = np.union1d(tallies[0][0][large[0]], tallies[1][0][large[1]])
        self.block_shares = [counts[big].sum() / counts.sum() for (_, counts), big in zip(tallies, large, strict=True)]
        (ours, first), (theirs, second) = (
            (keys[k], counts[k]) for keys, counts in tallies for k in [~np.isin(keys, self.blocks)]
        )
        _, left, right = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        across = float(np.dot(first[left], second[right].astype(float))) / max(1.0, float(first.sum()) * second.sum())
        within = [_tie_rate(first), _tie_rate(second)]
        self.any_equal = bool(across or any(within) or len(self.blocks))
        self.copied, self.shared, self.rich = [0.0, 0.0], 0.0, False
        if not self.any_equal or not sides[0].features.names:
            return
        chances = [self._chance(side) for side in (0, 1)]
        self.rich = chances[0] * len(sides[0]) < 0.1  # few rows equal another by chance
        for side, counts in enumerate((first, second)):
            if len(counts) >= FEWEST_UNITS and within[side] > BEYOND_CHANCE * chances[side]:
                even = counts.mean() >= 2 and counts.var() < counts.mean() / BEYOND_CHANCE  # chance is never so tidy
                if even or within[side] > BEYOND_CHANCE * across:
                    self.copied[side] = float((counts - 1).sum() / len(sides[side]))
        if len(left) >= 5 and across > BEYOND_CHANCE * max(within[0], chances[0]):
            self.shared = float(second[right].sum() / len(sides[1]))

    def _chance(self, side: int) -> float:
        rows, other = self._sides[side], self._sides[1 - side]
        if self.with_outputs or len(rows.features.names) == 1:
            # One column cannot show whether its own ties are copies, but the other side's can.
            frames = [
                _alone(float32_bits(r.outputs.strength)) if r.outputs and self.with_outputs else r.features
                for r in (rows, other)
            ]
            return min(map(chance_of_equal_rows, frames))
        return chance_of_equal_rows(rows.features)

    def findings(self) -> list[QualityIssue]:
        found = [
            QualityIssue("duplicates", None, f"{share:.1%} of {role} rows are duplicates of other rows.")
            for role, share in zip(("validation", "production"), self.copied, strict=True)
            if share >= FEWEST_REPORTED
        ]
        ours, theirs = self.block_shares
        if self.rich and theirs > max(FEWEST_COPIED, 2 * ours):
            message = f"{theirs:.1%} of production rows are in large blocks of duplicates, such as default values give."
            found.append(QualityIssue("identical_rows", None, message))
        if self.shared >= FEWEST_REPORTED:
            message = f"{self.shared:.1%} of production rows are in validation too, so the two are not independent."
            found.append(QualityIssue("shared_rows", None, message))
        return found
