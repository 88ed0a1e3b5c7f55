"""Invented nights: rows with a week, a season and weather; and measurements with a known nightly drop."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import expit

from shiftwatch.cache import Cache
from shiftwatch.dataset.periods import Calendar
from shiftwatch.decision.decide import decide
from shiftwatch.decision.history import History
from shiftwatch.decision.rules import parse_rules
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.results.audit import RowCounts, Run
from shiftwatch.results.periods import Period, PeriodMetric
from shiftwatch.results.summaries import ColumnSummary, NightSummary
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load
from tests.decision.measurements import HEALTHY, metric

FIRST_DAY = datetime.fromisoformat("2026-03-02")
VALIDATED_DAYS, ROWS = 21, 400
DAILY = Calendar("day", "UTC")
ROW = pl.int_range(pl.len())
DEPOTS = ["Aberdeen", "Bristol", "Cardiff", "Dundee", "Exeter"]


def score(frame):
    x = 1.5 * np.log(frame["distance"].to_numpy() / 40) + 0.3 * frame["parcels"].to_numpy() - 1
    return frame.with_columns(score=expit(x + 0.02 * (frame["temp"].to_numpy() - 50)))


def day(number):
    """Deliveries. The weather is read each hour, and its wind gauge fails for some hours of most days."""
    rng = np.random.default_rng(number + 1000)
    hour = np.sort(rng.integers(0, 24, ROWS))
    curve = 6 * np.sin(np.arange(24) / 24 * np.pi) + rng.normal(0, 1, 24)
    celsius = np.round(8 + 0.15 * number + rng.normal(0, 2) + curve)
    wind, outage = np.round(rng.gamma(6, 2, 24), 1), np.arange(24) < rng.integers(0, 12)
    frame = pl.DataFrame(
        {
            "scored_at": [FIRST_DAY + timedelta(number, hours=int(at), seconds=row) for row, at in enumerate(hour)],
            "weekday": np.full(ROWS, number % 7),
            "depot": rng.choice(DEPOTS, ROWS, p=[0.3, 0.3, 0.2, 0.1, 0.1]),
            "distance": np.round(rng.lognormal(np.log(40), 0.6, ROWS)) + 1,
            "parcels": 1 + rng.poisson(3 if number % 7 < 5 else 2, ROWS),
            "temp": np.round(celsius * 1.8 + 32.02, 2)[hour],
            "humid": np.round(rng.normal(55, 8) - curve + rng.normal(0, 1, 24), 2)[hour],
            "wind": pl.Series(np.where(outage, np.nan, wind)[hour], nan_to_null=True),
        }
    )
    frame = score(frame)
    return frame.with_columns(label=(rng.random(ROWS) < frame["score"].to_numpy()).astype(int))


class Job:
    """Audits nights in turn, each against those before it."""

    def __init__(self, cache, rules=None, *, dated=True):
        self.dropped = [] if dated else ["scored_at"]
        validation = pl.concat(day(number) for number in range(-VALIDATED_DAYS, 0)).drop(self.dropped)
        self.validation = load(validation, "validation")
        self.cache, self.rules, self.nights = cache, parse_rules(rules or {}), []

    def run(self, rows):
        settings = AuditSettings(label="label", score="score")
        outcome = measure_batch(
            self.validation,
            load(rows.drop(self.dropped), "production"),
            settings,
            period=DAILY,
            cache=Cache(self.cache),
        )
        measured = replace(outcome.measured, run=Run("job", f"{len(self.nights):03}", 1, ""))
        self.nights.append(decide(measured, History(self.nights[-90:], outcome.periods), self.rules))
        return self.nights[-1]


def summary(psi):
    return NightSummary(1000, {"age": ColumnSummary(0.0, psi)})


def live(gaps, changes=None, *, spread=0.0, error=0.008, lag=0, rules=None, seed=0, accepted=()):
    """The latest audit of each night, and that of each night as it was first decided.

    Each night's true gap gets the noise of its rows and of the night itself, as do validation's 28 periods.
    """
    rng, rules, psi = np.random.default_rng(seed), parse_rules(rules or {}), 0.5 if spread else 0.0

    def noise():
        return float(rng.normal(0, np.hypot(spread, error)))

    periods = [
        Period(1000, {"accuracy": PeriodMetric(0.8 + noise(), 0.8, error)}, summary=summary(psi)) for _ in range(28)
    ]
    drawn = [gap + noise() for gap in gaps]
    latest, first = [], []

    def audit(number, labelled):
        accuracy = metric(changes[number] if changes else 0.0, drawn[number] if labelled else None, error)
        measured = replace(
            HEALTHY,
            rows=RowCounts(28_000, 1000, 1000 * labelled),
            metrics={"accuracy": replace(accuracy, validation=metric(error=error / 28**0.5).validation)},
            summary=summary(psi),
            run=Run("job", f"{number:03}", 1, ""),
        )
        latest[number : number + 1] = [
            decide(measured, History(latest[max(0, number - 90) : number], periods, accepted), rules)
        ]

    for number in range(len(gaps)):
        if lag and number >= lag:
            audit(number - lag, True)
        audit(number, not lag)
        first.append(latest[number])
    return latest, first


def firing(audits, rule="gap"):
    return [number for number, audit in enumerate(audits) if any(alert.rule == rule for alert in audit.alerts)]


def onsets(audits):
    return sorted({finding.onset for audit in audits for finding in audit.findings if finding.onset})
