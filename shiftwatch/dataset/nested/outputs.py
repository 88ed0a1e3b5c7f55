"""Labels and outputs that hold several values a row."""

import numpy as np
import polars as pl

from shiftwatch.arrays import Floats
from shiftwatch.dataset.columns.classes import Classes, in_class_order, multilabel_refusal, spellings, without_pending
from shiftwatch.dataset.nested.parts import Shape, as_lists, some_values
from shiftwatch.errors import DataError
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.table import Table

CLEAR_Z = 4.0  # standard errors by which another order of the classes must fit better; the best of many is tried
BY_NAME = "Log a struct or a JSON object with each class's name, or a column for each class."


def refuse_multilabel(column: pl.Series, shape: Shape) -> None:
    """Text such as '[0, 5]' or '[unknown]' may be the name of one class."""
    if shape == "list" and not column.dtype.is_nested():
        lists = as_lists(column).drop_nulls()
        numbers = lists.cast(pl.List(pl.Float64), strict=False).list
        ranges = (lists.list.len() == 2) & (numbers.first() < numbers.last()).fill_null(False)
        if (lists.list.len() == 1).all() or ranges.all():
            return
    raise multilabel_refusal(column.name)


def class_parts(validation: Table, name: str, lists: pl.Series, settings: AuditSettings) -> dict[str, int]:
    """Each class's place in a list of scores: in sorted order, as scikit-learn gives them."""
    lengths = lists.filter(lists.list.len() > 0).list.len()
    if lengths.n_unique() != 1 or lists.explode().dtype.is_nested():
        raise DataError(f"The lists in {name!r} are not one score for each class on every row. {BY_NAME}")
    width, names = int(lengths[0]), validation.names("validation")
    named = [names.require(given, role) for role in ("prediction", "label") if (given := getattr(settings, role))]
    spelt = [spellings(column) for column in validation.read(list(dict.fromkeys(named)))]
    classes = Classes(())
    for found in reversed(spelt):
        classes = classes.including(found)
    if len(classes.names) > width:
        classes = Classes(tuple(without_pending(classes.names, (), binary=width == 2)))
    numbered = Classes(tuple(map(str, range(width))))
    classes = numbered if None not in numbered.find(classes.names) or width == 1 else in_class_order(classes)
    if len(classes.names) != width:
        raise DataError(f"{name!r} holds {width} scores a row, for {len(classes.names)} classes. {BY_NAME}")
    if named and width > 1:
        scores = lists.cast(pl.List(pl.Float64), strict=False).list.arg_max().cast(pl.Float64).to_numpy()
        if _another_order_fits(scores, classes.read(some_values(validation, named[0], spread=True))[0], width):
            raise DataError(f"The scores in {name!r} are not in the sorted order of the classes. {BY_NAME}")
    return {each: place for place, each in enumerate(classes.names)}


def _another_order_fits(highest: Floats, actual: Floats, width: int) -> bool:
    """Whether the places, matched with the classes in some other way, are clearly right more often."""
    from scipy.optimize import linear_sum_assignment

    known = (actual < width) & ~np.isnan(highest)
    counts = np.zeros((width, width))
    np.add.at(counts, (highest[known].astype(int), actual[known].astype(int)), 1)
    places, classes = linear_sum_assignment(counts, maximize=True)
    moved = places != classes
    better, as_given = counts[places[moved], classes[moved]].sum(), counts.diagonal()[moved].sum()
    return bool(better - as_given > CLEAR_Z * np.sqrt(better + as_given) and better > 2 * as_given)
