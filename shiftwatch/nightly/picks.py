"""The rows that a job picked for labelling. Their ids are kept with its private state, and weight their labels."""

import io
import logging
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats
from shiftwatch.errors import StoreError
from shiftwatch.files import replace_file
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.history import store_of
from shiftwatch.settings import LABEL_WEIGHT
from shiftwatch.sources.cells import as_key
from shiftwatch.sources.table import Table

log = logging.getLogger(__name__)


def recall(job: Job, batch: str, carried: Mapping[str, bytes] | None = None) -> pl.DataFrame | None:
    """`id`, its `weight`, and on the rows of the latest pick its `request`. `carried` stands in for the store."""
    path = store_of(job).picks_file(batch)
    try:
        content = carried.get(path.name) if carried is not None else path.read_bytes() if path.exists() else None
        return None if content is None else pl.read_parquet(content)
    except (OSError, pl.exceptions.PolarsError):
        fix = "Restore it: without it, the labels of the picked rows would give wrong figures."
        raise StoreError(f"Cannot read {path}. {fix}") from None


def remember(job: Job, batch: str, ids: pl.Series, weights: Floats, latest: Bools, request: str) -> None:
    """The arguments have a value for each row of the batch. The caller holds the job's lock."""
    rows = pl.DataFrame({"id": ids, "weight": weights, "latest": latest}).filter(pl.col("weight") > 0).drop_nulls()
    by_id = rows.group_by("id").agg(
        pl.col("weight").sum(), request=pl.when(pl.col("latest").any()).then(pl.lit(request))
    )
    by_id.write_parquet(content := io.BytesIO())
    replace_file(store_of(job).picks_file(batch), content.getvalue())


def ids_of(job: Job, production: Table) -> pl.Series:
    return as_key(production.read([production.names("production").require(job.audit.id or "", "id")]).to_series())


def with_label_weights(job: Job, batch: str, production: Table, picked: pl.DataFrame | None) -> Table:
    """Rows that share an id share its label, and so its weight."""
    if picked is None or not job.audit.id:
        return production
    ids = ids_of(job, production).alias("id").to_frame()
    if gone := picked.join(ids, on="id", how="anti").height:
        log.warning("Batch %s no longer has %s of the ids that were picked from it for labelling.", batch, f"{gone:,}")
    rows = ids.join(picked, on="id", how="left", maintain_order="left")
    weights = rows.select(pl.col("weight") / pl.len().over("id")).to_series()
    name = job.audit.label_weight or LABEL_WEIGHT
    return production.with_column(weights.alias(production.names("production").find(name) or name))


def warn_of_unknown_ids(job: Job, labels: Table) -> None:
    """Other labels may be of any batch, but one that carries a weight came from a file of picks."""
    names = labels.names("the labels")
    weight, files = names.find(job.audit.label_weight or LABEL_WEIGHT), list(store_of(job).picks.glob("*.parquet"))
    if not (weight and files and job.audit.id) or job.keep_batches:  # old picks go with their batches
        return
    ids = as_key(labels.read([names.require(job.audit.id, "id"), weight]).drop_nulls().to_series())
    with suppress(OSError, pl.exceptions.PolarsError):  # `recall` reports a damaged file
        picked = pl.concat(pl.read_parquet(path.read_bytes())["id"] for path in files)
        if count := ids.filter(~ids.is_in(picked.implode())).n_unique():
            fix = "Check that a spreadsheet has not changed them, as it does 007 and long numbers."
            log.warning("%s of the ids that came back with a %s were never picked. %s", f"{count:,}", weight, fix)


def combined(earlier: Floats, new: Floats, labelled: Bools) -> Floats:
    """One weight a row for two picks, 0 where there is none. Each pick alone stands for the batch, so their mean does.

    The new one was made among the rows that had no label and no weight, so in it the others stand for themselves.

    >>> combined(np.array([4.0, 0, 0, 0]), np.array([0, 3.0, 0, 0]), np.zeros(4, dtype=bool)).tolist()
    [2.5, 1.5, 0.0, 0.0]
    """
    before, now = np.count_nonzero(earlier > 1), np.count_nonzero(new)
    new = np.where(labelled | (earlier > 0), 1, new)
    return np.asarray((before * earlier + now * new) / (before + now))
