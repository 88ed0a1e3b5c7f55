"""Reduces an embedding to a few components by truncated SVD."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from shiftwatch.arrays import Floats, Ints
from shiftwatch.dataset.columns.numbers import NumberColumn, is_text
from shiftwatch.dataset.columns.pairing import Preview
from shiftwatch.errors import DataError
from shiftwatch.results.audit import Embedding
from shiftwatch.sources import limits
from shiftwatch.sources.names import Names, fold, in_order
from shiftwatch.sources.table import Table

COMPONENTS = 24  # more would drown the other features in the propensity model
FIT_CELLS = 8_000_000  # keeps the SVD near a second
ENOUGH_VARIANCE = 0.99  # what lies beyond is mostly rounding
SVD_TOLERANCE = 0.1  # axes of nearly equal variance need not be told apart
PROPOSING_ROWS = 1_500  # keeps the whitening quick
FEWEST_ROWS = 20  # a side, to have any to propose and to confirm with
CLEAR_Z = 4.0  # standard errors that confirm a direction: chance gives one in 30,000


def embedding_columns(name: str, names: Names) -> list[str]:
    """The one list column of that name, or the columns that match it as a pattern."""
    matches = [column for column in names.columns if fnmatchcase(fold(column), fold(name))]
    if names.find(name) is None and matches:
        return in_order(matches)
    return [names.require(name, "embeddings")]


@dataclass(frozen=True)
class Vectors:
    """An embedding on one side: a list column, or a column for each dimension."""

    columns: tuple[NumberColumn, ...]
    width: int

    @property
    def sources(self) -> list[str]:
        return [column.source for column in self.columns]

    def read(self, frame: pl.DataFrame) -> Floats:
        """One row a vector; all NaN where it is missing, incomplete or of another width."""
        matrix = np.full((frame.height, self.width), np.nan, dtype=np.float32)
        if len(self.columns) > 1:
            for index, column in enumerate(self.columns):
                matrix[:, index] = column.read(frame.get_column(column.source)).values
        else:
            lists = _as_lists(frame.get_column(self.columns[0].source))
            whole = (lists.list.len() == self.width).fill_null(False)
            matrix[whole.to_numpy()] = lists.filter(whole).list.to_array(self.width).to_numpy()
        matrix[~np.isfinite(matrix).all(axis=1)] = np.nan
        return matrix


@dataclass(frozen=True)
class Projection:
    name: str
    vectors: Vectors
    axes: Floats  # (width, components)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{index}]" for index in range(self.axes.shape[1])]

    def read(self, frame: pl.DataFrame) -> list[pl.Series]:
        # Rounding hides the last bits, which vary with the threads that share the product.
        with np.errstate(over="ignore"):
            components = (self.axes.T @ self.vectors.read(frame).T).astype(np.float32).astype(float)
        return [pl.Series(name, values, nan_to_null=True) for name, values in zip(self.names, components, strict=True)]

    def sql(self, table: Table, index: int) -> str:
        names = [table.sql(name) for name in self.vectors.sources]
        vector = f"TRY_CAST({names[0] if len(names) == 1 else '[' + ', '.join(names) + ']'} AS DOUBLE[])"
        axis = ", ".join(f"{weight:.6g}" for weight in self.axes[:, index])
        return f"nullif(try(list_dot_product({vector}, [{axis}]::DOUBLE[])), 'NaN')"


def vectors_of(side: Preview, columns: list[str], width: int | None = None) -> Vectors:
    if len(columns) > 1:
        width = len(columns)
    elif width is None:
        lengths = _as_lists(side.table.head(1000, columns).to_series()).list.len().drop_nulls()
        if not (lengths > 0).any():
            raise DataError(f"The embedding {columns[0]!r} holds no lists of numbers. Take it out of embeddings.")
        width = int(lengths.filter(lengths > 0).mode().sort()[-1])
    limits.refuse_above(limits.EMBEDDING_WIDTH, width, f"The width of the embedding {columns[0]!r}", "Reduce it first.")
    return Vectors(tuple(side.numbers(name) if len(columns) > 1 else NumberColumn(name) for name in columns), width)


def fit_axes(name: str, sides: list[tuple[Preview, Vectors]]) -> tuple[Floats, Embedding]:
    """The main axes of both sides together, then any other along which production clearly differs."""
    width = sides[0][1].width
    most = max(2000, FIT_CELLS // width)
    drawn = [_spread(side, vectors, most) for side, vectors in sides]
    # Axes fit their own rows best, which would look like a shift unless both sides gave the same share of theirs.
    sizes = [side.table.rows for side, _ in sides]
    share = min(most / sum(sizes), *(len(rows) / size for rows, size in zip(drawn, sizes, strict=True)))
    pooled = _complete(np.vstack([_evenly(rows, round(share * size)) for rows, size in zip(drawn, sizes, strict=True)]))
    if len(pooled) < 2:
        raise DataError(f"The embedding {name!r} has too few complete vectors. Fill it, or take it out of embeddings.")
    centre = pooled.mean(axis=0)
    pooled -= centre
    with threadpool_limits(1):
        axes = _main_axes(pooled, COMPONENTS)
        ours, theirs = (_complete(rows) - centre for rows in drawn)
        axes = _with_differences(axes, ours, theirs)
        total = np.square(pooled).sum()
        explained = min(1.0, float(np.square(pooled @ axes).sum() / total)) if total else 1.0
    return axes.round(6), Embedding(name, width, axes.shape[1], explained)


def _main_axes(centred: Floats, most: int) -> Floats:
    """Truncated SVD, with signs fixed."""
    from scipy.sparse.linalg import svds

    if not centred.any():
        return np.eye(centred.shape[1], 1)
    padded = np.pad(centred, (0, 1))  # svds finds fewer axes than a matrix has rows or columns
    start = np.random.default_rng(0).standard_normal(min(padded.shape))
    _, values, rows = svds(padded, min(most, *centred.shape), tol=SVD_TOLERANCE, v0=start)
    order = np.argsort(-values)
    enough = np.searchsorted(np.cumsum(values[order] ** 2), ENOUGH_VARIANCE * np.square(centred).sum()) + 1
    axes: Floats = rows[order[:enough], :-1].T
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])  # type: ignore[no-any-return]


def _with_differences(axes: Floats, ours: Floats, theirs: Floats) -> Floats:
    """Add the directions, outside the axes, in which production's mean and spread differ most from validation's.

    Half the rows propose each direction, and it is added only if the other half confirm it.
    """
    if min(len(ours), len(theirs)) < FEWEST_ROWS or axes.shape[1] >= axes.shape[0]:
        return axes
    ours, theirs = (rows - rows @ axes @ axes.T for rows in (ours, theirs))
    half, other = (min(len(rows) // 2, PROPOSING_ROWS) for rows in (ours, theirs))
    centre = ours[:half].mean(axis=0)
    whiten = _whitener(ours[:half] - centre)
    moved = whiten(theirs[:other] - centre)
    for power, proposal in ((1, moved.mean(axis=0)), (2, _main_axes(moved - moved.mean(axis=0), 1)[:, 0])):
        direction = whiten(proposal)
        direction = direction - axes @ (axes.T @ direction)
        direction = direction / (np.linalg.norm(direction) or 1)
        held = [((rows - centre) @ direction) ** power for rows in (ours[half:], theirs[other:])]
        error = np.sqrt(sum(values.var() / len(values) for values in held))
        if held[1].mean() - held[0].mean() > CLEAR_Z * error + 1e-6**power:
            axes = np.column_stack([axes, direction])
    return axes


def _whitener(centred: Floats) -> Callable[[Floats], Floats]:
    """Scales each direction by these rows' spread along it, shrunk as far as their number calls for."""
    rows, width = centred.shape
    _, values, basis = np.linalg.svd(centred, full_matrices=False)
    ridge = np.square(values).sum() / width * (0.01 + width / rows) or 1.0
    cut = 1 - np.sqrt(ridge / (np.square(values) + ridge))
    return lambda vectors: np.asarray(vectors - (vectors @ basis.T * cut) @ basis)


def _spread(side: Preview, vectors: Vectors, most: int) -> Floats:
    """Vectors from all over one side, in an order that does not depend on where each stood."""
    chunks = side.table.chunks[:: 1 + len(side.table.chunks) // 32]
    every = 1 + sum(chunk.rows for chunk in chunks) // (most + 1)
    pieces = (piece for chunk in chunks for piece in chunk.pieces(vectors.sources))
    rows = np.vstack([vectors.read(piece.gather_every(every)) for piece in pieces])
    order: Ints = np.argsort(pl.Series(rows.sum(axis=1, dtype=float)).hash(seed=0).to_numpy(), kind="stable")
    return np.take(rows, order, axis=0)


def _evenly(rows: Floats, count: int) -> Floats:
    places: Ints = np.linspace(0, len(rows) - 1, count).astype(int)
    return rows[places]


def _complete(rows: Floats) -> Floats:
    return rows[~np.isnan(rows[:, 0])].astype(float)


def _as_lists(column: pl.Series) -> pl.Series:
    if is_text(column.dtype):  # as a CSV file holds them
        column = column.cast(pl.String).str.extract_all(r"[^\s,;\[\](){}]+")
    elif isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if not isinstance(column.dtype, pl.List) or column.dtype.inner.is_nested():
        return pl.Series([None] * column.len(), dtype=pl.List(pl.Float32))
    return column.cast(pl.List(pl.Float32), strict=False)
