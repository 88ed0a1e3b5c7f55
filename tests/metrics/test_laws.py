"""Laws that every metric obeys, on any rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftwatch.metrics.mass import LabelMass
from tests.metrics.samples import sample, scorer_for, tally, values

cases = st.builds(sample, st.sampled_from([0, 2, 3, 6]), st.integers(1, 120), st.integers(0, 999), st.booleans())
laws = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def mean_output(label, output):
    return label + (output if output.ndim == 1 else output[:, 0])


def extras(data):
    costs = {"costs": {"c0": {"c1": 3.0}, "c1": {"c1": -1.0}}} if data.classes else {}
    return {"losses": {"mine": mean_output}, **costs}


def agree(first, second):
    assert first == pytest.approx(second, abs=1e-9, rel=1e-9, nan_ok=True)


def signed_mass(data, seed):
    rng, rows = np.random.default_rng(seed), len(data.labels)
    if not data.classes:
        return LabelMass(rng.normal(0.2, 1, (rows, 5)), rng.normal(20, 5, (rows, 5)))
    return LabelMass(rng.normal(0.2, 1, (rows, data.classes + 1)))


@laws
@given(cases)
def test_whole_weights_equal_repeated_rows(data):
    counts = np.ceil(data.weights).astype(int)
    repeated = data._replace(weights=np.ones(len(counts))).rows(np.repeat(np.arange(len(counts)), counts))
    agree(values(data._replace(weights=counts.astype(float)), **extras(data)), values(repeated, **extras(data)))


@laws
@given(cases)
def test_zero_weights_and_missing_labels_equal_dropped_rows(data):
    kept = data.weights > 0.7
    dropped = values(data.rows(kept), **extras(data))
    agree(values(data._replace(weights=data.weights * kept), **extras(data)), dropped)
    agree(values(data._replace(labels=np.where(kept, data.labels, np.nan)), **extras(data)), dropped)


@laws
@given(cases, st.sampled_from([1e-15, 0.3, 1e12]))
def test_scale_and_order_change_nothing(data, factor):
    changed = data._replace(weights=data.weights * factor).rows(np.argsort(data.weights))
    agree(values(changed, **extras(data)), values(data, **extras(data)))


@laws
@given(cases, st.integers(0, 120))
def test_tallies_of_chunks_add_up(data, cut):
    scorer, buckets = pickle.loads(pickle.dumps(scorer_for(data, **extras(data)))), np.arange(len(data.labels)) % 8
    whole, head, tail = (
        scorer.tally(data.outputs[rows], data.mass[rows], buckets[rows], 8)
        for rows in (slice(None), slice(cut), slice(cut, None))
    )
    np.testing.assert_allclose((head + tail).exact, whole.exact, atol=1e-9)
    np.testing.assert_allclose((head + tail).bucketed, whole.bucketed, atol=1e-9)


@laws
@given(cases)
def test_tallies_and_row_losses_are_linear_in_mass(data):
    scorer, first = scorer_for(data, **extras(data)), signed_mass(data, 1)
    second = LabelMass(signed_mass(data, 2).mass, first.values)
    masses = first, second, LabelMass(first.mass - 2 * second.mass, first.values)
    one, two, mixed = (tally(scorer, data.outputs, mass) for mass in masses)
    np.testing.assert_allclose(one.exact - 2 * two.exact, mixed.exact, atol=1e-8)
    for definition in scorer.definitions:
        one, two, mixed = (scorer.row_losses(definition.name, data.outputs, mass) for mass in masses)
        np.testing.assert_allclose(one - 2 * two, mixed, atol=1e-8)


@laws
@given(cases, st.integers(0, 99))
def test_signed_mass_gives_a_value_in_range_or_a_reason(data, seed):
    scorer = scorer_for(data, **extras(data))
    sums = tally(scorer, data.outputs, signed_mass(data, seed))
    found, replicates = scorer.values(sums.exact), scorer.replicates(sums.bucketed)
    for definition in scorer.definitions:
        value, (low, high) = found[definition.name], definition.bounds
        assert np.isnan(value) == bool(scorer.reason(definition.name, sums.exact))
        assert np.isnan(value) or low <= value <= high
        assert not np.isinf([value, *replicates[definition.name]]).any()


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_a_narrowed_scorer_agrees(classes):
    data = sample(classes)
    scorer = scorer_for(data)
    for name, value in values(data).items():
        narrow = scorer.only([name])
        agree(narrow.values(tally(narrow, data.outputs, data.mass).exact), {name: value})


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_replicates_spread_as_exact_values_on_reweighted_rows_do(classes):
    data = sample(classes, 3000)._replace(weights=np.ones(3000))
    scorer, draws = scorer_for(data), np.random.default_rng(0).standard_exponential((60, 64))
    replicates = scorer.replicates(draws @ tally(scorer, data.outputs, data.mass, 64).bucketed)
    exact = [scorer.values(tally(scorer, data.outputs, data.mass.scaled(np.resize(d, 3000))).exact) for d in draws]
    for name, found in replicates.items():
        assert found.std() == pytest.approx(np.std([one[name] for one in exact]), rel=0.2), name


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_wrong_labels_raise_row_losses(classes):
    data = sample(classes, 2000)
    scorer, wrong = scorer_for(data), data._replace(labels=np.roll(data.labels, 1))
    for definition in scorer.definitions:
        good, bad = (scorer.row_losses(definition.name, data.outputs, rows.mass).sum() for rows in (data, wrong))
        assert good < bad, definition.name
