"""Labels, scores, names and sources that break other drift tools, through the whole audit."""

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

import shiftwatch
from shiftwatch.errors import DataError, EmptyBatchError, SettingsError
from tests.dataset.samples import ROLES, audited, both, checks, dataset_of, findings, patients

HOSTILE = ["<script>alert(1)</script>", "'); DROP TABLE batch; --", "=cmd()", "<!channel>", 'a "b": 名前', "*"]


@pytest.fixture(scope="module")
def plain():
    return audited(*both(600))


def three_classes(rows, seed):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet([1, 1, 1], rows)
    label = np.array(["cat", "dog", "fox"])[(rng.random((rows, 1)) > scores.cumsum(axis=1)).sum(axis=1)]
    by_class = {f"score_{name}": scores[:, index] for index, name in enumerate(["cat", "dog", "fox"])}
    return pl.DataFrame({"x": rng.standard_normal(rows), "label": label} | by_class)


def test_an_empty_side_is_an_error_that_names_its_source(tmp_path):
    patients(10, 1).clear().write_parquet(tmp_path / "night.parquet")
    with pytest.raises(EmptyBatchError, match=r"night\.parquet"):
        audited(patients(100, 1), tmp_path / "night.parquet")
    with pytest.raises(DataError, match=r"validation set is empty: .*night\.parquet"):
        audited(tmp_path / "night.parquet", patients(100, 1))


def test_one_class_in_the_batch_leaves_ranking_undefined():
    metrics = audited(patients(600, 1), patients(600, 2, label=pl.lit(0)))["metrics"]
    assert metrics["roc_auc"]["observed"]["value"] is None
    assert metrics["roc_auc"]["observed"]["reason"]
    assert metrics["accuracy"]["observed"]["value"] is not None


def test_a_class_with_scores_and_no_labels_is_still_a_class():
    sides = [three_classes(900, seed).filter(pl.col("label") != "fox") for seed in (1, 2)]
    audit = audited(*sides, score="score_{class}")
    assert audit["classes"]["names"] == ["cat", "dog", "fox"]
    assert [entry["name"] for entry in audit["features"]] == ["x"]
    assert audit["metrics"]["accuracy"]["observed"]["value"] is not None


def test_a_label_that_validation_never_had_is_an_error_of_the_model():
    production = three_classes(600, 2)
    production[list(range(60)), "label"] = "wolf"
    audit = audited(three_classes(600, 1), production, score="score_{class}")
    predicted = np.array(["cat", "dog", "fox"])[production.select("^score_.*$").to_numpy().argmax(axis=1)]
    assert audit["metrics"]["accuracy"]["observed"]["value"] == pytest.approx(
        accuracy_score(production["label"], predicted)
    )
    assert "'wolf'" in audit["quality"][0]["message"]


@pytest.mark.parametrize(
    ("ours", "theirs", "positive"),
    [
        ((False, True), (False, True), None),
        (("no", "yes"), (0.0, 1.0), None),
        ((0.0, 1.0), ("FALSE", "True"), None),
        ((-1, 1), (-1, 1), None),
        (("stays", "leaves"), ("Stays ", "leaves"), "leaves"),
    ],
)
def test_any_spelling_of_the_labels_gives_the_same_numbers(plain, ours, theirs, positive):
    sides = [
        frame.with_columns(label=pl.Series(names).gather(frame["label"]))
        for frame, names in zip(both(600), (ours, theirs), strict=True)
    ]
    assert audited(*sides, positive=positive)["metrics"] == plain["metrics"]


@pytest.mark.parametrize(
    ("names", "word", "settings"),
    [
        (("0", "1"), "pending", {}),
        (("no", "yes"), "appealed", {}),
        (("stays", "leaves"), "-", {"positive": "leaves"}),
        (("0", "1"), "TBD", {"score": None, "prediction": "guess"}),
    ],
)
def test_a_third_label_of_a_binary_model_is_no_label(names, word, settings):
    sides = [
        side.with_columns(label=pl.Series(names).gather(side["label"])) for side in both(600, guess=pl.col("x") > 0)
    ]
    found, expected = (
        dataset_of(
            *(s.with_columns(label=pl.when(pl.col("age") > 40).then("label").otherwise(pl.lit(third))) for s in sides),
            **settings,
        )
        for third in (word, None)
    )
    assert found.schema.task == "binary"
    assert found.labelled == expected.labelled == (sides[1]["age"] > 40).sum()
    np.testing.assert_array_equal(found.validation.labels, expected.validation.labels)
    np.testing.assert_array_equal(found.sample.labels, expected.sample.labels)
    assert checks(found) == {("null_labels", "label", False), ("unseen_labels", "label", False)}


@pytest.mark.parametrize(
    ("names", "broken"),
    [(("0", "fraud"), True), (("fine", "fraud"), True), (("open", "open"), False), (("pending", "1"), False)],
)
def test_a_class_under_a_new_name_is_broken_data(names, broken):
    validation, production = both(600)
    found = dataset_of(validation, production.with_columns(label=pl.Series(names).gather(production["label"])))
    assert checks(found) == {("unseen_labels", "label", broken)}


def test_an_unclear_positive_class_is_asked_for():
    with pytest.raises(SettingsError, match="Set positive"):
        audited(*both(100, label=pl.col("label") + 1))


def test_margins_keep_ranking_metrics_only():
    validation, production = both(600, score=pl.col("x") * 3)
    metrics = audited(validation, production)["metrics"]
    assert metrics["roc_auc"]["validation"]["value"] == pytest.approx(
        roc_auc_score(validation["label"], validation["x"])
    )
    assert metrics["accuracy"]["validation"]["value"] == pytest.approx(
        accuracy_score(validation["label"], validation["x"] >= 0)
    )
    assert metrics["log_loss"]["validation"]["value"] is None
    assert "not probabilities" in metrics["log_loss"]["validation"]["reason"]


def test_class_scores_that_do_not_sum_to_one_keep_ranking_metrics_only():
    sides = [three_classes(600, seed).with_columns(pl.col("^score_.*$").sqrt()) for seed in (1, 2)]
    metrics = audited(*sides, score="score_{class}")["metrics"]
    assert metrics["roc_auc"]["observed"]["value"] > 0.6
    assert "sum to 1" in metrics["brier"]["observed"]["reason"]


def test_a_challenger_with_many_rounded_scores_gives_probabilities():
    def side(seed):
        rng = np.random.default_rng(seed)
        scores = rng.dirichlet(np.full(15, 3), 300)
        assert np.abs(scores.round(2).sum(axis=1) - 1).max() > 0.025
        columns = {f"{name}_{k}": scores[:, k].round(n) for name, n in (("a", 6), ("b", 2)) for k in range(15)}
        return pl.DataFrame({"x": rng.random(300), "label": rng.multinomial(1, scores).argmax(axis=1)} | columns)

    audit = audited(side(1), side(2), score="a_{class}", challengers=["b_{class}"], primary_metric="brier")
    assert audit["challengers"][0]["observed_difference"]["value"] == pytest.approx(0, abs=0.005)


def test_null_scores_and_labels_are_counted_and_left_out():
    validation, production = both(600)
    validation[list(range(50)), "label"] = None
    validation[list(range(40, 70)), "score"] = None
    production[list(range(20)), "score"] = float("nan")
    audit = audited(validation, production)
    for basis, kept in (("validation", validation[70:]), ("observed", production[20:])):
        assert audit["metrics"]["accuracy"][basis]["value"] == pytest.approx(
            accuracy_score(kept["label"], kept["score"] >= 0.5)
        )
    messages = " ".join(finding["message"] for finding in audit["quality"])
    assert all(count in messages for count in ("30 validation", "20 production", "50 validation"))


def test_column_order_and_letter_case_do_not_matter(plain):
    validation, production = both(600)
    shuffled = production.select(reversed(production.columns)).rename(str.upper)
    assert findings(audited(validation.select(sorted(validation.columns)), shuffled)) == findings(plain)


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_names_and_levels_stay_text(text, tmp_path):
    ward = pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit(text)).otherwise(pl.col("ward"))
    validation, batch = (frame.rename({"ward": text}) for frame in (patients(400, 1), patients(400, 2, ward=ward)))
    result = shiftwatch.audit(validation, batch, **ROLES, segments=[text])
    [region] = result.to_dict()["overlap"]["regions"]
    assert duckdb.from_arrow(batch.to_arrow()).filter(region["sql"]).count("*").fetchall() == [(100,)]
    result.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert "<!channel>" not in page
    result.export("unknown", tmp_path / "unknown.csv")
    exported = pl.read_csv(tmp_path / "unknown.csv", infer_schema=False)
    assert exported.height == 100
    assert not [cell for cell in (*exported.columns, *exported.row(0)) if cell.startswith("=")]


@pytest.mark.parametrize("form", ["polars", "lazy", "pandas", "arrow", "duckdb", "parquet", "csv", "ndjson", "excel"])
def test_every_source_of_the_same_rows_gives_the_same_audit(plain, form, tmp_path):
    def source(frame, name):
        held = {"polars": frame.clone, "lazy": frame.lazy, "pandas": frame.to_pandas, "arrow": frame.to_arrow}
        if form in held:
            return held[form]()
        if form == "duckdb":
            return duckdb.from_arrow(frame.to_arrow())
        path = tmp_path / f"{name}.{form.replace('excel', 'xlsx')}"
        getattr(frame, f"write_{form}")(path)
        return path

    validation, production = both(600)
    assert findings(audited(source(validation, "a"), source(production, "b"))) == findings(plain)
