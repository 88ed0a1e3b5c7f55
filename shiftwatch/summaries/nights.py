"""Summarises the batch, and each of validation's periods in the same way."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from shiftwatch.arrays import Ints
from shiftwatch.dataset.dependence import contents
from shiftwatch.dataset.reading import Dataset
from shiftwatch.dataset.rows import Rows
from shiftwatch.results.periods import Period
from shiftwatch.results.summaries import ColumnSummary, NightSummary
from shiftwatch.stats.sampling import pick, scramble
from shiftwatch.summaries.columns import CodedColumn, summarise_column
from shiftwatch.summaries.levels import find_respelling, unseen_shares
from shiftwatch.summaries.outputs import associations, output_ranks

MOST_ROWS = 40_000  # of validation, and half as many of the batch: nights differ by more than the noise in these
MOST_CELLS = 2_000_000  # fewer rows are taken where there are many features
FEWEST_ROWS = 200  # of each night, however many features there are


def with_summaries(dataset: Dataset, periods: Sequence[Period]) -> tuple[NightSummary, tuple[Period, ...]]:
    """The batch's summary, and the periods with theirs."""
    of_row = dataset.periods.of_row if dataset.periods else None
    tonight, earlier = _summarise(dataset, [np.flatnonzero(of_row == period.number) for period in periods])
    if not periods:
        return replace(tonight, validation=earlier[0].columns), ()
    return tonight, tuple(replace(period, summary=summary) for period, summary in zip(periods, earlier, strict=True))


def _summarise(dataset: Dataset, periods: Sequence[Ints]) -> tuple[NightSummary, list[NightSummary]]:
    """`periods` holds the rows of each. With none, all of validation stands as one."""
    names = [feature.name for feature in dataset.schema.features]
    budget = min(MOST_ROWS, MOST_CELLS // max(1, len(names)))
    members = periods or [np.arange(len(dataset.validation))]
    sides = (
        _in_order(dataset.validation, members, budget // len(members)),
        _in_order(dataset.sample, [np.arange(len(dataset.sample))], budget // 2),
    )
    sizes = [len(rows) for chosen in sides for rows in chosen]
    night = np.repeat(np.arange(len(sizes)), sizes)
    validated = night < len(members)
    validation, batch = dataset.validation[np.concatenate(sides[0])], dataset.sample[sides[1][0]]
    timed = np.array([*(_timed(dataset.validation, rows) for rows in sides[0]), _timed(dataset.sample, sides[1][0])])

    ranks = None if validation.outputs is None else output_ranks(validation, batch)

    def summarise_feature(name: str) -> list[ColumnSummary]:
        column = CodedColumn.of(pl.concat([validation.features[name], batch.features[name]]), validated)
        found = summarise_column(column, night, validated, timed)
        if ranks is not None:
            found = [
                replace(s, association=a)
                for s, a in zip(found, associations(column, ranks, night, validated), strict=True)
            ]
        if not column.numeric:
            known = dataset.validation.features[name].drop_nulls().unique().sort()
            found = [
                replace(s, unseen=share) for s, share in zip(found, unseen_shares(column, night, known), strict=True)
            ]
            found[-1] = replace(found[-1], respelt=find_respelling(batch.features[name], known))
        return found

    columns = {name: summarise_feature(name) for name in names}
    *earlier, tonight = (
        NightSummary(size, {name: columns[name][at] for name in names}) for at, size in enumerate(sizes)
    )
    return tonight, earlier


def _in_order(rows: Rows, nights: Sequence[Ints], most: int) -> list[Ints]:
    """A sample of each night by time. Neither depends on the order of the input."""
    lots = scramble(contents(rows, with_outputs=True), 0)
    times = rows.keys["time"].to_numpy() if "time" in rows.keys else np.zeros(len(rows))
    drawn = (_thinned(members[np.argsort(lots[members])], rows, max(most, FEWEST_ROWS)) for members in nights)
    return [members[np.argsort(times[members], kind="stable")] for members in drawn]


def _thinned(shuffled: Ints, rows: Rows, most: int) -> Ints:
    """Rows are kept in proportion to their weights, and as a rule once: copies would look like a spike or a run."""
    weights = rows.weights[shuffled]
    if not np.ptp(weights):
        return shuffled[:most]
    return shuffled[pick(len(weights), min(most, max(FEWEST_ROWS, int(weights.sum() / weights.max()))), 0, weights)]


def _timed(rows: Rows, members: Ints) -> bool:
    """Whether times put the rows in an order. Dates alone do not, within a day."""
    return "time" in rows.keys and rows.keys["time"][members].n_unique() > FEWEST_ROWS // 10
