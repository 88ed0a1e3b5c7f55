"""Each figure of a summary, against numpy and polars."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shiftwatch
from shiftwatch.results.summaries import QUANTILES
from shiftwatch.summaries.columns import CodedColumn, summarise_column
from shiftwatch.summaries.levels import find_respelling
from tests.decision.nights import day

NIGHTS = st.lists(st.lists(st.none() | st.integers(-3, 9), min_size=1, max_size=60), min_size=2, max_size=4)


def summaries(nights):
    night = np.repeat(np.arange(len(nights)), list(map(len, nights)))
    validated = night < len(nights) - 1
    column = pl.Series([value for rows in nights for value in rows], dtype=pl.Float64)
    coded, bins = CodedColumn.of(column), CodedColumn.of(column.filter(validated)).cut()
    pooled = np.bincount(coded.binned(bins, coarse=True)[validated])
    return summarise_column(coded, night, np.ones(len(nights), dtype=bool), bins, pooled)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(NIGHTS)
def test_shares_and_quantiles_are_those_of_each_night_and_rare_values_are_not_named(nights):
    for rows, summary in zip(nights, summaries(nights), strict=True):
        values = [value for value in rows if value is not None]
        assert summary.nulls == pytest.approx(rows.count(None) / len(rows), abs=1e-4)
        assert summary.quantiles == (
            tuple(np.quantile(values, QUANTILES, method="inverted_cdf")) if len(values) >= 10 else ()
        )
        for value, share in summary.common.items():
            assert values.count(int(value)) >= 10
            assert share == pytest.approx(values.count(int(value)) / len(values), abs=1e-4)


def test_runs_are_the_correlation_between_neighbours():
    rng = np.random.default_rng(0)
    marks = [np.repeat(rng.random(2000 // length) < 0.3, length) for length in (1, 4, 50)]
    found = summaries([[None if mark else 1 for mark in night] for night in marks])
    assert [each.null_runs for each in found] == pytest.approx(
        [np.corrcoef(m[1:], m[:-1])[0, 1] for m in marks], abs=0.01
    )


@pytest.mark.parametrize(
    ("level", "known"), [("NEW YORK", "New York"), ("us:Boston", "Boston"), ("Bost", "Boston"), ("Dallas", None)]
)
def test_a_respelling_is_told_from_a_new_level(level, known):
    found = find_respelling(pl.Series([level] * 30 + ["Reno"] * 70), pl.Series(["Boston", "New York", "Reno"]))
    assert (found and (found.known, found.share)) == (known and (known, 0.3))


def test_a_summary_does_not_depend_on_the_order_of_rows():
    sides = pl.concat(day(number) for number in range(8)), day(8)
    shuffled = (side.sample(fraction=1, shuffle=True, seed=1) for side in sides)
    first, second = (shiftwatch.audit(*each, label="label", score="score").audit for each in (sides, shuffled))
    assert first.summary.columns.keys() == set(sides[0].columns) - {"scored_at", "score", "label"}
    assert (first.summary, first.ordinary.psi) == (second.summary, second.ordinary.psi)
