"""Reads labels and the outputs of models."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from shiftwatch.arrays import Bools, Floats
from shiftwatch.dataset.columns import classes as naming
from shiftwatch.dataset.columns.classes import Classes
from shiftwatch.dataset.columns.numbers import SUM_TOLERANCE, NumberColumn
from shiftwatch.dataset.columns.pairing import STRAY_WORDS, Preview
from shiftwatch.errors import DataError, SettingsError
from shiftwatch.metrics.mass import Outputs
from shiftwatch.settings import AuditSettings, Task
from shiftwatch.sources.names import Names

PLACEHOLDER = "{class}"
FLOAT_ERROR = 1e-6  # by which a 32-bit probability may pass 0 or 1
HALF_LAST_PLACE = 0.005  # the most that saving a score to two places changes it
NEGATIVE_SHARE = 0.01  # of scores below 0 shows that they are margins


@dataclass(frozen=True)
class ClassColumn:
    source: str
    classes: Classes
    binary: bool = False  # a third label, such as 'pending', is then no outcome


Outcome = NumberColumn | ClassColumn


def read_outcome(reader: Outcome, frame: pl.DataFrame) -> tuple[Floats, dict[str, int]]:
    """Class indices or finite numbers, NaN where missing; and the counts of values that are neither."""
    column = frame.get_column(reader.source)
    if isinstance(reader, ClassColumn):
        indices, unknown = reader.classes.read(column)
        return np.where(reader.binary & (indices > 1), np.nan, indices), unknown
    numbers = reader.read(column)
    finite = np.where(np.isinf(numbers.values), np.nan, numbers.values)
    return finite, {"": numbers.words} if numbers.words else {}


@dataclass(frozen=True)
class Model:
    """The columns of one model on one side."""

    scores: tuple[NumberColumn | None, ...]  # one for a binary model; else by class, None where it scores no such class
    prediction: Outcome | None
    threshold: float | None

    @property
    def sources(self) -> list[str]:
        return [reader.source for reader in (*self.scores, self.prediction) if reader is not None]

    def read(self, frame: pl.DataFrame) -> tuple[Outputs, Bools]:
        usable = np.ones(frame.height, dtype=bool)
        scores = None
        if self.scores:
            scores = np.zeros((frame.height, len(self.scores)))
            for index, reader in enumerate(self.scores):
                if reader is not None:
                    scores[:, index] = read_outcome(reader, frame)[0]
            usable &= ~np.isnan(scores).any(axis=1)
        if self.prediction is not None:
            predicted = read_outcome(self.prediction, frame)[0]
            known = isinstance(self.prediction, NumberColumn) or predicted < len(self.prediction.classes.names)
            usable &= ~np.isnan(predicted) & known
        else:
            assert scores is not None
            predicted = scores.argmax(axis=1) if self.threshold is None else self._decide(scores[:, 0], self.threshold)
        predicted = np.where(usable, predicted, 0)
        if scores is not None:
            scores[~usable] = 0
            scores = scores[:, 0] if len(self.scores) == 1 else scores
        return Outputs(
            predicted if isinstance(self.prediction, NumberColumn) else predicted.astype(int), scores
        ), usable

    @staticmethod
    def _decide(scores: Floats, threshold: float) -> Floats:
        """Compared at 32 bits, or a stored 0.7 would fall short of a threshold of 0.7."""
        with np.errstate(over="ignore"):
            return (scores.astype(np.float32) >= np.float32(threshold)).astype(float)


def improbable(scores: Floats) -> Bools:
    """The rows whose scores are no probabilities: outside 0-1, or by class with another sum than 1."""
    outside = (scores < -FLOAT_ERROR) | (scores > 1 + FLOAT_ERROR)
    if scores.ndim == 1:
        return outside
    rounding = max(SUM_TOLERANCE, 3 * HALF_LAST_PLACE * np.sqrt(scores.shape[1]))  # five deviations
    return np.asarray(outside.any(axis=1) | (np.abs(scores.sum(axis=1) - 1) > rounding))


def why_not_probabilities(outputs: Outputs | None, usable: Bools) -> str | None:
    if outputs is None or outputs.scores is None or not improbable(outputs.scores)[usable].any():
        return None
    fault = "are outside 0-1" if outputs.scores.ndim == 1 else "are outside 0-1 or do not sum to 1"
    return f"Some scores {fault}, so they are not probabilities."


@dataclass(frozen=True)
class Outcomes:
    """The label and the models of one side."""

    label: Outcome | None = None
    champion: Model | None = None
    challengers: dict[str, Model] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        models = [model for model in (self.champion, *self.challengers.values()) if model is not None]
        return [name for model in models for name in model.sources] + ([self.label.source] if self.label else [])


def class_scores(pattern: str, names: Names, besides: set[str]) -> dict[str, str]:
    """The columns that match a pattern such as score_{class}, by class."""
    before, _, after = (re.escape(part).replace("_", "[_ ]") for part in pattern.partition(PLACEHOLDER))
    matches = (re.fullmatch(f"{before}(.+){after}", name.strip(), re.IGNORECASE) for name in names.columns)
    found = {m[1]: name for m, name in zip(matches, names.columns, strict=True) if m and name not in besides}
    if not found:
        raise SettingsError(f"No column of {names.where} matches {pattern!r}. Correct the pattern.")
    return found


class Target:
    """What the model predicts, judged on validation."""

    def __init__(self, validation: Preview, production: Preview, settings: AuditSettings) -> None:
        self._settings, self._validation = settings, validation
        given = {"label": settings.label, "prediction": settings.prediction}
        if PLACEHOLDER in (settings.label or ""):
            raise naming.multilabel_refusal(settings.label or "")
        self._names = {role: validation.names.require(name, role) for role, name in given.items() if name is not None}
        rivals = settings.challengers
        self._rivals = dict(rivals) if isinstance(rivals, dict) else {name: name for name in rivals}
        whole = validation.table.read(list(dict.fromkeys(self._names.values())))
        self._columns = {role: whole.get_column(name) for role, name in self._names.items()}
        self._scored = self._by_class(settings.score, validation) if PLACEHOLDER in (settings.score or "") else {}
        self.task: Task | None = None
        self.classes = Classes(())
        if self._columns or settings.score:
            self._infer(production)
        self.threshold = self._threshold(settings.score) if settings.prediction is None else settings.threshold

    def outcomes(self, side: Preview, *, challengers: bool = True) -> Outcomes:
        settings = self._settings
        label = None if settings.label is None else side.names.find(settings.label)
        score, prediction = settings.score, settings.prediction
        if self.task == "regression":
            score, prediction = None, prediction or score
        champion = self._model(side, score, prediction, self.threshold) if score or prediction else None
        if self._rivals and champion is None:
            raise SettingsError("Challengers need a model to compare with. Give score or prediction.")
        rivals = {name: self._challenger(side, column) for name, column in self._rivals.items() if challengers}
        return Outcomes(None if label is None else self._outcome(side, label), champion, rivals)

    def class_score_columns(self) -> set[str]:
        """Validation's, with the negative class's of a binary model, which is never read."""
        patterns = [name for name in (self._settings.score, *self._rivals.values()) if PLACEHOLDER in (name or "")]
        return {name for pattern in patterns for name in self._by_class(pattern, self._validation).values()}

    def _infer(self, production: Preview) -> None:
        settings = self._settings
        if settings.task == "regression" or (settings.task is None and self._is_regression()):
            self.task = "regression"
            return
        one_score = settings.score is not None and not self._scored
        binary = settings.task == "binary" or (settings.task is None and one_score)
        spelt = {role: naming.spellings(column) for role, column in self._columns.items()}
        if spelt.get("label") == []:
            raise DataError(f"Validation has no labels in {self._names['label']!r}. Label it, or leave label out.")
        predicted = spelt.get("prediction", [])
        labels = spelt.get("label", predicted)
        self._refuse_joined_labels(labels)
        if settings.task != "multiclass" and len(outputs := [*self._scored] or predicted) <= 2:
            labels = naming.without_pending(labels, outputs, binary=binary)
        classes = naming.distinct_classes(labels, binary)
        if len(classes.names) > 1 and predicted and all(index is None for index in classes.find(predicted)):
            raise DataError(
                f"No value of {self._names['prediction']!r} is a class of {self._names['label']!r}. "
                "Spell the classes the same way in both, or set task to regression."
            )
        classes = classes.including(predicted).including(list(self._scored))
        if binary or (settings.task is None and len(classes.names) <= 2):
            self.task, self.classes = "binary", self._binary(classes)
            return
        if one_score:
            raise SettingsError("A multiclass model has a score for each class. Give a pattern such as score_{class}.")
        if settings.prediction and not self._scored:
            theirs = production.frame.get_column(production.names.require(settings.prediction, "prediction"))
            if theirs.n_unique() <= 2 * len(classes.names):
                classes = classes.including(naming.spellings(theirs))
        self.task, self.classes = "multiclass", naming.in_class_order(classes)

    def _refuse_joined_labels(self, labels: list[str]) -> None:
        """As 'cat|dog' is, where the model scores cat and dog."""
        scored = Classes(tuple(self._scored))
        for label, index in zip(labels, scored.find(labels), strict=True):
            if index is None and None not in scored.find(re.split(r"\s*[|,;+ ]\s*", label)):
                raise naming.multilabel_refusal(self._names.get("label") or self._names["prediction"])

    def _binary(self, classes: Classes) -> Classes:
        positive = self._settings.positive
        if not classes.names:
            return Classes(("0", "1"))
        if positive is None and len(self._scored) == 1:
            positive = next(iter(self._scored))
        if positive is None and self._settings.label is None:  # no metric depends on it
            positive = max(classes.names, key=naming.class_key)
        return naming.negative_then_positive(classes, positive, "validation's labels and predictions")

    def _is_regression(self) -> bool:
        if self._settings.score is not None or self._settings.positive is not None:
            return False
        numbers: dict[str, Floats] = {}
        for role, column in self._columns.items():
            read = self._validation.numbers(column.name).read(column)
            if read.words > STRAY_WORDS * column.len():
                return False
            numbers[role] = np.where(np.isinf(read.values), np.nan, read.values)
        return naming.are_quantities(numbers.get("label"), numbers.get("prediction"))

    def _threshold(self, score: str | None) -> float | None:
        """Without a stated threshold, probabilities are cut at 0.5 and margins at 0."""
        if self.task != "binary" or score is None:
            return None
        if self._settings.threshold is not None:
            return self._settings.threshold
        [reader] = self._scores(self._validation, score)
        assert reader is not None
        return 0.0 if (read_outcome(reader, self._validation.frame)[0] < -FLOAT_ERROR).mean() > NEGATIVE_SHARE else 0.5

    def _model(self, side: Preview, score: str | None, prediction: str | None, threshold: float | None) -> Model:
        predicted = self._outcome(side, side.names.require(prediction, "prediction")) if prediction else None
        return Model(
            self._scores(side, score) if score else (), predicted, threshold if self.task == "binary" else None
        )

    def _challenger(self, side: Preview, name: str) -> Model:
        if PLACEHOLDER not in name:
            side.names.require(name, "challengers")
            column = self._validation.frame.get_column(self._validation.names.require(name, "challengers"))
            if self.task != "binary" or sum(self.classes.read(column)[1].values()) <= STRAY_WORDS * column.len():
                return self._model(side, None, name, None)
        return self._model(side, name, None, self._threshold(name))

    def _outcome(self, side: Preview, name: str) -> Outcome:
        return (
            side.numbers(name) if self.task == "regression" else ClassColumn(name, self.classes, self.task == "binary")
        )

    def _scores(self, side: Preview, score: str) -> tuple[NumberColumn | None, ...]:
        if PLACEHOLDER not in score:
            return (side.numbers(side.names.require(score, "score")),)
        ours = self._by_class(score, self._validation)
        by_index = dict(zip(self.classes.find(ours), ours.values(), strict=True))
        wanted = [1] if self.task == "binary" else range(len(self.classes.names))
        absent = [self.classes.names[index] for index in wanted if index not in by_index]
        if len(absent) > len(wanted) / 4:  # a few are classes that the model never learnt
            self._validation.names.require(score.replace(PLACEHOLDER, absent[0]), "score")
        return tuple(side.numbers(side.names.require(by_index[i], "score")) if i in by_index else None for i in wanted)

    def _by_class(self, pattern: str | None, side: Preview) -> dict[str, str]:
        assert pattern is not None
        settings = self._settings
        named = [settings.id, settings.group, settings.time, settings.weight, *settings.ignore]
        named += settings.features or ()
        besides = {found for name in named if name and (found := side.names.find(name))} | set(self._names.values())
        for other in (settings.score, *self._rivals.values()):
            if other and len(other) > len(pattern) and PLACEHOLDER in other:  # score_v2_{class} beside score_{class}
                besides |= set(class_scores(other, side.names, set()).values())
        return class_scores(pattern, side.names, besides)
