"""Simulated audits, and the comparisons that the tests share."""

from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

import shiftwatch
from benchmarks.worlds import World

TASKS = ("binary", "multiclass", "regression")
BINARY = World().settings
ROW = pl.int_range(pl.len())


@cache
def sides(task="binary", auc=0.5, rows=3000, batch=None, seed=0):
    world, rng = World(task, auc, features=5), np.random.default_rng(seed)
    return world.draw(rows, rng), world.draw(batch or rows, rng, production=True)


@cache
def audited(task="binary", auc=0.5, rows=3000):
    return shiftwatch.audit(*sides(task, auc, rows), **World(task).settings)


def audit(validation, production, task="binary", **settings):
    return shiftwatch.audit(validation, production, **World(task).settings | settings).audit


def where(frame, rows, **values):
    """The frame with these columns replaced on these rows."""
    return frame.with_columns(pl.when(rows).then(value).otherwise(name).alias(name) for name, value in values.items())


def labelled_only(frame, rows):
    return frame.with_columns(label=pl.when(rows).then("label"))


def wrong_on(frame, rows):
    return where(frame, rows, label=1 - pl.col("prediction"))


def accuracy(frame):
    return (frame["label"] == frame["prediction"]).mean()


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=1)


def matching(frame, sql):
    """The rows that DuckDB finds for a predicate."""
    with duckdb.connect() as connection:
        connection.register("batch", frame.to_arrow())
        return connection.sql(f"SELECT coalesce({sql}, false) AS hit FROM batch").fetchnumpy()["hit"]


def fired(audit):
    return {alert.rule: alert.severity for alert in audit.alerts}


def error_of(estimate):
    return (estimate.high - estimate.low) / (2 * 1.96)


def sampling_error(validation_rows, batch_rows, auc=0.5, spread=(0.7 * 0.3) ** 0.5):
    """The standard error of a batch's mean less validation's reweighted one. `spread` is one row's: 70% accuracy.

    Under a normal shift of this AUC, the true weights multiply validation's variance by exp(distance^2).
    """
    return spread * np.sqrt(np.exp(2 * ndtri(auc) ** 2) / validation_rows + 1 / batch_rows)


def near(estimate, truth, error):
    """Within 3.3 standard errors, missed once in a thousand, with an interval under twice as wide as they imply.

    `error` must come from sample sizes or a simulation, never from the audit.
    """
    return abs(estimate.value - truth) <= 3.3 * error and error_of(estimate) < 2 * error


def flat(value, path=""):
    """Every leaf of an audit's JSON by its path, without the provenance."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items if key != "provenance" for k, v in flat(item, f"{path}.{key}").items()}
    return {path: value}


def assert_same(first, second):
    leaves = flat(second.to_dict()).items()
    loose = {
        path: pytest.approx(leaf, abs=1e-9, rel=1e-7) if isinstance(leaf, float) else leaf for path, leaf in leaves
    }
    assert flat(first.to_dict()) == loose
