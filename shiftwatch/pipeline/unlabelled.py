"""Labels from a feed that reports only one outcome, such as chargebacks."""

from dataclasses import replace

import polars as pl

from shiftwatch.settings import LABEL_WEIGHT, AuditSettings
from shiftwatch.sources.cells import PENDING, as_key
from shiftwatch.sources.table import Table


def settle_labels(batch: Table, settings: AuditSettings, age: int) -> Table:
    """`age` counts the batches since. Until it is enough, the labels are withheld: they are all of one outcome."""
    if not ((rule := settings.unlabelled_as) and settings.label and batch.rows):
        return batch
    name = batch.names("production").find(settings.label)
    if age < rule.after_batches:
        if name and (picked := batch.names("production").find(settings.label_weight or LABEL_WEIGHT)):
            labels, weights = batch.read([name, picked])  # someone looked at these rows, and gave either outcome
            return batch.with_column(labels.zip_with(as_key(weights).is_not_null(), labels.clear(batch.rows)))
        return replace(batch, types={key: kind for key, kind in batch.types.items() if key != name}, digest=None)
    rest = pl.Series(name or settings.label, [rule.label]).new_from_index(0, batch.rows)
    if name is None:
        return batch.with_column(rest)
    given = batch.read([name]).to_series()
    if given.dtype.is_numeric() and rest.dtype.is_numeric():
        return batch.with_column(given.cast(pl.Float64).fill_nan(None).fill_null(rule.label))
    text = as_key(given)
    return batch.with_column(text.zip_with(~text.str.to_lowercase().is_in(PENDING).fill_null(True), as_key(rest)))
