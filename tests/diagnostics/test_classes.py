import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

from shiftwatch.diagnostics.classes import UNSEEN, describe_classes
from shiftwatch.settings import AuditSettings
from tests.metrics.samples import from_matrix, names, sample, weighted_rows
from tests.metrics.test_edges import MATRIX


def describe(weighted, labelled=True, expected=True):
    return describe_classes(
        weighted, weighted if labelled else None, names(weighted.classes), AuditSettings(), expected
    )


def rows_of(matrix):
    cells = from_matrix(matrix)
    index = np.random.default_rng(0).permutation(np.repeat(np.arange(len(cells.labels)), cells.weights.astype(int)))
    return cells._replace(weights=np.ones(len(cells.labels))).rows(index)


def test_table_and_matrices_equal_sklearn():
    validation, production = sample(5, seed=1), sample(5, seed=2)
    found = describe(weighted_rows(validation, production))
    bases = ("validation", validation, None), ("ipw", validation, validation.weights), ("observed", production, None)
    for basis, data, weights in bases:
        pair = data.labels, data.outputs.predicted
        *truth, support = sk.precision_recall_fscore_support(*pair, average=None, sample_weight=weights)
        table = [
            [getattr(m, basis).value for m in (row.precision, row.recall, row.f1, row.share)] for row in found.table
        ]
        np.testing.assert_allclose(np.transpose(table), [*truth, support / support.sum()], atol=1e-9)
        cells = sk.confusion_matrix(*pair, sample_weight=weights, normalize="all")
        np.testing.assert_allclose(getattr(found, basis), cells, atol=1e-9)


def test_known_values_and_commonest_confusions():
    found = describe(weighted_rows(rows_of(MATRIX), rows_of(MATRIX)))
    last = found.table[-1]
    assert [round(metric.observed.value, 3) for metric in (last.precision, last.recall, last.f1)] == [1, 0.04, 0.077]
    top = found.commonest[0]
    assert (top.true, top.predicted) == ("c2", "c0")
    assert (top.expected, top.observed) == pytest.approx((0.025, 0.025))
    assert all(confusion.true != confusion.predicted for confusion in found.commonest)


def test_intervals_on_few_rows_are_wilsons():
    table = describe(weighted_rows(rows_of(MATRIX), rows_of(MATRIX))).table
    for estimate, right, rows in (table[3].precision, 2, 2), (table[3].recall, 2, 50), (table[0].recall, 370, 400):
        wilson = binomtest(right, rows).proportion_ci(method="wilson")
        assert estimate.observed.high - estimate.observed.low == pytest.approx(wilson.high - wilson.low, rel=0.2)


def test_a_signed_matrix_becomes_shares_that_keep_the_predictions():
    validation, production = sample(6, 60, seed=1), sample(6, 40, seed=2)
    cells = np.array(describe(weighted_rows(validation, production)).expected)
    assert cells.min() == 0
    np.testing.assert_allclose(cells.sum(axis=0), np.bincount(production.outputs.predicted) / 40, atol=1e-9)


def test_an_unseen_label_gets_a_row():
    production = sample(3, seed=2)
    production.labels[:40] = 3
    found = describe(weighted_rows(sample(3), production))
    assert found.names[-1] == found.table[-1].name == UNSEEN
    assert sum(found.observed[-1]) == pytest.approx(0.1)
    assert found.table[-1].recall.observed.value == 0


def test_bases_that_cannot_be_given_say_why():
    found = describe(weighted_rows(sample(3), sample(3, seed=2)), labelled=False, expected=False)
    assert (found.ipw, found.expected, found.observed, found.commonest) == (None, None, None, ())
    assert "like the validation set" in found.table[0].f1.expected.reason
    assert "labels" in found.table[0].f1.observed.reason


def test_34_small_classes_with_one_absent():
    production = sample(34, 1500, seed=2)
    production = production.rows((production.labels != 7) & (production.outputs.predicted != 7))
    table = describe(weighted_rows(sample(34, 1500), production)).table
    assert [row.name for row in table if row.f1.observed.reason] == ["c7"]
    assert all(0 <= row.f1.expected.low <= row.f1.expected.value < row.f1.expected.high <= 1 for row in table)
