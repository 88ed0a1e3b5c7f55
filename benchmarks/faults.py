"""How often one night of a fault in a column raises an alert, and how often the alert names the column.

Usage: python -m benchmarks.faults STREAMS_FOLDER

Each fault strikes each of the model's chief columns in turn, and the model scores the faulty rows. The night has no
labels. It is judged against validation's periods and the nights of the week before it.
"""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from shiftwatch.cache import Cache
from shiftwatch.decision.decide import decide
from shiftwatch.decision.history import History
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.results.audit import Audit
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load

NIGHTS_BEFORE = 7
CHIEF_COLUMNS = 3
FEWEST_VALUES = 13  # a column with fewer is a code, and has no unit
SEGMENT, YESTERDAY = pl.col("in_segment"), pl.col("yesterday")
Fault = Callable[[pl.Expr], pl.Expr]


def some(share: float) -> pl.Expr:
    return pl.int_range(pl.len()).shuffle(0) < share * pl.len()


OF_NUMBERS: dict[str, Fault] = {
    "Sign flipped": lambda column: -column.cast(pl.Float64),
    "Times 2.54, then rounded": lambda column: (column * 2.54).round(),
    "-999 on 10% of rows": lambda column: pl.when(some(0.1)).then(-999).otherwise(column),
    "0 on 30% of rows": lambda column: pl.when(some(0.3)).then(0).otherwise(column),
    "Null on 20% of rows": lambda column: pl.when(~some(0.2)).then(column),
    "Last night's values (a stale join)": lambda column: YESTERDAY,
    "Times 100 in one segment": lambda column: pl.when(SEGMENT).then(column * 100).otherwise(column),
    "Null in one segment": lambda column: pl.when(~SEGMENT).then(column),
}
OF_WORDS: dict[str, Fault] = {
    "Words in another letter case": lambda column: column.str.to_titlecase(),
    "Words cut to half their length": lambda column: column.str.head(column.str.len_chars() // 2),
    "Words replaced by codes": lambda column: column.rank("dense").cast(pl.String),
    "The commonest word on half the rows": lambda column: (
        pl.when(some(0.5)).then(column.mode().min()).otherwise(column)
    ),
}


class Stream:
    def __init__(self, folder: Path, cache: Path) -> None:
        self.about, self.cache = json.loads((folder / "stream.json").read_text()), cache
        self.model = lightgbm.Booster(model_file=folder / "model.txt")
        output = "score" if self.about["task"] == "binary" else "prediction"
        self.settings = AuditSettings(label="label", **{output: "output"})
        self.validation = pl.read_parquet(folder / "validation.parquet")
        self.table = load(self.scored(self.validation), "validation")
        rows = pl.read_parquet(folder / "production.parquet").drop("label")
        self.nights = [night for _, night in rows.group_by_dynamic("scored_at", every=f"1{self.about['period'][0]}")]

    def scored(self, rows: pl.DataFrame) -> pl.DataFrame:
        codes = (
            pl.col(name).replace_strict(levels, range(len(levels)), default=None)
            for name, levels in self.about["levels"].items()
        )
        inputs = rows.with_columns(codes).select(self.about["features"]).cast(pl.Float64)
        return rows.with_columns(output=self.model.predict(inputs.to_numpy(), num_threads=1))

    def audit(self, rows: pl.DataFrame, past: list[Audit]) -> Audit:
        outcome = measure_batch(
            self.table, load(self.scored(rows), "production"), self.settings, cache=Cache(self.cache)
        )
        return decide(outcome.measured, History(past, outcome.periods))

    def chief_columns(self) -> tuple[list[str], list[str]]:
        ranked = [self.about["features"][at] for at in np.argsort(-self.model.feature_importance("gain"))]
        words = [name for name in ranked if name in self.about["levels"]]
        numbers = [name for name in ranked if name not in words and self.validation[name].n_unique() >= FEWEST_VALUES]
        return numbers[:CHIEF_COLUMNS], words[:CHIEF_COLUMNS]


def trials(stream: Stream) -> Iterator[tuple[str, bool, bool]]:
    past: list[Audit] = []
    for night in stream.nights[:NIGHTS_BEFORE]:
        past.append(stream.audit(night, past))
    before, tonight = stream.nights[NIGHTS_BEFORE - 1 : NIGHTS_BEFORE + 1]
    anyway = {alert.key for alert in stream.audit(tonight, past).alerts}
    numbers, words = stream.chief_columns()
    # The segment is the level, of any chief column of words, that holds nearest to a fifth of the rows.
    levels = (tonight[name] == level for name in words for level in tonight[name].drop_nulls().unique().sort())
    segment = min(levels, key=lambda inside: abs(inside.mean() - 0.2))
    for faults, names in ((OF_NUMBERS, numbers), (OF_WORDS, words)):
        for name in names:
            stale = before[name].gather(np.arange(len(tonight)) * len(before) // len(tonight))
            marked = tonight.with_columns(in_segment=segment, yesterday=stale)
            for title, fault in faults.items():
                faulty = marked.with_columns(fault(pl.col(name)).alias(name)).select(tonight.columns)
                if not faulty.equals(tonight):
                    new = [alert for alert in stream.audit(faulty, past).alerts if alert.key not in anyway]
                    yield title, bool(new), any(repr(name) in alert.message or alert.subject == name for alert in new)


def main() -> None:
    results = defaultdict(list)
    for about in sorted(Path(sys.argv[1]).glob("*/stream.json")):
        with tempfile.TemporaryDirectory() as cache:
            for title, *result in trials(Stream(about.parent, Path(cache))):
                results[title].append(result)
    print("| Fault | Columns | Caught | Named |\n|---|---|---|---|")
    for title, outcomes in results.items():
        caught, named = np.sum(outcomes, axis=0)
        print(f"| {title} | {len(outcomes)} | {caught} | {named} |")


if __name__ == "__main__":
    main()
