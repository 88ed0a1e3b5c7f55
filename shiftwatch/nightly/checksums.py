"""Whether batches have changed: told by the listing of their files, or by one query that copies only ids and hashes."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial

import polars as pl

from shiftwatch.errors import ShiftwatchError
from shiftwatch.nightly.batches import Batch
from shiftwatch.nightly.reader import Reader
from shiftwatch.nightly.store.checks import Checksum
from shiftwatch.sources.cells import as_key
from shiftwatch.sources.lexing import replace_parameters
from shiftwatch.sources.partition import FilePartition
from shiftwatch.sources.quoting import quote_name
from shiftwatch.sources.table import Table, narrowed
from shiftwatch.sources.warehouse import Warehouse

SAMPLE_ROWS = 100_000  # a change that none of so many rows shows cannot move an audit
Roles = Mapping[str, str | None]  # the columns of the id and the label, where the rows have them


def stamps(reader: Reader, batches: Iterable[Batch], age: Callable[[Batch], int]) -> dict[str, str]:
    """A hash of the listing of each batch's files and its labels'. While it stays the same, they need not be read.

    Take it before the rows are read, so that a change in between shows next time. `age` is `Reader.ages`.
    """
    found, labels, audit = dict[str, str](), reader.source.labels, reader.job.audit
    with suppress(ShiftwatchError), reader.warehouse() as warehouse:  # reading the rows will say what is wrong
        late: str | None = ""
        for batch in batches:
            if labels and (not late or warehouse.varies(labels)):
                late = warehouse.stamp(labels, "labels", reader.parameters(batch))
            if late is None or (own := _stamp_production(reader, warehouse, batch)) is None:
                break
            filled = audit.unlabelled_as and age(batch) >= audit.unlabelled_as.after_batches
            found[batch.name] = hashlib.sha256(repr((own, late, audit.id, audit.label, filled)).encode()).hexdigest()
    return found


def _stamp_production(reader: Reader, warehouse: Warehouse, batch: Batch) -> str | None:
    if reader.files:
        return reader.files.stamp(batch.name) if isinstance(reader.files, FilePartition) else None
    source = reader.source.production
    if not warehouse.is_files(source):
        if warehouse.has_tables:
            return None
        source = reader.select(warehouse)
    return warehouse.stamp(source, "production", reader.parameters(batch))


def checksums(reader: Reader, sizes: Mapping[Batch, int]) -> dict[str, Checksum]:
    """`sizes` holds the rows that count in each batch. A large batch is judged by the same sample each time."""
    steps = {batch: max(1, size // SAMPLE_ROWS) for batch, size in sizes.items()}
    groups = [[batch] for batch in steps] if reader.varies(reader.source.labels) else [list(steps)]
    sums = {batch: Checksum(0, 0, 0) for batch in steps}
    with reader.warehouse() as warehouse:
        whole = warehouse.is_files(reader.source.production)
        hashed: Callable[..., Iterator[pl.DataFrame]] = _from_files
        if not whole:
            hashed = partial(_from_query, roles=_roles(reader, reader.production(warehouse, groups[0][0], most=0)))
        for batches in groups:
            late = _late_labels(reader, reader.labels(warehouse, batches[0]))
            for rows in hashed(reader, warehouse, {batch: steps[batch] for batch in batches}):
                for place, count, labelled, digest in _totals(rows, late(rows["id"])):
                    batch = batches[place]
                    before, step = sums[batch], 1 if whole else steps[batch]
                    sums[batch] = Checksum(
                        before.rows + count * step, before.labelled + labelled * step, (before.digest + digest) % 2**64
                    )
    return {batch.name: checksum for batch, checksum in sums.items()}


def _roles(reader: Reader, table: Table) -> Roles:
    names, audit = table.names("production"), reader.job.audit
    return {"id": names.find(audit.id or ""), "label": names.find(audit.label or "")}


def _from_query(
    reader: Reader, warehouse: Warehouse, steps: Mapping[Batch, int], roles: Roles
) -> Iterator[pl.DataFrame]:
    select = reader.select(warehouse)
    key, label = (quote_name(name) if name else None for name in roles.values())
    columns = f"{key or 'NULL::INTEGER'} AS id, {label or 'NULL::INTEGER'} AS label"
    digest, sampled = warehouse.hash_of("batch_row"), warehouse.hash_of(key or "batch_row")
    parts, values = [], dict[str, object]()
    for place, (batch, step) in enumerate(steps.items()):
        rows = replace_parameters(select, f"${{}}_{place}".format)
        values |= {f"{name}_{place}": value for name, value in reader.parameters(batch).items()}
        sample = f"WHERE {sampled} % {step} = 0" if step > 1 else ""
        parts.append(f"SELECT {place} AS place, {columns}, {digest} AS digest FROM ({rows}) AS batch_row {sample}")
    table = warehouse.extract(" UNION ALL ".join(parts), "production", values)
    yield from table.pieces(table.columns)  # its spool lasts only while the table is held


def _from_files(reader: Reader, warehouse: Warehouse, steps: Mapping[Batch, int]) -> Iterator[pl.DataFrame]:
    for place, batch in enumerate(steps):
        table = reader.production(warehouse, batch)
        roles = _roles(reader, table)
        for piece in table.pieces(table.columns):
            columns = {role: piece.get_column(name) if name else None for role, name in roles.items()}
            yield pl.DataFrame({"digest": piece.hash_rows()}).with_columns(place=place, **columns)


def _late_labels(reader: Reader, labels: Table | None) -> Callable[[pl.Series], pl.DataFrame]:
    """From ids to a hash of the label of each that has one, and perhaps of others."""
    if labels is None:
        return lambda ids: pl.DataFrame(schema={"id": pl.String, "late": pl.UInt64})
    audit, names = reader.job.audit, labels.names("the labels")
    every = labels.read([names.require(audit.id or "", "id"), names.require(audit.label or "", "label")])
    whole = cache(partial(_hashed, every))
    return lambda ids: whole() if (few := narrowed(every, ids)) is every else _hashed(few)


def _hashed(labels: pl.DataFrame) -> pl.DataFrame:
    ids, values = labels
    pairs = pl.DataFrame({"id": as_key(ids), "label": as_key(values)}).drop_nulls().unique()
    return pairs.with_columns(late=pairs.hash_rows()).group_by("id").agg(pl.col("late").sum())


def _totals(rows: pl.DataFrame, late: pl.DataFrame) -> list[tuple[int, ...]]:
    rows = rows.with_columns(as_key(rows["id"]), as_key(rows["label"])).join(late, on="id", how="left")
    labelled = pl.col("label").is_not_null() | pl.col("late").is_not_null()
    digest = pl.col("digest").cast(pl.UInt64, wrap_numerical=True).sum() + pl.col("late").sum()
    return rows.group_by("place").agg(pl.len(), labelled.sum(), digest).rows()
