"""Laws that hold for any schema and any values."""

import json
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import shiftwatch
from shiftwatch.sources.loading import load
from shiftwatch.sources.names import fold
from tests.dataset.samples import ROLES, audited, both, dataset_of, patients

TEXT = st.text(max_size=6) | st.sampled_from(["NA", "1", "1.0", "1,5", "1,234", "true", "01-09-2018", "inf", "5 kg"])
POOLS = {
    pl.Float64: st.floats(),
    pl.Float32: st.floats(width=32),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.UInt8: st.integers(0, 3),
    pl.Boolean: st.booleans(),
    pl.String: TEXT,
    pl.Categorical: TEXT,
    pl.Date: st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    pl.Time: st.times(),
    pl.Duration("us"): st.timedeltas(timedelta(-9), timedelta(9)),
    pl.Decimal(12, 2): st.decimals(Decimal(-99), Decimal(99), places=2),
    pl.Binary: st.binary(max_size=3),
    pl.List(pl.Float64): st.lists(st.floats(), max_size=3),
    pl.Struct({"a": pl.Int8}): st.just({"a": 1}),
    pl.Null: st.none(),
}
POOL = st.sampled_from(list(POOLS)).flatmap(
    lambda dtype: st.lists(POOLS[dtype] | st.none(), min_size=1, max_size=6).map(lambda v: pl.Series(v, dtype=dtype))
)
LISTS = ("features", "categorical", "segments", "embeddings", "challengers", "ignore")


def quick(examples):
    return settings(
        max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


@st.composite
def audits(draw):
    """Two sides with columns of any type, which may replace the label or the score, and any roles for them."""
    sides = [patients(draw(st.sampled_from([150, 150, 40, 2, 1])), seed) for seed in (1, 2)]
    names = draw(st.lists(st.text(max_size=4) | st.sampled_from(["label", "score", "X", "id"]), min_size=1, max_size=3))
    for name in names:
        first = draw(POOL)
        for index, pool in enumerate([first, draw(st.just(first) | POOL)]):
            picks = np.random.default_rng(index).integers(pool.len(), size=sides[index].height)
            sides[index] = pl.DataFrame(sides[index].to_dict() | {name: pool.gather(picks)})
    column = st.sampled_from([*names, "age", "x"])
    roles = dict.fromkeys(("id", "group", "time", "prediction"), column) | dict.fromkeys(
        LISTS, st.lists(column, max_size=2)
    )
    roles |= {
        "label": st.none() | column,
        "score": st.none(),
        "task": st.sampled_from(["binary", "multiclass", "regression"]),
    }
    chosen = draw(st.lists(st.sampled_from(list(roles)), max_size=3))
    return sides, ROLES | {role: draw(roles[role]) for role in chosen}


def check_json_or_error(sides, roles):
    """Whether the inputs were audited."""
    try:
        result = shiftwatch.audit(*sides, **roles)
    except shiftwatch.ShiftwatchError as error:
        refusal = str(error)
    else:
        json.dumps(result.to_dict(), allow_nan=False)
        assert np.isfinite(result.weights).all()
        assert (len(result.weights), len(result.unknown_rows)) == (sides[0].height, sides[1].height)
        assert all(isinstance(entry["psi"], float) for entry in result.to_dict()["features"])
        return True
    assert "\n" not in refusal
    return False


def test_an_audit_gives_strict_json_or_a_one_line_error():
    accepted = []

    @quick(80)
    @given(audits())
    def check(case):
        accepted.append(check_json_or_error(*case))

    check()
    assert np.mean(accepted) > 0.4


@quick(60)
@given(POOL)
def test_a_column_with_no_role_is_accounted_for_and_spoils_no_other(pool):
    sides = both(60, extra=lambda rng, rows: pool.gather(rng.integers(pool.len(), size=rows)))
    try:
        found = dataset_of(*sides)
    except shiftwatch.ShiftwatchError as error:
        refusal = str(error)
    else:
        assert found.sample.features.frame().select("age", "x").rows() == sides[1].select("age", "x").rows()
        assert any(entry.name.startswith("extra") for entry in (*found.schema.features, *found.schema.left_out))
        return
    assert "read two ways" in refusal


@pytest.fixture(scope="module")
def shifted():
    sides = patients(800, 1), patients(800, 2, price=pl.col("price") * 2)
    return sides, audited(*sides)


def assert_same_findings(found, expected, names=None):
    assert found["verdict"]["code"] == expected["verdict"]["code"]
    assert [alert["rule"] for alert in found["alerts"]] == [alert["rule"] for alert in expected["alerts"]]
    assert found["shift"]["auc"] == pytest.approx(expected["shift"]["auc"], abs=0.01)
    drift = {entry["name"]: (pytest.approx(entry["psi"]), entry["drifted"]) for entry in found["features"]}
    assert drift == {(names or {}).get(e["name"], e["name"]): (e["psi"], e["drifted"]) for e in expected["features"]}
    for name, metric in expected["metrics"].items():
        assert found["metrics"][name]["validation"]["value"] == pytest.approx(metric["validation"]["value"])
        assert found["metrics"][name]["expected"]["value"] == pytest.approx(metric["expected"]["value"], abs=0.01)


@quick(5)
@given(
    st.lists(st.text(min_size=1, max_size=8).map("{}!".format), min_size=6, max_size=6, unique_by=fold),
    st.permutations(range(6)),
)
def test_renaming_and_reordering_columns_changes_nothing(shifted, names, order):
    sides, expected = shifted
    renamed = dict(zip(sides[0].columns, names, strict=True))
    moved = [pl.DataFrame([side.to_series(index).alias(names[index]) for index in order]) for side in sides]
    assert_same_findings(audited(*moved, label=renamed["label"], score=renamed["score"]), expected, renamed)


@quick(4)
@given(st.lists(st.text(max_size=8).map("<{}>".format), min_size=2, max_size=2, unique_by=fold))
def test_renaming_classes_changes_nothing(shifted, names):
    sides, expected = shifted
    renamed = [side.with_columns(label=pl.Series(names).gather(side["label"])) for side in sides]
    assert audited(*renamed, positive=names[1])["metrics"] == expected["metrics"]


@quick(6)
@given(st.sampled_from(["x", "age", "price"]), st.floats(-9, 9).map(lambda power: 10**power))
def test_rescaling_a_feature_changes_nothing(shifted, name, factor):
    sides, expected = shifted
    assert_same_findings(audited(*(side.with_columns(pl.col(name) * factor) for side in sides)), expected)


@quick(40)
@given(
    st.lists(st.text('ab é€,;|"\t', max_size=6).map("<{}>".format), min_size=1, max_size=4),
    st.sampled_from(",;|\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_well_formed_csv_gives_its_cells(tmp_path, levels, separator, encoding):
    frame = patients(30, 1, ward=lambda rng, rows: rng.choice(levels, rows)).cast(pl.String)
    (tmp_path / "any.csv").write_bytes(frame.write_csv(separator=separator).encode(encoding))
    table = load(tmp_path / "any.csv", "production")
    assert table.read(table.columns).equals(frame)


PIECES = [
    "a",
    "b",
    "1",
    "2.5",
    "3,5",
    ",",
    ",",
    ";",
    "\t",
    "\n",
    "\n",
    "\r",
    '"',
    " ",
    "# ",
    "é",
    "\0",
    "Total",
    "sep=",
    "{",
    "}",
    ":",
]


@quick(150)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_any_text_is_a_table_or_a_one_line_error(tmp_path, text, encoding):
    path = tmp_path / "any.csv"
    path.write_bytes(text.encode(encoding))
    try:
        outcome = repr(dataset_of(path, path, label=None, score=None).schema)
    except shiftwatch.ShiftwatchError as error:
        outcome = str(error)
    assert "\n" not in outcome
