"""Observed figures cover every labelled row, in unknown territory too."""

import polars as pl
import pytest
from sklearn import metrics

from shiftwatch.nightly.store.entry import advantages
from tests.pipeline.samples import ROW, accuracy, audit, labelled_only, sides, where, wrong_on

ABROAD = pl.col("x4") == "abroad"


def with_rival(frame):
    """Right more often than the champion at home, and never abroad."""
    return frame.with_columns(
        rival=pl.when(ABROAD).then(1 - pl.col("label")).when(ROW % 6 == 1).then("label").otherwise("prediction")
    )


@pytest.mark.parametrize("labelled", [ROW >= 0, ROW % 5 > 0, ABROAD], ids=["all", "some", "only unknown"])
def test_closer_looks_cover_unknown_rows(labelled):
    validation, batch = sides()
    batch = wrong_on(where(batch, ROW % 4 == 0, x4=pl.lit("abroad")), ROW % 8 == 0)
    batch = labelled_only(with_rival(batch), labelled)
    found = audit(with_rival(validation), batch, challengers=["rival"], segments=["x4"], costs={"fp": 1, "fn": 1})
    seen = batch.drop_nulls("label")
    assert found.overlap.unknown_share == 0.25

    (rival,) = found.challengers
    difference = (seen["rival"] == seen["label"]).mean() - accuracy(seen)
    assert (rival.outcome, rival.expected_difference.value > 0) == ("worse", True)
    assert advantages(found) == {"rival": pytest.approx(difference)}
    assert found.classes.table[1].f1.observed.value == pytest.approx(
        metrics.f1_score(seen["label"], seen["prediction"])
    )
    assert found.threshold.current_cost.value == pytest.approx(1 - accuracy(seen))
    curve = next(curve for curve in found.calibration.curves if curve.basis == "observed")
    assert sum(point.rate * point.share for point in curve.points) == pytest.approx(seen["label"].mean())
    (abroad,) = (segment for segment in found.segments if "abroad" in segment.sql)
    assert abroad.overall.value == pytest.approx(accuracy(seen.filter(ABROAD)))
    assert (abroad.overall_share, abroad.gap.value) == (0.25, None)
