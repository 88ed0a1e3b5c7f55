"""A simulated stream of days or weeks, with a weekly rhythm, weather and a season."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from scipy.special import expit

from shiftwatch.dataset.periods import Calendar
from shiftwatch.pipeline.measure import measure_batch
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load

MONDAY = datetime.fromisoformat("2026-01-05")
SETTINGS = AuditSettings(label="label", score="score", time="at")


def day(number, rows=400, weekend=0.0, shock=0.0):
    """Labels are coin tosses on a share of rows: `weekend` on those days, and up to `shock` on any."""
    rng, start = np.random.default_rng([number, rows]), MONDAY + timedelta(number)
    x, noise = rng.normal(size=(2, rows))
    temperature = number / 10 + 2 * rng.normal() + rng.normal(size=rows)
    score = expit(2.5 * x + 0.1 * temperature + 0.3 * (start.weekday() >= 5))
    tossed = rng.random(rows) < weekend * (start.weekday() >= 5) + shock * rng.random()
    return pl.DataFrame(
        {
            "at": [start + timedelta(share) for share in rng.random(rows)],
            "x": x,
            "noise": noise,
            "temperature": temperature,
            "hour": rng.integers(0, 24, rows),
            "weekday": start.strftime("%a"),
            "month": start.month,
            "score": score,
            "label": (rng.random(rows) < np.where(tossed, 0.5, score)).astype(int),
        }
    )


def days(first, count, **options):
    return pl.concat(day(number, **options) for number in range(first, first + count))


def measure(validation, batch, length="day", **options):
    tables = load(validation, "validation"), load(batch, "production")
    return measure_batch(*tables, SETTINGS, period=Calendar(length), **options)
