"""A batch that several versions of a model scored: each is measured against its own validation rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from shiftwatch.arrays import Bools, Floats, Ints
from shiftwatch.errors import DataError
from shiftwatch.pipeline.measure import Outcome, measure_batch
from shiftwatch.results.versions import inputs_only, largest
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.cells import as_key
from shiftwatch.sources.partition import Partition
from shiftwatch.sources.table import Table

MOST_VERSIONS = 50  # each costs an audit, and a column with more values is seldom a version
NO_VERSION = "(none)"


def measure_versions(
    validation: Table, production: Table, settings: AuditSettings, *, recent: Sequence[Table] = (), **options: Any
) -> Outcome:
    """As `measure_batch`, whose options it takes. The batch's own figures are those of its largest version."""
    if not ((column := settings.model_version) and validation.rows and production.rows):
        return measure_batch(validation, production, settings, recent=recent, **options)
    validated, served = (
        split_versions(validation, column, "validation"),
        split_versions(production, column, "production"),
    )
    if len(served) > MOST_VERSIONS:
        raise DataError(f"{column!r} has over {MOST_VERSIONS} values in the batch. Name the version in model_version.")
    earlier = [split_versions(table, column, "a recent batch") for table in recent]
    own = replace(settings, ignore=(*settings.ignore, column))

    def measure(name: str) -> Outcome:
        past = [tables[name] for tables in earlier if name in tables]
        try:
            found = measure_batch(validated[name], served[name], own, recent=past, **options)
        except DataError as error:
            raise DataError(f"Version {name}: {error}") from None
        periods = tuple(replace(period, version=name) for period in found.periods)
        if wanted := found.measured.labels_wanted:  # a pick is shared out among the versions, by the root of their rows
            shares = sum((table.rows / served[name].rows) ** 0.5 for key, table in served.items() if key in validated)
            wanted = replace(wanted, rows=min(production.rows, round(wanted.rows * shares)))
        return changed(found, measured=replace(found.measured, version=name, labels_wanted=wanted), periods=periods)

    outcomes = {name: measure(name) for name in served if name in validated}
    if outcomes:
        versions = tuple(outcome.measured for outcome in outcomes.values())
        main = outcomes[largest(versions).version or ""]
        whole = changed(
            main,
            weights=_weights(validation, column, outcomes),
            unknown_rows=_gather(production, column, outcomes, lambda outcome: outcome.unknown_rows, 1) > 0,
            periods=tuple(period for outcome in outcomes.values() for period in outcome.periods),
        )
    else:  # no output can be judged, but the inputs can
        versions, whole = (), measure_batch(validation, production, own, **options)
        whole = changed(whole, measured=replace(inputs_only(whole.measured), notes=()))
    rows = replace(whole.measured.rows, production=production.rows)
    measured = replace(
        whole.measured,
        rows=replace(rows, labelled=sum(each.rows.labelled for each in versions)) if versions else rows,
        versions=versions,
        unvalidated={name: table.rows for name, table in served.items() if name not in validated},
        provenance=replace(
            whole.measured.provenance,
            settings=settings.record(),
            validation_fingerprint=validation.fingerprint(),
            production_fingerprint=production.fingerprint(),
        ),
    )
    return changed(
        whole, measured=measured, validation=validation, production=production, versions=tuple(outcomes.values())
    )


def rows_of_versions(outcome: Outcome) -> Iterator[tuple[Ints, Outcome]]:
    """Each measured version, with the places of its rows in the batch."""
    if not outcome.versions:
        yield np.arange(outcome.production.rows), outcome
        return
    names = _versions(outcome.production, outcome.measured.provenance.settings["model_version"])
    yield from ((np.flatnonzero((names == each.measured.version).to_numpy()), each) for each in outcome.versions)


def _versions(table: Table, column: str) -> pl.Series:
    return _names(table.read([table.names("the table").require(column, "model_version")]).to_series())


def _names(column: pl.Series) -> pl.Series:
    return as_key(column).fill_null(NO_VERSION)


def split_versions(table: Table, column: str, role: str) -> dict[str, Table]:
    found = table.names(role).require(column, "model_version")
    partition = Partition(table.in_memory(), found, table.rows, _names)
    return {name: partition.batch(name) for name in sorted(filter(None, partition.chunks))}


def _gather(
    table: Table, column: str, outcomes: Mapping[str, Outcome], of: Callable[[Outcome], Floats | Bools], other: float
) -> Floats:
    """Each version's values for its rows, in the order of the whole table."""
    names = _versions(table, column)
    values = np.full(table.rows, float(other))
    for name, outcome in outcomes.items():
        values[(names == name).to_numpy()] = of(outcome)
    return values


def _weights(validation: Table, column: str, outcomes: Mapping[str, Outcome]) -> Floats:
    """Each version's rows weigh, together, as much as its share of the batch."""
    weights = _gather(validation, column, outcomes, lambda o: o.weights * o.production.rows / o.validation.rows, 0)
    return weights / (weights.mean() or 1)
