"""Decides which nested columns are taken apart, alike on both sides."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from msgspec import structs

from shiftwatch.dataset.columns.numbers import is_text
from shiftwatch.dataset.nested.outputs import class_parts, refuse_multilabel
from shiftwatch.dataset.nested.parts import (
    OTHER_TAGS,
    Key,
    Parts,
    Shape,
    as_lists,
    common_tags,
    json_keys,
    parts_of_struct,
    shape_of,
    some_values,
    with_parts,
)
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.names import fold
from shiftwatch.sources.table import Table

DEEPEST = 6  # levels of nesting; what lies deeper is left out


@dataclass(frozen=True)
class _Recipe:
    """What validation's column holds. It can be applied to a column of another batch, however that stores it."""

    source: str
    keys: dict[str, Key]  # by the part's own name
    of_lists: bool
    numeric: frozenset[str] = frozenset()

    def parts(self, table: Table) -> Parts | None:
        if (source := table.names("").find(self.source)) is None:
            return None
        dtype = table.types[source]
        if isinstance(dtype, pl.Struct):
            return parts_of_struct(pl.Series(source, dtype=dtype))
        shape: Shape = "list" if self.of_lists else "object"
        if not (is_text(dtype) or dtype == pl.Null or _is_flat(pl.Series(dtype=dtype), shape)):
            return None
        keys = {f"{source}.{name}": key for name, key in self.keys.items()}
        return Parts(source, shape, keys, frozenset(f"{source}.{name}" for name in self.numeric))


class Flattening:
    """Both sides with a column for each part, and the settings in those columns' names."""

    def __init__(self, validation: Table, production: Table, settings: AuditSettings) -> None:
        self.validation, self.production, self.settings = validation, production, settings
        self._levels: list[list[_Recipe]] = []
        seen: set[str] = set()
        while len(self._levels) < DEEPEST:
            names = [name for name in self.validation.columns if name not in seen]
            seen.update(names)
            if not (recipes := list(self._recipes(names))):
                break
            self._levels.append(recipes)
            self.validation, self.production = (_apply(recipes, side) for side in (self.validation, self.production))
        self._list_parts_as_features()

    def alike(self, batch: Table) -> Table:
        for recipes in self._levels:
            batch = _apply(recipes, batch)
        return batch

    def _recipes(self, names: list[str]) -> Iterator[_Recipe]:
        table = self.validation
        suspects = [name for name in names if table.types[name].is_nested() or is_text(table.types[name])]
        for column in table.head(1000, suspects) if suspects else ():
            name = column.name
            if (shape := shape_of(column)) is None:
                continue
            if self._has_role(name, self.settings.label, self.settings.prediction):
                refuse_multilabel(some_values(table, name, spread=True), shape)
            elif self._has_role(name, self.settings.score, *self._challengers().values()):
                yield from self._scores(some_values(table, name, spread=True), shape)
            elif self._is_wanted(name) and (recipe := self._recipe(some_values(table, name, spread=True), shape)):
                yield recipe

    def _recipe(self, column: pl.Series, shape: Shape) -> _Recipe | None:
        name = column.name
        if shape != "list":
            fields = (
                json_keys(column) if shape == "object" else {f: not is_text(t) for f, t in column.struct.schema.items()}
            )
            numeric = frozenset(field for field, number in fields.items() if number)
            return _Recipe(name, {field: field for field in fields}, False, numeric) if fields else None
        if not (tags := common_tags(column)):
            return None
        if partner := self.production.names("production").find(name):  # a new tag may be what changed
            theirs = some_values(self.production, partner, spread=False)
            tags = sorted({*tags, *((shape_of(theirs) == "list" and common_tags(theirs)) or ())})
        keys: dict[str, Key] = {tag: tag for tag in tags}
        return _Recipe(name, keys | {OTHER_TAGS: tuple(tags)}, True)

    def _scores(self, column: pl.Series, shape: Shape) -> Iterator[_Recipe]:
        """Its setting becomes a pattern over the parts."""
        name, pattern = column.name, column.name + ".{class}"
        if shape == "list":
            places: dict[str, Key] = dict(class_parts(self.validation, name, as_lists(column), self.settings))
            pattern = pattern if len(places) > 1 else f"{name}.{next(iter(places))}"
            yield _Recipe(name, places, True, frozenset(places))
        elif recipe := self._recipe(column, shape):
            yield recipe
        challengers = {k: pattern if self._has_role(name, v) else v for k, v in self._challengers().items()}
        score = pattern if self._has_role(name, self.settings.score) else self.settings.score
        self.settings = structs.replace(self.settings, score=score, challengers=challengers)

    def _is_wanted(self, name: str) -> bool:
        settings = self.settings
        whole = (*settings.ignore, *settings.categorical, *settings.embeddings, *settings.segments)
        if self._has_role(name, *whole, settings.id, settings.group, settings.weight):
            return False
        if settings.features is None:
            return True
        named = [
            each for value in structs.astuple(settings) for each in (value if isinstance(value, tuple) else [value])
        ]
        return any(_within(name, listed) for listed in settings.features) or any(
            isinstance(each, str) and _within(each, name) for each in (*named, *self._challengers().values())
        )

    def _list_parts_as_features(self) -> None:
        """A nested column in `features` stands for all its parts."""
        table, names = self.validation, self.validation.names("validation")

        def leaves(name: str) -> list[str]:
            parts = [part for part, derived in table.derived.items() if derived.source == names.find(name)]
            return [leaf for part in parts for leaf in leaves(part)] or [name]

        if self.settings.features is not None and table.derived:
            listed = tuple(leaf for name in self.settings.features for leaf in leaves(name))
            self.settings = structs.replace(self.settings, features=listed)

    def _challengers(self) -> dict[str, str]:
        given = self.settings.challengers
        return given if isinstance(given, dict) else {name: name for name in given}

    @staticmethod
    def _has_role(name: str, *named: str | None) -> bool:
        return fold(name) in {fold(each) for each in named if each}


def _apply(recipes: list[_Recipe], table: Table) -> Table:
    return with_parts(table, [parts for recipe in recipes if (parts := recipe.parts(table))])


def _within(name: str, outer: str) -> bool:
    return (fold(name) + ".").startswith(fold(outer) + ".")


def _is_flat(column: pl.Series, shape: Shape) -> bool:
    """Whether a typed column has this shape, and is no list of lists or of records."""
    return shape_of(column) == shape and (shape == "object" or not as_lists(column).explode().dtype.is_nested())
