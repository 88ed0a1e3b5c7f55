"""Which rows of a batch to label: those that say most about the primary metric, each with a known chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.cache import NO_CACHE
from shiftwatch.dataset.dependence import contents
from shiftwatch.dataset.reading import map_locally
from shiftwatch.dataset.rows import Rows, outputs_of, subset
from shiftwatch.errors import DataError, SettingsError
from shiftwatch.estimation.influence import Influence
from shiftwatch.estimation.outcome_model import fit_outcome_model
from shiftwatch.pipeline.exports import numbered
from shiftwatch.pipeline.measure import Outcome
from shiftwatch.pipeline.performance import make_scorer
from shiftwatch.pipeline.versions import rows_of_versions
from shiftwatch.settings import LABEL_WEIGHT
from shiftwatch.shift.comparison import in_order
from shiftwatch.sources.table import Table
from shiftwatch.stats.parallel import one_blas_thread
from shiftwatch.stats.strata import one_from_each

UNIFORM_SHARE = 0.2  # of the picks go evenly, so that no row is under a fifth as likely where the scores mislead
UNKNOWN_SHARE = 0.1  # of the picks go to unknown territory, beyond its share of the rows
MOST_UNKNOWN_RATE = 5  # times the average chance: a few odd rows must not take that whole share


class Candidates(NamedTuple):
    """Rows that can be picked, in an order that keeps like rows together and does not depend on the input's."""

    positions: Ints
    rates: Floats


@dataclass(frozen=True)
class Picker:
    production: Table
    id: str | None
    versions: tuple[Candidates, ...]
    labelled: Bools  # for each row of the batch
    earlier: Floats  # likewise: its label weight so far, or NaN

    @staticmethod
    def of(outcome: Outcome) -> "Picker":
        if not outcome.measured.metrics and not outcome.measured.unvalidated:
            raise SettingsError(
                "Rows are picked to measure the model. Give the audit a label, and a score or prediction."
            )
        size, found = outcome.production.rows, []
        labelled, earlier = np.zeros(size, dtype=bool), np.full(size, np.nan)
        for places, own in rows_of_versions(outcome):
            with one_blas_thread():
                rows = pl.concat(_describe(own))
            labelled[places], earlier[places] = rows["labelled"].to_numpy(), rows["earlier"].to_numpy()
            found.append(rows.with_columns(row=places, unknown=own.unknown_rows).filter("usable"))
        wanted = [rows.filter(~pl.col("labelled") & pl.col("earlier").is_nan()) for rows in found]
        if not any(map(len, wanted)) and np.isnan(earlier).all():  # all have labels, which are then to be checked
            wanted = found
        name = outcome.measured.provenance.settings["id"]
        name = name and outcome.production.names("production").find(name)
        return Picker(outcome.production, name, tuple(_candidates(r) for r in wanted if len(r)), labelled, earlier)

    def draw(self, size: int, seed: int) -> pl.DataFrame:
        return self.table(self.weights(size, seed))

    def weights(self, size: int, seed: int) -> Floats:
        """0 for a row that is not picked."""
        for name, value, least in (("number of rows", size, 1), ("seed", seed, 0)):
            if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
                raise SettingsError(f"The {name} to pick is {value!r}. Give a whole number, {least} or more.")
        if not self.versions:
            raise DataError("No row is left to pick: each has a label, was picked before, or has no usable output.")
        rng, weights = np.random.default_rng(seed), np.zeros(self.production.rows)
        for each, count in zip(self.versions, _share_out(size, [len(v.rates) for v in self.versions]), strict=True):
            if count:
                chosen, lengths = one_from_each(each.rates, count, rng)
                weights[each.positions[chosen]] = lengths
        return weights

    def table(self, weights: Floats, every_column: bool = False) -> pl.DataFrame:
        rows = np.flatnonzero(weights)
        names = [name for name in self.production.columns if every_column or name == self.id]
        own = self.production.select_rows(weights > 0, names) if names else pl.DataFrame(height=len(rows))
        return numbered(own, rows).with_columns(pl.Series(LABEL_WEIGHT, weights[rows]))


def _describe(outcome: Outcome) -> Iterator[pl.DataFrame]:
    """What picking must know of each row, in input order."""
    dataset, settings = outcome.dataset, outcome.dataset.plan.settings
    scorer = make_scorer(dataset, settings)
    assert scorer
    model = outcome.model or fit_outcome_model(dataset, in_order(dataset.validation), settings, NO_CACHE)
    sample = in_order(subset(dataset.sample, dataset.sample.usable))
    influence = Influence(scorer.only([scorer.definitions[0].name]), model.side(sample))

    def describe(rows: Rows) -> pl.DataFrame:
        order = np.argsort(lots := contents(rows, with_outputs=True), kind="stable")
        spread = np.empty(len(rows))
        spread[order] = influence.spread(model.side(rows[order]))  # a row's fold follows its place
        return pl.DataFrame(
            {
                "usable": rows.usable,
                "labelled": ~np.isnan(rows.labels),
                "earlier": rows.label_weights,
                "weight": rows.weights,
                "spread": spread * rows.weights,
                "flagged": (outputs_of(rows).predicted == 1) & (model.classes == 2),
                "lot": lots,
            }
        )

    if len(dataset.sample) == dataset.rows:
        return iter([describe(dataset.sample)])
    return map_locally(lambda part: describe(Rows.concat([rows for rows, _, _ in part.scan(None)])), dataset.parts)


def _candidates(rows: pl.DataFrame) -> Candidates:
    spread, weight, unknown, flagged = (rows[name].to_numpy() for name in ("spread", "weight", "unknown", "flagged"))
    even = np.maximum(weight / (weight.mean() or 1), 1e-9)  # a row of weight 0 keeps a chance, so that all are covered
    rates = UNIFORM_SHARE * even + (1 - UNIFORM_SHARE) * (spread / spread.mean() if spread.any() else even)
    if 0 < (share := float(np.average(unknown, weights=even))) < 1:
        wanted = min(share + UNKNOWN_SHARE * (1 - share), MOST_UNKNOWN_RATE * share)
        least = even * rates[~unknown].sum() * wanted / (1 - wanted) / even[unknown].sum()
        rates = np.where(unknown, np.maximum(rates, least), rates)
    # Rates rise, fall and rise again through the three groups, so that no run holds very unlike ones.
    group = np.where(unknown, 2, flagged)
    order = np.lexsort((rows["lot"].to_numpy(), np.where(group == 1, -rates, rates), group))
    return Candidates(rows["row"].to_numpy()[order], rates[order])


def _share_out(size: int, rows: list[int]) -> list[int]:
    """By the root of each version's rows, since a small one is judged alone too, and no more than it has."""
    counts, left = [0] * len(rows), size
    order = sorted(range(len(rows)), key=rows.__getitem__)
    for at, group in enumerate(order):
        counts[group] = min(rows[group], round(left * rows[group] ** 0.5 / sum(rows[g] ** 0.5 for g in order[at:])))
        left -= counts[group]
    return counts
