"""Features that describe a batch rather than its rows: the weekday, the year, the weather.

One batch always differs from pooled validation in these, so they are no evidence of shift or of a fault.
"""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Ints
from shiftwatch.dataset.columns.view import Columns
from shiftwatch.dataset.periods import FEWEST_PERIOD_ROWS, Periods
from shiftwatch.dataset.profile import LevelScale, Profile, Scale
from shiftwatch.dataset.rows import Rows, errors_of, judgeable
from shiftwatch.results.features import BatchLevel
from shiftwatch.stats.groups import Contingency, anova_p_value
from shiftwatch.stats.sampling import pick

MOSTLY = 0.5
NEARLY_ALL = 0.9
FEW_VALUES = 53  # the weeks of a year
YEARS = range(1900, 2200)
CONSTANT_AGREEMENT = 0.75  # a month reaches this in weekly periods, although some of them straddle two
USUAL_DISTANCE = 0.25  # PSI's customary mark of a major shift; here the median period passes it
FALSE_EFFECT_RATE = 0.05  # lenient: a false effect adds some noise, and a missed one a gap on every Saturday
RECURRING_PERIODS = 14  # show each weekday twice
FEWEST_MATCHED_ROWS = 200  # fewer leave too small an effective sample once they are weighted
LEVEL_CODES = 11  # as many as deciles and nulls make, so that no cell is sparse
PROBED_ROWS = 50_000  # more cost time and show the same

Value = float | str | None


@dataclass(frozen=True)
class BatchFeatures:
    status: dict[str, BatchLevel] = field(default_factory=dict)  # every batch-level feature
    # Those that are nearly constant within each period, and whether their values show an effect on the errors.
    calendar: dict[str, bool] = field(default_factory=dict)
    subpopulation: dict[str, Value] = field(default_factory=dict)  # values that validation rows must share

    def in_subpopulation(self, rows: Rows) -> Bools:
        masks = [holds(rows.features[name], value) for name, value in self.subpopulation.items()]
        return np.asarray(np.all([np.ones(len(rows), dtype=bool), *masks], axis=0))


def find_batch_features(
    profiles: dict[str, Profile], validation: Rows, batch: Rows, periods: Periods | None
) -> BatchFeatures:
    """`profiles` holds no broken feature, so one that is constant in the batch is so for a reason."""
    found, calendar, constants = set(), {}, {}
    if periods and periods.comparable:
        rows = np.flatnonzero(np.isin(periods.of_row, periods.ample))
        rows = rows[pick(len(rows), PROBED_ROWS, 0)]
        for name, profile in profiles.items():
            table = Contingency.of(
                periods.of_row[rows], coarse_codes(profile.scale, validation.features.take(rows), name)
            )
            if table.agreement >= MOSTLY or table.typical_distance >= USUAL_DISTANCE:
                found.add(name)
            if table.agreement >= CONSTANT_AGREEMENT:
                calendar[name] = _moves_errors(profile.scale, name, validation, periods)
    for name, profile in profiles.items():
        if np.count_nonzero(profile.production.bins) == 1 and (theirs := batch.features[name]).n_unique() == 1 < len(
            theirs
        ):
            ours = validation.features[name]
            share = holds(ours, theirs[0]).mean()
            if 0 < share < NEARLY_ALL or (not share and has_moved_on(ours, theirs[0], _date_of(batch, periods))):
                constants[name] = theirs[0]
        elif (
            periods and np.count_nonzero(profile.validation.bins) == 1 and _turns_over(validation, batch, name, periods)
        ):
            found.add(name)
    status: dict[str, BatchLevel] = {
        name: "conditioned" if validated(validation.features[name], batch.features[name]).mean() >= MOSTLY else "pooled"
        for name in profiles
        if name in found or name in constants
    }
    # Where values recur from period to period, the outcome model learns what they do, with less noise.
    recurring = periods is not None and len(periods.ample) >= RECURRING_PERIODS
    return BatchFeatures(status, calendar, {} if recurring else _subpopulation(validation, constants))


def _turns_over(validation: Rows, batch: Rows, name: str, periods: Periods) -> bool:
    """Whether the calendar moves on within the batch, as the quarter does in the week of New Year."""
    ours, theirs, times = validation.features[name], batch.features[name], batch.keys["time"]
    if theirs.n_unique() != 2 or theirs.has_nulls() or times.has_nulls():
        return False
    last = holds(theirs, theirs[int(times.to_numpy().argmax())])
    if times.to_numpy()[~last].max() > times.to_numpy()[last].min():
        return False
    parts = [(part.features[name][0], _date_of(part, periods)) for part in (batch[~last], batch[last])]
    return all(holds(ours, value).any() or has_moved_on(ours, value, day) for value, day in parts)


def _moves_errors(scale: Scale, name: str, validation: Rows, periods: Periods) -> bool:
    """Tested on periods, since their rows share more than the feature. Trees would take that for its effect."""
    kept = judgeable(validation)
    if validation.outputs is None or not kept.any():
        return False
    period, codes = periods.of_row[kept] + 1, coarse_codes(scale, validation.features, name)[kept]
    sizes = np.bincount(period)
    ample = np.flatnonzero(sizes[1:] >= FEWEST_PERIOD_ROWS) + 1
    commonest = np.array([np.bincount(codes[period == number]).argmax() for number in ample], dtype=int)
    means = (np.bincount(period, errors)[ample] / sizes[ample] for errors in errors_of(validation))
    return any(anova_p_value(commonest, each) < FALSE_EFFECT_RATE / 2 for each in means)


def _subpopulation(validation: Rows, constants: dict[str, Value]) -> dict[str, Value]:
    kept, inside = {}, np.ones(len(validation), dtype=bool)
    for name, value in constants.items():
        if (narrower := inside & holds(validation.features[name], value)).sum() >= FEWEST_MATCHED_ROWS:
            kept[name], inside = value, narrower
    return kept


def coarse_codes(scale: Scale, columns: Columns, name: str) -> Ints:
    codes = columns.each(name, scale.place).astype(np.intp)
    return codes % LEVEL_CODES if isinstance(scale, LevelScale) else codes


def holds(column: pl.Series, value: Value) -> Bools:
    return (column.is_null() if value is None else column.eq_missing(value)).to_numpy()


def validated(ours: pl.Series, theirs: pl.Series) -> Bools:
    """The rows of `theirs` whose value validation has, or for a measurement, lies in validation's range."""
    values = ours.drop_nulls().unique()
    if ours.dtype == pl.String or (len(values) <= FEW_VALUES and (values == values.floor()).all()):
        inside = theirs.is_in(values.implode())
    else:
        inside = (theirs >= values.min()) & (theirs <= values.max())
    return inside.fill_null(ours.has_nulls()).to_numpy()


def may_be_constant(ours: pl.Series, value: float | str, batch: Rows, periods: Periods | None) -> bool:
    """Whether a healthy batch can have this one value on every row."""
    if not periods or not periods.comparable:
        usual = ours.n_unique() <= FEW_VALUES and bool(holds(ours, value).any())
        return usual or has_moved_on(ours, value, _date_of(batch, periods))
    column = pl.col("value").drop_nulls()
    return bool(_by_period(ours, periods, (column.n_unique() == 1) | ((column == value).mean() >= NEARLY_ALL)).any())


def most_nulls(ours: pl.Series, periods: Periods) -> float:
    """The share of nulls in the period that has most."""
    return float(_by_period(ours, periods, pl.col("value").is_null().mean()).to_numpy().max())


def _by_period(column: pl.Series, periods: Periods, summary: pl.Expr) -> pl.Series:
    frame = pl.DataFrame({"value": column, "period": periods.of_row}).filter(np.isin(periods.of_row, periods.ample))
    return frame.group_by("period").agg(summary)["value"]


def _date_of(batch: Rows, periods: Periods | None) -> date | None:
    days = batch.keys["time"].drop_nulls().to_numpy() if periods else ()
    return np.datetime64(int(np.median(days)), "D").astype(date) if len(days) else None


def has_moved_on(ours: pl.Series, value: Value, today: date | None) -> bool:
    """Whether a value that validation lacks is a later year, month or count, rather than a default or a fault.

    >>> [has_moved_on(pl.Series([2024.0, 2025.0]), value, None) for value in (2026.0, 0.0, 9999.0)]
    [True, False, False]
    """
    values = ours.drop_nulls().unique().sort()
    if value is None or not 0 < len(values) <= FEW_VALUES:
        return False
    both = pl.concat([values, pl.Series([value], dtype=values.dtype)])
    numbers = both.cast(pl.Float64, strict=False).to_numpy()
    if np.isnan(numbers).any():  # such as 2026-03
        shapes = both.str.replace_all(r"\d", "0")
        return bool(shapes.n_unique() == 1 and "0000" in shapes[0] and value > values[-1])
    if not np.isfinite(numbers).all() or (numbers != np.floor(numbers)).any():
        return False
    *earlier, now = numbers.astype(int).tolist()
    if all(number in YEARS for number in (*earlier, now)):
        return bool(now > max(earlier))
    if len(earlier) == 1:
        return today is not None and now in (today.month, (today.month + 2) // 3, today.isocalendar().week)
    cyclic = all(1 <= number <= FEW_VALUES for number in (*earlier, now))
    return cyclic or (len(earlier) > 2 and 0 < now - max(earlier) <= len(earlier))
