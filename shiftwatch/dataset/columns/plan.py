"""Accounts for every column: gives it a role, a way to be read as a feature, or a reason to be left out."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import polars as pl
from msgspec import structs

from shiftwatch.dataset.columns import identifiers
from shiftwatch.dataset.columns.dates import DateColumn, holds_dates, is_moment
from shiftwatch.dataset.columns.embeddings import Projection, embedding_columns, fit_axes, vectors_of
from shiftwatch.dataset.columns.levels import LevelColumn
from shiftwatch.dataset.columns.numbers import NumberColumn
from shiftwatch.dataset.columns.outcomes import Target
from shiftwatch.dataset.columns.pairing import Column, Pair, Preview, Typed, why_unreadable
from shiftwatch.dataset.columns.reader import Reader
from shiftwatch.dataset.columns.time_column import TimeColumn, find_time, named_time, time_reader
from shiftwatch.dataset.nested.flattening import Flattening
from shiftwatch.errors import DataError, SettingsError
from shiftwatch.results.audit import Embedding
from shiftwatch.results.features import QualityIssue
from shiftwatch.settings import LABEL_WEIGHT, AuditSettings
from shiftwatch.sources import limits
from shiftwatch.sources.names import fold, in_order
from shiftwatch.sources.read_ahead import read_ahead
from shiftwatch.sources.table import Table
from shiftwatch.stats.parallel import over_columns

IGNORED = "It is listed in ignore, or names the batch."
UNLISTED = "It is not in features."
PREVIEW_CELLS = 4_000_000  # fewer rows are taken of a very wide table
PREVIEW_ROWS = 20_000  # enough to meet a spelling that one row in several thousand has


def preview(role: str, table: Table, settings: AuditSettings) -> Preview:
    """Rows from all over validation, which decides the types, or the first rows of a batch."""
    flat = table.flat_columns
    most = max(1000, min(PREVIEW_ROWS, PREVIEW_CELLS // max(1, len(flat))))
    wanted = table.rows if role == "validation" else most
    now, table = read_ahead(table, flat, wanted if settings.features is None else 0)
    frame = now.read(flat, 1 + table.rows // (most + 1)) if role == "validation" else _copy(now.head(most, flat))
    nested = [
        pl.Series(name, dtype=dtype).extend_constant(None, frame.height)
        for name, dtype in table.types.items()
        if dtype.is_nested()
    ]
    return Preview.of(role, table, pl.DataFrame([*frame, *nested]), settings)


def _copy(frame: pl.DataFrame) -> pl.DataFrame:
    """The head of a frame would keep all of it in memory."""
    return frame.reverse().reverse()


class Plan:
    def __init__(self, validation: Table, production: Table, settings: AuditSettings) -> None:
        self.flattening = flat = Flattening(validation, production, settings)
        validation, production, settings = flat.validation, flat.production, flat.settings
        self.settings = settings
        self.left_out: dict[str, str] = {}
        self.possible_inputs: set[str] = set()  # of those left out
        self._nested = Counter(part.source for part in validation.derived.values())
        self.converted = {name: f"Its parts were read as columns: {n:,}." for name, n in self._nested.items()}
        self.findings: list[QualityIssue] = []
        self.embeddings: list[Embedding] = []
        self._vectors = {name: embedding_columns(name, validation.names("validation")) for name in settings.embeddings}
        self._refuse_too_wide(validation)
        self.sides = ours, theirs = (
            preview("validation", validation, settings),
            preview("production", production, settings),
        )
        self.settings = settings = self._without_vanished(settings)
        self.target = Target(ours, theirs, settings)
        self._categorical = {ours.names.require(name, "categorical") for name in settings.categorical}
        self._partners = self._pair_up()
        outcomes = [self.target.outcomes(side) for side in self.sides]
        keys = {"id": settings.id, "group": settings.group}
        features = self._features(self._candidates([*outcomes[0].sources, *self.target.class_score_columns()]))
        projections = [pair for name in self._vectors if (pair := self._projections(name))]
        named = self._require(settings.segments, "segments")
        broken = {issue.column for issue in self.findings if issue.broken}
        segments = {name: self._segment(name, features) for name in named if name not in broken}
        self.time = time = self._time()
        self.validation, self.production = (
            Reader(
                {name: _of(typed, index) for name, typed in features.items()},
                tuple(pair[index] for pair in projections),
                {name: _of(typed, index) for name, typed in segments.items()},
                outcomes[index],
                self._keys(side, keys),
                time and (time.production if index else time.validation),
                timed=time is not None,
                weight=self._weight(side),
                label_weight=self._label_weight(side) if index else None,
            )
            for index, side in enumerate(self.sides)
        )
        self._account_for_new_columns()

    def broke(self, name: str, check: str, message: str) -> None:
        self.left_out[name] = f"It {message}"
        self.possible_inputs.add(name)
        self.findings.append(QualityIssue(check, name, f"{name!r} {message}", broken=True))

    def reader_for(self, batch: Table, features: list[str]) -> Reader | None:
        """How to read another batch as production is read. None where it lacks a column that is needed."""
        side, model = preview("an earlier batch", batch, self.settings), self.production

        def alike(column: Column) -> Column:
            source = side.names.require(column.source, "features")
            if isinstance(column, DateColumn):
                return side.dates(source, self.settings)
            if isinstance(column, NumberColumn):
                return replace(column, source=source, decimal=side.numbers(source).decimal)
            return replace(column, source=source)

        def projected(projection: Projection) -> Projection:
            columns = [side.names.require(name, "embeddings") for name in projection.vectors.sources]
            return replace(projection, vectors=vectors_of(side, columns, projection.vectors.width))

        def time() -> NumberColumn | DateColumn | None:
            with suppress(DataError, SettingsError):
                return self.time and time_reader(side, side.names.require(self.time.name, "time"), self.settings)
            return None

        try:
            return Reader(
                {name: alike(column) for name, column in model.features.items() if name in features},
                tuple(projected(p) for p in model.projections if set(p.names) & set(features)),
                {name: alike(column) for name, column in model.segments.items()},
                self.target.outcomes(side),
                {role: side.names.require(name, role) for role, name in model.keys.items()},
                time(),
                model.timed,
                self._weight(side),
                self._label_weight(side),
            )
        except SettingsError:
            return None

    def _without_vanished(self, settings: AuditSettings) -> AuditSettings:
        """A column that only serves a closer look is broken data when it vanishes, and the audit goes on."""
        (ours, theirs), given = self.sides, settings.challengers
        challengers = given if isinstance(given, dict) else {name: name for name in given}
        named = filter(None, (*settings.segments, *challengers.values(), settings.group))
        gone = {name: found for name in named if (found := ours.names.find(name)) and not theirs.names.find(name)}
        for name in dict.fromkeys(gone.values()):
            self.broke(name, "missing_column", "is missing from production.")
        return structs.replace(
            settings,
            challengers={name: column for name, column in challengers.items() if column not in gone},
            group=None if settings.group in gone else settings.group,
        )

    def _require(self, names: tuple[str, ...], setting: str) -> list[str]:
        return list(dict.fromkeys(self.sides[0].names.require(name, setting) for name in names))

    def _refuse_too_wide(self, validation: Table) -> None:
        chosen, settings = self.settings.features, self.settings
        reduced = sum(map(len, self._vectors.values())) + len(settings.ignore)
        named = (settings.label, settings.score, settings.prediction, settings.id, settings.group, settings.time)
        count = len(chosen) if chosen is not None else len(validation.columns) - reduced - sum(map(bool, named))
        fix = "List those that matter in features, or name a block of them in embeddings."
        limits.refuse_above(limits.FEATURES, count, "The number of features", fix)
        cells = validation.rows * max(count, 1)
        limits.refuse_above(limits.VALIDATION_CELLS, cells, "Validation's size in cells", "Use a random sample of it.")

    def _pair_up(self) -> dict[str, str]:
        """Production's spelling of each validation column that it has."""
        ours, theirs = (side.table.types for side in self.sides)
        spare = {fold(name): name for name in in_order(theirs) if name not in ours}
        found = {name: name if name in theirs else spare.pop(fold(name), None) for name in in_order(ours)}
        return {name: partner for name, partner in found.items() if partner is not None}

    def _keys(self, side: Preview, keys: dict[str, str | None]) -> dict[str, str]:
        """Validation needs no id."""
        optional = side is self.sides[0]
        return {
            role: side.names.require(name, role)
            for role, name in keys.items()
            if name is not None and not (optional and role == "id" and side.names.find(name) is None)
        }

    def _weight(self, side: Preview) -> NumberColumn | None:
        if (name := self.settings.weight) is None:
            return None
        if not self.sides[1].names.find(name):
            self.sides[0].names.require(name, "weight")
        return side.numbers(found) if (found := side.names.find(name)) else None

    def _label_weight(self, side: Preview) -> NumberColumn | None:
        """An earlier batch need not have one."""
        settings = self.settings
        if settings.label_weight and side is self.sides[1]:
            side.names.require(settings.label_weight, "label_weight")
        found = side.names.find(settings.label_weight or LABEL_WEIGHT)
        claimed = {side.names.find(name) for name in (settings.weight, *settings.ignore) if name}
        return side.numbers(found) if found and found not in claimed else None

    def _candidates(self, outcomes: list[str]) -> list[str]:
        """The columns that may be features. The reasons of the others are noted."""
        settings, (ours, theirs) = self.settings, self.sides
        for name in settings.ignore:
            if theirs.names.find(name) is None:
                ours.names.require(name, "ignore")
        reasons = {ours.names.find(name): IGNORED for name in settings.ignore}
        taken = {*outcomes, *self._nested, *(column for columns in self._vectors.values() for column in columns)}
        free = [name for name in in_order(ours.table.columns) if name not in taken and name not in self.left_out]
        roles = {"id": settings.id, "group": settings.group, "time": settings.time, "weight": settings.weight}
        roles = {"label weight": settings.label_weight or LABEL_WEIGHT, **roles}
        others = {
            ours.names.find(name): f"It is the {role} column." for role, name in roles.items() if name is not None
        }
        if settings.features is None:
            fields = {name: part.field for name, part in ours.table.derived.items() if part.field}
            guessed = identifiers.model_columns(ours.frame[free], fields, self.target.classes.names) if free else {}
            reasons = {
                **{name: f"{why} List it in features to use it." for name, why in guessed.items()},
                **others,
                **reasons,
            }
        else:
            listed = self._require(tuple(name for name in settings.features if name not in self._vectors), "features")
            if clash := [name for name in listed if name in outcomes]:
                raise SettingsError(f"{clash[0]!r} is a label or a model's output. Take it out of features.")
            if (picked := ours.names.find(settings.label_weight or LABEL_WEIGHT)) in listed:
                raise SettingsError(f"{picked!r} says how rows were picked for labelling. Take it out of features.")
            reasons = {name: others.get(name, UNLISTED) for name in free if name not in listed} | reasons
        self.left_out |= {name: reasons[name] for name in free if name in reasons}
        return [name for name in free if name not in reasons]

    def _pair(self, name: str) -> Pair:
        ours, theirs = self.sides
        column = ours.frame.get_column(name)
        if not column.count() and not column.dtype.is_nested() and ours.table.rows > ours.frame.height:
            column = ours.table.read([name]).to_series().drop_nulls()
        partner = self._partners.get(name)
        return Pair(ours, theirs, column, column.clear() if partner is None else theirs.frame[partner], self.settings)

    def _features(self, candidates: list[str]) -> dict[str, Typed]:
        def decide(name: str) -> tuple[Pair, Typed | str]:
            pair = self._pair(name)
            if name not in self._partners:
                pair = replace(pair, production=pair.validation)
            return pair, pair.typed(categorical=name in self._categorical, listed=self.settings.features is not None)

        features, rows = {}, sum(side.table.rows for side in self.sides)
        for name, (pair, typed) in zip(candidates, over_columns(decide, candidates, rows), strict=True):
            if isinstance(typed, str):
                self.left_out[name] = typed
                if identifiers.may_be_input(name, typed):
                    self.possible_inputs.add(name)
            elif name not in self._partners and not pair.ours.count():
                self.left_out[name] = "It is null on every validation row, and production lacks it."
            elif name not in self._partners:
                self.broke(name, "missing_column", "is missing from production.")
            elif self._changed_type(pair, typed):
                self.broke(name, "changed_type", f"changed type, to {pair.theirs.dtype.base_type()} in production.")
            else:
                features[name] = typed
                if isinstance(typed.validation, LevelColumn):
                    _refuse_too_many_levels(self.sides[0].table, name)
                if typed.conversion:
                    self.converted[name] = typed.conversion
        return features

    def _changed_type(self, pair: Pair, typed: Typed) -> bool:
        unreadable = why_unreadable(pair.production.table, pair.theirs.name) is not None
        return unreadable or (is_moment(pair.theirs.dtype) and isinstance(typed.validation, NumberColumn))

    def _projections(self, name: str) -> tuple[Projection, Projection] | None:
        (ours, theirs), columns = self.sides, self._vectors[name]
        if any(column not in self._partners for column in columns):
            self.broke(name, "missing_column", "is missing from production, in whole or in part.")
            return None
        first = vectors_of(ours, columns)
        second = vectors_of(theirs, [self._partners[column] for column in columns], first.width)
        axes, summary = fit_axes(name, [(ours, first), (theirs, second)])
        self.embeddings.append(summary)
        self.converted[name] = (
            f"Its {summary.width} dimensions were reduced to {summary.components} components, "
            f"which hold {summary.explained_variance:.0%} of its variance."
        )
        return Projection(name, first, axes), Projection(name, second, axes)

    def _segment(self, name: str, features: dict[str, Typed]) -> Typed:
        if name in features:
            return features[name]
        pair = self._pair(name)
        typed = pair.typed(categorical=name in self._categorical or holds_dates(pair.ours), listed=True)
        if isinstance(typed, str):
            raise DataError(f"{name!r} cannot be a segment. {typed}")
        return typed

    def _time(self) -> TimeColumn | None:
        if self.settings.time is not None:
            return named_time(self.settings.time, self.sides, self.settings)
        unused = [name for name, reason in self.left_out.items() if reason in (identifiers.TIMESTAMP, UNLISTED)]
        if found := find_time(in_order(unused), self._partners, self.sides, self.settings):
            self.left_out[found.name] = "It was taken as the time column. To do without it, put it in ignore."
        return found

    def _account_for_new_columns(self) -> None:
        settings, theirs = self.settings, self.sides[1]
        known = {*self._partners.values(), *self.production.sources(())}
        ignored = {theirs.names.find(name) for name in settings.ignore}
        for name in in_order(set(theirs.table.columns) - known):
            self.left_out[name] = IGNORED if name in ignored else "Only production has it."


def _refuse_too_many_levels(validation: Table, name: str) -> None:
    seen = pl.Series(dtype=pl.UInt64)
    for piece in validation.pieces([name]) if validation.rows > limits.LEVELS else ():
        seen = pl.concat([seen, piece.to_series().drop_nulls().hash()]).unique()
        limits.refuse_above(limits.LEVELS, seen.len(), f"The count so far of levels of {name!r}", "Put it in ignore.")


def _of(typed: Typed, side: int) -> Column:
    return typed.production if side else typed.validation
