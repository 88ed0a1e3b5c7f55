"""Small generated batches, and short ways to read them."""

import numpy as np
import polars as pl

import shiftwatch
from shiftwatch.dataset.reading import read_dataset
from shiftwatch.settings import AuditSettings
from shiftwatch.sources.loading import load

ROLES = {"label": "label", "score": "score"}


def patients(rows, seed, **columns):
    """Rows from one fixed population, scored by a calibrated model. Keywords add or replace columns."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rows).round(5)
    score = (1 / (1 + np.exp(-1.5 * x))).round(5)
    frame = pl.DataFrame(
        {
            "ward": rng.choice(["north", "south", "São Paulo"], rows, p=[0.5, 0.3, 0.2]),
            "x": x,
            "age": rng.integers(20, 90, rows),
            "price": rng.lognormal(6.5, 0.8, rows).round(2),
            "score": score,
            "label": (rng.random(rows) < score).astype(int),
        }
    )
    made = {name: make(rng, rows) if callable(make) else make for name, make in columns.items()}
    return frame.with_columns(
        (value if isinstance(value, pl.Expr) else pl.Series(value)).alias(name) for name, value in made.items()
    )


def both(rows=1000, **columns):
    return patients(rows, 1, **columns), patients(rows, 2, **columns)


def dataset_of(validation, production, **settings):
    chosen = AuditSettings(**(ROLES | settings))
    return read_dataset(load(validation, "validation"), load(production, "production"), chosen)


def audited(validation, production, **settings):
    return shiftwatch.audit(validation, production, **(ROLES | settings)).to_dict()


def feature(audit, name):
    return next(entry for entry in audit["features"] if entry["name"] == name)


def left_out(found):
    return {entry.name: entry.reason for entry in found.schema.left_out}


def checks(found):
    return {(finding.check, finding.column, finding.broken) for finding in found.quality}


def findings(audit):
    """An audit without the parts that describe where its rows came from."""
    return {key: value for key, value in audit.items() if key not in ("provenance", "converted")}


def assert_same_rows(found, expected):
    assert found.features.frame().rows() == expected.features.frame().rows()
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_array_equal(found.outputs.scores, expected.outputs.scores)
