"""Each alert rule, on either side of its thresholds."""

import polars as pl
import pytest
from msgspec.structs import replace

import shiftwatch
from shiftwatch.decision.rules import evaluate
from shiftwatch.results.audit import Overlap
from shiftwatch.results.estimate import Estimate
from shiftwatch.results.features import QualityIssue
from shiftwatch.settings import AlertRules, parse
from tests.pipeline.samples import ROW, audit, audited, fired, labelled_only, sides, wrong_on


def severities(found=None, rules=None, **changes):
    changed = replace(found or audited().audit, **changes)
    return {alert.rule: alert.severity for alert in evaluate(changed, parse(rules or {}, AlertRules))}


def with_drops(field, flag, **drops):
    metrics = dict(audited().audit.metrics)
    for name, drop in drops.items():
        metrics[name] = replace(metrics[name], **{field: Estimate(drop, drop - 0.01, drop + 0.01), flag: True})
    return metrics


@pytest.mark.parametrize(("low", "severity"), [(0.59, None), (0.61, "warning"), (0.86, "critical")])
def test_shift_auc_is_judged_by_its_lower_bound(low, severity):
    assert severities(shift=replace(audited().audit.shift, auc=0.9, low=low)).get("shift_auc") == severity


@pytest.mark.parametrize(
    ("psi", "drifted", "severity"), [(0.2, True, None), (0.3, True, "warning"), (0.3, False, None)]
)
def test_psi_needs_size_and_significance(psi, drifted, severity):
    feature = replace(audited().audit.features[0], psi=psi, drifted=drifted)
    assert severities(features=(feature,)).get("psi") == severity


@pytest.mark.parametrize(("share", "severity"), [(0.04, None), (0.05, "warning"), (0.3, "critical")])
def test_unknown_share(share, severity):
    assert severities(overlap=Overlap(share, (), share)).get("unknown_share") == severity


@pytest.mark.parametrize(("ess", "severity"), [(101, None), (99, "warning"), (19, "critical")])
def test_ess(ess, severity):
    weights, rules = replace(audited().audit.weights, ess=ess), {"ess": {"warning": 100, "critical": 20}}
    assert severities(weights=weights, rules=rules).get("ess") == severity


@pytest.mark.parametrize(
    ("rule", "field", "flag", "critical"),
    [("gap", "gap", "degraded", 0.05), ("expected_drop", "change", "harmed", 0.1)],
)
def test_drops_are_graded_by_the_worst_metric(rule, field, flag, critical):
    assert severities(metrics=with_drops(field, flag, accuracy=-0.03)) == {rule: "warning"}
    assert severities(metrics=with_drops(field, flag, accuracy=-critical)) == {rule: "critical"}
    assert severities(metrics=with_drops(field, flag, accuracy=-0.5), rules={rule: {}}) == {}
    assert severities(metrics=with_drops(field, flag, accuracy=-0.03, roc_auc=-0.3)) == {rule: "critical"}


@pytest.mark.parametrize(("rise", "severity"), [(0.06, "warning"), (0.13, "critical")])
def test_a_loss_is_graded_by_its_relative_rise(rise, severity):
    gap = rise * audited().audit.metrics["log_loss"].expected.value
    assert severities(metrics=with_drops("gap", "degraded", log_loss=gap)) == {"gap": severity}


@pytest.mark.parametrize(("setting", "expected"), [("critical", {"bad_data": "critical"}), ("off", {})])
def test_bad_data_follows_its_switch(setting, expected):
    broken = (QualityIssue("nulls", "x0", "x0 is null.", broken=True),)
    assert severities(quality=broken, rules={"bad_data": {"severity": setting}}) == expected


def test_a_floor_is_a_ceiling_for_a_loss_and_adds_its_metric():
    floor = {"accuracy": {"warning": 0.9, "critical": 0.5}, "log_loss": {"critical": 0.1}, "mcc": {"warning": 0.99}}
    found = audit(*sides(rows=1000), alerts={"floor": floor | {"roc_auc": {"warning": 0.5}}})
    assert fired(found) == {"floor:log_loss": "critical", "floor:accuracy": "warning", "floor:mcc": "warning"}
    assert found.alerts[0].severity == "critical"


def test_a_floor_on_a_misspelt_metric_is_refused():
    with pytest.raises(shiftwatch.ShiftwatchError, match="accuracy"):
        audit(*sides(rows=1000), alerts={"floor": {"acuracy": {"warning": 0.9}}})


def test_a_floor_without_labels_judges_the_expected_value():
    validation, production = sides(rows=1000)
    (alert,) = audit(validation, production.drop("label"), alerts={"floor": {"accuracy": {"warning": 0.9}}}).alerts
    assert "Expected" in alert.message


def test_one_label_does_not_break_a_floor():
    validation, production = sides(rows=1000)
    batch = labelled_only(wrong_on(production, ROW < 1), ROW < 1)
    assert audit(validation, batch, alerts={"floor": {"accuracy": {"critical": 0.5}}}).alerts == ()


def test_a_floor_counts_labelled_rows_in_unknown_territory():
    validation, production = sides(rows=1000)
    batch = wrong_on(production, ROW >= 0).with_columns(pl.col("x0") + 100)
    assert "floor:accuracy" in fired(audit(validation, batch, alerts={"floor": {"accuracy": {"critical": 0.5}}}))
