"""Summarises the batch, and each of validation's periods in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import Cache
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.dependence import contents
from shiftwatch.dataset.profile import NumberScale
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.results.periods import Period
from shiftwatch.results.summaries import ColumnSummary, NightSummary
from shiftwatch.stats.sampling import Keys, pick, scramble
from shiftwatch.summaries.columns import Bins, CodedColumn, summarise_column
from shiftwatch.summaries.levels import find_respelling, unseen_shares
from shiftwatch.summaries.outputs import Effects, associations, output_ranks, strengths

MOST_ROWS = 40_000  # of validation, and half as many of the batch: nights differ by more than the noise in these
MOST_CELLS = 2_000_000  # fewer rows are taken where there are many features
FEWEST_ROWS = 200  # of each night, however many features there are


@dataclass(frozen=True)
class _Nights:
    """A sample of each, one after the other."""

    features: Columns
    outputs: Floats
    night: Ints
    timed: Bools

    @staticmethod
    def of(rows: Rows, members: Sequence[Ints], most: int) -> "_Nights":
        chosen = _in_order(rows, members, most)
        at, night = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        features = rows.features.take(at)
        return _Nights(features, strengths(rows)[at], night, np.array([_timed(rows, each) for each in chosen]))


@dataclass(frozen=True)
class _Baseline:
    """All that a night's column is compared with."""

    bins: Bins
    pooled: Ints
    effects: Effects


def with_summaries(
    dataset: Dataset, periods: Sequence[Period], cache: Cache
) -> tuple[NightSummary, tuple[Period, ...]]:
    """The batch's summary, and the periods with theirs. With no periods, all of validation stands as one."""
    of_row = dataset.periods.of_row if dataset.periods else None
    members = [np.flatnonzero(of_row == period.number) for period in periods] or [np.arange(len(dataset.validation))]
    budget = min(MOST_ROWS, MOST_CELLS // max(1, len(dataset.schema.features)))
    validation = _Nights.of(dataset.validation, members, budget // len(members))
    baselines, earlier = cache.call(_summarise_validation, validation)

    batch = _Nights.of(dataset.sample, [np.arange(len(dataset.sample))], budget // 2)
    ranks, columns = output_ranks(batch.outputs, validation.outputs), {}
    for name, baseline in baselines.items():
        column = CodedColumn.of(values := batch.features[name])
        scale = dataset.profiles[name].scale
        known = None if isinstance(scale, NumberScale) else scale.levels
        (found,) = _summarise(column, batch, ranks, baseline, known)
        columns[name] = found if known is None else replace(found, respelt=find_respelling(values, known))
    tonight = NightSummary(len(batch.night), columns, {} if periods else earlier[0].columns)
    return tonight, tuple(replace(period, summary=summary) for period, summary in zip(periods, earlier, strict=False))


def _summarise_validation(nights: _Nights) -> tuple[dict[str, _Baseline], list[NightSummary]]:
    ranks, baselines, columns = output_ranks(nights.outputs, nights.outputs), {}, {}
    for values in nights.features:
        bins = (column := CodedColumn.of(values)).cut()
        effects = Effects.fit(column.binned(bins, coarse=False), ranks)
        baselines[values.name] = _Baseline(bins, np.bincount(column.binned(bins, coarse=True)), effects)
        columns[values.name] = _summarise(column, nights, ranks, baselines[values.name], None)
    sizes = enumerate(np.bincount(nights.night).tolist())
    return baselines, [NightSummary(size, {name: each[at] for name, each in columns.items()}) for at, size in sizes]


def _summarise(
    column: CodedColumn, nights: _Nights, ranks: Floats, baseline: _Baseline, known: pl.Series | None
) -> list[ColumnSummary]:
    found = summarise_column(column, nights.night, nights.timed, baseline.bins, baseline.pooled)
    follows = associations(column.binned(baseline.bins, coarse=False), ranks, nights.night, baseline.effects)
    unseen = [None] * len(found) if column.numeric else unseen_shares(column, nights.night, known)
    return [replace(s, association=a, unseen=u) for s, a, u in zip(found, follows, unseen, strict=True)]


def _in_order(rows: Rows, nights: Sequence[Ints], most: int) -> list[Ints]:
    """A sample of each night by time. Neither depends on the order of the input."""
    lots = scramble(contents(rows, with_outputs=True), 0)
    times = rows.keys["time"].to_numpy() if "time" in rows.keys else np.zeros(len(rows))
    shuffled = (members[_shuffle(lots[members], times[members], rows.weights[members])] for members in nights)
    drawn = (_thinned(members, rows, max(most, FEWEST_ROWS)) for members in shuffled)
    return [members[np.argsort(times[members], kind="stable")] for members in drawn]


def _shuffle(lots: Keys, times: Floats, weights: Floats) -> Ints:
    """Equal rows get a lot each. With one for them all, a sample would hold all of them or none."""
    if np.diff(lots[order := np.argsort(lots)]).all():
        return order
    lots = lots[order := np.lexsort((weights, times, lots))]
    earlier = (np.arange(len(lots)) - np.searchsorted(lots, lots)).astype(np.uint64)
    return np.asarray(order[np.argsort(np.where(earlier, scramble(lots + earlier, 0), lots))])


def _thinned(shuffled: Ints, rows: Rows, most: int) -> Ints:
    """Rows are kept in proportion to their weights, and as a rule once: copies would look like a spike or a run."""
    weights = rows.weights[shuffled]
    if not np.ptp(weights):
        return shuffled[:most]
    return shuffled[pick(len(weights), min(most, max(FEWEST_ROWS, int(weights.sum() / weights.max()))), 0, weights)]


def _timed(rows: Rows, members: Ints) -> bool:
    """Whether times put the rows in an order. Dates alone do not, within a day."""
    return "time" in rows.keys and rows.keys["time"][members].n_unique() > FEWEST_ROWS // 10
